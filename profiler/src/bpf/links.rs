//! Loads programs for links that set many uprobes at once.
//!
//! Such a program must say so as it is loaded, and so must any that it calls. aya cannot, so the
//! object is linked once more here, against the maps that aya has made.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::Map;
use aya_obj::Object;
use foldhash::HashMap;

use super::sys::links as sys;
use crate::preflight::version::Version;

/// How uprobes are set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linking {
    /// Each has a perf event, and takes a grace period to remove.
    Events,
    /// One link has all those of a file.
    Links,
    /// The same, and the program can ask for a return probe, one call at a time.
    Sessions,
}

impl Linking {
    /// This goes by version, since the faults that rule a kernel out show only by harming a target.
    pub fn best() -> Self {
        match Version::running() {
            Some(version) if version.has_safe_uprobe_sessions() => Self::Sessions,
            Some(version) if version.has_uprobe_links() => Self::Links,
            _ => Self::Events,
        }
    }

    pub(super) fn attach_type(self) -> Option<u32> {
        const TRACE_UPROBE_MULTI: u32 = 48;
        const TRACE_UPROBE_SESSION: u32 = 57;
        match self {
            Self::Events => None,
            Self::Links => Some(TRACE_UPROBE_MULTI),
            Self::Sessions => Some(TRACE_UPROBE_SESSION),
        }
    }
}

pub struct Relinked {
    object: Object,
    btf: OwnedFd,
    maps: HashMap<String, OwnedFd>,
    attach_type: u32,
    /// They stay open, as aya's do.
    loaded: Vec<OwnedFd>,
}

impl Relinked {
    pub fn new(ebpf: &Ebpf, linking: Linking) -> Result<Option<Self>> {
        let Some(attach_type) = linking.attach_type() else { return Ok(None) };
        let mut maps = HashMap::default();
        for (name, map) in ebpf.maps() {
            if let Map::Array(it) | Map::HashMap(it) | Map::ProgramArray(it) | Map::RingBuf(it) =
                map
            {
                maps.insert(name.to_owned(), it.fd().as_fd().try_clone_to_owned()?);
            }
        }
        let mut object = Object::parse(crate::arch::PROGRAMS)?;
        let features = aya::features().btf().context("this kernel takes no BTF")?;
        let btf = object.fixup_and_sanitize_btf(features)?.context("it has no BTF")?.to_bytes();
        let described = std::mem::take(&mut object.maps);
        let with_descriptors = (described.iter())
            .filter_map(|(name, map)| Some((name.as_str(), maps.get(name)?.as_raw_fd(), map)));
        let code = object.functions.keys().map(|&(section, _)| section).collect();
        object.relocate_maps(with_descriptors, &code)?;
        object.relocate_calls(&code)?;
        Ok(Some(Self { object, btf: sys::load_btf(&btf)?, maps, attach_type, loaded: Vec::new() }))
    }

    pub fn load(&mut self, name: &str) -> Result<OwnedFd> {
        let program =
            self.object.programs.get(name).with_context(|| format!("no program {name}"))?;
        let function = &self.object.functions[&program.function_key()];
        let loaded = sys::load_program(function, &program.license, &self.btf, self.attach_type)
            .with_context(|| format!("cannot load the eBPF program {name}"))?;
        self.loaded.push(loaded.try_clone()?);
        Ok(loaded)
    }

    /// Loads a runtime's program, and puts it in the table that probes call through.
    pub fn make_callable(&mut self, name: &str, index: u32) -> Result<()> {
        let program = self.load(name)?;
        let table = self.maps.get("PROBE_RUNTIMES").context("no map PROBE_RUNTIMES")?;
        Ok(sys::set_program(table, index, &program)?)
    }
}
