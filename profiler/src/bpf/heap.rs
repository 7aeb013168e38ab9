//! Sums what each stack holds, and clears the kernel's table of the programs that have ended.

use std::io;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::Result;
use bytemuck::Zeroable;
use foldhash::HashMap;
use profiler_common::control::Control;
use profiler_common::count::{Count, CountKey, Name, State};
use profiler_common::heap::{Block, BlockKey, owner};
use profiler_common::stack::StackId;

use super::programs::Programs;
use super::sys::HashTable;
use super::{After, HeapPlan};

type Counted = (CountKey, Count);

pub struct Heap {
    blocks: HashTable<BlockKey, Block>,
    owners: HashTable<u64, u64>,
    keeps_exited: bool,
    /// The bytes and the objects that are held. They wrap while a free is ahead of its allocation.
    held: HashMap<Holder, [u64; 2]>,
    /// These are freed at the next drain, so that a recording which ends with its target has them.
    exited: Vec<Counted>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Holder {
    stack: StackId,
    ids: [u32; 2],
    names: [Name; 2],
    cgroup: u64,
}

impl Heap {
    pub(super) fn new(programs: &mut Programs, plan: HeapPlan) -> Result<Self> {
        Ok(Self {
            blocks: programs.take_hash_map("BLOCKS")?,
            owners: programs.take_hash_map("OWNERS")?,
            keeps_exited: plan.keeps_exited,
            held: HashMap::default(),
            exited: Vec::new(),
        })
    }

    /// Adds to one drain's `counts` what was freed with no call, and then all that is held.
    pub(super) fn settle(
        &mut self,
        control: &Control,
        after: After,
        counts: &mut Vec<Counted>,
    ) -> io::Result<()> {
        if after != After::Stop {
            counts.append(&mut self.exited);
        }
        if control.has_dead_blocks.swap(0, SeqCst) != 0 {
            self.remove_dead_blocks(counts)?;
        }
        for (key, Count { weight, longest_ns: objects, labels, .. }) in counts.iter() {
            let apply = match labels.leaf.state() {
                State::Allocated => u64::wrapping_add,
                State::Freed => u64::wrapping_sub,
                _ => continue,
            };
            let (ids, names) = ([key.pid, key.tid], [labels.process_name, labels.thread_name]);
            let holder = Holder { stack: key.stack, ids, names, cgroup: labels.cgroup };
            let held = self.held.entry(holder).or_default();
            *held = [apply(held[0], *weight), apply(held[1], *objects)];
        }
        self.held.retain(|_, held| *held != [0; 2]);
        for (holder, &[bytes, objects]) in self.held.iter().filter(|(_, it)| it[0] as i64 > 0) {
            let Holder { stack, ids: [pid, tid], names: [process_name, thread_name], cgroup } =
                *holder;
            let (address, objects) = (0, (objects as i64).max(0) as u64);
            let all = Block {
                address,
                bytes,
                objects,
                stack,
                pid,
                tid,
                process_name,
                thread_name,
                cgroup,
            };
            counts.push(counted(&all, State::Held));
        }
        Ok(())
    }

    /// No program touches these entries again, so there is no race.
    fn remove_dead_blocks(&mut self, counts: &mut Vec<Counted>) -> io::Result<()> {
        let mut ended = HashMap::from_iter(self.owners.read_all()?);
        ended.retain(|_, bits| *bits & (owner::HAS_EXITED | owner::HAS_EXECED) != 0);
        for (key, block) in self.blocks.read_all()? {
            match ended.get(&BlockKey::program(key.owner)) {
                None if key.owner != BlockKey::FREED => continue,
                Some(bits) if bits & owner::HAS_EXITED != 0 => {
                    self.exited.extend((!self.keeps_exited).then(|| counted(&block, State::Freed)))
                }
                _ => counts.push(counted(&block, State::Freed)),
            }
            self.blocks.remove(&key)?;
        }
        ended.keys().try_for_each(|program| self.owners.remove(program))
    }
}

fn counted(block: &Block, state: State) -> Counted {
    let (mut key, mut count) = Zeroable::zeroed();
    block.describe(state, &mut key, &mut count);
    (key, count)
}
