//! The course of one recording.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use chrono::Utc;
use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tracefusion::{Engine, Source};

use super::Record;
use super::kernel::{self, Settings, Tracing};
use super::otlp::{self, Receiver, Spool};
use crate::child::Child;
use crate::error::{Error, Result};
use crate::stop::Stop;
use crate::terminal::note;
use crate::upkeep;

/// For the batch that an exporter was sending as it ended.
const LAST_SPANS: Duration = Duration::from_millis(200);

fn settings(record: &Record, directory: &Path) -> Settings {
    let is_ring = record.snapshot.is_some();
    let bytes = record.buffer.unwrap_or(if is_ring { 64 << 20 } else { 16 << 20 });
    Settings {
        directory: directory.into(),
        is_ring,
        buffer_kib: (bytes >> 10).clamp(256, 1 << 22).next_power_of_two(),
    }
}

fn dry_run(record: &Record) -> Result<()> {
    let addresses = otlp::addresses(&record.listen);
    let mut lines =
        Vec::from_iter(addresses.iter().map(|address| format!("# Receive OTLP on {address}")));
    let variables = otlp::variables(addresses[0])
        .into_iter()
        .map(|(name, value)| format!("{name}={} ", value.display()));
    let words = Vec::from_iter(record.command.iter().map(|word| word.to_string_lossy()));
    let command = match shlex::try_join(words.iter().map(|word| &**word)) {
        Ok(command) if !words.is_empty() => variables.collect::<String>() + &command,
        _ => "# Wait until it is time to stop".into(),
    };
    lines.extend(kernel::describe(record.tracer, &settings(record, Path::new("RAW")), command));
    lines.push(format!("tracefusion import RAW --into {}", record.destination.into.display()));
    Ok(writeln!(std::io::stdout(), "{}", lines.join("\n"))?)
}

/// A name that is taken is better found before the recording than after.
async fn check_name(record: &Record, name: &str) -> Result<()> {
    let to = &record.destination;
    let may_be_store =
        to.into.join("_tracefusion").exists() || to.into.to_string_lossy().contains("://");
    if may_be_store
        && !to.replace
        && let Ok(store) = Engine::open([Source::new(&to.into)], &record.reading.options()).await
        && store.recordings().iter().any(|recording| recording.name == name)
    {
        return Err(Error::Message(format!(
            "{} has a recording named '{name}' already; give another `--name`, or `--replace`",
            to.into.display()
        )));
    }
    Ok(())
}

pub async fn run(mut record: Record) -> Result<ExitCode> {
    if record.dry_run {
        return dry_run(&record).map(|()| ExitCode::SUCCESS);
    }
    let name = record
        .destination
        .name
        .get_or_insert_with(|| Utc::now().naive_utc().format("%Y%m%d-%H%M%S").to_string())
        .clone();
    check_name(&record, &name).await?;
    // It will hold what only root may read.
    let raw = tempfile::Builder::new()
        .prefix("tracefusion-record-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir()?;
    let mut stop = Stop::new()?;
    let status = capture(&record, raw.path(), &mut stop).await?;

    let (included, absent): (Vec<_>, Vec<_>) =
        record.include.iter().cloned().partition(|path| path.exists());
    absent
        .iter()
        .for_each(|path| note(format!("warning: {} is not there to include", path.display())));
    let is_filled = std::fs::read_dir(raw.path())?.next().is_some();
    let inputs =
        Vec::from_iter(is_filled.then(|| raw.path().to_owned()).into_iter().chain(included));
    if inputs.is_empty() {
        return Err(Error::Message("nothing was recorded: no spans came, and the kernel was not traced; the program must export by OTLP, and flush before it ends".into()));
    }
    let imported = tokio::select! {
        imported = upkeep::import(&inputs, &record.destination, record.reading.options()) => imported,
        _ = stop.asked() => Err(Error::Message("the import was interrupted".into())),
    };
    match imported {
        Ok(recording) if recording.span_count == 0 => note(
            "warning: no spans came; `why` then compares periodic loops, or the executions that you define",
        ),
        Ok(_) => {}
        Err(error) if is_filled => {
            return Err(Error::Message(format!(
                "{error}\nWhat was recorded is kept in {}, for `tracefusion import`",
                raw.keep().display()
            )));
        }
        Err(error) => return Err(error),
    }
    Ok(status)
}

/// Fills the directory, and returns the command's exit status.
async fn capture(record: &Record, directory: &Path, stop: &mut Stop) -> Result<ExitCode> {
    // Dying of either would leave the kernel traced.
    let (mut trigger, mut hang_up) =
        (signal(SignalKind::user_defined1())?, signal(SignalKind::hangup())?);
    let receiver =
        Receiver::start(&record.listen, Spool::new(directory, record.snapshot, record.slow_span))
            .await?;
    let mut tracing = Tracing::start(record.tracer, &settings(record, directory));
    note(format!(
        "Recording {}the spans sent to http://{}. Ctrl-C stops.",
        tracing.subject(),
        receiver.address
    ));
    let mut child = Child::start(&record.command, otlp::variables(receiver.address))?;

    let mut status = ExitCode::SUCCESS;
    let cause = tokio::select! {
        () = tokio::time::sleep(record.duration.unwrap_or(Duration::MAX)) => Signal::TERM,
        signal = stop.asked() => signal,
        _ = trigger.recv() => Signal::TERM,
        _ = hang_up.recv() => Signal::TERM,
        () = receiver.slow_span() => {
            note("A slow span came.");
            Signal::TERM
        }
        ended = Child::ended(&mut child) => {
            status = ended?;
            Signal::TERM
        }
        never = tracing.follow_processes() => match never {},
    };
    receiver.freeze();
    tracing.note_processes();
    // A ring would lose what it was stopped for. Any other trace should cover every span.
    if record.snapshot.is_some() {
        tracing.stop();
    }
    if let Some(child) = child {
        child.end(cause, stop).await?;
    }
    tracing.stop();
    tokio::time::sleep(LAST_SPANS).await;
    receiver.finish().unwrap_or_else(|problem| note(format!("warning: {problem}")));
    Ok(status)
}
