//! Each stack's row in the table of waits, which the script sums under the page's filters.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::Serialize;

use crate::profile::waits::{describe_wait, describe_waker};
use crate::profile::{Profile, StackId};
use crate::text::printable;

/// Each list but `names` has an entry for each of the page's stacks.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Waits {
    names: Vec<String>,
    place: Vec<Option<u32>>,
    waker: Vec<Option<u32>>,
    is_idle: Vec<bool>,
}

impl Waits {
    pub fn new(profile: &Profile, stacks: &[StackId]) -> Self {
        let mut names = IndexSet::<_, RandomState>::default();
        let mut indices = |describe: fn(&Profile, StackId) -> Option<String>| {
            let index = |&stack| {
                let name = printable(&describe(profile, stack)?).into_owned();
                Some(names.insert_full(name).0 as u32)
            };
            stacks.iter().map(index).collect()
        };
        let (place, waker) = (indices(describe_wait), indices(describe_waker));
        let is_idle = profile.idle_stacks();
        let is_idle = stacks.iter().map(|stack| is_idle[stack.0 as usize]).collect();
        Self { names: Vec::from_iter(names), place, waker, is_idle }
    }
}
