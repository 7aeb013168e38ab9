//! Machines and users that lack something. What changes a whole machine is in `guest/`.

use std::process::Command;

use profiler_tests::*;

/// `doctor`'s exit code and report.
fn doctor(mut profiler: Command) -> (Option<i32>, String) {
    let output = profiler.arg("doctor").output().unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap())
}

/// `record` and `doctor` both fail, with the same cause and fix.
#[track_caller]
fn assert_diagnosed(profiler: impl Fn() -> Command, check: &str, words: &[&str]) {
    assert_refused(profiler(), words);
    let (code, report) = doctor(profiler());
    assert_eq!(code, Some(1), "{report}");
    assert!(report.contains(&format!("FAIL  {check}")), "{report}");
    assert!(words.iter().all(|word| report.contains(word)), "{report}");
}

fn behind(wrapper: &[&str]) -> Command {
    let mut command = Command::new(wrapper[0]);
    command.args(&wrapper[1..]).arg(profiler_path());
    command
}

#[test]
fn doctor_starts_every_mode() {
    let (code, report) = doctor(profiler());
    assert_eq!(code, Some(0), "{report}");
    for check in [
        "kernel",
        "BTF",
        "capabilities",
        "--mode cpu",
        "--mode off-cpu",
        "--mode wall",
        "--mode lock",
    ] {
        assert!(report.contains(&format!("ok    {check}")), "{report}");
    }
    assert!(report.contains("hardware counters"), "{report}");
}

#[test]
fn no_privileges() {
    let public = PublicProfiler::install();
    assert_diagnosed(
        || public.command(&[], &[]),
        "capabilities",
        &["CAP_BPF, CAP_PERFMON", "sudo", "setcap"],
    );
}

#[test]
fn root_in_a_container_without_capabilities() {
    let profiler = || behind(&["setpriv", "--bounding-set=-all", "--inh-caps=-all"]);
    assert_diagnosed(profiler, "capabilities", &["CAP_BPF", "container"]);
}

#[test]
fn a_user_namespace() {
    let profiler = || behind(&["unshare", "--user", "--map-root-user"]);
    assert_diagnosed(profiler, "user namespace", &["user namespace", "on the host"]);
}

#[test]
fn no_btf() {
    let hide = r#"mount -t tmpfs none /sys/kernel/btf && exec "$0" "$@""#;
    let profiler = || behind(&["unshare", "--mount", "sh", "-c", hide]);
    assert_diagnosed(profiler, "BTF", &["BTF", "CONFIG_DEBUG_INFO_BTF"]);
}

/// The profiler, on what seems to be Linux 2.6, where `file` has been through a `sed` script.
fn on_a_kernel_with(file: &str, edit: &str) -> Command {
    let script = r#"copy=$(mktemp) && LC_ALL=C sed -E "$1" "$0" >"$copy" && mount --bind "$copy" "$0" &&
        rm "$copy" && shift && exec setarch --uname-2.6 "$@""#;
    behind(&["unshare", "--mount", "sh", "-c", script, file, edit])
}

const BTF: &str = "/sys/kernel/btf/vmlinux";
const SYMBOLS: &str = "/proc/kallsyms";

#[track_caller]
fn assert_records(profiler: Command, flags: &[&str]) -> Recording {
    let known = Workload::known();
    let recording = record_with(profiler, &[flags, &["--", known.path(), "split", "300"]].concat());
    recording.folded.with("burn").assert_at_least(99.0, "_start;*;main;*;burn");
    recording
}

#[test]
fn an_old_version_with_every_feature_records() {
    let profiler = || behind(&["setarch", "--uname-2.6"]);
    assert!(!assert_records(profiler(), &[]).stderr.contains("lock up"));
    let (code, report) = doctor(profiler());
    assert!(code == Some(0) && report.contains("has the fix"), "{report}");
}

#[test]
fn a_kernel_without_a_helper() {
    let profiler = || on_a_kernel_with(BTF, "s/btf_bpf_loop/btf_bpf_gone/");
    assert_diagnosed(profiler, "kernel features", &["too old", "bpf_loop", "5.17"]);
}

#[test]
fn a_missing_tracepoint_costs_only_its_mode() {
    let profiler = || on_a_kernel_with(BTF, "s/btf_trace_contention_/btf_trace_xxxxxxxxxx_/g");
    let mut lock_mode = profiler();
    lock_mode.arg("--mode=lock");
    assert_refused(lock_mode, &["tracepoint contention_", "doctor"]);
    let (_, report) = doctor(profiler());
    for line in
        ["ok    --mode cpu", "ok    --mode off-cpu", "ok    --mode wall", "FAIL  --mode lock"]
    {
        assert!(report.contains(line), "{report}");
    }
}

/// The kernel's real code is read. Only the list that says where its functions are is changed.
#[test]
fn a_kernel_is_refused_only_if_it_has_the_lockup_and_not_its_fix() {
    let without_fix = "s/ nmi_uaccess_okay$/ gone/";
    let profiler = || on_a_kernel_with(SYMBOLS, without_fix);
    assert_diagnosed(profiler, "kernel features", &["could lock this kernel up", "6.1.36"]);
    let mut insisting = profiler();
    insisting.arg("--risk-lockup");
    assert_refused(insisting, &["could lock this kernel up"]);

    let not_hardened = format!("{without_fix}; s/ __check_object_size/ gone/");
    let (code, report) = doctor(on_a_kernel_with(SYMBOLS, &not_hardened));
    assert!(code == Some(0) && report.contains("never had"), "{report}");
}

#[test]
fn a_kernel_that_cannot_be_judged_needs_the_flag_that_names_the_risk() {
    let profiler = || on_a_kernel_with(SYMBOLS, "s/^[0-9a-f]+/0000000000000000/");
    assert_diagnosed(profiler, "kernel features", &["cannot tell", "CAP_SYSLOG", "--risk-lockup"]);
    let recording = assert_records(profiler(), &["--risk-lockup"]);
    assert!(recording.stderr.contains("may lock up"), "{}", recording.stderr);
}

#[test]
fn root_needs_no_locked_memory() {
    assert_records(behind(&["prlimit", "--memlock=0"]), &[]);
}
