//! Takes samples until it is time to stop, and writes each as it is taken.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use chrono::{SecondsFormat, Utc};
use rustix::process::Signal;
use tokio::time::MissedTickBehavior;

use super::Monitor;
use super::heap::Preload;
use super::tree::{COLUMNS, Tree};
use crate::child::Child;
use crate::error::{Error, Result};
use crate::stop::Stop;
use crate::{stdin, terminal};

/// An earlier run's file is continued, and any other is left alone.
fn open_output(path: &Path) -> io::Result<Box<dyn Write>> {
    let header = format!("timestamp,host,pid,{}\n", COLUMNS.join(","));
    let (mut output, mut first_line): (Box<dyn Write>, _) = (Box::new(io::stdout()), String::new());
    if !stdin::is_dash(path) {
        output = Box::new(File::options().append(true).create(true).open(path)?);
        if path.is_file() {
            BufReader::new(File::open(path)?).read_line(&mut first_line)?;
        }
    }
    match first_line {
        line if line.is_empty() => output.write_all(header.as_bytes()).map(|()| output),
        line if line == header => Ok(output),
        _ => Err(io::Error::other(
            "it holds something else than the samples of `monitor`; give another `--output`",
        )),
    }
}

pub async fn run(monitor: Monitor) -> Result<ExitCode> {
    let unwritable = |cause| Error::writing(monitor.output.display(), cause);
    let attached = monitor.pid.map(|pid| Tree::new(pid, None)).transpose()?;
    let (mut output, mut stop) = (open_output(&monitor.output).map_err(unwritable)?, Stop::new()?);
    let preload = (attached.is_none() && !monitor.no_preload).then(Preload::new).transpose()?;
    let mut child = Child::start(&monitor.command, preload.iter().flat_map(Preload::variables))?;
    let pid = monitor.pid.or(child.as_ref().and_then(Child::pid)).unwrap_or_default();
    let mut tree = attached.map_or_else(|| Tree::new(pid, preload), Ok)?;
    tree.update();

    let host = std::fs::read_to_string("/proc/sys/kernel/hostname")
        .unwrap_or_default()
        .replace([',', '"', '\n'], "");
    let mut ticks = tokio::time::interval(monitor.every);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let mut deadline =
        std::pin::pin!(tokio::time::sleep(monitor.duration.unwrap_or(Duration::MAX)));
    let (mut samples, mut outcome) = (0_u64, Ok(ExitCode::SUCCESS));
    let cause = loop {
        tokio::select! {
            _ = ticks.tick() => {}
            () = &mut deadline => break Signal::TERM,
            signal = stop.asked() => break signal,
            status = Child::ended(&mut child) => {
                outcome = status;
                break Signal::TERM;
            }
        }
        let now = Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true);
        let sample = match tree.sample() {
            Some(sample) => sample,
            None if child.is_some() => continue,
            None => break Signal::TERM,
        };
        let cells = sample.map(|value| {
            value.map(|it| ((it * 1e3).round() / 1e3).to_string()).unwrap_or_default()
        });
        if let Err(cause) =
            output.write_all(format!("{now},{host},{pid},{}\n", cells.join(",")).as_bytes())
        {
            outcome = Err(if cause.kind() == io::ErrorKind::BrokenPipe {
                cause.into()
            } else {
                unwritable(cause)
            });
            break Signal::TERM;
        }
        samples += 1;
        tree.update();
    };
    if let Some(child) = child {
        child.end(cause, &mut stop).await?;
    }
    terminal::note(format!("Wrote {samples} samples to {}", monitor.output.display()));
    outcome
}
