//! Reads one process's entries in `/proc`. Nothing here lists all processes.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use profiler_common::count::Name;
use profiler_common::stack::ProgramId;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use crate::limits::NoteLimit;

/// A mapping.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub file: MappedFile,
}

/// A file as the kernel describes it. Anonymous memory has the inode 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MappedFile {
    /// Major and minor.
    pub device: (u32, u32),
    pub inode: u64,
    /// 0 if unknown.
    pub generation: u64,
    pub path: Box<Path>,
}

impl MappedFile {
    pub fn is_vdso(&self) -> bool {
        self.inode == 0 && self.path.as_os_str() == "[vdso]"
    }

    /// A memfd and anonymous huge pages count as deleted too.
    pub fn is_deleted(&self) -> bool {
        self.path.as_os_str().as_bytes().ends_with(b" (deleted)")
    }
}

/// What a `maps` file shows, in order.
#[derive(Default)]
pub struct Regions {
    pub code: Vec<Region>,
    /// The private mappings of files that are not executable, as the rest of a library's are.
    pub data: Vec<Region>,
}

/// A thread id works here too.
pub fn exists(id: u32) -> bool {
    Pid::from_raw(id as i32).is_some_and(|id| test_kill_process(id) != Err(Errno::SRCH))
}

/// A folder in `/proc` that shows the process's memory. Once its first thread has exited, only
/// the other threads' folders do.
pub fn folder(pid: u32, tid: u32) -> Option<PathBuf> {
    let of = |id: &dyn std::fmt::Display| {
        let folder = PathBuf::from(format!("/proc/{id}"));
        folder.join("root").read_link().is_ok().then_some(folder)
    };
    of(&pid).or_else(|| {
        let threads = std::fs::read_dir(format!("/proc/{pid}/task")).ok()?;
        of(&tid).or_else(|| threads.flatten().find_map(|thread| of(&thread.file_name().display())))
    })
}

/// The mappings in `folder`, if they are those of `program`.
pub fn regions(folder: &Path, program: &ProgramId) -> Option<Regions> {
    let regions = current_regions(folder)?;
    // Read second, so that an exec in between shows.
    let stat = std::fs::read(folder.join("stat")).ok()?;
    (landmarks(&stat)? == (program.end_code, program.start_stack)).then_some(regions)
}

/// The program that a process or a thread runs now, with only what tells its memory from another's.
pub fn current_program(id: u32) -> Option<ProgramId> {
    let stat = std::fs::read(folder(id, id)?.join("stat")).ok()?;
    let (end_code, start_stack) = landmarks(&stat).filter(|&(_, stack)| stack != 0)?;
    Some(ProgramId { pid: id, tid: id, start_stack, end_code, ..bytemuck::Zeroable::zeroed() })
}

/// The mappings in `folder`, of whichever program it runs now.
pub fn current_regions(folder: &Path) -> Option<Regions> {
    let maps = std::fs::read(folder.join("maps")).note_limit().ok()?;
    // Paths here start at our root, but perf's records start at the process's.
    let root = folder.join("root").read_link().ok()?;
    let is_data = |access: &str| access.ends_with("-p");
    let data = maps.split(|&byte| byte == b'\n').filter_map(|line| parse_line(line, is_data));
    let data = data.filter(|region| region.file.inode != 0).collect();
    let mut regions = Regions { code: parse_maps(&maps).collect(), data };
    for Region { file, .. } in regions.code.iter_mut().chain(&mut regions.data) {
        if let Ok(inside) = file.path.strip_prefix(&root) {
            file.path = Path::new("/").join(inside).into();
        }
    }
    Some(regions)
}

/// The process's working folder, inside its own root.
pub fn working_folder(folder: &Path) -> Option<PathBuf> {
    linked_path(folder, "cwd")
}

/// Where a link in the process's folder leads, inside its own root.
pub fn linked_path(folder: &Path, link: &str) -> Option<PathBuf> {
    let [path, root] = [link, "root"].map(|link| folder.join(link).read_link().ok());
    Some(Path::new("/").join(path?.strip_prefix(root?).ok()?))
}

