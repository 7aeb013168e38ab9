//! Checks that the kernel has what a plan needs. Vendors backport features, so no version can say.

use anyhow::{Result, bail};

use super::Plan;
use super::btf::Btf;

/// The newest of the helpers that every mode calls, and the upstream kernel that brought each.
const HELPERS: [(&str, &str); 2] = [("bpf_loop", "5.17"), ("bpf_task_pt_regs", "5.15")];
/// Its own data, whether the task was preempted, the two tasks, and `prev_state`.
const SWITCH_PARAMETERS: usize = 5;

pub fn check(btf: &Btf<'_>, plan: &Plan) -> Result<()> {
    for (helper, since) in HELPERS {
        if !btf.has_typedef(&format!("btf_{helper}")) {
            bail!(
                "this kernel is too old: it lacks {helper} (Linux {since}), which walks the stacks\n\
                 fix: boot a newer one, or one to which its vendor has added that"
            );
        }
    }
    for name in plan.tracepoints.iter().map(|tracepoint| tracepoint.name) {
        let lack = match btf.parameters(&format!("btf_trace_{name}")) {
            None => format!("the tracepoint {name}"),
            Some(..SWITCH_PARAMETERS) if name == "sched_switch" => {
                "prev_state in its sched_switch tracepoint".to_owned()
            }
            Some(_) => continue,
        };
        bail!(
            "this kernel lacks {lack}, which these flags need\n\
             fix: `profiler doctor` lists the modes that work here; Linux 5.19 has all that they need"
        );
    }
    Ok(())
}
