//! Writes a finished recording, and rescues it if that fails.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};

use super::stats::Stats;
use super::summary;
use crate::config::Config;
use crate::output::{Destination, Outputs, rescue};
use crate::profile::{FrameView, Profile};
use crate::signals::{StopSignals, in_background};

pub struct Save {
    pub outputs: Outputs,
    pub stats_file: Option<Destination>,
    pub frames: Option<FrameView>,
    pub config: Config,
    pub admitted: u64,
    pub buffer_bytes: u64,
}

impl Save {
    pub async fn run(self, profile: Profile, signals: &mut StopSignals) -> Result<()> {
        let may_block =
            self.outputs.has_stream() || self.stats_file.as_ref().is_some_and(|it| !it.is_file());
        let profile = Arc::new(profile);
        let shared = Arc::clone(&profile);
        let unfinished = tokio::select! {
            biased;
            written = in_background(move || self.write(&shared)) => match written {
                Ok(result) => return result,
                Err(panicked) => panicked,
            },
            error = signals.insist("an output is a pipe that nothing reads"), if may_block => error,
        };
        bail!("{unfinished:#}\n{}", rescue::profile(&profile))
    }

    /// The files come first, since a pipe or a stalled terminal can block for ever.
    fn write(self, profile: &Profile) -> Result<()> {
        let is_abandoned = self.outputs.are_abandoned();
        let (files, streams) = self.outputs.into_files_and_streams();
        let (mut written, mut failures, mut rescued) = (Vec::new(), Vec::new(), None);
        let mut write = |outputs: Outputs| match outputs.write(profile, self.frames) {
            Ok(paths) => written.extend(paths),
            Err(error) => {
                failures.push(format!("{error:#}"));
                rescued.get_or_insert_with(|| rescue::profile(profile));
            }
        };
        write(files);
        let viewed = profile.view(self.frames.unwrap_or_default());
        let stats = Stats::new(&viewed, &self.config, self.admitted);
        let (stats_file, stats_stream) = match &self.stats_file {
            Some(stream) if !stream.is_file() => (None, Some(stream)),
            file => (file.as_ref(), None),
        };
        let mut stats_written = stats_file.map(|file| write_stats(&stats, file));
        summary::print(&viewed.shown(), &stats, &self.config, self.buffer_bytes);
        write(streams);
        stats_written = stats_written.or_else(|| stats_stream.map(|it| write_stats(&stats, it)));

        if is_abandoned && rescued.is_none() {
            log::info!("Nothing reads standard output; {}", rescue::profile(profile));
        }
        failures.extend(rescued);
        match stats_written.zip(self.stats_file) {
            Some((Err(error), _)) => failures.push(error.to_string()),
            Some((Ok(()), file)) if !file.is_stdout() => written.push(file.path().to_owned()),
            _ => {}
        }
        written.iter().for_each(|path| log::info!("Wrote {}", path.display()));
        ensure!(failures.is_empty(), failures.join("\n"));
        Ok(())
    }
}

fn write_stats(stats: &Stats<'_>, destination: &Destination) -> Result<()> {
    let mut json = Vec::new();
    stats.write(&mut json)?;
    destination.write(|out| out.write_all(&json)).map_err(|error| {
        anyhow!("{error:#}\n{}", rescue::describe("the figures", rescue::file(".json", &json)))
    })
}
