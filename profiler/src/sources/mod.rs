//! What triggers a walk. Each source has its programs in the module of the same name in
//! `profiler-ebpf`.

mod calls;
mod heap;
mod hits;
mod locks;
mod scheduler;
mod tick;

use std::sync::Arc;

use anyhow::Result;
use profiler_common::count::Leaf;

pub use scheduler::WAKING;

use crate::bpf::Plan;
use crate::config::{Config, Mode};
use crate::probes::{self, Allocators, EventSource};
use crate::profile::Measure;

/// Gives the name of the kernel variable that holds an address.
pub type NameVariable<'a> = &'a mut dyn FnMut(u64) -> Option<String>;

pub trait Source: Send {
    /// Adds what to attach. The plan already has its filter.
    fn add_to(&self, plan: &mut Plan) -> Result<()>;

    /// What a count weighs.
    fn measure(&self) -> Measure;

    /// The frames that end the stack of a count with this leaf, outermost first.
    fn leaf_frames(&self, _leaf: &Leaf, _name_variable: NameVariable<'_>) -> Vec<String> {
        Vec::new()
    }

    /// Whether even a running task's stack ends in the frames of a tracepoint, which are cut off.
    fn is_traced(&self) -> bool {
        false
    }

    /// The timed calls, by their index.
    fn call_names(&self) -> &[String] {
        &[]
    }

    /// For the heap: what finds the probes of each process.
    fn allocators(&self) -> Option<&Arc<Allocators>> {
        None
    }
}

/// This looks up the names in the config.
pub fn of(config: &Config) -> Result<Box<dyn Source>> {
    let name = config.event.name();
    let source: Box<dyn Source> = match config.mode {
        Mode::Cpu => match probes::resolve_event(name, &config.targets)? {
            EventSource::Perf { .. } => Box::new(tick::Ticks::new(config)),
            event => Box::new(hits::Hits { name: name.to_owned(), event, pace: config.pace }),
        },
        Mode::OffCpu => Box::new(scheduler::OffCpu),
        Mode::Wall => Box::new(scheduler::Wall(tick::Ticks::new(config))),
        Mode::Lock => Box::new(locks::Locks),
        Mode::Heap => Box::new(heap::Heap::new(config)?),
    };
    Ok(if config.calls.is_empty() {
        source
    } else {
        Box::new(calls::InCalls::new(source, config)?)
    })
}
