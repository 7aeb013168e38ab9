//! `profiler agent`, against a folder and a loopback receiver that uses the official decoders.

mod agent;
mod decoded;
mod delivery;
mod deploy;
mod folder;
mod labels;
mod lines;
mod receiver;
mod security;
mod types;
mod usage;
