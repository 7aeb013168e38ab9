//! Converts one row of DWARF call frame information to a rule.

use gimli::{CfaRule, Operation, Reader, Register, RegisterRule, UnwindExpression, UnwindTableRow};
use profiler_common::arch::register::{self, LINK, SP};
use profiler_common::arch::{Kind, Rule, Saved};

/// The result is `None` if no rule can say what the row does.
pub fn rule<R: Reader<Offset = usize>>(
    row: &UnwindTableRow<usize>,
    _operations: impl Fn(UnwindExpression<usize>) -> Vec<Operation<R>>,
) -> Option<Rule> {
    let return_address = match row.register(Register(LINK.into())) {
        Some(RegisterRule::Undefined) => return Some(Rule::of_kind(Kind::Root)),
        None | Some(RegisterRule::SameValue) => Saved::InLink,
        Some(RegisterRule::Offset(offset)) => Saved::Above(offset.try_into().ok()?),
        Some(RegisterRule::Register(Register(holder))) if usize::from(holder) < register::COUNT => {
            Saved::InRegister(holder as u8)
        }
        Some(_) => return None,
    };
    let rule = match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } if register == Register(SP.into()) => {
            Rule::frameless(offset.try_into().ok()?)
        }
        // However a frame is described, the ABI has it keep the back chain.
        _ => Rule::of_kind(Kind::BackChain),
    };
    Some(Rule { return_address, ..rule })
}
