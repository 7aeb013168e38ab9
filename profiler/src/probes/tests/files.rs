//! Which processes are targets, and which files are searched.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::{Program, function, output};
use crate::config::Targets;
use crate::probes::{matches_now, running_targets};

/// Runs until its standard input is closed.
fn start(command: &mut Command) -> Child {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

fn inode(path: &Path) -> u64 {
    path.metadata().unwrap().ino()
}

fn inodes_with(name: &str, targets: &Targets) -> Vec<u64> {
    let (entries, _) = function(name, targets).unwrap();
    entries.iter().map(|entry| entry.site.file.metadata().unwrap().ino()).collect()
}

#[test]
fn a_running_program_is_probed_in_the_file_that_it_maps() {
    let program = Program::places();
    let (mut child, mapped) = (start(&mut Command::new(&program.path)), inode(&program.path));
    let targets = Targets { pids: vec![child.id()], ..Targets::default() };
    for name in ["leaf", "program:leaf", &format!("{}:leaf", program.path.display())] {
        assert_eq!(inodes_with(name, &targets), [mapped], "{name}");
    }
    assert_eq!(inodes_with("libc:puts", &targets), inodes_with("puts", &targets));
    child.wait().unwrap();
}

#[test]
fn a_script_leads_to_its_interpreter_and_that_to_its_libraries() {
    let library = Program::build(&["gcc", "-O2", "-shared", "-fPIC"], "probes/places.c");
    let folder = library.folder.path();
    std::fs::rename(&library.path, folder.join("libplaces.so")).unwrap();
    let mut link = Command::new("gcc");
    output(link.current_dir(folder).args(["-L.", "-lplaces", "-Wl,-rpath,$ORIGIN", "-o", "shell"]));
    let script = folder.join("script");
    for interpreter in ["", "/usr/bin/env -S A=b "] {
        std::fs::write(&script, format!("#!{interpreter}{}/shell -x\n", folder.display())).unwrap();
        let targets = Targets { program: Some(script.clone().into()), ..Targets::default() };
        assert_eq!(inodes_with("leaf", &targets), [inode(&folder.join("libplaces.so"))]);
        let loaded = output(Command::new("ldd").arg(folder.join("shell")));
        let libc = loaded.split_whitespace().find(|word| word.ends_with("/libc.so.6")).unwrap();
        assert_eq!(inodes_with("puts", &targets), [inode(libc.as_ref())]);
    }
}

#[test]
fn a_stripped_program_has_its_names_from_a_debug_file() {
    let program = Program::places();
    let before = program.function("leaf").unwrap().0[0].site.offset;
    let debug_dir = tempfile::tempdir().unwrap();
    let debug = debug_dir.path().join("program.debug");
    output(Command::new("objcopy").arg("--only-keep-debug").arg(&program.path).arg(&debug));
    output(
        Command::new("objcopy").args(["-S", "--add-gnu-debuglink"]).args([&debug, &program.path]),
    );
    assert!(program.refusal("leaf").contains("there is no function leaf"));

    let targets = Targets {
        program: Some(program.path.clone().into()),
        debug_dirs: vec![debug_dir.path().into()],
        ..Targets::default()
    };
    assert_eq!(function("leaf", &targets).unwrap().0[0].site.offset, before);
    let refusal = function("only_inlined", &targets).unwrap_err();
    assert!(refusal.to_string().contains("only inlined"), "{refusal}");
}

#[test]
fn running_targets_follow_names_descent_and_exclusions() {
    let program = Program::places();
    let name = format!("probed-{}-with-a-long-name", std::process::id());
    let path = program.folder.path().join(&name);
    std::fs::rename(&program.path, &path).unwrap();
    let mut shell = start(Command::new("sh").args(["-c", "\"$0\"; true"]).arg(&path));
    let parent = shell.id();
    let children = std::fs::read_to_string(format!("/proc/{parent}/task/{parent}/children"));
    let child: u32 = children.unwrap().trim().parse().unwrap();

    let by_name = Targets { comms: vec![name.clone()], ..Targets::default() };
    assert_eq!(running_targets(&by_name), [child]);
    assert_eq!([child, parent].map(|pid| matches_now(pid, &by_name)), [true, false]);
    assert!(!matches_now(child, &Targets { excluded_pids: vec![child], ..by_name }));

    let family = Targets { pids: vec![parent], children: true, ..Targets::default() };
    assert_eq!(running_targets(&family), [parent.min(child), parent.max(child)]);
    assert_eq!(running_targets(&Targets { excluded_comms: vec![name], ..family }), [parent]);

    let tid = rustix::thread::gettid().as_raw_pid() as u32;
    let thread = Targets { tids: vec![tid], ..Targets::default() };
    assert_eq!(running_targets(&thread), [std::process::id()]);
    assert!(running_targets(&Targets::default()).is_empty());
    shell.wait().unwrap();
}
