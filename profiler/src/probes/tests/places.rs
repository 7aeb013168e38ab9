//! Entries, returns and USDT sites.

use std::collections::BTreeSet;
use std::process::Command;

use super::{Program, disassemble, hex, output};
use crate::config::Targets;
use crate::probes::binary::Kind;
use crate::probes::scope::Scope;
use crate::probes::{EventSource, Site, exits, resolve_event, usdt, variable_at};

fn uprobes(name: &str) -> anyhow::Result<Vec<Site>> {
    match resolve_event(name, &Targets::default())? {
        EventSource::Uprobes(sites) => Ok(sites),
        other => panic!("{other:?}"),
    }
}

fn scope_of(path: &str) -> Scope {
    Scope::new(Some(path), &Targets::default(), "").unwrap()
}

#[test]
fn returns_are_those_of_the_function_its_cold_part_and_its_tail_calls() {
    let program = Program::places();
    let code = disassemble(&program.path);
    for parts in [
        &["leaf"][..],
        &["with_switch", "with_switch.cold"],
        &["skips_lock"],
        &["tail_caller", "leaf"],
        &["with_cold_part", "with_cold_part.cold"],
        &["leaves_by_plt"],
    ] {
        let instructions = parts.iter().filter_map(|part| code.get(*part)).flatten();
        let expected = instructions.filter(|(_, text)| *text == "ret").map(|(&at, _)| at);
        let found = program.function(parts[0]).unwrap().1.into_iter().map(|site| site.offset);
        assert_eq!(
            Vec::from_iter(found),
            Vec::from_iter(BTreeSet::from_iter(expected)),
            "{parts:?}"
        );
    }
    assert!(code.contains_key("with_cold_part.cold"));
}

#[test]
fn only_a_jump_that_leaves_is_an_exit_that_was_not_followed() {
    for flags in [["-fpie", "-pie"], ["-fno-pie", "-no-pie"], ["-fcf-protection", "-fno-plt"]] {
        let program = Program::build(&[&["gcc", "-O2"][..], &flags].concat(), "probes/places.c");
        let scope = scope_of(program.path.to_str().unwrap());
        let has_others =
            |name| exits::find(&scope.binaries[0], program.address_of(name)).unwrap().has_others;
        let names = ["leaves_by_plt", "leaves_by_pointer", "with_switch", "tail_caller"];
        assert_eq!(names.map(has_others), [true, true, false, false], "{flags:?}");
    }
}

#[test]
fn the_entry_is_the_cheapest_instruction_that_each_call_runs_once() {
    let program = Program::places();
    let code = disassemble(&program.path);
    for (name, instruction, is_emulated, pushed_bytes) in [
        ("marked", "push %rbx", true, 0),
        ("reserves", "je ", true, 24),
        ("loops_early", "mov %edi,%eax", false, 0),
        ("locks_first", "mov (%rdi),%eax", false, 0),
        ("leaves_by_plt", "jmp ", true, 0),
    ] {
        let [entry] = &program.function(name).unwrap().0[..] else { panic!("{name}") };
        assert!(code[name][&entry.site.offset].starts_with(instruction), "{name}");
        assert_eq!((entry.site.is_emulated, entry.pushed_bytes), (is_emulated, pushed_bytes));
    }
}

#[test]
fn a_function_that_is_not_plain_code_can_be_counted_but_not_timed() {
    let program = Program::places();
    let code = disassemble(&program.path);
    for (name, reason) in [
        ("reads_itself", "has data among its instructions"),
        ("points_at_itself", "has data among its instructions"),
        ("jumps_inside", "does not decode cleanly"),
        ("garbled", "does not decode cleanly"),
        ("sizeless", "say where it ends"),
    ] {
        assert!(program.refusal(name).contains(reason), "{}", program.refusal(name));
        let sites = uprobes(&format!("uprobe:{}:{name}", program.path.display())).unwrap();
        assert_eq!(Some(&sites[0].offset), code[name].keys().next());
    }
    assert!(program.refusal("many_returns").contains("returns from 65 places"));
    assert!(program.refusal("traps").contains("the kernel cannot probe"));
}

