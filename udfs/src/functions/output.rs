//! Builds result batches from a list of columns, each of which says how to compute itself.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int32Array, Int64Array, ListBuilder, RecordBatch,
    StringArray, StringBuilder, new_null_array,
};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use futures::stream::{self, StreamExt};

use super::Batches;
use crate::analysis::contexts::{Context, Contexts};
use crate::load::Group;
use crate::schema::{Column, Type};

/// Keeps the text of one batch's stacks far below Arrow's limit of 2 GiB.
const MAX_FRAMES_PER_BATCH: usize = 1 << 18;
const BATCH_ROWS: usize = 8192;

pub const RECORDING: Column =
    Column::optional("recording", Type::Text, "The execution's recording.");
pub const TRACE_ID: Column =
    Column::optional("trace_id", Type::Text, "Its trace; null for an interval.");
pub const EXECUTION_ID: Column = Column::optional(
    "execution_id",
    Type::Text,
    "The group's `execution_id`, else its `span_id`, its `trace_id` or `host:tid:start_ts`.",
);

pub const fn rank<C, R>() -> Output<C, (i64, R)> {
    Output(Column::optional("rank", Type::Int64, "1 for the first."), |_, rows| {
        int64s(rows, |row| Some(row.0))
    })
}

pub const Q_VALUE: Column = Column::optional(
    "q_value",
    Type::Float,
    "The share of false discoveries among the rows with this value or less. Below 0.05, chance is an unlikely explanation.",
);

/// A column of a result whose rows are `R`, and are read with the help of `C`.
pub struct Output<C, R>(pub Column, pub fn(&C, &[R]) -> ArrayRef);

impl<C, R> Output<C, R> {
    pub fn columns(outputs: &[Self]) -> Vec<Column> {
        outputs.iter().map(|output| output.0).collect()
    }
}

/// What a query wants of a function.
#[derive(Clone)]
pub struct Shape {
    pub schema: SchemaRef,
    pub skipped: Arc<BTreeSet<String>>,
}

impl Shape {
    pub fn wants(&self, column: &str) -> bool {
        !self.skipped.contains(column)
    }

    pub fn batch<C, R>(
        &self,
        outputs: &[Output<C, R>],
        context: &C,
        rows: &[R],
    ) -> Result<RecordBatch> {
        let column = |Output(column, build): &Output<C, R>| match self.wants(column.name) {
            true => build(context, rows),
            false => nulls(column.kind, rows.len()),
        };
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), outputs.iter().map(column).collect())?)
    }

    /// Rows that are all at hand, each with its rank.
    pub fn ranked<C: Send + 'static, R: Send + 'static>(
        self,
        outputs: &'static [Output<C, (i64, R)>],
        context: C,
        rows: Vec<R>,
    ) -> Batches {
        let chunks = stream::iter((1..).zip(rows)).chunks(BATCH_ROWS);
        chunks.map(move |rows| self.batch(outputs, &context, &rows)).boxed()
    }
}

/// Usually a slice of one array, since filling many with zeros takes as long as building the others.
fn nulls(kind: Type, rows: usize) -> ArrayRef {
    static ARRAYS: [OnceLock<ArrayRef>; Type::TextMap as usize + 1] =
        [const { OnceLock::new() }; _];
    match rows {
        ..=BATCH_ROWS => ARRAYS[kind as usize]
            .get_or_init(|| new_null_array(&kind.data_type(), BATCH_ROWS))
            .slice(0, rows),
        _ => new_null_array(&kind.data_type(), rows),
    }
}

/// The group's own rows, each with more columns. `added` makes those for a range of rows.
pub fn extended(
    group: Group,
    shape: Shape,
    added: impl Fn(Range<usize>) -> Vec<ArrayRef> + Send + 'static,
) -> Batches {
    let mut next = 0;
    let extended = group.passed.read().map(move |batch| {
        let batch = batch?;
        next += batch.num_rows();
        let columns = batch.columns().iter().cloned().chain(added(next - batch.num_rows()..next));
        Ok(RecordBatch::try_new(Arc::clone(&shape.schema), columns.collect())?)
    });
    stream::iter(extended).boxed()
}

/// Cuts rows whose stacks have the given depths into batches.
pub fn batch_ranges(depths: impl Iterator<Item = usize>, max_rows: usize) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    let mut frames = 0;
    for (row, depth) in depths.enumerate() {
        match ranges.last_mut() {
            Some(last) if last.len() < max_rows && frames < MAX_FRAMES_PER_BATCH => last.end += 1,
            _ => {
                ranges.push(row..row + 1);
                frames = 0;
            }
        }
        frames += depth;
    }
    ranges
}

pub fn texts<'a, R>(rows: &'a [R], value: impl Fn(&'a R) -> Option<&'a str>) -> ArrayRef {
    Arc::new(rows.iter().map(value).collect::<StringArray>())
}

pub fn int64s<R>(rows: &[R], value: impl Fn(&R) -> Option<i64>) -> ArrayRef {
    Arc::new(rows.iter().map(value).collect::<Int64Array>())
}

pub fn int32s<R>(rows: &[R], value: impl Fn(&R) -> Option<i32>) -> ArrayRef {
    Arc::new(rows.iter().map(value).collect::<Int32Array>())
}

pub fn floats<R>(rows: &[R], value: impl Fn(&R) -> Option<f64>) -> ArrayRef {
    Arc::new(rows.iter().map(value).collect::<Float64Array>())
}

pub fn flags<R>(rows: &[R], value: impl Fn(&R) -> Option<bool>) -> ArrayRef {
    Arc::new(rows.iter().map(value).collect::<BooleanArray>())
}

pub fn stacks<R>(contexts: &Contexts, rows: &[R], stack: impl Fn(&R) -> Context) -> ArrayRef {
    let mut builder = ListBuilder::with_capacity(StringBuilder::new(), rows.len());
    for row in rows {
        builder.append_value(contexts.stack(stack(row)).into_iter().map(Some));
    }
    Arc::new(builder.finish())
}
