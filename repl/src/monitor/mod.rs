//! `monitor`: samples a process into a file of counters.

#[cfg(target_os = "linux")]
mod heap;
#[cfg(target_os = "linux")]
mod jvm;
#[cfg(target_os = "linux")]
mod sampling;
#[cfg(target_os = "linux")]
mod tree;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{ArgGroup, Args};

use crate::arguments::interval;
use crate::error::Result;

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("subject").required(true)))]
pub struct Monitor {
    /// A running process; its descendants are added to it
    #[arg(short, long, group = "subject")]
    pid: Option<i32>,
    /// The CSV file to write or to continue; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "counters.csv")]
    output: PathBuf,
    /// The time between samples
    #[arg(long, value_name = "DURATION", default_value = "200ms", value_parser = interval)]
    every: Duration,
    /// Stops after this long, and ends the command [default: at Ctrl-C, or when the process ends]
    #[arg(long, value_name = "DURATION", value_parser = interval)]
    duration: Option<Duration>,
    /// Starts the command without the library that counts a native program's heap
    #[arg(long)]
    no_preload: bool,
    /// A command to start, whose exit status is passed on
    #[arg(last = true, group = "subject")]
    command: Vec<OsString>,
}

impl Monitor {
    pub async fn run(self) -> Result<ExitCode> {
        #[cfg(target_os = "linux")]
        return sampling::run(self).await;
        #[cfg(not(target_os = "linux"))]
        Err(crate::error::Error::Message("`monitor` reads /proc, so it runs only on Linux".into()))
    }
}
