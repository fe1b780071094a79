//! Turns a call of a function into a plan.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::{Column, Result, plan_err};
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{self, FunctionArg, TableFactor};

use super::arguments::Arguments;
use super::groups;
use super::node::CallNode;
use super::syntax::called_function;
use crate::analysis::causes::Method;
use crate::functions::{Call, Function, METRICS, Marks, Options};
use crate::load::GroupKind;

#[derive(Debug)]
pub struct CallPlanner;

impl RelationPlanner for CallPlanner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let TableFactor::Table { name, args: Some(arguments), alias, .. } = &relation else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let Some(function) = called_function(name) else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let mut plan = plan_call(function, arguments.args.clone(), context)?;
        if alias.is_none() {
            plan = LogicalPlanBuilder::from(plan).alias(function.name())?.build()?;
        }
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias.clone()))))
    }
}

fn plan_call(
    function: Function,
    arguments: Vec<FunctionArg>,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let (group_names, option_names) = function.parameters();
    let mut arguments =
        Arguments::bind(function.syntax(), &[group_names, option_names].concat(), arguments)?;
    let mut relations = Vec::new();
    for (position, parameter) in group_names.iter().enumerate() {
        let label = function.group_label(position);
        let subquery = match arguments.take(parameter) {
            Some(ast::Expr::Subquery(subquery)) => subquery,
            Some(other) => {
                return plan_err!(
                    "{label} must be a table, a view, a CTE or a (subquery), not {other}"
                );
            }
            None => return plan_err!("{label} is missing; the syntax is {}", function.syntax()),
        };
        relations.push(context.plan(TableFactor::Derived {
            lateral: false,
            subquery,
            alias: None,
            sample: None,
        })?);
    }
    let by = arguments.names(if function == Function::SpanJoin { "on" } else { "by" })?;
    let (groups, inputs): (Vec<_>, Vec<_>) =
        groups::plan(function, relations, &by)?.into_iter().unzip();
    let options = Options {
        self_only: arguments.flag("self")?,
        is_split: arguments.flag("split")?,
        method: match arguments.choice("method", &["path", "spectrum"])? {
            Some("spectrum") => Method::Spectrum,
            _ => Method::Path,
        },
        metric: arguments.choice("metric", &METRICS.map(|(name, _)| name))?.map(str::to_owned),
        marks: Marks { guilty: arguments.ids("guilty")?, harmless: arguments.ids("harmless")? },
    };
    let unit = arguments.choice("unit", &["ns", "samples", "bytes"])?.unwrap_or("ns");
    let are_samples = groups.contains(&GroupKind::Samples);
    if options.self_only && groups == [GroupKind::Intervals] {
        return plan_err!(
            "`self => true` leaves out child spans, so the group must be spans, not intervals"
        );
    } else if are_samples && groups.iter().any(|&kind| kind != GroupKind::Samples) {
        return plan_err!("{} cannot compare samples with executions", function.name());
    } else if unit != "ns" && !are_samples {
        return plan_err!("`unit` is for rows of `samples`");
    } else if are_samples && !by.is_empty() {
        return plan_err!("`by` is for executions, not for rows of `samples`");
    }

    let node = CallNode::new(Call { function, groups, options, skipped: BTreeSet::new() }, inputs)?;
    let plan = LogicalPlan::Extension(Extension { node: Arc::new(node) });
    if function.is_row_wise() {
        return Ok(plan);
    }
    // DataFusion would apply a condition with no columns, like `random() < 0.1`, to the groups
    // instead of to the result. No condition moves through a limit.
    let fenced = LogicalPlanBuilder::from(plan).limit(0, Some(isize::MAX as usize))?;
    let in_unit = |column: Column| match column.name.strip_suffix("_ns").filter(|_| unit != "ns") {
        Some(stem) => Expr::Column(column.clone()).alias(format!("{stem}_{unit}")),
        None => Expr::Column(column),
    };
    let columns: Vec<_> = fenced.schema().columns().into_iter().map(in_unit).collect();
    fenced.project(columns)?.build()
}
