//! Which details are one cause.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use super::detail::{Detail, operation};
use super::ledger::Ledger;
use crate::analysis::contexts::{Context, Contexts, Frame};
use crate::analysis::statistics::{Design, Member, SIGNIFICANCE, Values};
use crate::schema::Cause;

/// A callee with fewer calls than this in either group says nothing of its caller.
const MIN_CALLS: usize = 5;

/// Of more calls than this, an even sample is tested.
const MAX_CALLS: usize = 1 << 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject<'a> {
    /// It strikes wherever a request happens to be.
    Anywhere,
    Thread(&'a str),
    Function(&'a str),
    Span(&'a str, &'a str),
    /// The way to a service and back.
    Callee(&'a str),
    /// A service all of whose calls are late to leave or to be noticed.
    StarvedCaller(&'a str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key<'a> {
    pub cause: Cause,
    pub subject: Subject<'a>,
    host: Option<&'a str>,
}

/// The program's own innermost function. A stack also has the library code that makes a system call.
pub fn own_functions(contexts: &Contexts, functions: Context, syscall: Option<Frame>) -> Context {
    const LIBRARIES: [&str; 4] = ["__", "pthread_", "std::", "core::"];
    let is_plumbing = |name: &str| {
        let is_wrapper = |syscall| {
            let syscall = contexts.name(syscall);
            syscall.contains(name)
                || LIBRARIES.iter().any(|prefix| name.trim_start_matches('<').starts_with(prefix))
                || ["syscall", "usleep", "sem_wait"].contains(&name)
        };
        name.starts_with('[') || syscall.is_some_and(is_wrapper)
    };
    let own = contexts
        .lineage(functions)
        .find(|&context| !contexts.innermost(context).is_some_and(is_plumbing));
    own.unwrap_or(Context::EMPTY)
}

/// The key of each of the ledger's details.
pub fn keys<'a>(ledger: &'a Ledger, design: &Design) -> io::Result<Vec<Key<'a>>> {
    let contexts = &ledger.contexts;
    // Pods and test machines get new names, so a host tells causes apart only if both groups have it.
    let hosts = [0, 1].map(|side| {
        let seen = ledger
            .details
            .iter()
            .zip(&ledger.totals)
            .filter(|(_, totals)| totals.plain[side] > 0.0);
        seen.map(|(detail, _)| detail.host).collect::<BTreeSet<_>>()
    });
    let starved = starved_callers(ledger, design)?;
    let key = |detail: &Detail| {
        let host = detail.host.filter(|_| hosts.iter().all(|side| side.contains(&detail.host)));
        let span = contexts.last_frame(detail.spans).map(|frame| operation(contexts, frame));
        let function =
            contexts.innermost(own_functions(contexts, detail.functions, detail.syscall));
        let subject = match (detail.blamed, detail.callee, detail.cause) {
            (Some(blamed), ..) => Subject::Thread(contexts.name(blamed.role)),
            (_, Some(_), _)
                if let Some((caller, _)) = span.filter(|(caller, _)| starved.contains(caller)) =>
            {
                return Key {
                    cause: Cause::Span,
                    subject: Subject::StarvedCaller(caller),
                    host: None,
                };
            }
            (_, Some(callee), _) => Subject::Callee(operation(contexts, callee).0),
            (.., Cause::Throttled | Cause::Preemption | Cause::Interrupt) => Subject::Anywhere,
            (.., Cause::Unknown) if !detail.is_blocked => Subject::Anywhere,
            _ => function
                .map(Subject::Function)
                .or(span.map(|(service, name)| Subject::Span(service, name)))
                .unwrap_or(Subject::Anywhere),
        };
        Key { cause: detail.cause, subject, host: host.map(|host| contexts.name(host)) }
    };
    Ok(ledger.details.iter().map(key).collect())
}

/// The services whose calls to each of two or more others all took longer on the way.
fn starved_callers<'a>(ledger: &'a Ledger, design: &Design) -> io::Result<BTreeSet<&'a str>> {
    let mut verdicts: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (&[caller, _], &measure) in &ledger.calls {
        let (mut calls, mut step, mut seen) = (Vec::new(), 1, 0);
        ledger.gaps.for_each(measure, |execution, gap| {
            calls.extend(
                (seen % step == 0).then_some((design.members[execution as usize].side, gap)),
            );
            seen += 1;
            if calls.len() == MAX_CALLS {
                (calls, step) = (calls.iter().copied().step_by(2).collect(), 2 * step);
            }
        })?;
        let of_calls = Design::new(
            calls
                .iter()
                .map(|&(side, _)| Member { side, stratum: 0, recording: 0, duration_ns: 0 })
                .collect(),
        );
        if of_calls.sizes.iter().all(|&size| size >= MIN_CALLS) {
            let contrast = of_calls
                .contrast(&(0..).zip(calls).map(|(at, call)| (at, call.1)).collect::<Values>());
            verdicts
                .entry(ledger.contexts.name(caller))
                .or_default()
                .push(contrast.delta() > 0.0 && contrast.p_value < SIGNIFICANCE);
        }
    }
    Ok(verdicts
        .into_iter()
        .filter(|(_, have_grown)| have_grown.len() >= 2 && !have_grown.contains(&false))
        .map(|(caller, _)| caller)
        .collect())
}
