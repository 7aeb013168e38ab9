//! The flags that say where a profile is written.

use std::path::PathBuf;

use clap::Args;

use crate::output::{Format, OutputRequest};

#[derive(Debug, Args)]
pub struct OutputArgs {
    /// Write here, in the format that the extension names; repeatable; - is standard output
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    pub output: Vec<PathBuf>,
    /// The format of outputs whose extension names none, such as -
    #[arg(long, value_name = "NAME", value_enum, help_heading = "Output")]
    format: Option<Format>,
}

impl OutputArgs {
    pub fn into_request(self) -> OutputRequest {
        OutputRequest { paths: self.output, format: self.format }
    }
}
