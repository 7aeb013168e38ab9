//! Output formats, saved profiles, `report` and `diff`.

mod calls;
mod destinations;
mod diff;
mod flame_graph;
mod other_tools;
mod reading;
mod report;
mod saved;
mod scripts;
mod support;
mod wakers;