#[test]
fn every_function_of_libc_that_is_accepted_decodes_as_in_objdump() {
    let scope = scope_of("libc.so.6");
    let libc = &scope.binaries[0];
    let mut code = disassemble(libc.code.path()).into_values().flatten().collect::<Vec<_>>();
    code.sort_unstable();
    let addresses = BTreeSet::from_iter(libc.functions().iter().map(|function| function.address));
    let sweeps = Vec::from_iter(addresses.iter().flat_map(|&at| exits::sweep_around(libc, at)));
    assert!(sweeps.len() > 1500 && sweeps.len() * 100 > addresses.len() * 99, "{}", sweeps.len());
    for instruction in sweeps.iter().flat_map(|sweep| &sweep.instructions) {
        let offset = libc.code.offset_of(instruction.address).unwrap();
        let (start, text) = &code[code.partition_point(|(start, _)| *start <= offset) - 1];
        // objdump shows `fwait` and the instruction after it as one.
        assert!(*start == offset || text.starts_with('f'), "{offset:#x} is inside {text}");
        let is_return = text.split(' ').any(|word| word == "ret");
        assert_eq!(instruction.flow == crate::arch::Flow::Return, is_return, "{text}");
    }
}

#[test]
fn a_go_function_is_counted_after_its_stack_check_and_never_timed() {
    let program = Program::build(&["go", "build"], "chain.go");
    let code = disassemble(&program.path);
    output(Command::new("strip").arg(&program.path));
    let scope = scope_of(program.path.to_str().unwrap());
    assert!(scope.binaries[0].functions().iter().all(|function| function.kind == Kind::Go));
    assert!(program.refusal("main.main").contains("goroutines move between threads"));

    let sites = uprobes(&format!("uprobe:{}:main.main", program.path.display())).unwrap();
    let before = Vec::from_iter(code["main.main"].range(..sites[0].offset).map(|(_, text)| text));
    assert!(code["main.main"].contains_key(&sites[0].offset));
    assert!(before.iter().any(|text| text.starts_with("jbe")), "{before:?}");
    assert!(!before.iter().any(|text| text.starts_with("call")), "{before:?}");
}

#[test]
fn usdt_sites_and_semaphores_are_where_readelf_says() {
    let program = Program::places();
    let read = |flag| output(Command::new("readelf").args([flag, "-W"]).arg(&program.path));
    let (notes, sections) = (read("-n"), read("-S"));
    let column = |section: &str, column| {
        let (_, row) = sections.split_once(&format!(" {section} ")).unwrap();
        hex(row.split_whitespace().nth(column).unwrap())
    };
    let offset = |address, section| address - column(section, 1) + column(section, 2);
    let expected = notes.split("Location: ").skip(1).map(|note| {
        let words = Vec::from_iter(note.split_whitespace());
        (offset(hex(words[0]), ".text"), offset(hex(words[4]), ".probes"), true)
    });
    let sites = uprobes(&format!("usdt:{}:shop:sale", program.path.display())).unwrap();
    let found = sites.iter().map(|site| (site.offset, site.semaphore_offset, site.is_emulated));
    assert_eq!(sites.len(), 2);
    assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
}

#[test]
fn a_prelinked_probe_moves_with_its_base() {
    let description =
        [bytemuck::cast_slice(&[0x1100u64, 0x2000, 0x3000]), &b"a\0b\0\0"[..]].concat();
    let note = usdt::Note { name: "a:b".into(), address: 0x8100, semaphore: Some(0xa000) };
    assert_eq!(usdt::parse(&description, Some(0x9000)), Some(note));
    assert_eq!(usdt::parse(&description[..26], None), None);
}

#[test]
fn a_variable_is_named_with_the_offset_into_it() {
    let program = Program::build(&["g++", "-O2"], "probes/overloads.cpp");
    let (bytes, stock) =
        (std::fs::read(&program.path).unwrap(), program.address_of("_ZN4shop5stockE"));
    assert_eq!(variable_at(&bytes, stock).unwrap(), "shop::stock");
    assert_eq!(variable_at(&bytes, stock + 16).unwrap(), "shop::stock+0x10");
    assert_eq!(variable_at(&bytes, program.address_of("main")), None);
}
