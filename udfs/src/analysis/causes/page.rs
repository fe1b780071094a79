//! The part of a ledger that one window makes.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::detail::{Detail, Setting, detail, operation_frame};
use crate::analysis::contexts::{Context, Contexts, Frame};
use crate::analysis::path::{Segment, Step, Subject};
use crate::analysis::span_tree::{Forest, OperationId, SpanIndex};
use crate::analysis::statistics::{Share, Values, add_value};
use crate::schema::Cause;

/// Means per execution, in the baseline and in the target.
pub type Means = [f64; 2];

pub fn sum(a: Means, b: Means) -> Means {
    [a[0] + b[0], a[1] + b[1]]
}

/// Of one detail.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Totals {
    pub time: Means,
    /// How many separate waits, or entries into a function, that time is.
    pub episodes: Means,
    /// The sums on each side, with no weights.
    pub plain: [f64; 2],
}

/// Of one operation's spans, on the path or not.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct SpanTotals {
    pub count: Means,
    pub duration: Means,
}

/// One of an execution's spans.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Visit {
    pub execution: u32,
    pub operation: Frame,
    pub caller: Option<Frame>,
    /// It has an error, and none of its children has.
    pub began_error: bool,
}

/// Its frames and contexts are those of the window's paths.
#[derive(Default, Serialize, Deserialize)]
pub struct Page {
    /// Each with its time in each execution.
    pub(super) details: Vec<(Detail, Totals, Values)>,
    pub(super) spans: FxHashMap<Frame, SpanTotals>,
    /// For each service, the share of executions that have a span of it, and the last of those.
    pub(super) touching: FxHashMap<Frame, (Means, Option<u32>)>,
    /// For a caller's service and its callee's, how much longer each call took than the span called.
    pub(super) gaps: FxHashMap<[Frame; 2], Values>,
    pub(super) visits: Option<Vec<Visit>>,
    #[serde(skip)]
    positions: FxHashMap<Detail, usize>,
    /// Spares most segments the looking up of names.
    #[serde(skip)]
    by_step: FxHashMap<(Context, Step), usize>,
    /// By stack, the last of those that had it, which spares most the hashing too.
    #[serde(skip)]
    by_stack: Vec<Option<(Context, Step, usize)>>,
    /// Each as a frame, and its service as one.
    #[serde(skip)]
    operations: FxHashMap<OperationId, [Frame; 2]>,
    /// Of the current execution's spans.
    #[serde(skip)]
    span_contexts: FxHashMap<SpanIndex, Context>,
}

impl Page {
    pub fn new(keeps_visits: bool) -> Self {
        Self { visits: keeps_visits.then(Vec::new), ..Self::default() }
    }

    pub fn enter(
        &mut self,
        share: Share,
        subject: Subject,
        segments: &[Segment],
        setting: &Setting<'_>,
        contexts: &mut Contexts,
    ) {
        self.span_contexts = FxHashMap::with_capacity_and_hasher(
            self.span_contexts.len().min(64),
            Default::default(),
        );
        if let Subject::Span(root) = subject {
            self.visit(share, root, setting.forest, contexts);
        }
        let (mut previous, mut worked_in, mut span) = (None, None, (None, Context::EMPTY));
        for (period, step) in segments {
            if span.0 != step.span {
                span = (
                    step.span,
                    step.span
                        .and_then(|span| self.span_contexts.get(&span).copied())
                        .unwrap_or(Context::EMPTY),
                );
            }
            let position = match self.by_stack.get(step.stack.index()) {
                Some(Some((spans, last, position))) if *spans == span.1 && last.is_like(step) => {
                    *position
                }
                _ => self.position(*step, period.start, span.1, setting, contexts),
            };
            // Work that is interrupted goes on, while each wait is an episode of its own.
            let place = (step.span, step.own.map(|own| own.position()));
            let is_sampled = || {
                step.own
                    .and_then(|own| setting.timelines.get(&own.thread))
                    .is_some_and(|timeline| timeline.is_sampled)
            };
            let is_new = match step.cause {
                Cause::Cpu | Cause::Span => {
                    worked_in.replace(place) != Some(place) && !is_sampled()
                }
                cause => previous != Some((cause, step.blamed.map(|blamed| blamed.thread))),
            };
            worked_in = worked_in.filter(|last| *last == place);
            previous = Some((step.cause, step.blamed.map(|blamed| blamed.thread)));

            let ((_, totals, times), time) =
                (&mut self.details[position], period.duration() as f64);
            share.add(&mut totals.time, time);
            if is_new {
                share.add(&mut totals.episodes, 1.0);
            }
            totals.plain[share.side as usize] += time;
            add_value(times, share.execution, time);
        }
    }

    #[inline(never)]
    fn position(
        &mut self,
        step: Step,
        instant: i64,
        spans: Context,
        setting: &Setting<'_>,
        contexts: &mut Contexts,
    ) -> usize {
        let is_transit =
            matches!(step.cause, Cause::Span | Cause::Network) && step.blamed.is_none();
        let callee = step.span.filter(|_| is_transit).and_then(|span| setting.forest.callee(span));
        let called =
            callee.and_then(|callee| contexts.last_frame(*self.span_contexts.get(&callee)?));
        let mut describe = || {
            let detail = detail(step, instant, spans, callee.zip(called), setting, contexts);
            *self.positions.entry(detail).or_insert_with(|| {
                self.details.push((detail, Totals::default(), Values::new()));
                self.details.len() - 1
            })
        };
        // A span's host is not in its step, nor is the span that it calls.
        if step.own.is_none() || is_transit {
            return describe();
        }
        let position =
            *self.by_step.entry((spans, Step { span: None, ..step })).or_insert_with(describe);
        self.by_stack.resize(self.by_stack.len().max(step.stack.index() + 1), None);
        self.by_stack[step.stack.index()] = Some((spans, step, position));
        position
    }

    fn visit(&mut self, share: Share, root: SpanIndex, forest: &Forest, contexts: &mut Contexts) {
        for index in forest.subtree(root) {
            let span = &forest[index];
            let [frame, service] = *self.operations.entry(span.operation).or_insert_with(|| {
                let frame = operation_frame(contexts, forest.operation(index));
                [frame, contexts.frame(&forest.operation(index).service)]
            });
            let parent = span.parent.filter(|_| index != root);
            let outer = parent.map_or(Context::EMPTY, |parent| self.span_contexts[&parent]);
            self.span_contexts.insert(index, contexts.push(outer, frame));

            let totals = self.spans.entry(frame).or_default();
            share.add(&mut totals.count, 1.0);
            share.add(&mut totals.duration, span.period.duration() as f64);
            let (touching, last) = self.touching.entry(service).or_default();
            share.add(touching, (last.replace(share.execution) != Some(share.execution)).into());
            if let Some(call) =
                parent.filter(|&parent| forest.callee(parent).is_some()).map(|call| &forest[call])
            {
                let gap = (call.period.duration() - span.period.duration()).max(0) as f64;
                self.gaps
                    .entry([self.operations[&call.operation][1], service])
                    .or_default()
                    .push((share.execution, gap));
            }
            if let Some(visits) = &mut self.visits {
                let began_error =
                    span.error && forest.children(index).iter().all(|&child| !forest[child].error);
                visits.push(Visit {
                    execution: share.execution,
                    operation: frame,
                    caller: contexts.last_frame(outer),
                    began_error,
                });
            }
        }
    }
}
