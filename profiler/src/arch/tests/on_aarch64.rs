use super::BASE;
use super::aarch64::{instructions, jumps, plt};
use crate::arch::Probing::{Emulated, Refused, Stepped};
use crate::arch::{Flow, Instruction, Reference, Stub};

fn assemble(source: &str) -> Vec<u8> {
    super::assemble(["--triple=aarch64", "--mattr=+v8.5a"], source)
}

fn last(source: &str) -> Instruction {
    instructions::decode(&assemble(source), BASE).last().unwrap()
}

#[test]
fn where_each_instruction_leads_and_how_it_is_probed() {
    for (source, flow, probing) in [
        ("b .+64", Flow::Jump(BASE + 64), Emulated),
        ("b.ne .-8", Flow::Branch(BASE - 8), Emulated),
        ("cbz x3, .+12", Flow::Branch(BASE + 12), Emulated),
        ("tbnz w3, #5, .-4", Flow::Branch(BASE - 4), Emulated),
        ("bl .+8", Flow::Call, Emulated),
        ("blr x8", Flow::Call, Emulated),
        ("ret", Flow::Return, Emulated),
        ("retaa", Flow::Return, Refused),
        ("br x16", Flow::IndirectJump, Emulated),
        ("add x1, x2, w1, sxtb #2; br x1", Flow::Switch, Emulated),
        ("svc #0", Flow::Call, Refused),
        ("brk #1", Flow::Stop, Refused),
        ("ldaxr w0, [x1]", Flow::Next, Refused),
        ("paciasp", Flow::Next, Stepped),
        ("adr x0, .+8", Flow::Next, Emulated),
    ] {
        assert_eq!((last(source).flow, last(source).probing), (flow, probing), "{source}");
    }
}

#[test]
fn how_far_the_stack_grows() {
    for (source, growth) in [
        ("stp x29, x30, [sp, #-48]!", Some(48)),
        ("sub sp, sp, #272", Some(272)),
        ("stp x19, x20, [sp, #16]", Some(0)),
        ("mov x29, sp", Some(0)),
        ("cmp x0, #1", Some(0)),
        ("str x30, [sp, #-16]!", None),
        ("sub sp, sp, #1, lsl #12", None),
        ("mov sp, x29", None),
    ] {
        assert_eq!(last(source).stack_growth, growth, "{source}");
    }
}

#[test]
fn fixed_addresses() {
    assert_eq!(last("adr x0, .+21").reference, Some(Reference::Pointer(BASE + 21)));
    assert_eq!(last("ldr x0, .-16").reference, Some(Reference::Data(BASE - 16)));
    let code = assemble("bl .+400; b.eq .+8; b .-8");
    assert_eq!(Vec::from_iter(jumps::call_targets(&code, BASE)), [BASE + 400, BASE]);
    assert_eq!(Vec::from_iter(jumps::far_jump_targets(&code, BASE)), [BASE + 12, BASE]);
    assert_eq!(jumps::final_jump_target(&code, BASE + 12), Some(BASE));
}

#[test]
fn each_instruction_of_a_stub_leads_to_its_slot() {
    let code = assemble(
        "adrp x16, #8192; ldr x17, [x16, #24]; add x16, x16, #24; br x17;
         bti c; adrp x16, #-4096; ldr x17, [x16, #32]; add x16, x16, #32; autia1716; br x17",
    );
    for offset in (0..40).step_by(4) {
        let slot = if offset < 16 { BASE + 8192 + 24 } else { BASE - 4096 + 32 };
        assert_eq!(plt::stub_at(&code, BASE, offset), Some(Stub::JumpsThrough { slot }));
    }
}
