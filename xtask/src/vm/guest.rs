//! Boots a kernel in QEMU on a read-only view of this machine's files or of another CPU's, and runs one script there.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::kernel::Kernel;
use super::share::Share;
use crate::cpu::Cpu;
use crate::shell::{Run, command, target_dir, workspace};

/// A warning or a lock-up becomes a panic, and a panic ends QEMU. Tests look for `profiler_guest`.
const KERNEL_ARGS: &str = "loglevel=5 mitigations=off no_timer_check panic=-1 \
    panic_on_warn=1 oops=panic softlockup_panic=1 sysctl.kernel.hung_task_panic=1 \
    sysctl.kernel.panic_on_rcu_stall=1 profiler_guest";
const TROUBLE: [&str; 5] = ["Call Trace:", "cut here", "BUG:", "Kernel panic", "detected stall"];
const MEMORY: &str = "3G";
/// The CPUs take turns. With a thread for each, QEMU 7.2 sometimes goes on running a breakpoint
/// that the kernel has removed as it patched its own code, and the guest panics or spins.
const IN_TURNS: &str = "tcg,thread=single";

pub struct Machine {
    /// The Debian package that has the emulator.
    pub package: &'static str,
    emulator: &'static str,
    flags: &'static str,
    accelerator: &'static str,
    /// The kernel's console, and the job's. The kernel passes the second on to `init.sh`.
    terminals: &'static str,
}

impl Machine {
    pub fn of(cpu: Cpu) -> Self {
        match cpu {
            Cpu::Amd64 => Self {
                package: "qemu-system-x86",
                emulator: "qemu-system-x86_64",
                flags: "-M pc -cpu max,la57=off",
                accelerator: IN_TURNS,
                terminals: "console=ttyS0 job=hvc0",
            },
            Cpu::Arm64 => Self {
                package: "qemu-system-arm",
                emulator: "qemu-system-aarch64",
                // The architected way to sign pointers is very slow to emulate.
                flags: "-M virt -cpu max,pauth-impdef=on,sve=off",
                accelerator: IN_TURNS,
                terminals: "console=ttyAMA0 job=hvc0",
            },
            Cpu::Ppc64le => Self {
                package: "qemu-system-ppc",
                emulator: "qemu-system-ppc64",
                // The emulator has none of the mitigations, and warns of each that is asked for.
                flags: "-M pseries,x-vof=on,cap-cfpc=broken,cap-sbbc=broken,cap-ibs=broken,\
                    cap-ccf-assist=off -cpu power9",
                // In turns, one busy CPU makes each read over 9p wait for a turn.
                accelerator: "tcg,thread=multi",
                terminals: "console=hvc0 job=hvc1",
            },
        }
    }
}

/// Runs `script` with bash, as root in `/tmp`. Each line of its output is printed after `prefix`.
pub fn run(
    kernel: &Kernel,
    root: &Path,
    script: &str,
    time_limit: Duration,
    prefix: &str,
) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let shared = [workspace().to_owned(), target_dir().canonicalize()?];
    let machine = Machine::of(kernel.cpu);
    let initramfs =
        pack_initramfs(kernel, &root.join("bin/busybox"), script, &shared, scratch.path())?;
    let share = Share::start(kernel.cpu, root, &shared, scratch.path())?;

    let console = scratch.path().join("console");
    let ended = command("timeout")
        .args(["--foreground", &time_limit.as_secs().to_string()])
        .arg(machine.emulator)
        .args(machine.flags.split(' '))
        .args(["-accel", machine.accelerator, "-smp", "2", "-m", MEMORY])
        .args(["-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"])
        .args(["-object", &format!("memory-backend-memfd,id=ram,size={MEMORY},share=on")])
        .args(["-numa", "node,memdev=ram"])
        .args(&share.qemu_flags)
        .args(["-serial", &format!("file:{}", console.display())])
        .args([
            "-chardev",
            "stdio,id=job",
            "-device",
            "virtio-serial-pci",
            "-device",
            "virtconsole,chardev=job",
        ])
        .args(["-append", &format!("{} {} {KERNEL_ARGS}", machine.terminals, share.kernel_arg)])
        .args([Path::new("-kernel"), &kernel.image, Path::new("-initrd"), &initramfs])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .and_then(|mut qemu| {
            for line in BufReader::new(qemu.stdout.take().expect("piped above")).split(b'\n') {
                println!("{prefix}{}", String::from_utf8_lossy(&line?));
            }
            qemu.wait()
        });
    share.stop()?;

    let console = String::from_utf8_lossy(&fs::read(console).unwrap_or_default()).into_owned();
    let verdict = match ended?.code() {
        Some(124) => Err(anyhow::anyhow!("still running after {time_limit:?}: a lock-up?")),
        _ => judge(&console),
    };
    verdict
        .inspect_err(|_| eprintln!("The guest's console:\n{console}"))
        .with_context(|| format!("kernel {}", kernel.series))
}

fn judge(console: &str) -> Result<()> {
    if let Some(line) = console.lines().find(|line| TROUBLE.iter().any(|sign| line.contains(sign)))
    {
        bail!("the kernel complained: {}", line.trim());
    }
    let verdict = console.lines().find_map(|line| line.split_once("verdict: "));
    let status = verdict.context("the guest ended without a verdict")?.1.trim();
    ensure!(status == "0", "the guest's job exited with {status}");
    Ok(())
}

fn pack_initramfs(
    kernel: &Kernel,
    busybox: &Path,
    script: &str,
    shared: &[PathBuf],
    dir: &Path,
) -> Result<PathBuf> {
    let root = dir.join("initramfs");
    fs::create_dir(&root)?;
    fs::copy(busybox, root.join("busybox"))?;
    command("cp").arg("-r").arg(&kernel.modules).arg(root.join("modules")).run()?;
    fs::write(root.join("init"), include_str!("init.sh"))?;
    fs::set_permissions(root.join("init"), fs::Permissions::from_mode(0o755))?;
    fs::write(root.join("job"), format!("cd /tmp\n{script}\n"))?;
    let lines: String = shared.iter().map(|dir| format!("{}\n", dir.display())).collect();
    fs::write(root.join("shared"), lines)?;
    let pack = "find . | cpio --quiet --create --format=newc --owner=0:0 >../initramfs.cpio";
    command("sh").args(["-c", pack]).current_dir(root).run()?;
    Ok(dir.join("initramfs.cpio"))
}

#[cfg(test)]
mod tests {
    use super::judge;

    #[test]
    fn only_a_zero_verdict_from_a_quiet_kernel_passes() {
        assert!(judge("[ 9.1] verdict: 0\r\n[ 9.2] reboot: Power down\r\n").is_ok());
        for (console, error) in [
            ("[ 9.2] reboot: Power down\n", "without a verdict"),
            ("[ 9.1] verdict: 101\n", "exited with 101"),
            ("[ 5.0] Call Trace:\n[ 9.1] verdict: 0\n", "complained"),
            ("[ 9.1] verdict: 0\n[ 9.2] watchdog: BUG: soft lockup\n", "soft lockup"),
        ] {
            assert!(judge(console).unwrap_err().to_string().contains(error), "{console}");
        }
    }
}
