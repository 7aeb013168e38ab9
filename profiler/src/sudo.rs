//! Who ran us through `sudo`.

use std::fs::File;
use std::os::unix::fs::fchown;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Invoker {
    pub uid: u32,
    pub gid: u32,
}

/// The user behind `sudo`, unless that is root too.
pub fn invoker() -> Option<Invoker> {
    // To the kernel, an id of all ones means "leave it as it is".
    let id = |name| std::env::var(name).ok()?.parse().ok().filter(|&id| id != u32::MAX);
    let invoker = Invoker { uid: id("SUDO_UID")?, gid: id("SUDO_GID")? };
    (rustix::process::geteuid().is_root() && invoker.uid != 0).then_some(invoker)
}

/// Makes a new file or folder the user's, if there is one behind `sudo`.
pub fn give_to_invoker(file: &File) {
    if let Some(invoker) = invoker() {
        // Some file systems have no owners.
        let _ = fchown(file, Some(invoker.uid), Some(invoker.gid));
    }
}
