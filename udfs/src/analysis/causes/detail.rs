//! The kinds of time, in names that mean the same in every recording.

use serde::{Deserialize, Serialize};

use crate::analysis::contexts::{Context, Contexts, Frame};
use crate::analysis::path::{Position, Step};
use crate::analysis::span_tree::{Forest, Operation, SpanIndex};
use crate::analysis::threads::{Directory, Hosts};
use crate::analysis::timeline::Timelines;
use crate::schema::{Cause, State};

/// Joins a span's service and name into one frame.
const SEPARATOR: char = '\u{1f}';

pub fn operation_frame(contexts: &mut Contexts, Operation { service, name }: &Operation) -> Frame {
    contexts.frame(&format!("{service}{SEPARATOR}{name}"))
}

/// The service and the name in a frame of [`Detail::spans`].
pub fn operation(contexts: &Contexts, frame: Frame) -> (&str, &str) {
    contexts.name(frame).split_once(SEPARATOR).unwrap_or_default()
}

/// A thread by its name, and its functions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Party {
    pub role: Frame,
    pub process: Option<Frame>,
    pub functions: Context,
}

/// One kind of time. Two segments that differ in any way that is reported have two details.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Detail {
    pub cause: Cause,
    /// That of the blamed thread, or of the span called, or else the request's own.
    pub host: Option<Frame>,
    pub spans: Context,
    /// For the time between a call and the span that serves it: that span.
    pub callee: Option<Frame>,
    pub functions: Context,
    pub syscall: Option<Frame>,
    /// Whether the request's thread is known to be asleep.
    pub is_blocked: bool,
    pub blamed: Option<Party>,
    /// What the chain of waits ends in, where that is not the blamed thread's own work.
    pub beyond: Option<(Cause, Option<Party>)>,
    pub stack: Context,
}

/// What the steps of a path refer to.
pub struct Setting<'a> {
    pub forest: &'a Forest,
    pub directory: &'a Directory,
    pub timelines: &'a Timelines,
    pub hosts: &'a Hosts,
}

/// `called` is the span that a call is on its way to or from, with its frame.
pub fn detail(
    step: Step,
    instant: i64,
    spans: Context,
    called: Option<(SpanIndex, Frame)>,
    setting: &Setting<'_>,
    contexts: &mut Contexts,
) -> Detail {
    let Setting { forest, directory, hosts, .. } = *setting;
    let (callee, called) = called.unzip();
    let own_host = step.own.map(|own| own.thread.host).or_else(|| forest[step.span?].host);
    let host = callee.map_or(step.blamed.map(|blamed| blamed.thread.host).or(own_host), |callee| {
        forest[callee].host
    });
    let beyond = step.blamed.zip(step.active).and_then(|(blamed, active)| {
        let cause = active.cause(contexts);
        let last =
            step.rival.or(Some(active.position())).filter(|last| last.thread != blamed.thread);
        let waits = !active.state.is_on_cpu() && step.rival != Some(blamed);
        (waits || last.is_some()).then_some((cause, last))
    });
    let mut party = |Position { thread, calls }| Party {
        role: contexts.frame(directory.role(thread, instant)),
        process: directory
            .at(thread, instant)
            .and_then(|life| life.process.as_deref())
            .map(|name| contexts.frame(name)),
        functions: calls,
    };
    let (blamed, beyond) =
        (step.blamed.map(&mut party), beyond.map(|(cause, last)| (cause, last.map(&mut party))));
    Detail {
        cause: if callee.is_some() { Cause::Network } else { step.cause },
        host: host.map(|host| contexts.frame(hosts.name(host))),
        spans,
        callee: called,
        functions: step.own.map_or(Context::EMPTY, |own| own.calls),
        syscall: step.own.and_then(|own| own.syscall),
        is_blocked: step.own.is_some_and(|own| own.state == State::Blocked),
        blamed,
        beyond,
        stack: step.stack,
    }
}
