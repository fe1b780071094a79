//! Checks the threads that span files name against the kernel trace.
//!
//! A span's `thread.id` may be a runtime's own number, or an id inside a container. But a thread
//! must be on a CPU to start a span, and that can be checked.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tracefusion_udfs::schema::{State, Tid};
use tracefusion_udfs::{Period, Periods};

use super::record::SpanRecord;
use crate::diagnostics::{Code, Diagnostics, counted};
use crate::model::kernel::Lifetimes;
use crate::names::Names;

/// How far a span's clock may be from the kernel's.
const CLOCK_SLACK_NS: i64 = 100_000;

/// The share of a thread's spans that must start while it is on a CPU.
const REQUIRED_AGREEMENT: f64 = 0.8;

/// When each thread was on a CPU, and when the trace cannot tell.
#[derive(Default)]
pub struct Presence(FxHashMap<Tid, [Vec<Period>; 2]>);

impl Presence {
    #[inline]
    pub fn add(&mut self, tid: Tid, period: Period, state: State) {
        if state.is_on_cpu() || state == State::Unknown {
            let periods = &mut self.0.entry(tid).or_default()[usize::from(state == State::Unknown)];
            match periods.last_mut() {
                Some(last) if last.end == period.start => last.end = period.end,
                _ => periods.push(period),
            }
        }
    }
}

/// What one host's traces say.
pub struct HostEvidence {
    pub host: Arc<str>,
    /// The time that its kernel trace covers.
    pub traced: Option<Period>,
    pub threads: Lifetimes,
    pub presence: Presence,
    pub spans: Vec<SpanRecord>,
}

impl HostEvidence {
    /// Adds spans that know their threads, and names their processes.
    pub fn adopt(&mut self, mut spans: Vec<SpanRecord>, names: &Names) {
        for span in &mut spans {
            let leader =
                span.pid.or(span.tid).and_then(|id| self.threads.at(id, span.period().start));
            span.process_name = leader.and_then(|thread| thread.name).map(|name| names.text(name));
        }
        self.spans.append(&mut spans);
    }
}

struct Witness<'a> {
    evidence: &'a HostEvidence,
    traced: Period,
    on_cpu: Periods,
    unknown: Periods,
}

impl<'a> Witness<'a> {
    fn new(evidence: &'a HostEvidence, tid: Tid) -> Option<Self> {
        let lists = evidence.presence.0.get(&tid)?;
        let [on_cpu, unknown] = lists.each_ref().map(|periods| periods.iter().copied().collect());
        Some(Self { evidence, traced: evidence.traced?, on_cpu, unknown })
    }

    /// `None` if the trace cannot tell.
    fn was_on_cpu(&self, instant: Option<i64>) -> Option<bool> {
        let instant = instant?;
        let (first, last) =
            (instant.saturating_sub(CLOCK_SLACK_NS), instant.saturating_add(CLOCK_SLACK_NS));
        let can_tell = self.traced.start <= first
            && last <= self.traced.end
            && !self.unknown.meets(first, last);
        let on_cpu = self.on_cpu.meets(first, last);
        (on_cpu || can_tell).then_some(on_cpu)
    }

    fn bears_out(&self, tid: Tid, spans: &[&mut SpanRecord]) -> bool {
        let verdicts = spans.iter().filter_map(|span| {
            let pid = self.evidence.threads.pid(tid, span.start?);
            let is_its_process =
                pid.zip(span.pid).is_none_or(|(kernel, claimed)| kernel == claimed);
            Some(self.was_on_cpu(span.start)? && is_its_process)
        });
        let (agreed, checked) =
            verdicts.fold((0, 0), |(agreed, checked), yes| (agreed + u64::from(yes), checked + 1));
        agreed > 0 && agreed as f64 >= REQUIRED_AGREEMENT * f64::from(checked)
    }
}

pub fn bind_threads(spans: &mut [SpanRecord], hosts: &[HostEvidence]) {
    let mut claims: BTreeMap<_, Vec<&mut SpanRecord>> = BTreeMap::new();
    for span in spans {
        if let Some(tid) = span.attributes.tid("thread.id") {
            claims.entry((tid, span.pid, span.host.clone())).or_default().push(span);
        }
    }
    for ((tid, _, host), mut spans) in claims {
        let candidates =
            hosts.iter().filter(|evidence| host.as_ref().is_none_or(|host| *host == evidence.host));
        let witnesses = candidates.filter_map(|evidence| Witness::new(evidence, tid));
        let agreeing: Vec<_> = witnesses.filter(|witness| witness.bears_out(tid, &spans)).collect();
        let [witness] = agreeing.as_slice() else { continue };
        for span in &mut spans {
            span.host = Some(Arc::clone(&witness.evidence.host));
            span.pid = witness.evidence.threads.pid(tid, span.period().start).or(span.pid);
            span.tid = Some(tid).filter(|_| witness.was_on_cpu(span.start) != Some(false));
            span.end_tid = span.tid.filter(|_| witness.was_on_cpu(span.end) != Some(false));
        }
    }
}

pub fn report_unbound(spans: &[SpanRecord], has_kernel_trace: bool, diagnostics: &Diagnostics) {
    let mut counts: BTreeMap<_, u64> = BTreeMap::new();
    for span in spans.iter().filter(|span| has_kernel_trace && span.tid.is_none()) {
        let names_thread = span.attributes.get(&["thread.id"]).is_some();
        *counts.entry((span.service(), span.host.as_deref(), names_thread)).or_default() += 1;
    }
    for ((service, host, names_thread), count) in counts {
        let spans = counted(count, "span");
        let place = host.map(|host| format!(" on {host}")).unwrap_or_default();
        let (code, message) = match names_thread {
            true => (
                Code::UnboundSpans,
                format!(
                    "no kernel trace bears out the `thread.id` of {spans}{place}, so their states are `unknown`; it must be the kernel's id (`gettid`), and `--host ALIAS=HOST` maps a host's other names"
                ),
            ),
            false => (
                Code::SpansWithoutThreads,
                format!(
                    "the thread of {spans}{place} is not known, so their states are `unknown`; record `gettid` as the attribute `thread.id`"
                ),
            ),
        };
        diagnostics.add(code, service, count, message);
    }
}
