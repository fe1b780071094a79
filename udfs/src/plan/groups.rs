//! Finds what kind of group each relation is, and projects it to what a function reads.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Column, DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr, cast, lit, when,
};

use crate::functions::Function;
use crate::load::{BY_COLUMN, GroupKind, KEY_COLUMNS};
use crate::schema::Type;
use crate::suggestion;

/// Each relation with its keys first, and then the columns that the function passes through.
pub fn plan(
    function: Function,
    relations: Vec<LogicalPlan>,
    by: &[String],
) -> Result<Vec<(GroupKind, LogicalPlan)>> {
    let has_all = |name: &&str| {
        relations.iter().all(|relation| relation.schema().has_column_with_unqualified_name(name))
    };
    let always = ["recording", "host"]
        .into_iter()
        .filter(|name| function == Function::SpanJoin && has_all(name));
    let by: Vec<_> = always.chain(by.iter().map(String::as_str)).collect();
    let added = function.columns();
    let is_added = |name: &str| added.iter().any(|added| added.name == name);
    let project = |(position, relation): (usize, &LogicalPlan)| {
        let (label, schema) = (function.group_label(position), relation.schema());
        if function == Function::LogCauses {
            let columns = if position == 0 {
                counter_columns(&label, schema)
            } else {
                log_columns(&label, schema)
            };
            return Ok((
                GroupKind::Timed,
                LogicalPlanBuilder::from(relation.clone()).project(columns?)?.build()?,
            ));
        }
        let kind = group_kind(function, &label, schema)?;
        let mut columns = keys(function, &label, kind, schema, &by)?;
        for column in schema.columns() {
            let name = column.name.clone();
            if function == Function::SpanJoin && (position == 0 || !by.contains(&&*name)) {
                let clashes = is_added(&name) || (has_all(&&*name) && !by.contains(&&*name));
                let prefix = if clashes { ["a_", "b_"][position] } else { "" };
                let mut alias = format!("{prefix}{name}");
                // The result of another join has these prefixes already.
                while clashes
                    && relations
                        .iter()
                        .any(|it| it.schema().has_column_with_unqualified_name(&alias))
                {
                    alias.insert_str(0, prefix);
                }
                columns.push(Expr::Column(column).alias(alias));
            } else if function.extends_rows() && position == 0 && !is_added(&name) {
                columns.push(Expr::Column(column));
            }
        }
        Ok((kind, LogicalPlanBuilder::from(relation.clone()).project(columns)?.build()?))
    };
    relations.iter().enumerate().map(project).collect()
}

fn required(label: &str, schema: &DFSchema, name: &str, wanted: Type) -> Result<Expr> {
    match only_column(label, schema, name)? {
        Some((_, given)) if wanted != Type::Text && !given.is_numeric() => {
            plan_err!("in {label}, `{name}` must be a number, not {given}")
        }
        Some((column, _)) => Ok(cast(column, wanted.data_type()).alias(name)),
        None => plan_err!("{label} has no column `{name}`"),
    }
}

/// Empty where it is absent or null.
fn optional(label: &str, schema: &DFSchema, name: &str) -> Result<Expr> {
    only_column(label, schema, name)?.map_or(Ok(lit("")), |(column, _)| {
        when(column.clone().is_null(), lit("")).otherwise(cast(column, DataType::Utf8))
    })
}

fn counter_columns(label: &str, schema: &DFSchema) -> Result<Vec<Expr>> {
    let text = |name| optional(label, schema, name);
    let or_null = |name, wanted: Type| -> Result<Expr> {
        let null = lit(ScalarValue::try_from(&wanted.data_type())?);
        Ok(only_column(label, schema, name)?.map_or(null, |(column, _)| column).alias(name))
    };
    let series = [lit("\u{1f}"), text("pid")?]
        .into_iter()
        .fold(text("host")?, |a, b| binary_expr(a, Operator::StringConcat, b));
    Ok(vec![
        required(label, schema, "ts", Type::Int64)?,
        required(label, schema, "value", Type::Float)?,
        text("recording")?.alias("recording"),
        text("name")?.alias("name"),
        series.alias("series"),
        or_null("unit", Type::Text)?,
        or_null("labels", Type::TextMap)?,
    ])
}

