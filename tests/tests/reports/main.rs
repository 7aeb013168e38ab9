//! Output formats, saved profiles, `report`, `annotate` and `diff`.

mod annotate;
mod calls;
mod destinations;
mod diff;
mod diff_by_time;
mod flame_graph;
mod json_formats;
mod other_tools;
mod perf_script;
mod reading;
mod report;
mod saved;
mod scripts;
mod spans;
mod support;
mod tables;
mod wakers;
