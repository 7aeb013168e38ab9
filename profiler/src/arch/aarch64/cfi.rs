//! Converts one row of DWARF call frame information to a rule.

use gimli::{CfaRule, Operation, Reader, Register, RegisterRule, UnwindExpression, UnwindTableRow};
use profiler_common::arch::register::{self, FRAME_POINTER, LINK, SP};
use profiler_common::arch::{Kind, Rule, Saved};

/// The result is `None` if no rule can say what the row does, as for a frame that holds SVE vectors
/// and has no frame pointer.
pub fn rule<R: Reader<Offset = usize>>(
    row: &UnwindTableRow<usize>,
    _operations: impl Fn(UnwindExpression<usize>) -> Vec<Operation<R>>,
) -> Option<Rule> {
    let rule_for = |register: u8| row.register(Register(register.into()));
    if rule_for(LINK) == Some(RegisterRule::Undefined) {
        return Some(Rule::of_kind(Kind::Root));
    }
    let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
    let general = |it: Register| (usize::from(it.0) < register::COUNT).then_some(it.0 as u8);
    let distance = |bytes: i64| {
        ((0..=Rule::MAX_OFFSET).contains(&bytes) && bytes % 8 == 0).then_some(bytes as u32)
    };
    let mut rule = Rule { register: general(register)?, ..Rule::frameless(distance(offset)?) };
    match rule_for(LINK) {
        None | Some(RegisterRule::SameValue) => {}
        Some(RegisterRule::Offset(offset @ ..0)) => {
            rule.return_address = distance(offset.checked_neg()?)?
        }
        // glibc's lazy binder leaves out of its frame the two words that the PLT pushed.
        Some(RegisterRule::Offset(8)) => {
            (rule.offset, rule.return_address) = (distance(offset + 16)?, 8);
        }
        Some(RegisterRule::Register(holder)) if rule.register == SP => {
            (rule.kind, rule.register) = (Kind::ReturnInRegister, general(holder)?);
        }
        Some(_) => return None,
    }
    let record = -i64::from(rule.return_address) - 8;
    rule.frame_pointer = match rule_for(FRAME_POINTER) {
        None | Some(RegisterRule::SameValue) => Saved::Unchanged,
        Some(RegisterRule::Offset(offset)) if offset == record => Saved::InRecord,
        Some(_) => Saved::Lost,
    };
    Some(rule)
}
