//! What the page of a diff has beyond the samples of its two sides, which are its two time slices.

use foldhash::HashMap;
use serde::Serialize;

use crate::output::diff;
use crate::profile::Row;
use crate::profile::compare::{Change, Comparison, FunctionChange, Noise};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Changes<'a> {
    descriptions: &'a [String; 2],
    later_percent: f64,
    noise: Noise,
    /// These are the rows of the text table, in its order.
    rows: Vec<ChangeRow<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ChangeRow<'a> {
    name: &'a str,
    function: Option<usize>,
    own: Change,
    total: Change,
    passes_on: bool,
}

impl<'a> Changes<'a> {
    /// `functions` are the page's own.
    pub fn new<'r>(comparison: &'a Comparison, functions: impl Iterator<Item = &'r Row>) -> Self {
        let indices: HashMap<_, _> = functions
            .enumerate()
            .map(|(index, row)| ((row.full_name(), row.kind), index))
            .collect();
        let row = |it: &'a FunctionChange| ChangeRow {
            name: &it.name,
            function: indices.get(&(it.name.clone(), it.kind)).copied(),
            own: it.own,
            total: it.total,
            passes_on: it.passes_on,
        };
        Self {
            descriptions: &comparison.descriptions,
            later_percent: diff::later_percent(comparison),
            noise: comparison.noise,
            rows: comparison.functions.iter().map(row).collect(),
        }
    }
}