/// The process's name.
pub fn name(pid: u32) -> Option<Name> {
    Some(Name::new(std::fs::read(format!("/proc/{pid}/comm")).ok()?.strip_suffix(b"\n")?))
}

/// Whether the process is there, but we may not look at it.
pub fn is_forbidden(pid: u32) -> bool {
    let error = std::fs::read_link(format!("/proc/{pid}/root")).err();
    error.is_some_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
}

/// The end of the code and the base of the stack.
fn landmarks(stat: &[u8]) -> Option<(u64, u64)> {
    let after_name = &stat[stat.iter().rposition(|&byte| byte == b')')? + 1..];
    let mut fields = str::from_utf8(after_name).ok()?.split_whitespace().skip(24);
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}

/// The executable lines of a `maps` file.
pub fn parse_maps(text: &[u8]) -> impl Iterator<Item = Region> {
    text.split(|&byte| byte == b'\n')
        .filter_map(|line| parse_line(line, |access| access.contains('x')))
}

/// Our own read-only mapping around `address`.
pub fn own_mapping(address: u64) -> Option<Region> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    let read_only = |line| parse_line(line, |access| access.starts_with("r--"));
    let mut regions = maps.split(|&byte| byte == b'\n').filter_map(read_only);
    regions.find(|region| (region.start..region.end).contains(&address))
}

fn parse_line(line: &[u8], is_wanted: fn(&str) -> bool) -> Option<Region> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut field = || str::from_utf8(fields.next()?).ok();
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = field()?.split_once('-')?;
    is_wanted(field()?).then_some(())?;
    let offset = hex(field()?)?;
    let (major, minor) = field()?.split_once(':')?;
    let file = MappedFile {
        device: (hex(major)? as u32, hex(minor)? as u32),
        inode: field()?.parse().ok()?,
        generation: 0,
        path: Path::new(OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()))
            .into(),
    };
    Some(Region { start: hex(start)?, end: hex(end)?, offset, file }).filter(|it| it.start < it.end)
}

/// The size of the process's executable mappings.
pub fn code_bytes(pid: u32) -> Option<u64> {
    let status = std::fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let kib = |key| {
        let value = status.lines().find_map(|line| line.strip_prefix(key))?;
        value.split_whitespace().next()?.parse::<u64>().ok()
    };
    Some(kib("VmExe:")?.saturating_add(kib("VmLib:")?).saturating_mul(1024))
}

/// The process's pid in its own namespace, and its user.
pub fn identity(folder: &Path) -> Option<(u32, u32)> {
    let status = std::fs::read(folder.join("status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let last_of = |key| {
        status
            .lines()
            .find_map(|line| line.strip_prefix(key)?.split_whitespace().last()?.parse().ok())
    };
    Some((last_of("NStgid:")?, last_of("Uid:")?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_executable_lines_and_spaces_in_paths() {
        let maps = b"1000-2000 r--p 00000000 fe:01 12   /a\n\
                     2000-3000 r-xp 00001000 fe:01 12   /a b (deleted)\n\
                     7000-9000 rwxp 00000000 00:00 0 \nnonsense\n";
        let regions: Vec<_> = parse_maps(maps).collect();
        let summary: Vec<_> = regions
            .iter()
            .map(|r| (r.start, r.offset, r.file.inode, r.file.path.to_str().unwrap()))
            .collect();
        assert_eq!(summary, [(0x2000, 0x1000, 12, "/a b (deleted)"), (0x7000, 0, 0, "")]);
    }

    #[test]
    fn a_name_cannot_forge_the_landmarks() {
        let fields: Vec<_> = (3..40).map(|field| field.to_string()).collect();
        assert_eq!(
            landmarks(format!("1 (a) 1 2) {}", fields.join(" ")).as_bytes()),
            Some((27, 28))
        );
    }
}
