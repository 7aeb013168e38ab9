//! Converts DWARF call frame information to rules.

use gimli::{
    BaseAddresses, CfaRule, Encoding, Operation, Register, RegisterRule, UnwindContext,
    UnwindExpression, UnwindSection, UnwindTableRow,
};
use profiler_common::rule::{Kind, Rule, Saved};
use profiler_common::x86_64::{BP, BX, REGISTERS, RETURN_ADDRESS, SP};

use super::{Canvas, Elf, Landmarks, x86_64};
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
        frames.visit(bytes, canvas.addresses.clone(), &mut (self, canvas));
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
        if !painter.landmarks.links_libc {
            x86_64::paint_after_clone(canvas, painter.elf, end);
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
                        convert(row, expressions).unwrap_or(Rule::of_kind(Kind::Unsupported));
                    canvas.paint(row.start_address()..converted_until, rule);
                }
            }
        }
        canvas.paint(converted_until..end, Rule::of_kind(Kind::Unsupported));
    }
}

type Operations<'a> = Vec<Operation<Bytes<'a>>>;

/// Empty if it is malformed, or longer than any that a rule can hold.
fn operations<'a>(
    section: &impl UnwindSection<Bytes<'a>>,
    encoding: Encoding,
    expression: UnwindExpression<usize>,
) -> Operations<'a> {
    let Ok(expression) = expression.get(section) else { return Vec::new() };
    expression.operations(encoding).take(4).collect::<Result<_, _>>().unwrap_or_default()
}

fn convert<'a>(
    row: &UnwindTableRow<usize>,
    operations: impl Fn(UnwindExpression<usize>) -> Operations<'a>,
) -> Option<Rule> {
    use Operation::{Deref, PlusConstant, RegisterOffset};

    let rule_for = |register: u8| row.register(Register(register.into()));
    let return_address = rule_for(RETURN_ADDRESS)?;
    if return_address == RegisterRule::Undefined {
        return Some(Rule::of_kind(Kind::Root));
    }
    let (mut kind, mut register, offset) = match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => (Kind::Offset, register, offset),
        CfaRule::Expression(expression) => match operations(expression)[..] {
            [RegisterOffset { register, offset, .. }] => (Kind::Offset, register, offset),
            [RegisterOffset { register, offset, .. }, Deref { size: 8, .. }] => {
                (Kind::Indirect, register, offset)
            }
            [
                RegisterOffset { register, offset, .. },
                Deref { size: 8, .. },
                PlusConstant { value: 8 },
            ] => (Kind::IndirectPlusWord, register, offset),
            _ => return None,
        },
    };
    match return_address {
        RegisterRule::Offset(-8) => {}
        RegisterRule::Register(holder) if kind == Kind::Offset && register.0 == u16::from(SP) => {
            (kind, register) = (Kind::ReturnInRegister, holder);
        }
        _ => return None,
    }
    let saved = |register| match rule_for(register) {
        None | Some(RegisterRule::SameValue) => Saved::UNCHANGED,
        Some(RegisterRule::Offset(offset)) => Saved::at_cfa(offset),
        Some(RegisterRule::Expression(expression)) => match operations(expression)[..] {
            [RegisterOffset { register, offset, .. }] if register.0 == u16::from(BP) => {
                Saved::at_frame_pointer(offset)
            }
            _ => Saved::LOST,
        },
        Some(_) => Saved::LOST,
    };
    let fits = usize::from(register.0) < REGISTERS
        && (-Rule::MAX_OFFSET..=Rule::MAX_OFFSET).contains(&offset);
    fits.then(|| Rule {
        kind,
        register: register.0 as u8,
        offset: offset as i32,
        bp: saved(BP),
        bx: saved(BX),
    })
}
