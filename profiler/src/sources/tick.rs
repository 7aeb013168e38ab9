//! Samples of a perf event: the clock, a hardware counter, or page faults and the like.

use anyhow::{Result, bail, ensure};

use super::Source;
use crate::bpf::{Plan, SampledEvent};
use crate::config::{Config, Event, Pace, Targets};
use crate::probes::{self, EventSource};
use crate::profile::Measure;
use crate::text::printable;

const TARGET_HERTZ: u32 = 997;
const WHOLE_MACHINE_HERTZ: u32 = 99;
const SECOND_NS: u64 = 1_000_000_000;
/// The kernel's clock event goes no faster, whatever it is asked.
const MAX_CLOCK_HERTZ: u64 = 100_000;
const MAX_RATE_SETTING: &str = "/proc/sys/kernel/perf_event_max_sample_rate";

pub struct Ticks {
    event: Event,
    pace: Option<Pace>,
    default_hertz: Option<u32>,
}

impl Ticks {
    pub fn new(config: &Config) -> Self {
        Self { event: config.event.clone(), pace: config.pace, default_hertz: config.default_hertz }
    }
}

impl Source for Ticks {
    fn add_to(&self, plan: &mut Plan) -> Result<()> {
        let usual = if plan.filter.is_whole_machine() { WHOLE_MACHINE_HERTZ } else { TARGET_HERTZ };
        plan.event = Some(sampled_event(self, self.default_hertz.unwrap_or(usual))?);
        Ok(())
    }

    fn measure(&self) -> Measure {
        match &self.event {
            Event::CpuClock => Measure::CpuTime,
            event => Measure::Event(event.name().to_owned()),
        }
    }
}

fn sampled_event(ticks: &Ticks, usual_hertz: u32) -> Result<SampledEvent> {
    let text = std::fs::read_to_string(MAX_RATE_SETTING).unwrap_or_default();
    let limit = text.trim().parse().unwrap_or(MAX_CLOCK_HERTZ).clamp(1, u32::MAX.into());
    let usual_rate = Pace::Hertz(usual_hertz.min(limit as u32));
    let name = ticks.event.name();
    let EventSource::Perf { kind, config, usual_period } =
        probes::resolve_event(name, &Targets::default())?
    else {
        bail!("{} is not a counter, so it cannot be sampled", printable(name));
    };
    let (code, usual_pace) = ((kind, config), usual_period.map_or(usual_rate, Pace::Period));
    let pace = ticks.pace.unwrap_or(usual_pace);
    let is_clock = ticks.event == Event::CpuClock;
    let hertz = match pace {
        Pace::Hertz(hertz) => hertz.into(),
        Pace::Period(ns) if is_clock => SECOND_NS / ns,
        Pace::Period(_) => 0,
    };
    ensure!(
        !is_clock || hertz <= MAX_CLOCK_HERTZ,
        "{hertz} Hz is above the kernel's limit of {} Hz (kernel.perf_event_max_sample_rate); lower the rate",
        limit.min(MAX_CLOCK_HERTZ)
    );
    ensure!(
        hertz <= limit,
        "{hertz} Hz is above the kernel's limit of {limit} Hz; lower the rate, or raise kernel.perf_event_max_sample_rate"
    );
    let pace = if is_clock && matches!(pace, Pace::Hertz(_)) {
        Pace::Period(SECOND_NS / hertz)
    } else {
        pace
    };
    Ok(SampledEvent { name: name.to_owned(), code, pace })
}