fn log_columns(label: &str, schema: &DFSchema) -> Result<Vec<Expr>> {
    // Any text can be the template, so that other things than log lines can be tested.
    let or_template = |name: &'static str| {
        let own = schema.has_column_with_unqualified_name(name);
        Ok::<_, datafusion::common::DataFusionError>(
            optional(label, schema, if own { name } else { "template" })?.alias(name),
        )
    };
    Ok(vec![
        required(label, schema, "ts", Type::Int64)?,
        required(label, schema, "template", Type::Text)?,
        optional(label, schema, "recording")?.alias("recording"),
        or_template("template_id")?,
        or_template("message")?,
    ])
}

fn group_kind(function: Function, label: &str, schema: &DFSchema) -> Result<GroupKind> {
    let missing = |kind: GroupKind| {
        let required = kind.required_columns().iter();
        required.filter(|name| !schema.has_column_with_unqualified_name(name)).collect::<Vec<_>>()
    };
    if function == Function::SpanJoin {
        return match missing(GroupKind::Periods).first() {
            Some(name) => plan_err!("{label} has no column `{name}`"),
            None => Ok(GroupKind::Periods),
        };
    }
    // Then no span needs to be looked up.
    if function == Function::SplitSlow && missing(GroupKind::Periods).is_empty() {
        return Ok(GroupKind::Periods);
    }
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

fn only_column(label: &str, schema: &DFSchema, name: &str) -> Result<Option<(Expr, DataType)>> {
    match schema.qualified_fields_with_unqualified_name(name).as_slice() {
        [] => Ok(None),
        [column] => Ok(Some((Expr::Column(Column::from(*column)), column.1.data_type().clone()))),
        _ => plan_err!("{label} has more than one column `{name}`; select just one"),
    }
}

fn keys(
    function: Function,
    label: &str,
    kind: GroupKind,
    schema: &DFSchema,
    by: &[&str],
) -> Result<Vec<Expr>> {
    let mut columns = Vec::new();
    for (key, name, wanted) in KEY_COLUMNS {
        let is_used =
            kind.optional_columns().contains(&name) || kind.required_columns().contains(&name);
        let (expected, wanted) = (wanted.name(), wanted.data_type());
        let mut value =
            match is_used.then(|| only_column(label, schema, name)).transpose()?.flatten() {
                Some((_, given)) if !is_usable(name, &given, &wanted) => {
                    let wanted = if wanted.is_integer() { "an integer" } else { expected };
                    return plan_err!("in {label}, `{name}` must be {wanted}, not {given}");
                }
                Some((column, _)) => cast(column, wanted.clone()),
                None if key == BY_COLUMN && (function == Function::SpanJoin || !by.is_empty()) => {
                    joined(function, label, schema, by)?
                }
                // The default id must name the first thread, also where the last one replaces it below.
                None if name == "execution_id"
                    && kind == GroupKind::Intervals
                    && schema.has_column_with_unqualified_name("end_tid") =>
                {
                    default_id(label, schema)?
                }
                None => lit(ScalarValue::try_from(&wanted)?),
            };
        // A path goes back from its end, so it starts on the thread that finished the work.
        if name == "tid"
            && is_used
            && function.follows_paths()
            && let Some((last, _)) = only_column(label, schema, "end_tid")?
        {
            value = when(last.clone().is_not_null(), cast(last, wanted)).otherwise(value)?;
        }
        columns.push(value.alias(key));
    }
    Ok(columns)
}

/// `host:tid:start_ts`
fn default_id(label: &str, schema: &DFSchema) -> Result<Expr> {
    let append = |id, part| binary_expr(id, Operator::StringConcat, part);
    [("", "host"), (":", "tid"), (":", "start_ts")].into_iter().try_fold(
        lit(""),
        |id, (separator, name)| {
            let column = only_column(label, schema, name)?
                .map_or(lit(""), |(column, _)| cast(column, DataType::Utf8));
            Ok(append(append(id, lit(separator)), column))
        },
    )
}

/// The named columns as one text. For a join it is null if any of them is.
fn joined(function: Function, label: &str, schema: &DFSchema, names: &[&str]) -> Result<Expr> {
    names.iter().try_fold(lit(""), |joined, name| {
        let Some((column, _)) = only_column(label, schema, name)? else {
            let near = suggestion(name, schema.fields().iter().map(|field| field.name().as_str()));
            return plan_err!("{label} has no column `{name}` to match by{near}");
        };
        let mut part = binary_expr(
            lit("\u{1f}"),
            Operator::StringConcat,
            cast(column.clone(), DataType::Utf8),
        );
        if function != Function::SpanJoin {
            part = when(column.is_null(), lit("\u{1e}")).otherwise(part)?;
        }
        Ok(binary_expr(joined, Operator::StringConcat, part))
    })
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
