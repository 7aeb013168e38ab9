//! The names of the agent's files: `START-ID.pb.gz`, where the id is that of the agent's folder.
//!
//! The windows of one id never overlap, so each file ends before the next one starts.

use std::time::SystemTime;

pub const ID_LEN: usize = 8;

/// A time such as `2030-01-31T120000.000Z`. scp and tar would misread colons.
pub fn timestamp(start: SystemTime) -> String {
    humantime::format_rfc3339_millis(start).to_string().replace(':', "")
}

pub fn file_name(timestamp: &str, id: &str) -> String {
    format!("{timestamp}-{id}.pb.gz")
}

/// The window's start, cut to whole milliseconds, and the id. `None` if no agent made this name.
pub fn parse(name: &str) -> Option<(SystemTime, &str)> {
    let (to_hour, minute, rest) = (name.get(..13)?, name.get(13..15)?, name.get(15..22)?);
    let id = name.get(22..)?.strip_prefix('-')?.strip_suffix(".pb.gz")?;
    let start = humantime::parse_rfc3339(&[to_hour, minute, rest].join(":")).ok()?;
    (id.len() == ID_LEN && rest.ends_with('Z') && rest.get(2..3) == Some("."))
        .then_some((start, id))
}
