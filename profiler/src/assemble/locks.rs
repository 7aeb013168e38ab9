//! Gives each lock that was waited for a name.

use std::sync::Arc;

use foldhash::HashMap;
use profiler_common::count::{Labels, State};

use super::locations::Naming;
use crate::batch::Batch;
use crate::binaries::{CodeId, Contents};
use crate::probes;

#[derive(Default)]
pub struct LockNames {
    /// The variable at each ELF address that has been looked up.
    variables: HashMap<(CodeId, u64), Option<String>>,
}

impl LockNames {
    /// `kind` is the wait's own frame, as in `[rwsem write]`. The name is empty if there is no lock.
    pub fn name(
        &mut self,
        pid: u32,
        labels: &Labels,
        kind: &str,
        batch: &Batch,
        naming: &mut Naming,
    ) -> Arc<str> {
        let address = labels.circumstances.lock;
        if labels.leaf.state() == State::Lock {
            let kind = kind.trim_matches(['[', ']']);
            return match (kind.split_once(": "), kind.split(' ').next().unwrap_or(kind)) {
                (Some((_, variable)), _) => variable.into(),
                (None, kind) if address == 0 => format!("any other {kind}").into(),
                // A kernel address is a secret, so only a hash of it is shown.
                (None, kind) => {
                    format!("{kind} {:06x}", profiler_common::mix(0, address) >> 40).into()
                }
            };
        }
        if address == 0 {
            return Arc::default();
        }
        let variable = batch.locks_in_files.get(&(pid, address)).and_then(|&(code, address)| {
            let look_up = || {
                let Contents::File(file) = &naming.codes.get(&code)?.0.contents else {
                    return None;
                };
                naming.namer.read(file, move |bytes| probes::variable_at(bytes, address))?
            };
            self.variables.entry((code, address)).or_insert_with(look_up).clone()
        });
        variable.unwrap_or_else(|| format!("{address:#x} in pid {pid}")).into()
    }
}
