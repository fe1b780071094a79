//! `span_states`

use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt};

use super::Batches;
use super::output::{Shape, extended, int64s};
use crate::analysis::state_times::StateTimes;
use crate::load::{Group, Input, Resources};
use crate::schema::{Column, State, Type};

/// In the order of [`State::ALL`].
pub const COLUMNS: [Column; State::ALL.len()] = [
    Column::required("running_ns", Type::Int64, "On a CPU, outside system calls."),
    Column::required("syscall_ns", Type::Int64, "On a CPU, in a system call."),
    Column::required("interrupted_ns", Type::Int64, "On a CPU that is serving an interrupt."),
    Column::required("wait_cpu_ns", Type::Int64, "Runnable, but not on a CPU."),
    Column::required("blocked_ns", Type::Int64, "Asleep."),
    Column::required("wait_fork_ns", Type::Int64, "Forked, but not yet runnable."),
    Column::required(
        "unknown_ns",
        Type::Int64,
        "Outside the kernel trace, in a loss of events, or in a span with no one thread.",
    ),
];

pub fn run(input: Input, self_only: bool, shape: Shape, resources: Resources) -> Batches {
    let parts = input.in_parts(&resources);
    parts
        .and_then(move |group| extend(group, self_only, shape.clone(), resources.clone()))
        .try_flatten()
        .boxed()
}

async fn extend(
    mut group: Group,
    self_only: bool,
    shape: Shape,
    resources: Resources,
) -> Result<Batches> {
    let memory = resources.reservation();
    memory.try_grow(group.rows * size_of::<StateTimes>())?;
    let mut times = vec![StateTimes::default(); group.rows];
    let shared = resources.clone();
    let mut measured = resources.measure(group.windows(&resources).0, move |window| {
        let resources = shared.clone();
        async move { window.state_times(&resources, self_only).await }
    });
    while let Some(found) = measured.try_next().await? {
        found.executions.into_iter().zip(found.value).for_each(|((row, _), own)| times[row] = own);
    }

    Ok(extended(group, shape, move |rows| {
        let _held = &memory;
        (0..COLUMNS.len())
            .map(|state| int64s(&times[rows.clone()], |times| Some(times[state])))
            .collect()
    }))
}
