//! What this kernel and these privileges allow. `doctor` and start-up errors share these diagnoses.

mod checks;
pub mod version;

use std::io;

use anyhow::{Error, Result, anyhow, bail};
use rustix::io::Errno;

use crate::limits;

type Check = fn() -> Finding;

/// A cause comes before its symptoms: no capability helps in a user namespace.
pub const CHECKS: [(&str, Check); 10] = [
    ("kernel", checks::kernel),
    ("BTF", checks::btf),
    ("lockdown", checks::lockdown),
    ("user namespace", checks::user_namespace),
    ("capabilities", checks::capabilities),
    ("perf_event_paranoid", checks::perf_event_paranoid),
    ("kptr_restrict", checks::kptr_restrict),
    ("memlock", checks::memlock),
    ("open files", checks::open_files),
    ("address space", checks::address_space),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Fine,
    /// Recording may work, with something missing.
    Limiting,
    Blocking,
}

pub struct Finding {
    pub severity: Severity,
    /// The state, and then the fix on a line of its own.
    pub text: String,
}

impl Finding {
    pub fn fine(state: impl Into<String>) -> Self {
        Self { severity: Severity::Fine, text: state.into() }
    }

    pub fn limiting(state: impl AsRef<str>, fix: impl AsRef<str>) -> Self {
        Self { severity: Severity::Limiting, text: with_fix(state.as_ref(), fix.as_ref()) }
    }

    fn blocking(state: impl AsRef<str>, fix: impl AsRef<str>) -> Self {
        Self { severity: Severity::Blocking, ..Self::limiting(state, fix) }
    }
}

fn with_fix(cause: &str, fix: &str) -> String {
    format!("{cause}\nfix: {fix}")
}

/// Whether the kernel would tell us the names of its functions.
pub fn may_name_kernel() -> bool {
    checks::has(rustix::thread::CapabilitySet::SYSLOG)
        && checks::kptr_restrict().severity == Severity::Fine
}

/// Whether the kernel's version alone shows that reading a stack cannot lock it up.
pub fn is_newer_than_lockup() -> bool {
    version::Version::running().is_some_and(version::Version::is_safe)
}

/// Fails with the first reason that recording cannot work here.
pub fn check() -> Result<()> {
    let mut findings = CHECKS.iter().map(|(_, check)| check());
    match findings.find(|finding| finding.severity == Severity::Blocking) {
        Some(finding) => bail!(finding.text),
        None => Ok(()),
    }
}

/// Gives the cause and the fix for a failure to load or attach a program, or to open or map an event.
pub fn explain(error: Error) -> Error {
    let full = format!("{error:#}");
    // A program that passed the verifier has its log too, if no descriptor was left for it.
    if let Some(limit) = limits::behind_any(&error) {
        log::debug!("{full}");
        return anyhow!("{error}: {}", limit.diagnosis());
    }
    if let Some((summary, log)) = full.split_once(". Verifier output:") {
        log::debug!("{full}");
        let ran_short = matches!(errno_of(&error), Some(Errno::NOMEM | Errno::NFILE));
        if let Some(diagnosis) = diagnose_verifier(log).filter(|_| !ran_short) {
            return anyhow!("{summary}: {diagnosis}");
        }
        return with_diagnosis(summary, &error).unwrap_or_else(|| anyhow!("{summary}"));
    }
    with_diagnosis(&full, &error).unwrap_or(error)
}

fn errno_of(error: &Error) -> Option<Errno> {
    error.chain().find_map(|cause| match cause.downcast_ref::<io::Error>() {
        Some(error) => Errno::from_io_error(error),
        None => cause.downcast_ref::<Errno>().copied(),
    })
}

fn with_diagnosis(summary: &str, error: &Error) -> Option<Error> {
    Some(anyhow!("{summary}: {}", diagnose(errno_of(error)?)?))
}

/// `None` if the verifier never ran.
fn diagnose_verifier(log: &str) -> Option<String> {
    // Lockdown withdraws these helpers, and a container may not see the file that says so.
    let refuses_reads = |line: &str| {
        line.contains("bpf_probe_read")
            && (line.contains("unknown func") || line.contains("cannot use helper"))
    };
    if log.lines().any(refuses_reads) {
        Some(with_fix("the kernel seems to be in lockdown", "boot with lockdown=integrity"))
    } else if log.contains("processed ") || log.contains("magic: ") {
        Some(with_fix(
            "this kernel's verifier refused the profiler's program",
            "please report it, with `uname -a` and the output of the same command with -v",
        ))
    } else {
        None
    }
}

fn diagnose(errno: Errno) -> Option<String> {
    const ALLOW: &str = "allow bpf and perf_event_open in the seccomp, SELinux or AppArmor policy";
    let paranoid = checks::perf_event_paranoid();
    Some(match errno {
        Errno::ACCESS if paranoid.severity != Severity::Fine => paranoid.text,
        Errno::PERM if let Some(limit) = checks::memlock_limit() => {
            with_fix(&limit, &format!("{}; failing that, {ALLOW}", checks::MORE_MEMLOCK))
        }
        Errno::PERM | Errno::ACCESS | Errno::NOSYS => {
            with_fix("a security policy forbids it", ALLOW)
        }
        Errno::NOMEM | Errno::TOOBIG => with_fix(
            "there is not enough memory for the kernel's maps and rings",
            "lower --buffer-size, or raise this cgroup's memory limit",
        ),
        Errno::NFILE => with_fix("the machine has too many open files", "raise fs.file-max"),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load_failure(errno: Errno, log: &str) -> String {
        let message = format!("the BPF_PROG_LOAD syscall failed. Verifier output: {log}");
        explain(Error::new(io::Error::from(errno)).context(message)).to_string()
    }

    #[test]
    fn a_verifier_log_becomes_its_cause() {
        let refused = load_failure(Errno::ACCESS, "0: (bf) r6 = r1\nprocessed 1 insns");
        assert!(refused.contains("verifier refused") && !refused.contains("r6"), "{refused}");
        let locked =
            load_failure(Errno::INVAL, "unknown func bpf_probe_read_kernel#113\nprocessed 9");
        assert!(locked.contains("lockdown") && !locked.contains("#113"), "{locked}");
        assert!(load_failure(Errno::NOMEM, "").contains("--buffer-size"));
    }

    #[test]
    fn other_errors_pass_through() {
        assert!(explain(Error::new(io::Error::from(Errno::NOENT))).is::<io::Error>());
    }
}
