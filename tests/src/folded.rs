//! Folded stacks, and the shares that tests assert.

pub struct Folded {
    /// Frames, outermost first, and their count.
    pub stacks: Vec<(Vec<String>, u64)>,
}

impl Folded {
    pub fn parse(text: &str) -> Self {
        let stack = |line: &str| {
            let (frames, count) = line.rsplit_once(' ').expect("a count on each line");
            (frames.split(';').map(str::to_owned).collect(), count.parse().expect("a whole count"))
        };
        Self { stacks: text.lines().map(stack).collect() }
    }

    pub fn total(&self) -> u64 {
        self.stacks.iter().map(|(_, count)| count).sum()
    }

    pub fn filter(&self, keep: impl Fn(&[String]) -> bool) -> Self {
        Self { stacks: self.stacks.iter().filter(|(frames, _)| keep(frames)).cloned().collect() }
    }

    /// The stacks that hold `chain`: frames joined by `;`, where `*` stands for any run of frames.
    pub fn with(&self, chain: &str) -> Self {
        self.filter(|frames| holds(frames, chain))
    }

    /// The stacks with a frame that contains `text`.
    pub fn mentioning(&self, text: &str) -> Self {
        self.filter(|frames| frames.iter().any(|frame| frame.contains(text)))
    }

    /// The stacks that are neither truncated nor lost.
    pub fn whole(&self) -> Self {
        let is_mark =
            |frame: &String| frame.starts_with("[truncated") || frame.starts_with("[lost");
        self.filter(|frames| !frames.iter().any(is_mark))
    }

    /// The percentage of the total that holds `chain`.
    #[track_caller]
    pub fn percent(&self, chain: &str) -> f64 {
        assert!(self.total() > 0, "no samples");
        100.0 * self.with(chain).total() as f64 / self.total() as f64
    }

    /// Asserts that `percent` or more of the total holds `chain`, and shows the rest if not.
    #[track_caller]
    pub fn assert_at_least(&self, percent: f64, chain: &str) {
        let actual = self.percent(chain);
        let rest = self.filter(|frames| !holds(frames, chain));
        assert!(actual >= percent, "{chain}: {actual:.2}% of {}. The rest:\n{rest}", self.total());
    }
}

fn holds(mut frames: &[String], chain: &str) -> bool {
    chain.split(";*;").all(|run| {
        let on_this_cpu = |frame| if frame == "_start" { crate::START } else { frame };
        let run: Vec<_> = run.split(';').map(on_this_cpu).collect();
        let found = frames.windows(run.len()).position(|window| window == run);
        found.map(|start| frames = &frames[start + run.len()..]).is_some()
    })
}

/// The heaviest stacks, for failure messages.
impl std::fmt::Display for Folded {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut stacks: Vec<_> = self.stacks.iter().collect();
        stacks.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        (stacks.iter().take(15))
            .try_for_each(|(frames, count)| writeln!(f, "{count} {:.700}", frames.join(";")))
    }
}
