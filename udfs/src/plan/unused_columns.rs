//! Tells a call which of its columns the query never reads, so that it need not build them.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Extension, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::node::CallNode;
use crate::functions::Call;

#[derive(Debug)]
pub struct SkipUnusedColumns;

impl OptimizerRule for SkipUnusedColumns {
    fn name(&self) -> &str {
        "skip_unused_trace_function_columns"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        // Only these hide their input's other columns from the rest of the plan.
        match plan {
            LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) => {
                descend(plan, BTreeSet::new())
            }
            _ => Ok(Transformed::no(plan)),
        }
    }
}

/// Adds the columns that `plan` reads to `used`, and goes on while its input keeps their names.
fn descend(plan: LogicalPlan, mut used: BTreeSet<String>) -> Result<Transformed<LogicalPlan>> {
    let mut has_subquery = false;
    plan.apply_expressions(|expression| {
        used.extend(expression.column_refs().into_iter().map(|column| column.name.clone()));
        Ok(TreeNodeRecursion::Continue)
    })?;
    plan.apply_subqueries(|_| {
        has_subquery = true;
        Ok(TreeNodeRecursion::Stop)
    })?;
    // A correlated subquery reads columns that the expressions do not list.
    if has_subquery {
        return Ok(Transformed::no(plan));
    }
    plan.map_children(|input| match &input {
        LogicalPlan::Filter(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::SubqueryAlias(_) => descend(input, used.clone()),
        LogicalPlan::Extension(extension) => {
            let Some(node) = extension.node.as_any().downcast_ref::<CallNode>() else {
                return Ok(Transformed::no(input));
            };
            let columns = node.call.function.columns().into_iter();
            let unused = columns.filter(|column| column.nullable && !used.contains(column.name));
            let skipped: BTreeSet<_> = unused.map(|column| column.name.to_owned()).collect();
            if skipped == node.call.skipped {
                return Ok(Transformed::no(input));
            }
            let node = CallNode::new(Call { skipped, ..node.call.clone() }, node.inputs.clone())?;
            Ok(Transformed::yes(LogicalPlan::Extension(Extension { node: Arc::new(node) })))
        }
        _ => Ok(Transformed::no(input)),
    })
}
