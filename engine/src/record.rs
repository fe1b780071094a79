//! Neutral records: what an event means, whichever tracer wrote it.

use std::sync::Arc;

use tracefusion_udfs::schema::{Reason, Tid};

use crate::diagnostics::{Code, Diagnostics};
use crate::names::Name;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cpu(pub u16);

/// The ids that a process sees, which differ from the kernel's inside a PID namespace.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct UserIds {
    pub pid: Option<Tid>,
    pub tid: Option<Tid>,
}

/// Who emitted an event, as far as the event itself says.
#[derive(Debug, Clone, Copy)]
pub enum Origin {
    Kernel(Option<Tid>),
    User(UserIds),
}

/// One event of one host, on the recording's clock.
#[derive(Debug, Clone, Copy)]
pub struct Record<'a> {
    pub ts: i64,
    pub cpu: Option<Cpu>,
    pub origin: Origin,
    pub action: &'a Action,
}

#[derive(Debug, Clone, Default)]
pub enum Action {
    /// Kept in `events`, but of no meaning to any model.
    #[default]
    Other,
    Kernel(KernelAction),
    User(UserAction),
    /// The origin's events on this CPU are missing from now on.
    Lost {
        until: i64,
    },
}

/// Why a thread left its CPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Departure {
    Preempted,
    Asleep,
    Uninterruptible,
    Dead,
    /// The tracer's number means "dead" in some kernels, and "idle" or "parked" in others.
    AsleepOrDead,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WakeStage {
    /// In the waker's context.
    Begun,
    /// When the thread is queued, possibly on another CPU.
    Done,
    /// The first wake-up of a forked thread.
    First,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interrupt {
    Hard,
    /// An inter-processor interrupt or the local timer.
    Vector,
    Soft,
    TimerCallback,
}

#[derive(Debug, Clone, Copy)]
pub enum KernelAction {
    Switch {
        prev: Tid,
        prev_name: Option<Name>,
        departure: Departure,
        next: Tid,
        next_name: Option<Name>,
    },
    Wake {
        stage: WakeStage,
        tid: Tid,
        name: Option<Name>,
        cpu: Option<Cpu>,
        /// Set by tracers that say so even where they did not trace the interrupt.
        in_interrupt: bool,
    },
    Migrate {
        tid: Tid,
        cpu: Cpu,
    },
    Fork {
        parent: Tid,
        child: Tid,
        pid: Option<Tid>,
        name: Option<Name>,
        namespace: u32,
    },
    Exec {
        tid: Tid,
        old_tid: Tid,
    },
    Exiting {
        tid: Tid,
    },
    Freed {
        tid: Tid,
    },
    SyscallEntry {
        name: Name,
        futex: Option<i64>,
    },
    SyscallExit {
        name: Option<Name>,
        result: Option<i64>,
    },
    /// `reason` is what a wake-up inside it is put down to.
    InterruptEntry {
        level: Interrupt,
        reason: Reason,
    },
    InterruptExit {
        level: Interrupt,
    },
    /// A disk request completed or a packet arrived, which tells what the open interrupt is for.
    Device(Reason),
    /// The tracer's list of the threads that were there before it.
    Listed {
        tid: Tid,
        pid: Option<Tid>,
        name: Option<Name>,
        asleep: bool,
    },
    Namespace {
        tid: Tid,
        level: u32,
        inode: u32,
    },
}

#[derive(Debug, Clone)]
pub enum UserAction {
    Call {
        address: u64,
    },
    /// Without an address, from the innermost call.
    Return {
        address: Option<u64>,
    },
    SpanStart(Box<SpanStart>),
    SpanEnd(SpanKey),
    Mapped(Box<Mapping>),
    BuildId {
        base: u64,
        id: Arc<[u8]>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SpanKey {
    pub trace: [u64; 2],
    pub span: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct SpanStart {
    pub key: SpanKey,
    /// 0 for a root.
    pub parent: u64,
    pub name: Option<Name>,
    pub service: Option<Name>,
    pub thread_name: Option<Name>,
}

/// An executable or a library in a process's address space.
#[derive(Debug, Clone)]
pub struct Mapping {
    pub base: u64,
    pub size: u64,
    pub path: Arc<str>,
}

/// The kinds of kernel event that a trace was recording, which tell what their absence means.
#[derive(Debug, Clone, Copy, Default)]
pub struct Enabled {
    pub switches: bool,
    pub wakeups: bool,
    pub interrupts: bool,
}

impl Enabled {
    pub fn report_missing(self, host: &str, diagnostics: &Diagnostics) {
        let (events, effect) = match self {
            Self { switches: false, .. } => ("`sched_switch`", "thread states are unknown"),
            Self { wakeups: false, .. } => {
                ("`sched_waking` and `sched_wakeup`", "no wait has a cause")
            }
            Self { interrupts: false, .. } => (
                "the IRQ, soft IRQ and hrtimer events",
                "a wait that an interrupt ended can be blamed on a bystander",
            ),
            _ => return,
        };
        diagnostics.add(Code::MissingEvents, host, 1, format!("{effect}; record {events} too"));
    }
}
