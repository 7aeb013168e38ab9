//! Every stack, drawn or not, so that a search gives true shares. `page/src/svg/main.js` reads it.

use serde::Serialize;

use crate::output::embed::PackedStacks;
use crate::profile::{ShownFrameId, ShownFrames};

#[derive(Serialize)]
pub struct SearchData<'a> {
    names: Vec<&'a str>,
    stacks: PackedStacks,
    /// One side, or the two of a differential graph.
    sides: Vec<Side>,
    unit: String,
}

#[derive(Serialize)]
pub struct Side {
    /// One value for each stack.
    pub values: Vec<u64>,
    /// The percentage that all of them make. A diff by time has other than 100 on its later side.
    pub percent: f64,
}

impl<'a> SearchData<'a> {
    pub fn new<T>(
        frames: &'a ShownFrames<'_>,
        stacks: &[(Box<[ShownFrameId]>, T)],
        sides: Vec<Side>,
        unit: String,
    ) -> Self {
        // A name that the filters left in no stack must not travel with the picture.
        let (mut names, mut indices) = (Vec::new(), vec![None; frames.all().len()]);
        let mut packed = PackedStacks::default();
        for (stack, _) in stacks {
            packed.push(stack.iter().map(|&frame| {
                *indices[frame.0 as usize].get_or_insert_with(|| {
                    names.push(frames[frame].name.as_str());
                    names.len() as u32 - 1
                })
            }));
        }
        Self { names, stacks: packed, sides, unit }
    }
}
