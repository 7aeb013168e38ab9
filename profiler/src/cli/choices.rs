//! The values that flags choose from, with their names and their lines in `--help`.

use std::ffi::OsStr;

use clap::builder::{PossibleValue, TypedValueParser};
use clap::{Arg, Command, ValueEnum};

use crate::config::{Event, Mode, Stacks, Unwind};
use crate::output::Format;
use crate::output::text::Sort;
use crate::probes;
use crate::profile::compare::{Basis, Per};
use crate::profile::{FrameView, GroupBy, SampleType};

/// Implements [`ValueEnum`] for an enum of a module that does not know clap. A variant that is
/// missing from the list does not compile.
macro_rules! choices {
    ($enum:ident { $($variant:ident => $value:expr,)+ }) => {
        impl ValueEnum for $enum {
            fn value_variants<'a>() -> &'a [Self] {
                &[$(Self::$variant),+]
            }

            fn to_possible_value(&self) -> Option<PossibleValue> {
                Some(match self {
                    $(Self::$variant => $value,)+
                })
            }
        }
    };
}

fn value(name: &'static str) -> PossibleValue {
    PossibleValue::new(name)
}

choices!(Mode {
    Cpu => value(Self::Cpu.name()).help("Time on a CPU"),
    OffCpu => value(Self::OffCpu.name()).help("Time blocked, or waiting for a CPU"),
    Wall => value(Self::Wall.name()).help("Both, adding up to each thread's elapsed time"),
    Lock => value(Self::Lock.name()).help("Kernel lock contention and futex waits"),
    Heap => value(Self::Heap.name()).help("Bytes allocated and not yet freed"),
});

choices!(SampleType {
    InuseSpace => value(Self::InuseSpace.name()).help("Bytes that are still held"),
    InuseObjects => value(Self::InuseObjects.name()).help("Allocations that are still held"),
    AllocSpace => value(Self::AllocSpace.name()).help("Bytes allocated, freed or not"),
    AllocObjects => value(Self::AllocObjects.name()).help("Allocations, freed or not"),
});

/// Takes any event, and offers the usual ones.
#[derive(Clone)]
pub struct EventParser;

impl TypedValueParser for EventParser {
    type Value = Event;

    fn parse_ref(
        &self,
        command: &Command,
        flag: Option<&Arg>,
        text: &OsStr,
    ) -> Result<Event, clap::Error> {
        let parse = |name: &str| probes::canonical_event(name).map(Event::new);
        parse.parse_ref(command, flag, text)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(probes::USUAL_EVENTS.into_iter().map(value)))
    }
}

choices!(Stacks {
    Both => value("both"),
    User => value("user"),
    Kernel => value("kernel"),
});

choices!(Unwind {
    Auto => value("auto").help("Unwind rules where the code has them, frame pointers elsewhere"),
    Fp => value("fp").help("Frame pointers alone"),
});

choices!(GroupBy {
    Comm => value(Self::Comm.name()).help("The process's name"),
    Pid => value(Self::Pid.name()).help("The process's name and pid"),
    Thread => value(Self::Thread.name()).help("The process, then each of its threads"),
    None => value(Self::None.name()).help("No root frame"),
});

choices!(FrameView {
    Mixed => value("mixed").help("Script and native frames, without the interpreter's own"),
    Script => value("script").help("Only script frames, such as Python's"),
    Native => value("native").help("Only native frames; a recording then reads no runtime"),
    All => value("all").help("Every frame"),
});

choices!(Sort {
    Function => value("function").help("One row per function, by self"),
    Total => value("total").help("One row per function, by total"),
    Line => value("line").help("One row per source line"),
    File => value("file").help("One row per executable, library or script file"),
    Comm => value("comm").help("One row per process name"),
    Pid => value("pid").help("One row per process"),
    Thread => value("thread").help("One row per thread"),
    Wait => value("wait").help("One row per place where threads waited"),
    Lock => value("lock").help("One row per lock, with its main waker"),
});

choices!(Basis {
    Share => value("share").help("Each function's share of its own profile"),
    Time => value("time").help("Amounts, as percentages of the earlier total"),
});

choices!(Per {
    Run => value("run").help("Each run's total, for a fixed amount of work"),
    Second => value("second").help("The amount per second, for a service"),
});

choices!(Format {
    Svg => value("svg").help("A flame graph (.svg)"),
    Folded => value("folded").help("One line per stack (.folded, .collapsed)"),
    Pprof => value("pprof")
        .help("The saved profile, for report, diff and go tool pprof (.pb.gz, .pprof)"),
    Html => value("html").help("An interactive page, in one file (.html)"),
    Speedscope => value("speedscope").help("For the speedscope viewer (.speedscope.json)"),
    Text => value("text").help("A table of the hottest functions (.txt)"),
});
