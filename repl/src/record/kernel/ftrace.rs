//! ftrace, in an instance of its own, so that the machine's own settings and buffers are not touched.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::fs::{Access, OFlags};

use super::steps::{Plan, Service, Step, words};
use super::{Settings, is_abandoned, is_root, own_name, trace_dat};

const ROOTS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];
const REQUIRED: [&str; 2] = ["sched/sched_switch", "sched/sched_wakeup"];
const OPTIONAL: [&str; 15] = [
    "sched/sched_waking",
    "sched/sched_wakeup_new",
    "sched/sched_process_fork",
    "sched/sched_process_exec",
    "sched/sched_process_exit",
    "sched/sched_process_free",
    "sched/sched_migrate_task",
    "task",
    "irq",
    "timer/hrtimer_expire_entry",
    "timer/hrtimer_expire_exit",
    "block/block_rq_insert",
    "block/block_rq_issue",
    "block/block_rq_complete",
    "raw_syscalls",
];
const BETWEEN_READS: Duration = Duration::from_millis(200);

pub fn plan(settings: &Settings) -> Result<Plan, String> {
    let mut plan = Plan::default();
    let mounted = ROOTS.into_iter().map(Path::new).find(|root| root.join("instances").exists());
    let root = mounted.unwrap_or(Path::new(ROOTS[0]));
    match mounted {
        Some(root) if rustix::fs::access(root.join("instances"), Access::WRITE_OK).is_ok() => {}
        None if !root.exists() => return Err(format!("this kernel has no {}", root.display())),
        None if is_root() => {
            let [mount, unmount] = ["mount -t tracefs tracefs", "umount"]
                .map(|it| Step::Run(words(&format!("{it} {}", ROOTS[0]))));
            plan.add_undone(mount, unmount);
        }
        _ => return Err(format!("it needs root, or the right to write to {}", root.display())),
    }
    for instance in fs::read_dir(root.join("instances")).into_iter().flatten().flatten() {
        if is_abandoned(&instance.file_name().to_string_lossy()) {
            plan.add(Step::RemoveDirectory(instance.path()).optional());
        }
    }
    let instance = root.join("instances").join(own_name());
    let set = |file: &str, value: &str| Step::Write(instance.join(file), value.into());
    plan.add_undone(Step::MakeDirectory(instance.clone()), Step::RemoveDirectory(instance.clone()));
    plan.add(set("tracing_on", "0"));
    plan.add(set("trace_clock", "mono"));
    plan.add(set("buffer_size_kb", &settings.buffer_kib.to_string()));
    REQUIRED.iter().for_each(|event| plan.add(set(&format!("events/{event}/enable"), "1")));
    OPTIONAL
        .iter()
        .for_each(|event| plan.add(set(&format!("events/{event}/enable"), "1").optional()));
    let (output, is_ring) = (settings.directory.join("trace.dat"), settings.is_ring);
    plan.add_service(Reader { instance: instance.clone(), output, is_ring, running: None });
    plan.add_undone(set("tracing_on", "1"), set("tracing_on", "0"));
    Ok(plan)
}

/// A thread that moves each CPU's pages to a file: as they fill, or from a ring only at the end.
struct Reader {
    instance: PathBuf,
    output: PathBuf,
    is_ring: bool,
    /// Dropping the sender ends it.
    running: Option<(mpsc::Sender<()>, JoinHandle<io::Result<()>>)>,
}

/// A CPU's buffer, and the file of what has been read from it.
struct Buffer(File, File);

impl Buffer {
    fn drain(&mut self, page: &mut [u8]) -> io::Result<()> {
        loop {
            match self.0.read(page) {
                Ok(0) => return Ok(()),
                Ok(size) => self.1.write_all(&page[..size])?,
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                Err(cause) => return Err(cause),
            }
        }
    }
}

/// By the numbers of their CPUs, of which some may be offline.
fn open_buffers(instance: &Path) -> io::Result<Vec<Option<Buffer>>> {
    let open = |cpu| {
        let path = instance.join(format!("per_cpu/cpu{cpu}/trace_pipe_raw"));
        let pipe = File::options()
            .read(true)
            .custom_flags(OFlags::NONBLOCK.bits().cast_signed())
            .open(path);
        pipe.ok().map(|pipe| Ok(Buffer(pipe, tempfile::tempfile()?))).transpose()
    };
    (0..fs::read_dir(instance.join("per_cpu"))?.count()).map(open).collect()
}

impl fmt::Display for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "reading {}/per_cpu/*/trace_pipe_raw into {}",
            self.instance.display(),
            self.output.display()
        )
    }
}

impl Service for Reader {
    fn start(&mut self) -> Result<(), String> {
        let mut buffers =
            open_buffers(&self.instance).map_err(|cause| format!("{self} failed: {cause}"))?;
        let (instance, output, is_ring) =
            (self.instance.clone(), self.output.clone(), self.is_ring);
        let (sender, stop) = mpsc::channel();
        let read = move || {
            // Its own reads would cause more events to read.
            let _ = fs::write(
                instance.join("events/raw_syscalls/filter"),
                format!("common_pid != {}", rustix::thread::gettid().as_raw_nonzero()),
            );
            let mut page = vec![0; rustix::param::page_size()];
            let mut drain =
                || buffers.iter_mut().flatten().try_for_each(|buffer| buffer.drain(&mut page));
            while stop.recv_timeout(if is_ring { Duration::MAX } else { BETWEEN_READS })
                == Err(RecvTimeoutError::Timeout)
            {
                drain()?;
            }
            drain()?;
            let pages = buffers.into_iter().map(|buffer| buffer.map(|Buffer(_, pages)| pages));
            trace_dat::write(
                &output,
                &instance,
                &[&REQUIRED[..], &OPTIONAL].concat(),
                pages.collect(),
            )
        };
        self.running = Some((
            sender,
            std::thread::Builder::new().spawn(read).map_err(|cause| cause.to_string())?,
        ));
        Ok(())
    }

    fn stop(&mut self) -> Result<(), String> {
        let Some((sender, thread)) = self.running.take() else { return Ok(()) };
        drop(sender);
        let outcome = thread.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into()));
        outcome.map_err(|cause| format!("{self} failed: {cause}"))
    }
}
