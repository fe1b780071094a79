//! Kernel traces made of Linux's own tracepoints, as ftrace and perf record them.
//!
//! A format only has to produce [`Item`]s. A file is read twice: a [`Survey`] finds what must be
//! known beforehand, and [`feed`] then gives its events to the model and the store.

mod feed;
mod ftrace;
mod layout;
mod lift;
mod line;
mod payload;
mod perf_script;
mod survey;
mod tables;
mod trace_dat;

use tracefusion_udfs::schema::Tid;

use super::text;
use crate::diagnostics::Code;
use crate::error::Result;
use crate::import::InputFile;
use crate::record::Cpu;
pub use feed::feed;
pub use survey::Survey;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TracepointFormat {
    /// Also as systrace and `trace-cmd report` print it.
    FtraceText,
    TraceDat,
    PerfScript,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Value<'a> {
    Int(i64),
    Hex(u64),
    Text(&'a str),
}

type Fields<'a> = Vec<(&'a str, Value<'a>)>;

/// Where and when something happened.
#[derive(Debug, Clone, Copy)]
struct Place {
    ts: i64,
    cpu: Option<Cpu>,
    tid: Tid,
    pid: Option<Tid>,
    /// Set if the tracer says so, whether or not it traced the interrupt.
    in_interrupt: bool,
}

struct Event<'a> {
    place: Place,
    /// Without its subsystem: `sched_switch`.
    name: &'a str,
    fields: Fields<'a>,
}

impl<'a> Event<'a> {
    fn get(&self, key: &str) -> Option<Value<'a>> {
        self.fields.iter().find(|(name, _)| *name == key).map(|(_, value)| *value)
    }

    fn integer(&self, key: &str) -> Option<i64> {
        match self.get(key)? {
            Value::Int(number) => Some(number),
            Value::Hex(bits) => Some(bits.cast_signed()),
            Value::Text(_) => None,
        }
    }

    fn tid(&self, key: &str) -> Option<Tid> {
        self.integer(key).and_then(|tid| i32::try_from(tid).ok()).map(Tid)
    }

    fn text(&self, key: &str) -> Option<&'a str> {
        if let Value::Text(text) = self.get(key)? { Some(text) } else { None }
    }
}

enum Item<'a> {
    Event(Event<'a>),
    Sample {
        place: Place,
        weight: i64,
        unit: &'a str,
        stack: &'a [String],
    },
    /// Events of this CPU are missing from its last one to its next, if there is one.
    Lost {
        cpu: Cpu,
        count: u64,
    },
    /// The ring buffers wrapped, so each CPU's events begin at another time.
    Overwritten,
    /// A fact from the file's header.
    About(Fact, &'a str),
    WallClock {
        wall_ns: i64,
        trace_ns: i64,
    },
    Problem(Code, String),
    Unreadable {
        line: usize,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fact {
    Host,
    KernelRelease,
    Architecture,
}

type Visit<'a> = dyn FnMut(Item<'_>) -> Result<()> + 'a;

impl TracepointFormat {
    pub fn recognise(head: &[u8]) -> Option<Self> {
        if head.starts_with(trace_dat::MAGIC) {
            return Some(Self::TraceDat);
        }
        let decoded = text::decode(head);
        let text = String::from_utf8_lossy(&decoded);
        let lines = || {
            text.lines().filter(|line| !line.starts_with('#') && !line.trim().is_empty()).take(8)
        };
        if lines().any(|line| ftrace::parse(line).is_some()) {
            Some(Self::FtraceText)
        } else {
            (text.contains("# captured on") || perf_script::starts_with_record(lines()))
                .then_some(Self::PerfScript)
        }
    }

    fn scan(self, file: &InputFile, visit: &mut Visit<'_>) -> Result<()> {
        match self {
            Self::FtraceText => ftrace::scan(file, visit),
            Self::TraceDat => trace_dat::scan(file, visit),
            Self::PerfScript => perf_script::scan(file, visit),
        }
    }
}
