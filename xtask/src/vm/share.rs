//! Gives a guest a root, and some of this machine's folders, read-only.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use anyhow::{Result, ensure};

use crate::cpu::Cpu;
use crate::shell::env_as_root;

pub struct Share {
    pub qemu_flags: [String; 4],
    /// It tells `init.sh` what to mount.
    pub kernel_arg: String,
    server: Option<Child>,
}

impl Share {
    pub fn start(cpu: Cpu, root: &Path, shared: &[PathBuf], scratch: &Path) -> Result<Self> {
        // virtiofs passes the flags of `open` on as they are, and POWER numbers them its own way.
        // The other CPUs' kernels have no 9p.
        if cpu == Cpu::Ppc64le {
            for dir in shared {
                std::fs::create_dir_all(root.join(dir.strip_prefix("/")?))?;
            }
            let files = "local,id=files,path=/,security_model=none,readonly=on,multidevs=remap";
            let flags = ["-fsdev", files, "-device", "virtio-9p-pci,fsdev=files,mount_tag=host"];
            let kernel_arg = format!("root_in_9p={}", root.display());
            return Ok(Self { qemu_flags: flags.map(str::to_owned), kernel_arg, server: None });
        }
        let socket = format!("socket,id=files,path={}", scratch.join("socket").display());
        let flags = ["-chardev", &socket, "-device", "vhost-user-fs-pci,chardev=files,tag=host"];
        let server = Some(start_server(root, shared, scratch)?);
        Ok(Self { qemu_flags: flags.map(str::to_owned), kernel_arg: String::new(), server })
    }

    pub fn stop(self) -> Result<()> {
        self.server.map(|mut server| server.wait()).transpose()?;
        Ok(())
    }
}

/// The server ends when its standard input closes, which `wait` and our own death both do.
fn start_server(root: &Path, shared: &[PathBuf], scratch: &Path) -> Result<Child> {
    let mut server = env_as_root()
        .args(["unshare", "--mount", "sh", "xtask/src/vm/share.sh"])
        .arg(scratch)
        .arg(rustix::process::getuid().as_raw().to_string())
        .arg(root)
        .args(shared)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut line = String::new();
    BufReader::new(server.stdout.take().expect("piped above")).read_line(&mut line)?;
    ensure!(line == "ready\n", "virtiofsd, which serves files to the guest, did not start");
    Ok(server)
}
