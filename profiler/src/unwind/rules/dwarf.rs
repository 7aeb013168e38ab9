//! Converts DWARF call frame information to rules.

use gimli::{BaseAddresses, Encoding, Operation, UnwindContext, UnwindExpression, UnwindSection};
use profiler_common::arch::{Kind, Rule};

use super::{Canvas, Elf, Landmarks};
use crate::arch::{cfi, undescribed};
use crate::binaries::frames::{Bytes, Fde, FdeVisitor};

/// Bounds the work that a hostile file can cause for one chunk.
const MAX_INSTRUCTION_BYTES: usize = 4 << 20;

pub struct Painter<'a> {
    elf: Elf<'a>,
    landmarks: &'a Landmarks,
    context: &'a mut UnwindContext<usize>,
    bytes_left: usize,
}

impl<'a> Painter<'a> {
    pub fn new(
        elf: Elf<'a>,
        landmarks: &'a Landmarks,
        context: &'a mut UnwindContext<usize>,
    ) -> Self {
        Self { elf, landmarks, context, bytes_left: MAX_INSTRUCTION_BYTES }
    }

    pub fn paint(&mut self, canvas: &mut Canvas<'_>) {
        let Elf { frames, bytes, .. } = self.elf;
        // A function that starts just after these addresses may have a rule for the byte before it.
        let addresses = canvas.addresses.start..canvas.addresses.end.saturating_add(1);
        frames.visit(bytes, addresses, &mut (self, canvas));
    }
}

impl FdeVisitor for (&mut Painter<'_>, &mut Canvas<'_>) {
    fn visit<'a>(
        &mut self,
        section: &impl UnwindSection<Bytes<'a>>,
        bases: &BaseAddresses,
        fde: &Fde<'a>,
    ) {
        let (painter, canvas) = self;
        let (mut converted_until, end) = (fde.initial_address(), fde.end_address());
        let (elf, may_be_libc) = (painter.elf, !painter.landmarks.links_libc);
        if may_be_libc && undescribed::ends_a_context(elf.code_at(converted_until)) {
            return canvas.paint(converted_until.saturating_sub(1)..end, Rule::of_kind(Kind::Root));
        }
        if fde.is_signal_trampoline() {
            return canvas.paint(converted_until..end, Rule::of_kind(Kind::Signal));
        }
        if let Some(left) = painter.bytes_left.checked_sub(fde.entry_len() + fde.cie().entry_len())
            && let Ok(mut rows) = fde.rows(section, bases, painter.context)
        {
            painter.bytes_left = left;
            while let Ok(Some(row)) = rows.next_row() {
                if row.start_address() >= canvas.addresses.end {
                    return;
                }
                converted_until = row.end_address().min(end);
                if converted_until > canvas.addresses.start {
                    let expressions =
                        |expression| operations(section, fde.cie().encoding(), expression);
                    let rule =
                        cfi::rule(row, expressions).unwrap_or(Rule::of_kind(Kind::Unsupported));
                    canvas.paint(row.start_address()..converted_until, rule);
                }
            }
        }
        canvas.paint(converted_until..end, Rule::of_kind(Kind::Unsupported));
        if may_be_libc {
            canvas.paint_all(undescribed::after_clone(|at| elf.code_at(at), end));
            let start = fde.initial_address();
            canvas.paint_all(undescribed::misdescribed_start(elf.code_at(start), start));
        }
    }
}

type Operations<'a> = Vec<Operation<Bytes<'a>>>;

/// The result is empty if the expression is malformed, or longer than any that a rule can hold.
fn operations<'a>(
    section: &impl UnwindSection<Bytes<'a>>,
    encoding: Encoding,
    expression: UnwindExpression<usize>,
) -> Operations<'a> {
    let Ok(expression) = expression.get(section) else { return Vec::new() };
    expression.operations(encoding).take(4).collect::<Result<_, _>>().unwrap_or_default()
}
