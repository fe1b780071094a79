//! A group: the relation that a function is given.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::execution::SendableRecordBatchStream;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::columns::{Columns, optional_text};
use super::keys::Keys;
use super::resolve::Windows;
use super::{Resources, Role};
use crate::analysis::period::Period;
use crate::schema::{Tid, Type};
use crate::spill::Batches;

/// What rows are matched by: the `by` of a comparison, or all that a join is on.
pub const BY_COLUMN: &str = "group:by";

/// The columns that identify an execution. The planner puts them first in a function's input, under
/// the first name, from the group's column of the second name or else as nulls.
pub const KEY_COLUMNS: [(&str, &str, Type); 12] = [
    ("group:recording", "recording", Type::Text),
    ("group:execution_id", "execution_id", Type::Text),
    ("group:trace_id", "trace_id", Type::Text),
    ("group:span_id", "span_id", Type::Text),
    ("group:host", "host", Type::Text),
    ("group:tid", "tid", Type::Int32),
    ("group:start_ts", "start_ts", Type::Int64),
    ("group:end_ts", "end_ts", Type::Int64),
    (BY_COLUMN, "", Type::Text),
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
    /// Any rows with a start and an end.
    Periods,
    /// Rows of `counters` or of `logs`, which come with columns of their own in place of the keys.
    Timed,
}

impl GroupKind {
    /// The columns that every row must have.
    pub fn required_columns(self) -> &'static [&'static str] {
        match self {
            Self::Spans => &["trace_id", "span_id"],
            Self::Requests => &["trace_id"],
            Self::Intervals => &["recording", "host", "tid", "start_ts", "end_ts"],
            Self::Samples => &["stack", "weight"],
            Self::Periods => &["start_ts", "end_ts"],
            Self::Timed => &[],
        }
    }

    /// The columns that count if the group has them.
    pub fn optional_columns(self) -> &'static [&'static str] {
        match self {
            Self::Samples => &["unit"],
            Self::Periods => &[],
            _ => &["recording", "execution_id"],
        }
    }
}

pub struct Group {
    pub keys: Keys,
    pub rows: usize,
    /// The rows of each recording, where the group gives one.
    pub(super) members: BTreeMap<Option<Arc<str>>, Vec<u32>>,
    /// For each row, a number that stands for its value of [`BY_COLUMN`], and is 0 for null.
    pub strata: Vec<u32>,
    numbers: FxHashMap<Box<str>, u32>,
    /// The columns after the keys.
    pub passed: Batches,
}

/// A relation that has not been read yet.
pub struct Input {
    /// Names it in errors: "the target group of flame_diff".
    pub label: Arc<str>,
    pub kind: GroupKind,
    pub batches: SendableRecordBatchStream,
}

impl Input {
    pub fn error(&self, problem: impl std::fmt::Display) -> DataFusionError {
        exec_datafusion_err!("{} {problem}", self.label)
    }

    pub fn empty_error(&self) -> DataFusionError {
        self.error("is empty, so there is nothing to compare; check its condition")
    }

    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let batch = self.batches.try_next().await?;
        for ((_, name, _), column) in
            KEY_COLUMNS.iter().zip(batch.iter().flat_map(RecordBatch::columns))
        {
            if self.kind.required_columns().contains(name) && column.logical_null_count() > 0 {
                return Err(self.error(format!(
                    "has rows whose `{name}` is null; add WHERE {name} IS NOT NULL"
                )));
            }
        }
        Ok(batch)
    }

    pub async fn collect(mut self, resources: &Resources) -> Result<Group> {
        let mut group = Group::new(resources);
        group.read(&mut self).await.map(|_| group)
    }

    /// The same as several groups, each of which fits the memory limit.
    pub fn in_parts(self, resources: &Resources) -> BoxStream<'static, Result<Group>> {
        let next = async |(mut input, resources): (Self, Resources)| {
            let mut group = Group::new(&resources);
            // The processes that share a call must number its rows alike.
            let max_bytes = match resources.role {
                Role::Whole => resources.memory_limit / 16,
                _ => usize::MAX,
            };
            let rows = group.read_until(&mut input, max_bytes).await?;
            Ok((rows > 0).then_some((group, (input, resources))))
        };
        stream::try_unfold((self, resources.clone()), next).boxed()
    }

    /// Those of all its parts.
    pub fn windows(self, resources: &Resources) -> Windows {
        let shared = resources.clone();
        self.in_parts(resources)
            .map_ok(move |mut group| group.windows(&shared).0)
            .try_flatten()
            .boxed()
    }
}

