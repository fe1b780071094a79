//! A process and its descendants, measured as one through `/proc`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use procfs::process::{Process, all_processes};

use super::heap::Preload;
use super::jvm;
use crate::error::{Error, Result};

pub const COLUMNS: [&str; 9] = [
    "rss_bytes",
    "rss_anon_bytes",
    "vm_data_bytes",
    "heap_used_bytes",
    "cpu_seconds_total",
    "read_bytes_total",
    "written_bytes_total",
    "descriptors",
    "threads",
];
const BETWEEN_SEARCHES: Duration = Duration::from_secs(1);

/// In the order of [`COLUMNS`]. What cannot be read, for want of a right or of a way, is `None`.
pub type Sample = [Option<f64>; COLUMNS.len()];

struct Member {
    /// It holds the process's directory open, so a later one with the same id is not taken for it.
    process: Process,
    jvm_counters: Option<PathBuf>,
    is_java: bool,
}

pub struct Tree {
    members: BTreeMap<i32, Member>,
    searched: Option<Instant>,
    preload: Option<Preload>,
}

impl Member {
    fn new(process: Process) -> Self {
        Self { process, jvm_counters: None, is_java: false }
    }

    fn jvm_heap(&mut self) -> Option<u64> {
        if self.is_java && self.jvm_counters.is_none() {
            self.jvm_counters = jvm::counters_file(&self.process);
        }
        jvm::used_bytes(&std::fs::read(self.jvm_counters.as_ref()?).ok()?)
    }

    /// `None` once it has ended.
    fn sample(&mut self, preload: Option<&Preload>) -> Option<Sample> {
        let (status, stat) = (self.process.status().ok()?, self.process.stat().ok()?);
        let memory = [Some(status.vmrss?), status.rssanon, status.vmdata];
        let [rss, anonymous, data] = memory.map(|kib| kib.map(|kib| 1024.0 * kib as f64));
        self.is_java = stat.comm == "java";
        let heap =
            self.jvm_heap().or_else(|| preload.filter(|_| !self.is_java)?.used_bytes(stat.pid));
        let ticks = (stat.utime + stat.stime) as f64 + (stat.cutime + stat.cstime) as f64;
        let io = self.process.io().ok();
        Some([
            rss,
            anonymous,
            data,
            heap.map(|bytes| bytes as f64),
            Some(ticks / procfs::ticks_per_second() as f64),
            io.map(|io| io.read_bytes as f64),
            io.map(|io| io.write_bytes as f64),
            self.process.fd_count().ok().map(|count| count as f64),
            Some(status.threads as f64),
        ])
    }
}

impl Tree {
    pub fn new(pid: i32, preload: Option<Preload>) -> Result<Self> {
        let process =
            Process::new(pid).map_err(|_| Error::Message(format!("there is no process {pid}")))?;
        Ok(Self { members: [(pid, Member::new(process))].into(), searched: None, preload })
    }

    /// A member stays one if its parent ends.
    fn find_descendants(&mut self) {
        let mut children = BTreeMap::<i32, Vec<i32>>::new();
        for stat in all_processes().into_iter().flatten().filter_map(|it| it.ok()?.stat().ok()) {
            children.entry(stat.ppid).or_default().push(stat.pid);
        }
        let mut parents: Vec<_> = self.members.keys().copied().collect();
        while let Some(parent) = parents.pop() {
            for pid in children.remove(&parent).unwrap_or_default() {
                if !self.members.contains_key(&pid) && pid.cast_unsigned() != std::process::id() {
                    self.members
                        .extend(Process::new(pid).map(|process| (pid, Member::new(process))));
                    parents.push(pid);
                }
            }
        }
        // A JVM can be part of a program of any name, but never has few threads.
        for member in self.members.values_mut().filter(|it| it.jvm_counters.is_none()) {
            if member.process.stat().is_ok_and(|stat| stat.num_threads > 8) {
                member.jvm_counters = jvm::counters_file(&member.process);
            }
        }
        self.preload.iter().for_each(Preload::forget_ended);
    }

    /// `None` once all have ended.
    pub fn sample(&mut self) -> Option<Sample> {
        let mut total = None::<Sample>;
        self.members.retain(|_, member| {
            let Some(sample) = member.sample(self.preload.as_ref()) else { return false };
            for (total, part) in total.get_or_insert_default().iter_mut().zip(sample) {
                *total = part.map(|part| part + total.unwrap_or(0.0)).or(*total);
            }
            true
        });
        total
    }

    /// It takes a while, so it is best done just after a sample.
    pub fn update(&mut self) {
        if self.searched.is_none_or(|last| last.elapsed() >= BETWEEN_SEARCHES) {
            self.find_descendants();
            self.searched = Some(Instant::now());
        }
    }
}
