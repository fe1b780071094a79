//! `perf record`, on every CPU.

use std::fmt;
use std::io::{Read, Seek, Write};
use std::process::{Child, Stdio};

use super::steps::{Plan, Service, command, complaint, shown, words};
use super::symbols::Needs;
use super::{Settings, is_root, require_program};

/// Their stacks show where a thread runs, and where it waits.
const WITH_STACKS: [&str; 2] =
    ["cpu-clock/period=1000000,call-graph=fp/", "sched:sched_switch/call-graph=fp/"];
const OTHERS: &str = "sched:sched_wak*,sched:sched_process_*,sched:sched_migrate_task,irq:*,timer:hrtimer_expire_*,block:block_rq_*";

pub fn plan(settings: &Settings) -> Result<Plan, String> {
    require_program("perf", "linux-perf or linux-tools")?;
    let paranoia =
        std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap_or_default();
    let is_capable = procfs::process::Process::myself()
        .and_then(|it| it.status())
        .is_ok_and(|it| it.capeff != 0);
    if !is_root() && !is_capable && paranoia.trim() != "-1" {
        return Err(
            "it needs root, or CAP_PERFMON and the right to read /sys/kernel/tracing".into()
        );
    }
    let mut line = words(&format!(
        "perf record -a -k CLOCK_MONOTONIC -m {}K --no-buildid-cache",
        settings.buffer_kib
    ));
    if settings.is_ring {
        line.extend(words("--overwrite --tail-synthesize"));
    }
    line.extend(
        WITH_STACKS.into_iter().chain([OTHERS]).flat_map(|events| ["-e".into(), events.into()]),
    );
    // Its own writes would cause more events to write.
    line.extend(words("-e raw_syscalls:* --exclude-perf -o"));
    line.extend([
        settings.directory.join("perf.data").display().to_string(),
        "--".into(),
        "cat".into(),
    ]);
    let mut plan = Plan::default();
    plan.symbols = Some(Needs::Kernel);
    plan.add_service(Perf { line, running: None });
    Ok(plan)
}

/// It records for as long as `cat` runs, which is until its input closes, also if we are killed.
struct Perf {
    line: Vec<String>,
    /// With what it prints.
    running: Option<(Child, std::fs::File)>,
}

impl fmt::Display for Perf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shown(&self.line))
    }
}

impl Service for Perf {
    fn start(&mut self) -> Result<(), String> {
        let spawn = || {
            let errors = tempfile::tempfile()?;
            let child = command(&self.line)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(errors.try_clone()?)
                .spawn()?;
            Ok::<_, std::io::Error>((child, errors))
        };
        let (child, _) =
            self.running.insert(spawn().map_err(|cause| format!("cannot run perf: {cause}"))?);
        // The echo comes once every event is enabled.
        let pipes = child.stdin.as_mut().zip(child.stdout.as_mut());
        match pipes.map(|(input, output)| {
            input.write_all(b"\n").and_then(|()| output.read_exact(&mut [0]))
        }) {
            Some(Ok(())) => Ok(()),
            _ => self.stop().and(Err("perf ended at once".into())),
        }
    }

    fn stop(&mut self) -> Result<(), String> {
        let Some((mut child, mut errors)) = self.running.take() else { return Ok(()) };
        if child.wait().is_ok_and(|status| status.success()) {
            return Ok(());
        }
        let mut said = Vec::new();
        let _ = errors.rewind().and_then(|()| errors.read_to_end(&mut said));
        Err(format!("perf failed: {}", complaint(&said)))
    }
}
