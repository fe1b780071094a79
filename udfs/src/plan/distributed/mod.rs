//! Calls on a cluster: cuts them into stages, and serialises those.

mod messages;
mod stage;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::ProjectionExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use super::exec::CallExec;
use crate::functions::{Call, Function};
use crate::load::GroupKind;
use stage::{Stage, StageExec};

type Plan = Arc<dyn ExecutionPlan>;

/// If `plan` is a call, the same in `count` parts. `prepare` is applied to each node that needs a source.
pub fn split(plan: &Plan, count: usize, prepare: impl Fn(Plan) -> Plan) -> Result<Option<Plan>> {
    let Some(CallExec { call, inputs, .. }) = plan.downcast_ref::<CallExec>() else {
        return Ok(None);
    };
    let stage = |stage, inputs| {
        StageExec::new(call.clone(), stage, plan.schema(), inputs)
            .map(|exec| prepare(Arc::new(exec)))
    };
    // A group is computed once, into one partition, so that all the parts read the same rows.
    let once = |input: &Plan| -> Plan {
        let gathered = GlobalLimitExec::new(Arc::clone(input), 0, None);
        Arc::new(CoalescePartitionsExec::new(Arc::new(gathered)))
    };
    let shared = [tickets(count)?].into_iter().chain(inputs.iter().map(once)).collect();
    Ok(Some(match call.function {
        _ if call.groups.contains(&GroupKind::Samples) => prepare(Arc::clone(plan)),
        Function::SplitSlow
        | Function::SimilarRequests
        | Function::SpanJoin
        | Function::LogCauses => prepare(Arc::clone(plan)),
        Function::CriticalPath | Function::SpanSyscalls | Function::ThreadEvents => {
            in_order(stage(Stage::Rows { count }, shared)?)?
        }
        _ => {
            let parts = CoalescePartitionsExec::new(stage(Stage::Measure { count }, shared)?);
            stage(Stage::Merge, vec![Arc::new(parts)])?
        }
    }))
}

/// A partition for each part, with its number. A scheduler knows how to deal such partitions out.
fn tickets(count: usize) -> Result<Plan> {
    let ticket = |index: usize| {
        let number: ArrayRef = Arc::new(UInt64Array::from(vec![index as u64]));
        RecordBatch::try_from_iter([("part", number)])
    };
    let tickets = (0..count).map(|index| Ok(vec![ticket(index)?]));
    let tickets = tickets.collect::<Result<Vec<_>>>()?;
    Ok(MemorySourceConfig::try_new_exec(&tickets, ticket(0)?.schema(), None)?)
}

/// Merges the parts by their last column, and drops it.
fn in_order(parts: Plan) -> Result<Plan> {
    let schema = parts.schema();
    let kept = schema.fields().iter().enumerate().take(schema.fields().len() - 1);
    let kept = kept.map(|(at, field)| {
        ProjectionExpr::new(Arc::new(Column::new(field.name(), at)), field.name())
    });
    let merged = SortPreservingMergeExec::new([stage::ordering(&schema)].into(), parts);
    Ok(Arc::new(ProjectionExec::try_new(kept, Arc::new(merged))?))
}

type Encoded = (Call, Option<(Stage, Vec<u8>)>);

/// A node without its inputs, or `None` if it is not one of ours.
pub fn encode(plan: &Plan) -> Result<Option<Vec<u8>>> {
    let encoded: Encoded = if let Some(whole) = plan.downcast_ref::<CallExec>() {
        (whole.call.clone(), None)
    } else if let Some(exec) = plan.downcast_ref::<StageExec>() {
        (exec.call.clone(), Some((exec.stage, messages::write_batches(&exec.result, &[])?)))
    } else {
        return Ok(None);
    };
    postcard::to_stdvec(&encoded).map(Some).map_err(|error| internal_datafusion_err!("{error}"))
}

/// The inverse of [`encode`].
pub fn decode(bytes: &[u8], inputs: &[Plan]) -> Result<Plan> {
    let encoded: Encoded =
        postcard::from_bytes(bytes).map_err(|error| internal_datafusion_err!("{error}"))?;
    Ok(match encoded {
        (call, None) => Arc::new(CallExec::new(call, inputs.to_vec())),
        (call, Some((stage, schema))) => {
            let (schema, _) = messages::read_batches(&schema)?;
            Arc::new(StageExec::new(call, stage, schema, inputs.to_vec())?)
        }
    })
}
