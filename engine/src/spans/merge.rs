//! Makes one span of all the reports of it.

use rayon::prelude::*;
use tracefusion_udfs::schema::SpanKind;

use super::record::SpanRecord;
use crate::diagnostics::{Code, Diagnostics, counted};

/// Sorts by trace and span id. Where reports disagree, the earlier in `reports` is right.
pub fn merge(mut reports: Vec<SpanRecord>, diagnostics: &Diagnostics) -> Vec<SpanRecord> {
    reports.par_sort_by(|a, b| (&a.trace_id, &a.span_id).cmp(&(&b.trace_id, &b.span_id)));
    let is_same =
        |a: &SpanRecord, b: &SpanRecord| a.span_id == b.span_id && a.trace_id == b.trace_id;
    let repeated = reports
        .windows(2)
        .filter(|pair| is_same(&pair[0], &pair[1]) && pair[0].is_traced == pair[1].is_traced);
    let repeated = repeated.count() as u64;
    reports.dedup_by(|later, kept| {
        let is_same = is_same(later, kept);
        if is_same {
            complete(kept, later);
        }
        is_same
    });

    let report = |code, count: u64, what: &str| {
        diagnostics.add(code, "spans", count, format!("{}: {what}", counted(count, "span")));
    };
    let count =
        |test: fn(&SpanRecord) -> bool| reports.iter().filter(|span| test(span)).count() as u64;
    report(Code::DuplicateSpans, repeated, "reported again under the same ids, and read once");
    report(
        Code::UnstartedSpans,
        count(|span| span.start.is_none()),
        "skipped, as the start is missing; start tracing before the requests, or give their span file too",
    );
    report(
        Code::UnfinishedSpans,
        count(|span| span.start.is_some() && span.end.is_none()),
        "the end is missing, so the duration is a lower bound; leave them out with `WHERE NOT unfinished`",
    );
    report(
        Code::InvalidSpans,
        count(|span| span.end.is_some() && span.end < span.start),
        "the end is before the start, so the duration is taken as 0; check the program's clock",
    );
    reports.retain(|span| span.start.is_some());
    reports
}

fn complete(kept: &mut SpanRecord, other: &mut SpanRecord) {
    // The two may be on clocks that differ a little, so only the duration carries over.
    let duration = other.start.zip(other.end).map(|(start, end)| end.saturating_sub(start));
    if kept.start.is_none() {
        kept.start = kept
            .end
            .zip(duration)
            .map(|(end, duration)| end.saturating_sub(duration))
            .or(other.start);
        kept.tid = other.tid;
    }
    if kept.end.is_none() {
        kept.end = kept
            .start
            .zip(duration)
            .map(|(start, duration)| start.saturating_add(duration))
            .or(other.end);
        kept.end_tid = other.end_tid;
    }
    if kept.tid.is_none() && other.tid.is_some() {
        (kept.tid, kept.end_tid) = (other.tid, kept.end_tid.or(other.end_tid));
    }
    // A span can be renamed after its start event, when its route becomes known.
    if kept.name.is_empty() || (kept.is_traced && !other.is_traced && !other.name.is_empty()) {
        kept.name = std::mem::take(&mut other.name);
    }
    if kept.kind == SpanKind::Unspecified {
        kept.kind = other.kind;
    }
    if kept.resource.attributes.iter().next().is_none() {
        std::mem::swap(&mut kept.resource, &mut other.resource);
    }
    if kept.events.is_empty() {
        kept.events = std::mem::take(&mut other.events);
    }
    if kept.links.is_empty() {
        kept.links = std::mem::take(&mut other.links);
    }
    kept.parent_id = kept.parent_id.take().or(other.parent_id.take());
    kept.host = kept.host.take().or(other.host.take());
    kept.process_name = kept.process_name.take().or(other.process_name.take());
    kept.pid = kept.pid.or(other.pid);
    kept.error |= other.error;
    kept.attributes.complete_from(std::mem::take(&mut other.attributes));
}
