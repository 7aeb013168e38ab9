//! Looks users and hosts up, also in the static binary.
//!
//! glibc loads a plugin for each source in `nsswitch.conf`. A static binary would load the machine's,
//! which belong to another glibc and can crash it. So there only files and DNS are asked.

use std::ffi::{CString, c_char, c_int};
use std::path::PathBuf;
use std::process::Command;

use nix::unistd::{User, getgrouplist};

pub struct Account {
    pub name: String,
    pub home: PathBuf,
    pub groups: Vec<u32>,
}

/// It must come before the first lookup, and before the first thread is started.
#[expect(unsafe_code, reason = "only glibc can be told which sources to use")]
pub fn prepare() {
    #[cfg(target_env = "gnu")]
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
    }
    #[cfg(target_env = "gnu")]
    // SAFETY: `getauxval` takes an integer, and the other call copies its two strings.
    unsafe {
        // A static binary has no loader.
        if libc::getauxval(libc::AT_BASE) == 0 {
            for database in [c"passwd", c"group", c"initgroups", c"services"] {
                __nss_configure_lookup(database.as_ptr(), c"files".as_ptr());
            }
            __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr());
        }
    }
}

pub fn account(uid: u32, gid: u32) -> Option<Account> {
    let Ok(Some(User { name, dir, .. })) = User::from_uid(uid.into()) else {
        return from_directory(uid);
    };
    let listed = CString::new(&*name).ok().and_then(|name| getgrouplist(&name, gid.into()).ok());
    let groups = listed.into_iter().flatten().map(|group| group.as_raw()).collect();
    Some(Account { name, home: dir, groups })
}

/// The machine's own programs can use its plugins, such as those for LDAP.
fn from_directory(uid: u32) -> Option<Account> {
    let ask = |program: &str, question: &str| {
        let output = Command::new(program).args([question, &uid.to_string()]).output().ok()?;
        String::from_utf8(output.stdout).ok()
    };
    let entry = ask("/usr/bin/getent", "passwd")?;
    let [name, _, _, _, _, home, _] = Vec::from_iter(entry.split(':'))[..] else { return None };
    let groups = ask("/usr/bin/id", "-G")?;
    let groups = groups.split_whitespace().filter_map(|id| id.parse().ok()).collect();
    Some(Account { name: name.into(), home: home.into(), groups })
}
