//! The table functions, and how each makes its batches.

mod comparison;
mod critical_path;
mod explain_diff;
mod features;
mod flame;
mod folding;
mod latency_diff;
mod log_causes;
mod output;
mod signature;
mod similar_requests;
mod span_join;
mod span_states;
mod span_syscalls;
mod split_slow;
mod thread_events;

use std::collections::BTreeSet;
use std::fmt;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::common::{Result, internal_err};
use datafusion::execution::SendableRecordBatchStream;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};

use crate::analysis::causes::Method;
use crate::load::{GroupKind, Input, Resources};
use comparison::Comparison;
use features::{attributes, metrics, shapes};
pub use latency_diff::METRICS;
pub use log_causes::Marks;
pub use signature::Function;

type Batches = BoxStream<'static, Result<RecordBatch>>;

/// The arguments that are not groups, as far as the planner has not dealt with them.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Hash, Serialize, Deserialize)]
pub struct Options {
    pub self_only: bool,
    pub is_split: bool,
    pub method: Method,
    pub metric: Option<String>,
    pub marks: Marks,
}

/// A use of a function in a query: all the state that its plan nodes have, besides their inputs.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Hash, Serialize, Deserialize)]
pub struct Call {
    pub function: Function,
    pub groups: Vec<GroupKind>,
    pub options: Options,
    /// Nullable columns that the query never reads, which are left null.
    pub skipped: BTreeSet<String>,
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, groups={:?}", self.function.name(), self.groups)?;
        if self.options != Options::default() {
            write!(f, ", {:?}", self.options)?;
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
        use Function as F;
        let inputs = inputs.into_iter().zip(&self.groups).enumerate();
        let inputs: Vec<_> = inputs
            .map(|(at, (batches, &kind))| Input {
                label: self.function.group_label(at).into(),
                kind,
                batches,
            })
            .collect();
        let shape = output::Shape { schema, skipped: self.skipped.into() };
        let Options { self_only, is_split, method, metric, marks } = self.options;
        let mut inputs = inputs.into_iter();
        match (self.function, inputs.next(), inputs.next()) {
            (F::SpanStates, Some(g), _) => Ok(span_states::run(g, self_only, shape, resources)),
            (F::SpanSyscalls, Some(g), _) => Ok(span_syscalls::run(g, shape, resources)),
            (F::ThreadEvents, Some(g), _) => Ok(thread_events::run(g, shape, resources)),
            (F::CriticalPath, Some(g), _) => Ok(critical_path::run(g, shape, resources)),
            (F::Flame, Some(g), _) => flame::flame(g, shape, resources).await,
            (F::SplitSlow, Some(g), _) => split_slow::run(g, shape, resources).await,
            (F::FlameDiff, Some(a), Some(b)) => flame::diff([a, b], shape, resources).await,
            (F::SimilarRequests, Some(a), Some(b)) => {
                similar_requests::run(a, b, shape, resources).await
            }
            (F::SpanJoin, Some(a), Some(b)) => span_join::run([a, b], shape, resources).await,
            (F::LogCauses, Some(a), Some(b)) => {
                log_causes::run([a, b], marks, shape, resources).await
            }
            (function, Some(baseline), Some(target)) => {
                let both = Comparison::new([baseline, target], &resources).await?;
                match function {
                    F::ExplainDiff => explain_diff::explain(both, is_split, shape, resources).await,
                    F::Suspects => explain_diff::suspects(both, method, shape, resources).await,
                    F::LatencyDiff => {
                        latency_diff::run(both, metric.as_deref(), shape, resources).await
                    }
                    F::MetricDiff => metrics::run(both, shape, resources).await,
                    F::AttributeDiff => attributes::run(both, shape, resources).await,
                    F::ShapeDiff => shapes::run(both, shape, resources).await,
                    _ => internal_err!("{} has too many inputs", function.name()),
                }
            }
            (function, ..) => internal_err!("{} has too few inputs", function.name()),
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
            options: Options { method: Method::Spectrum, ..Options::default() },
            skipped: ["stack".to_owned()].into(),
        };
        assert_eq!(
            postcard::from_bytes::<Call>(&postcard::to_stdvec(&call).unwrap()).unwrap(),
            call
        );
    }
}
