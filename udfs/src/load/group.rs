//! A group: the relation that a function is given.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::Resources;
use super::columns::{Columns, optional_text};
use crate::analysis::period::Period;
use crate::schema::{Tid, Type};

/// The columns that identify an execution. The planner puts them first in a function's input, under
/// the first name, from the group's column of the second name or else as nulls.
pub const KEY_COLUMNS: [(&str, &str, Type); 11] = [
    ("group:recording", "recording", Type::Text),
    ("group:execution_id", "execution_id", Type::Text),
    ("group:trace_id", "trace_id", Type::Text),
    ("group:span_id", "span_id", Type::Text),
    ("group:host", "host", Type::Text),
    ("group:tid", "tid", Type::Int32),
    ("group:start_ts", "start_ts", Type::Int64),
    ("group:end_ts", "end_ts", Type::Int64),
    ("group:stack", "stack", Type::TextList),
    ("group:weight", "weight", Type::Int64),
    ("group:unit", "unit", Type::Text),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Hash, Serialize, Deserialize)]
pub enum GroupKind {
    Spans,
    Requests,
    Intervals,
    /// Weighted stacks, which are not executions.
    Samples,
}

impl GroupKind {
    /// The columns that every row must have.
    pub fn required_columns(self) -> &'static [&'static str] {
        match self {
            Self::Spans => &["trace_id", "span_id"],
            Self::Requests => &["trace_id"],
            Self::Intervals => &["recording", "host", "tid", "start_ts", "end_ts"],
            Self::Samples => &["stack", "weight"],
        }
    }

    /// The columns that count if the group has them.
    pub fn optional_columns(self) -> &'static [&'static str] {
        if self == Self::Samples { &["unit"] } else { &["recording", "execution_id"] }
    }
}

#[derive(Debug, Clone)]
pub enum Target {
    /// Without a span, the whole request.
    Span {
        trace_id: Arc<str>,
        span_id: Option<Arc<str>>,
    },
    Interval {
        host: Arc<str>,
        tid: Tid,
        period: Period,
    },
}

/// One row of a group.
#[derive(Debug, Clone)]
pub struct Member {
    pub row: usize,
    pub id: Arc<str>,
    pub target: Target,
}

pub struct Group {
    /// Names the group in errors: "the target group of flame_diff".
    pub label: String,
    pub kind: GroupKind,
    pub batches: Vec<RecordBatch>,
    /// By recording, where the group gives one.
    pub(super) members: BTreeMap<Option<Arc<str>>, Vec<Member>>,
    pub rows: usize,
    pub memory: MemoryReservation,
}

impl Group {
    pub async fn collect(
        label: String,
        kind: GroupKind,
        mut input: SendableRecordBatchStream,
        resources: &Resources,
    ) -> Result<Self> {
        let memory = resources.reservation();
        let mut group =
            Self { label, kind, batches: Vec::new(), members: BTreeMap::new(), rows: 0, memory };
        while let Some(batch) = input.try_next().await? {
            const MEMBER_BYTES: usize = size_of::<Member>() + 128;
            group
                .memory
                .try_grow(batch.get_array_memory_size() + batch.num_rows() * MEMBER_BYTES)?;
            group.add(&batch)?;
            group.rows += batch.num_rows();
            group.batches.push(batch);
        }
        Ok(group)
    }

    pub(super) fn error(label: &str, problem: impl std::fmt::Display) -> DataFusionError {
        exec_datafusion_err!("{label} {problem}")
    }

    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let kind = self.kind;
        for ((_, name, _), column) in KEY_COLUMNS.iter().zip(batch.columns()) {
            if kind.required_columns().contains(name) && column.logical_null_count() > 0 {
                let advice =
                    format!("has rows whose `{name}` is null; add WHERE {name} IS NOT NULL");
                return Err(Self::error(&self.label, advice));
            }
        }
        if kind == GroupKind::Samples {
            return Ok(());
        }
        let columns = Columns(batch);
        let [recording, id, trace_id, span_id, host, tid, start, end, ..] =
            KEY_COLUMNS.map(|key| key.0);
        let recordings = columns.coded(recording, |name| Arc::<str>::from(name))?;
        let hosts = columns.coded(host, |name| Arc::<str>::from(name))?;
        let (ids, tids) = (columns.text(id)?, columns.int32(tid)?);
        let (trace_ids, span_ids) = (columns.text(trace_id)?, columns.text(span_id)?);
        let (starts, ends) = (columns.int64(start)?, columns.int64(end)?);
        for row in 0..batch.num_rows() {
            let (default_id, target) = if kind == GroupKind::Intervals {
                let (host, tid) = (hosts.get(row).unwrap_or_default(), tids.value(row));
                let period = Period::new(starts.value(row), ends.value(row));
                let id = format!("{host}:{tid}:{}", period.start);
                if period.end.checked_sub(period.start).is_none_or(|duration| duration < 0) {
                    let problem =
                        format!("has an interval, {id}, with the impossible end_ts {}", period.end);
                    return Err(Self::error(&self.label, problem));
                }
                (id.into(), Target::Interval { host, tid: Tid(tid), period })
            } else {
                let trace_id: Arc<str> = trace_ids.value(row).into();
                let span_id = optional_text(&span_ids, row).map(Arc::from);
                (
                    Arc::clone(span_id.as_ref().unwrap_or(&trace_id)),
                    Target::Span { trace_id, span_id },
                )
            };
            let id = optional_text(&ids, row).map_or(default_id, Arc::from);
            let member = Member { row: self.rows + row, id, target };
            self.members.entry(recordings.get(row)).or_default().push(member);
        }
        Ok(())
    }
}
