use super::BASE;
use super::powerpc64::{instructions, jumps, numbers, plt};
use crate::arch::Probing::{Emulated, Refused, Stepped};
use crate::arch::{Flow, Instruction, Stub};

fn assemble(source: &str) -> Vec<u8> {
    super::assemble(["--triple=powerpc64le", "--mcpu=pwr10"], source)
}

fn decode(source: &str) -> Vec<Instruction> {
    instructions::decode(&assemble(source), BASE).collect()
}

fn last(source: &str) -> Instruction {
    decode(source).pop().unwrap()
}

#[test]
fn where_each_instruction_leads_and_how_it_is_probed() {
    for (source, flow, probing) in [
        ("b .+64", Flow::Jump(BASE + 64), Emulated),
        ("bne 7, .-8", Flow::Branch(BASE - 8), Emulated),
        ("bdnz .-4", Flow::Branch(BASE - 4), Emulated),
        ("bl .+8", Flow::Call, Emulated),
        ("bctrl", Flow::Call, Emulated),
        ("bcl 20, 31, .+4", Flow::Next, Stepped),
        ("blr", Flow::Return, Emulated),
        ("beqlr", Flow::Return, Refused),
        ("mtctr 12; bctr", Flow::IndirectJump, Emulated),
        ("mtctr 9; bctr", Flow::Switch, Emulated),
        ("sc", Flow::Call, Refused),
        ("trap", Flow::Stop, Refused),
        ("lwarx 3, 0, 4", Flow::Next, Refused),
        ("stdcx. 3, 0, 4", Flow::Next, Refused),
        ("mflr 0", Flow::Next, Emulated),
        ("std 31, -8(1)", Flow::Next, Stepped),
    ] {
        assert_eq!((last(source).flow, last(source).probing), (flow, probing), "{source}");
    }
}

#[test]
fn no_probe_goes_before_the_local_entry_point() {
    for global in [
        "addis 2, 12, 3; addi 2, 2, -64",
        "lis 2, 4098; addi 2, 2, 32512",
        "ld 2, -8(12); add 2, 2, 12",
    ] {
        let start = decode(&format!("{global}; mflr 0"));
        let places = Vec::from_iter(start.iter().map(|it| (it.probing, it.stack_growth)));
        assert_eq!(
            places,
            [(Refused, Some(0)), (Refused, Some(0)), (Emulated, Some(0))],
            "{global}"
        );
    }
}

#[test]
fn how_far_the_stack_grows() {
    for (source, growth) in [
        ("stdu 1, -112(1)", Some(112)),
        ("std 0, 16(1)", Some(0)),
        ("addi 3, 1, 32", Some(0)),
        ("cmpdi 1, 3, 0", Some(0)),
        ("stdux 1, 1, 0", None),
        ("addi 1, 1, 112", None),
        ("mr 1, 11", None),
        ("ld 1, 0(1)", None),
    ] {
        assert_eq!(last(source).stack_growth, growth, "{source}");
    }
}

#[test]
fn a_prefixed_instruction_is_one_and_a_traceback_table_is_data() {
    let all = decode("pld 3, 8(4), 0; blr; .long 0; .long 0x4e800020");
    assert_eq!(
        Vec::from_iter(all.iter().map(|it| (it.length, it.flow))),
        [(8, Flow::Next), (4, Flow::Return), (4, Flow::Stop), (4, Flow::Stop)]
    );
}

#[test]
fn a_call_may_skip_a_global_entry_point() {
    let code = assemble("bl .+408; beq .+8; b .-8");
    let targets = Vec::from_iter(jumps::call_targets(&code, BASE));
    assert_eq!(targets, [BASE + 408, BASE + 400, BASE, BASE - 8]);
    assert_eq!(Vec::from_iter(jumps::far_jump_targets(&code, BASE)), [BASE + 12, BASE]);
    assert_eq!(jumps::final_jump_target(&code, BASE + 12), Some(BASE));
}

#[test]
fn each_instruction_of_a_stub_leads_to_its_slot_and_no_other_does() {
    let in_got = |offset| Stub::JumpsThroughGot { offset };
    for (load, stub) in [
        ("std 2, 24(1); ld 12, -32488(2)", in_got(280)),
        ("std 2, 24(1); addis 12, 2, -1; ld 12, 32752(12)", in_got(-16)),
        ("addis 12, 2, 2; ld 12, -8(12)", in_got(0x2_7ff8)),
        ("pld 12, -70000(0), 1", Stub::JumpsThrough { slot: BASE + 8 - 70000 }),
    ] {
        let code = assemble(&format!("li 3, 0; blr; {load}; mtctr 12; bctr; nop"));
        for offset in (0..code.len() as u64).step_by(4) {
            let is_inside = (8..code.len() as u64 - 4).contains(&offset);
            let found = plt::stub_at(&code, BASE, offset);
            assert_eq!(found.as_ref(), is_inside.then_some(&stub), "{load} at {offset}");
        }
    }
}

#[test]
fn the_system_calls_are_in_order_and_the_newer_have_every_cpus_numbers() {
    let all = Vec::from_iter(numbers::all());
    assert!(all.is_sorted_by(|a, b| a.1 < b.1) && all.contains(&("futex", 221)));
    let newer = Vec::from_iter(all.into_iter().filter(|&(_, number)| number >= 424));
    assert!(newer.len() > 40);
    for call in newer {
        assert_eq!(crate::arch::system_calls::find(call.0), Some(call));
    }
}
