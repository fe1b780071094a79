//! Traces the kernel with the best tracer that works, and leaves it as it was.

mod ftrace;
mod lttng;
mod perf;
mod steps;
mod symbols;
mod trace_dat;

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use super::Tracer;
use crate::terminal::note;
use steps::{Plan, Running};
use symbols::Gatherer;

/// Followed by our process id, it names the sessions and instances that are ours.
const PREFIX: &str = "tracefusion-";

pub struct Settings {
    pub directory: PathBuf,
    /// Whether new events overwrite old ones, and only the last are saved.
    pub is_ring: bool,
    /// For each CPU, and a power of two.
    pub buffer_kib: usize,
}

fn own_name() -> String {
    format!("{PREFIX}{}", std::process::id())
}

/// Whether a `record` that was killed left a session or an instance of this name.
fn is_abandoned(name: &str) -> bool {
    let pid = name.strip_prefix(PREFIX).and_then(|pid| pid.parse().ok());
    pid.is_some_and(|pid| procfs::process::Process::new(pid).is_err())
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn require_program(name: &str, package: &str) -> Result<(), String> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    match std::env::split_paths(&path).any(|directory| directory.join(name).is_file()) {
        true => Ok(()),
        false => Err(format!("`{name}` is not installed (it is in {package})")),
    }
}

/// Each tracer to try, with its plan or with what it lacks.
fn plans(
    wanted: Option<Tracer>,
    settings: &Settings,
) -> impl Iterator<Item = (&'static str, Result<Plan, String>)> {
    type Planner = fn(&Settings) -> Result<Plan, String>;
    let all: [(_, _, Planner); 3] = [
        (Tracer::Lttng, "LTTng", lttng::plan),
        (Tracer::Perf, "perf", perf::plan),
        (Tracer::Ftrace, "ftrace", ftrace::plan),
    ];
    all.into_iter()
        .filter(move |(tracer, ..)| wanted.is_none_or(|wanted| wanted == *tracer))
        .map(|(_, name, plan)| (name, plan(settings)))
}

/// As lines of a script, around the line `meanwhile`.
pub fn describe(wanted: Option<Tracer>, settings: &Settings, meanwhile: String) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, plan) in plans(wanted, settings) {
        match plan {
            Ok(plan) => {
                return [lines, vec![format!("# Trace with {name}")], plan.describe(meanwhile)]
                    .concat();
            }
            Err(lack) => lines.push(format!("# Not {name}: {lack}")),
        }
    }
    [lines, vec!["# Record spans alone".into(), meanwhile]].concat()
}

#[derive(Default)]
pub struct Tracing {
    running: Option<(&'static str, Running)>,
    symbols: Option<Gatherer>,
}

impl Tracing {
    /// If no tracer works, it says why, and traces nothing.
    pub fn start(wanted: Option<Tracer>, settings: &Settings) -> Self {
        let mut lacks = String::new();
        for (name, plan) in plans(wanted, settings) {
            let symbols = plan
                .as_ref()
                .ok()
                .and_then(|plan| plan.symbols)
                .map(|needs| Gatherer::new(&settings.directory, needs));
            match plan.and_then(Plan::start) {
                Ok(running) => return Self { running: Some((name, running)), symbols },
                Err(lack) => lacks += &format!("\n  {name}: {lack}"),
            }
            // What a tracer wrote before it failed is no trace.
            for file in std::fs::read_dir(&settings.directory).into_iter().flatten().flatten() {
                if ["lttng", "perf.data"].iter().any(|name| file.file_name() == *name) {
                    let _ = std::fs::remove_file(file.path())
                        .or_else(|_| std::fs::remove_dir_all(file.path()));
                }
            }
        }
        if !lacks.is_empty() {
            note(format!(
                "warning: the kernel cannot be traced, so only spans are recorded{lacks}"
            ));
        }
        Self::default()
    }

    pub fn subject(&self) -> String {
        self.running
            .as_ref()
            .map_or(String::new(), |(name, _)| format!("the kernel with {name}, and "))
    }

    /// Processes must be seen while they live, and a command's may not live long.
    pub async fn follow_processes(&mut self) -> Infallible {
        let mut pause = Duration::from_millis(100);
        loop {
            tokio::time::sleep(pause).await;
            self.symbols.iter_mut().for_each(Gatherer::note_new_processes);
            pause = (pause * 2).min(Duration::from_secs(2));
        }
    }

    pub fn note_processes(&mut self) {
        self.symbols.iter_mut().for_each(Gatherer::note_all_processes);
    }

    /// Saves the trace. The spans are worth keeping even if that fails.
    pub fn stop(&mut self) {
        let Some((name, running)) = self.running.take() else { return };
        match running.finish() {
            Ok(()) => self.symbols.take().into_iter().for_each(Gatherer::finish),
            Err(problem) => {
                note(format!("warning: {name} did not save all of its trace: {problem}"))
            }
        }
    }
}
