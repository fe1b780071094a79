//! The table functions: their names, their columns, and how each makes its batches.

mod critical_path;
mod flame;
mod output;
mod span_states;
mod span_syscalls;
mod thread_events;

use std::collections::BTreeSet;
use std::fmt;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::common::{Result, internal_err};
use datafusion::execution::SendableRecordBatchStream;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};

use crate::load::{Group, GroupKind, Resources};
use crate::schema::Column;
use output::Output;

type Batches = BoxStream<'static, Result<RecordBatch>>;

/// A function that takes groups.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Hash, Serialize, Deserialize)]
pub enum Function {
    SpanStates,
    SpanSyscalls,
    ThreadEvents,
    CriticalPath,
    Flame,
    FlameDiff,
}

impl Function {
    pub const ALL: [Self; 6] = [
        Self::SpanStates,
        Self::SpanSyscalls,
        Self::ThreadEvents,
        Self::CriticalPath,
        Self::Flame,
        Self::FlameDiff,
    ];

    pub fn name(self) -> &'static str {
        self.syntax().split('(').next().unwrap_or_default()
    }

    pub fn syntax(self) -> &'static str {
        match self {
            Self::SpanStates => "span_states(g [, self => true])",
            Self::SpanSyscalls => "span_syscalls(g)",
            Self::ThreadEvents => "thread_events(g)",
            Self::CriticalPath => "critical_path(g)",
            Self::Flame => "flame(g [, unit => 'samples'])",
            Self::FlameDiff => "flame_diff(baseline, target [, unit => 'samples'])",
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::SpanStates => {
                "Each row of `g`, with the time that its own thread spent in each state. The times sum to its duration; with `self => true` they leave out its child spans and sum to `self_ns`."
            }
            Self::SpanSyscalls => "For each execution, the system calls that its own thread made.",
            Self::ThreadEvents => "For each execution, the events on its own thread, in order.",
            Self::CriticalPath => {
                "For each execution, the segments that its duration depends on. They tile it exactly."
            }
            Self::Flame => {
                "The critical paths of a group, folded: one row per calling context. Given rows of `samples`, it adds up their weights, and `unit => 'samples'` or `'bytes'` replaces the `_ns` in the column names."
            }
            Self::FlameDiff => {
                "Two flames side by side: one row per context of either. The `self_delta_ns` sum to the difference in mean duration."
            }
        }
    }

    /// For `span_states`, only the columns that it adds.
    pub fn columns(self) -> Vec<Column> {
        match self {
            Self::SpanStates => span_states::COLUMNS.to_vec(),
            Self::SpanSyscalls => Output::columns(span_syscalls::OUTPUTS),
            Self::ThreadEvents => thread_events::columns(),
            Self::CriticalPath => Output::columns(critical_path::OUTPUTS),
            Self::Flame => Output::columns(flame::FLAME),
            Self::FlameDiff => Output::columns(flame::DIFF),
        }
    }

    pub(crate) fn group_parameters(self) -> &'static [&'static str] {
        if self == Self::FlameDiff { &["baseline", "target"] } else { &["g"] }
    }

    pub(crate) fn options(self) -> &'static [&'static str] {
        match self {
            Self::SpanStates => &["self"],
            Self::Flame | Self::FlameDiff => &["unit"],
            _ => &[],
        }
    }

    pub(crate) fn takes_samples(self) -> bool {
        matches!(self, Self::Flame | Self::FlameDiff)
    }

    /// Whether its result begins with the columns of its group.
    pub(crate) fn passes_rows_through(self) -> bool {
        self == Self::SpanStates
    }

    /// How errors name one of its groups.
    pub(crate) fn group_label(self, position: usize) -> String {
        match self.group_parameters() {
            [_] => format!("the group given to {}", self.name()),
            names => format!("the {} group of {}", names[position], self.name()),
        }
    }
}

/// A use of a function in a query: all the state that its plan nodes have, besides their inputs.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Hash, Serialize, Deserialize)]
pub struct Call {
    pub function: Function,
    pub groups: Vec<GroupKind>,
    pub self_only: bool,
    /// Costly columns that the query never reads, which are left null.
    pub skipped: BTreeSet<String>,
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, groups={:?}", self.function.name(), self.groups)?;
        if self.self_only {
            f.write_str(", self=true")?;
        }
        if !self.skipped.is_empty() {
            write!(f, ", skipped={}", self.skipped.len())?;
        }
        Ok(())
    }
}

impl Call {
    pub async fn run(
        self,
        inputs: Vec<SendableRecordBatchStream>,
        schema: SchemaRef,
        resources: Resources,
    ) -> Result<Batches> {
        let mut groups = Vec::new();
        for (position, (input, kind)) in inputs.into_iter().zip(&self.groups).enumerate() {
            groups.push(
                Group::collect(self.function.group_label(position), *kind, input, &resources)
                    .await?,
            );
        }
        let shape = output::Shape { schema, skipped: self.skipped.into() };
        let (Some(group), baseline) = (groups.pop(), groups.pop()) else {
            return internal_err!("{} has no input", self.function.name());
        };
        match (self.function, baseline) {
            (Function::SpanStates, _) => {
                span_states::run(group, self.self_only, shape, resources).await
            }
            (Function::SpanSyscalls, _) => Ok(span_syscalls::run(group, shape, resources)),
            (Function::ThreadEvents, _) => Ok(thread_events::run(group, shape, resources)),
            (Function::CriticalPath, _) => Ok(critical_path::run(group, shape, resources)),
            (Function::Flame, _) => flame::flame(group, shape, resources).await,
            (Function::FlameDiff, Some(baseline)) => {
                flame::diff(baseline, group, shape, resources).await
            }
            (Function::FlameDiff, None) => internal_err!("flame_diff has one input"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_can_be_sent_to_another_process() {
        let groups = vec![GroupKind::Spans, GroupKind::Intervals];
        let call = Call {
            function: Function::FlameDiff,
            groups,
            self_only: true,
            skipped: ["stack".to_owned()].into(),
        };
        assert_eq!(
            serde_json::from_str::<Call>(&serde_json::to_string(&call).unwrap()).unwrap(),
            call
        );
    }
}
