//! A tree of calls, as some formats hold their stacks.

use anyhow::Result;

use super::limits::{self, Budget};
use super::stacks::Stacks;
use crate::profile::{LocationId, StackId};

#[derive(Default)]
pub struct Tree {
    pub nodes: Vec<Node>,
    /// Many nodes can stand for one deep stack, so each walk is charged.
    budget: Budget,
}

pub struct Node {
    pub parent: Option<usize>,
    /// A root that is no function has no location.
    pub location: Option<LocationId>,
}

impl Tree {
    /// The stack that ends at `node`. A cycle fails as a stack that is too deep.
    pub fn stack(&mut self, node: usize, stacks: &mut Stacks) -> Result<StackId> {
        let path = std::iter::successors(Some(node), |&node| self.nodes[node].parent);
        let path: Vec<_> = path.take(limits::DEPTH + 2).collect();
        limits::check_depth(path.len() - 1)?;
        self.budget.spend_frames(path.len())?;
        stacks.stack(&Vec::from_iter(path.iter().rev().filter_map(|&it| self.nodes[it].location)))
    }
}