impl Group {
    pub fn new(resources: &Resources) -> Self {
        let (members, strata, numbers) = Default::default();
        let passed = Batches::new(resources.spill_bytes(), resources.reservation());
        Self { keys: Keys::new(resources.reservation()), rows: 0, members, strata, numbers, passed }
    }

    /// Adds an input's rows after those that it has, and returns how many they are.
    pub async fn read(&mut self, input: &mut Input) -> Result<usize> {
        self.read_until(input, usize::MAX).await
    }

    async fn read_until(&mut self, input: &mut Input, max_bytes: usize) -> Result<usize> {
        let before = self.rows;
        self.keys.labels.push((before, Arc::clone(&input.label)));
        while self.keys.memory.size() <= max_bytes
            && let Some(batch) = input.next().await?
        {
            if u32::try_from(self.rows + batch.num_rows()).is_err() {
                return Err(input.error("has more than four billion rows"));
            }
            self.add(&batch, input)?;
            self.rows += batch.num_rows();
            self.keys.memory.try_resize(self.keys.bytes() + self.rows * 2 * size_of::<u32>())?;
            self.passed
                .push(batch.project(&Vec::from_iter(KEY_COLUMNS.len()..batch.num_columns()))?)?;
        }
        Ok(self.rows - before)
    }

    fn add(&mut self, batch: &RecordBatch, input: &Input) -> Result<()> {
        let (columns, keys, first) = (Columns(batch), &mut self.keys, self.rows);
        let [recording, id, trace_id, span_id, host, tid, start, end, ..] =
            KEY_COLUMNS.map(|key| key.0);
        let number = |value: &str| {
            let next = self.numbers.len() as u32 + 1;
            self.numbers
                .get(value)
                .copied()
                .unwrap_or_else(|| *self.numbers.entry(value.into()).or_insert(next))
        };
        let strata = columns.coded(BY_COLUMN, number)?;
        self.strata.extend((0..batch.num_rows()).map(|row| strata.get(row).unwrap_or(0)));
        if matches!(input.kind, GroupKind::Periods | GroupKind::Intervals) {
            let (starts, ends) = (columns.int64(start)?, columns.int64(end)?);
            keys.periods.resize(first, Period::new(0, 0));
            keys.periods.extend(
                starts
                    .values()
                    .iter()
                    .zip(ends.values())
                    .map(|(&start, &end)| Period::new(start, end)),
            );
        }
        if input.kind == GroupKind::Periods {
            return Ok(());
        }
        let recordings = columns.coded(recording, |name| Arc::<str>::from(name))?;
        for rows in Vec::from_iter(0..batch.num_rows())
            .chunk_by(|&a, &b| recordings.key(a) == recordings.key(b))
        {
            self.members
                .entry(recordings.get(rows[0]))
                .or_default()
                .extend(rows.iter().map(|row| (first + row) as u32));
        }
        let (hosts, tids) =
            (columns.coded(host, |name| Arc::<str>::from(name))?, columns.int32(tid)?);
        let (ids, trace_ids, span_ids) =
            (columns.text(id)?, columns.text(trace_id)?, columns.text(span_id)?);
        for (at, row) in (first..).zip(0..batch.num_rows()) {
            let id = optional_text(&ids, row);
            if input.kind == GroupKind::Intervals {
                let (host, tid, period) =
                    (hosts.get(row).unwrap_or_default(), tids.value(row), keys.periods[at]);
                let default_id = format!("{host}:{tid}:{}", period.start);
                if period.end.checked_sub(period.start).is_none_or(|duration| duration < 0) {
                    return Err(input.error(format!(
                        "has an interval, {default_id}, with the impossible end_ts {}",
                        period.end
                    )));
                }
                keys.own_ids.set(at, id.unwrap_or(&default_id));
                keys.threads.resize(at, None);
                keys.threads.push(Some((host, Tid(tid))));
            } else {
                keys.own_ids.set(at, id.unwrap_or_default());
                keys.trace_ids.set(at, trace_ids.value(row));
                keys.span_ids.set(at, optional_text(&span_ids, row).unwrap_or_default());
            }
        }
        Ok(())
    }
}
