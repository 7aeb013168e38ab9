//! Converts one row of DWARF call frame information to a rule.

use gimli::{CfaRule, Operation, Reader, Register, RegisterRule, UnwindExpression, UnwindTableRow};
use profiler_common::arch::register::{self, BP, BX, RETURN_ADDRESS, SP};
use profiler_common::arch::{Kind, Rule, Saved};

/// `operations` decodes an expression. The result is `None` if no rule can say what the row does.
pub fn rule<R: Reader<Offset = usize>>(
    row: &UnwindTableRow<usize>,
    operations: impl Fn(UnwindExpression<usize>) -> Vec<Operation<R>>,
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
    let fits = usize::from(register.0) < register::COUNT
        && (-Rule::MAX_OFFSET..=Rule::MAX_OFFSET).contains(&offset);
    fits.then(|| Rule {
        kind,
        register: register.0 as u8,
        offset: offset as i32,
        bp: saved(BP),
        bx: saved(BX),
    })
}
