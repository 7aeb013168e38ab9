//! The running kernel's upstream version, which distributions hide in different places.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version([u32; 3]);

impl Version {
    pub fn running() -> Option<Self> {
        let uname = rustix::system::uname();
        let signature = std::fs::read_to_string("/proc/version_signature").unwrap_or_default();
        let (release, build) =
            (uname.release().to_string_lossy(), uname.version().to_string_lossy());
        Self::upstream(&release, &build, &signature)
    }

    /// Debian and Ubuntu call every update of a series `X.Y.0`. Debian gives the true version in
    /// `uname -v`, and Ubuntu at the end of its signature.
    fn upstream(release: &str, build: &str, signature: &str) -> Option<Self> {
        let release = Self::parse(release)?;
        let debian = build.split_once("Debian ").map(|(_, rest)| rest);
        let stated = debian.or(signature.split_whitespace().last()).and_then(Self::parse);
        Some(stated.filter(|stated| stated.0[..2] == release.0[..2]).unwrap_or(release))
    }

    fn parse(text: &str) -> Option<Self> {
        let digits = text.split(|c: char| c != '.' && !c.is_ascii_digit()).next()?;
        let mut numbers = digits.split('.').map(|number| number.parse().ok());
        Some(Self([numbers.next()??, numbers.next()??, numbers.next().flatten().unwrap_or(0)]))
    }

    /// Without the fix to `copy_from_user_nofault`, reading a user stack from an interrupt can
    /// deadlock the kernel. It came in 6.4, and went back to 6.1 and 6.3 but not to 6.2. Any other
    /// version may have it from its vendor.
    pub fn is_safe(self) -> bool {
        matches!(self.0, [6, 1, patch] if patch >= 36) || self >= Self([6, 3, 10])
    }

    /// Before 6.10, a link to many uprobes could miss all of a process's threads but the first.
    pub fn has_uprobe_links(self) -> bool {
        self >= Self([6, 10, 0])
    }

    /// Sessions came in 6.13. But until 6.14 a return probe made a system call that a seccomp
    /// filter could refuse, which killed the target.
    pub fn has_safe_uprobe_sessions(self) -> bool {
        self >= Self([6, 14, 0])
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(f, "{major}.{minor}.{patch}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_upstream_version_and_judges_it() {
        for (release, build, signature, expected, safe) in [
            ("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023-05-08)", "", "6.1.27", false),
            ("6.1.0-10-amd64", "#1 SMP Debian 6.1.38-2 (2023-07-27)", "", "6.1.38", true),
            ("6.12.12+deb12-amd64", "#1 SMP Debian 6.12.12-1~deb12u1", "", "6.12.12", true),
            ("6.1.0-1036-oem", "#36", "Ubuntu 6.1.0-1036.36-oem 6.1.74\n", "6.1.74", true),
            ("6.1.35", "#1 SMP", "", "6.1.35", false),
            ("6.1.36", "#1 SMP", "", "6.1.36", true),
            ("6.2.16-3-pve", "#1 SMP", "", "6.2.16", false),
            ("5.14.0-427.el9.x86_64", "#1 SMP", "", "5.14.0", false),
            ("7.0-rc1", "#1 SMP", "", "7.0.0", true),
        ] {
            let version = Version::upstream(release, build, signature).unwrap();
            assert_eq!((version.to_string().as_str(), version.is_safe()), (expected, safe));
        }
        assert_eq!(Version::upstream("custom", "", ""), None);
    }
}
