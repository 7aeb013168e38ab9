//! `--call`, `--wakers` and probes. Counts are microseconds, except for `-e`, where they are hits.

mod control_flow;
mod events;
mod functions;
mod idle;
mod programs;
mod redis;
mod refusals;
mod safety;
mod slow_calls;
mod support;
mod system_calls;
mod truth;
mod wakers;
