//! Checks a call's arguments, and plans its groups.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Column, DFSchema, Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, LogicalPlanBuilder, cast, lit};
use datafusion::sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr, TableFactor};

use super::node::CallNode;
use super::syntax::{called_function, parts};
use crate::functions::{Call, Function};
use crate::load::{GroupKind, KEY_COLUMNS};
use crate::suggestion;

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
    let mut arguments = bind(function, arguments)?;
    let (mut groups, mut inputs) = (Vec::new(), Vec::new());
    for (position, parameter) in function.group_parameters().iter().enumerate() {
        let label = function.group_label(position);
        let subquery = match arguments.remove(parameter) {
            Some(ast::Expr::Subquery(subquery)) => subquery,
            Some(other) => {
                return plan_err!(
                    "{label} must be a table, a view, a CTE or a (subquery), not {other}"
                );
            }
            None => return plan_err!("{label} is missing; the syntax is {}", function.syntax()),
        };
        let group = context.plan(TableFactor::Derived {
            lateral: false,
            subquery,
            alias: None,
            sample: None,
        })?;
        let kind = group_kind(function, &label, group.schema())?;
        inputs.push(with_keys(function, &label, kind, group)?);
        groups.push(kind);
    }
    let self_only = match arguments.remove("self") {
        None => false,
        Some(value) => match context.sql_to_expr(value.clone(), &DFSchema::empty()) {
            Ok(Expr::Literal(ScalarValue::Boolean(Some(flag)), _)) => flag,
            _ => {
                return plan_err!(
                    "`self` of {} must be true or false, not {value}",
                    function.name()
                );
            }
        },
    };
    if self_only && groups == [GroupKind::Intervals] {
        return plan_err!(
            "`self => true` leaves out child spans, so the group must be spans, not intervals"
        );
    }
    let are_samples = groups.contains(&GroupKind::Samples);
    if are_samples && groups.iter().any(|&kind| kind != GroupKind::Samples) {
        return plan_err!("{} cannot compare samples with executions", function.name());
    }
    let unit = match arguments.remove("unit").map(|value| value.to_string()).as_deref() {
        None | Some("'ns'") => "ns",
        Some("'samples'") if are_samples => "samples",
        Some("'bytes'") if are_samples => "bytes",
        Some(other) => {
            return plan_err!(
                "`unit` is for rows of `samples`, and must be 'ns', 'samples' or 'bytes', not {other}"
            );
        }
    };
    let node =
        CallNode::new(Call { function, groups, self_only, skipped: BTreeSet::new() }, inputs)?;
    let plan = LogicalPlan::Extension(Extension { node: Arc::new(node) });
    if function.passes_rows_through() {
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

/// Matches arguments to parameters, by name or else by position.
fn bind(
    function: Function,
    arguments: Vec<FunctionArg>,
) -> Result<BTreeMap<&'static str, ast::Expr>> {
    let parameters = [function.group_parameters(), function.options()].concat();
    let (name, syntax) = (function.name(), function.syntax());
    let mut bound = BTreeMap::new();
    for (position, mut argument) in arguments.into_iter().enumerate() {
        let (given, value) = parts(&mut argument);
        let parameter = match given {
            Some(given) => parameters.iter().find(|known| **known == given).ok_or_else(|| {
                let near = suggestion(&given, parameters.iter().copied());
                plan_datafusion_err!(
                    "{name} has no argument `{given}`; the syntax is {syntax}{near}"
                )
            })?,
            None => parameters.get(position).ok_or_else(|| {
                plan_datafusion_err!("{name} was given too many arguments; the syntax is {syntax}")
            })?,
        };
        let FunctionArgExpr::Expr(value) = value else {
            return plan_err!("`{parameter}` of {name} cannot be {value}; the syntax is {syntax}");
        };
        if bound.insert(*parameter, value.clone()).is_some() {
            return plan_err!("`{parameter}` of {name} is given twice");
        }
    }
    Ok(bound)
}

fn group_kind(function: Function, label: &str, schema: &DFSchema) -> Result<GroupKind> {
    let missing = |kind: GroupKind| {
        let required = kind.required_columns().iter();
        required.filter(|name| !schema.has_column_with_unqualified_name(name)).collect::<Vec<_>>()
    };
    let kinds = [GroupKind::Spans, GroupKind::Requests, GroupKind::Intervals];
    let samples = function.takes_samples().then_some(GroupKind::Samples);
    if let Some(kind) = kinds.into_iter().chain(samples).find(|&kind| missing(kind).is_empty()) {
        return Ok(kind);
    }
    let lacking: Vec<_> =
        missing(GroupKind::Intervals).iter().map(|name| format!("`{name}`")).collect();
    plan_err!(
        "{label} has no column `trace_id`, which spans and requests need, and to be thread intervals it lacks {}",
        lacking.join(", ")
    )
}

/// Projects a group to its keys and, if the function passes rows through, its other columns.
fn with_keys(
    function: Function,
    label: &str,
    kind: GroupKind,
    group: LogicalPlan,
) -> Result<LogicalPlan> {
    let schema = group.schema();
    let mut columns = Vec::new();
    for (key, name, wanted) in KEY_COLUMNS {
        let is_used =
            kind.optional_columns().contains(&name) || kind.required_columns().contains(&name);
        let expected = wanted.name();
        let wanted = wanted.data_type();
        let value = match schema.qualified_fields_with_unqualified_name(name).as_slice() {
            [_, _, ..] if is_used => {
                return plan_err!("{label} has more than one column `{name}`; select just one");
            }
            [(_, field)] if is_used && !is_usable(name, field.data_type(), &wanted) => {
                let wanted = if wanted.is_integer() { "an integer" } else { expected };
                return plan_err!(
                    "in {label}, `{name}` must be {wanted}, not {}",
                    field.data_type()
                );
            }
            [column] if is_used => cast(Expr::Column(Column::from(*column)), wanted),
            _ => lit(ScalarValue::try_from(&wanted)?),
        };
        columns.push(value.alias(key));
    }
    if function.passes_rows_through() {
        let added = function.columns();
        let is_kept = |column: &Column| added.iter().all(|added| added.name != column.name);
        columns.extend(schema.columns().into_iter().filter(is_kept).map(Expr::Column));
    }
    LogicalPlanBuilder::from(group).project(columns)?.build()
}

fn is_usable(name: &str, given: &DataType, wanted: &DataType) -> bool {
    match given {
        DataType::Null => true,
        DataType::Dictionary(_, values) => is_usable(name, values, wanted),
        DataType::List(frame) if name == "stack" => frame.data_type().is_string(),
        _ if name == "stack" => false,
        _ if name == "execution_id" => !given.is_nested(),
        _ if wanted.is_integer() => given.is_integer() || given.is_decimal(),
        _ => given.is_string(),
    }
}
