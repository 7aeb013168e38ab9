//! The hue says what a frame is. The shade comes from its name, so it is the same in every graph.

use crate::profile::{FrameKind, ShownFrame};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Colour(pub [u8; 3]);

impl Colour {
    /// This colour at 0, `other` at 1.
    pub fn towards(self, other: Self, fraction: f64) -> Self {
        Self(std::array::from_fn(|channel| {
            let (from, to) = (f64::from(self.0[channel]), f64::from(other.0[channel]));
            (from + (to - from) * fraction).round() as u8
        }))
    }
}

impl std::fmt::Display for Colour {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [red, green, blue] = self.0;
        write!(f, "rgb({red},{green},{blue})")
    }
}

pub const SCRIPT_OUTLINE: Colour = Colour([24, 148, 96]);

/// Whether the samples through a frame were on a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Running,
    Waiting,
    Both,
}

/// A family of colours, and its line in the legend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hue {
    Root,
    Script,
    User,
    Inlined,
    Jit,
    Unnamed,
    Kernel,
    Both,
    WaitingScript,
    WaitingUser,
    WaitingInlined,
    WaitingJit,
    WaitingKernel,
    Wait,
    GilWait,
    Stolen,
    Waker,
    Marker,
}

impl Hue {
    /// `frame` is `None` for the box under all others.
    pub fn of(frame: Option<&ShownFrame>, activity: Activity) -> Self {
        let Some(kind) = frame.and_then(|frame| frame.kind) else { return Self::Root };
        match (kind, activity) {
            _ if frame.is_some_and(ShownFrame::is_gil_wait) => Self::GilWait,
            _ if frame.is_some_and(ShownFrame::is_stolen) => Self::Stolen,
            (FrameKind::Marker, _) => Self::Marker,
            (FrameKind::Wait, _) => Self::Wait,
            (FrameKind::Waker, _) => Self::Waker,
            (_, Activity::Both) => Self::Both,
            (FrameKind::Script, Activity::Running) => Self::Script,
            (FrameKind::User, Activity::Running) => Self::User,
            (FrameKind::Inlined, Activity::Running) => Self::Inlined,
            (FrameKind::Jit, Activity::Running) => Self::Jit,
            (FrameKind::Unnamed, Activity::Running) => Self::Unnamed,
            (FrameKind::Kernel, Activity::Running) => Self::Kernel,
            (FrameKind::Script, Activity::Waiting) => Self::WaitingScript,
            (FrameKind::User | FrameKind::Unnamed, Activity::Waiting) => Self::WaitingUser,
            (FrameKind::Inlined, Activity::Waiting) => Self::WaitingInlined,
            (FrameKind::Jit, Activity::Waiting) => Self::WaitingJit,
            (FrameKind::Kernel, Activity::Waiting) => Self::WaitingKernel,
        }
    }

    /// Running code is warm and waiting code is cool.
    fn style(self) -> (&'static str, [u8; 3], [u8; 3]) {
        match self {
            Self::Root => ("process", [200, 200, 200], [216, 216, 216]),
            Self::Script => ("script", [56, 184, 128], [104, 212, 160]),
            Self::User => ("user", [236, 92, 72], [252, 134, 104]),
            Self::Inlined => ("inlined", [250, 168, 150], [255, 196, 176]),
            Self::Jit => ("JIT", [140, 196, 70], [180, 220, 100]),
            Self::Unnamed => ("no symbol", [200, 160, 132], [218, 184, 156]),
            Self::Kernel => ("kernel", [240, 168, 28], [252, 204, 64]),
            Self::Both => ("on and off CPU", [204, 150, 200], [222, 178, 216]),
            Self::WaitingScript => ("off CPU, script", [132, 176, 188], [162, 200, 208]),
            Self::WaitingUser => ("off CPU", [92, 150, 236], [128, 178, 248]),
            Self::WaitingInlined => ("off CPU, inlined", [168, 202, 250], [194, 220, 255]),
            Self::WaitingJit => ("off CPU, JIT", [96, 196, 200], [128, 214, 218]),
            Self::WaitingKernel => ("off CPU, kernel", [142, 136, 232], [168, 162, 244]),
            Self::Wait => ("wait state", [56, 190, 236], [96, 214, 250]),
            Self::GilWait => ("GIL wait", [250, 236, 70], [250, 236, 70]),
            Self::Stolen => ("stolen", [168, 168, 96], [168, 168, 96]),
            Self::Waker => ("waker", [244, 132, 190], [250, 168, 212]),
            Self::Marker => ("incomplete", [140, 140, 140], [156, 156, 156]),
        }
    }

    pub fn legend(self) -> (Colour, &'static str) {
        let (meaning, dark, light) = self.style();
        (Colour(dark).towards(Colour(light), 0.5), meaning)
    }

    pub fn shade(self, name: &str) -> Colour {
        let (_, dark, light) = self.style();
        let checksum = crc32fast::hash(name.as_bytes());
        Colour(dark).towards(Colour(light), f64::from(checksum) / f64::from(u32::MAX))
    }
}
