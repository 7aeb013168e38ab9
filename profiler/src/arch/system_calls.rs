//! The names and numbers of system calls.

#[cfg(target_arch = "powerpc64")]
pub use super::numbers::all;

/// A tracepoint takes the name of the kernel's function, which for these is not the call's.
const TRACED_AS: [(&str, &str); 7] = [
    ("stat", "newstat"),
    ("fstat", "newfstat"),
    ("lstat", "newlstat"),
    ("uname", "newuname"),
    ("sendfile", "sendfile64"),
    ("umount2", "umount"),
    ("_sysctl", "sysctl"),
];

#[cfg(not(target_arch = "powerpc64"))]
pub fn all() -> impl Iterator<Item = (&'static str, u32)> {
    use syscalls::Sysno;
    let numbers = 0..=Sysno::last().id() as u32;
    numbers.filter_map(|number| Some((Sysno::new(number as usize)?.name(), number)))
}

/// The call's usual name and its number. `name` can also be as its tracepoints spell it.
pub fn find(name: &str) -> Option<(&'static str, u32)> {
    all().find(|&(usual, _)| usual == name || traced_name(usual) == name)
}

/// What follows `sys_enter_` in the name of the call's tracepoint.
pub fn traced_name(name: &str) -> &str {
    TRACED_AS.iter().find(|(usual, _)| *usual == name).map_or(name, |(_, traced)| traced)
}
