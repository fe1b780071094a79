//! Spells out the short ways to name a relation.
//!
//! DataFusion looks up a statement's tables before planning it, and to that step the `t` in
//! `flame(t)` is a column. So it becomes `flame((SELECT * FROM t))` first.

use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result};
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArgOperator, FunctionArguments, Ident, ObjectName,
    Query, SetExpr, TableFactor, TableFunctionArgs, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::executions;
use crate::functions::Function;
use crate::schema::Table;

/// Call this on every statement before planning it.
pub fn expand_short_forms(statement: &mut Statement) -> Result<()> {
    let outcome = match statement {
        Statement::Statement(inner) => inner.visit(&mut Expander),
        Statement::CopyTo(CopyToStatement { source: CopyToSource::Query(query), .. }) => {
            query.visit(&mut Expander)
        }
        Statement::Explain(explain) => return expand_short_forms(&mut explain.statement),
        _ => return Ok(()),
    };
    outcome.break_value().map_or(Ok(()), Err)
}

pub fn called_function(name: &ObjectName) -> Option<Function> {
    let [part] = name.0.as_slice() else { return None };
    let name = &part.as_ident()?.value;
    Function::ALL.into_iter().find(|function| function.name().eq_ignore_ascii_case(name))
}

/// An argument's name, if it has one, and its value.
pub fn parts(argument: &mut FunctionArg) -> (Option<String>, &mut FunctionArgExpr) {
    match argument {
        FunctionArg::Unnamed(value) => (None, value),
        FunctionArg::Named { name: Ident { value: name, .. }, arg, .. } => {
            (Some(name.to_lowercase()), arg)
        }
        FunctionArg::ExprNamed { name, arg, .. } => (Some(name.to_string().to_lowercase()), arg),
    }
}

struct Expander;

impl VisitorMut for Expander {
    type Break = DataFusionError;

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Self::Break> {
        if let Err(error) = executions::expand(factor) {
            return ControlFlow::Break(error);
        }
        // DataFusion passes no named arguments to a table function of scalars.
        if let TableFactor::Table { name, args: Some(arguments), .. } = factor
            && name.to_string() == Table::Events.name()
            && let [argument] = arguments.args.as_mut_slice()
            && let (Some(name), value) = parts(argument)
            && name == "name"
        {
            *argument = FunctionArg::Unnamed(value.clone());
        }
        if let TableFactor::Table { name, args: Some(arguments), .. } = factor
            && let Some(function) = called_function(name)
        {
            let groups = function.parameters().0;
            if function == Function::LogCauses {
                add_default_logs(&mut arguments.args);
            }
            for (position, argument) in arguments.args.iter_mut().enumerate() {
                let (name, FunctionArgExpr::Expr(value)) = parts(argument) else { continue };
                let subquery = match name.as_deref().or(groups.get(position).copied()) {
                    Some("trace_id") if !matches!(value, Expr::Subquery(_)) => {
                        parse(&format!("SELECT {value} AS trace_id")).map(Expr::Subquery)
                    }
                    Some("counter") if matches!(value, Expr::Value(_)) => {
                        parse(&format!("SELECT * FROM counters WHERE name = {value}"))
                            .map(Expr::Subquery)
                    }
                    Some(name) if groups.contains(&name) => as_subquery(value),
                    _ => None,
                };
                subquery.into_iter().for_each(|subquery| *value = subquery);
            }
        }
        ControlFlow::Continue(())
    }
}

fn add_default_logs(arguments: &mut Vec<FunctionArg>) {
    let mut names = arguments.iter_mut().map(|argument| parts(argument).0).enumerate();
    if !names.any(|(position, name)| name.map_or(position == 1, |name| name == "logs")) {
        let logs = Ident::new(Table::Logs.name());
        let arg = FunctionArgExpr::Expr(Expr::Identifier(logs.clone()));
        arguments.push(FunctionArg::Named {
            name: logs,
            arg,
            operator: FunctionArgOperator::RightArrow,
        });
    }
}

pub fn parse(query: &str) -> Option<Box<Query>> {
    Parser::new(&GenericDialect).try_with_sql(query).ok()?.parse_query().ok()
}

pub fn as_subquery(value: &Expr) -> Option<Expr> {
    let (relation, arguments) = match value {
        Expr::Subquery(_) => return Some(value.clone()),
        Expr::Nested(inner) => return as_subquery(inner),
        Expr::Identifier(name) => (ObjectName::from(vec![name.clone()]), None),
        Expr::CompoundIdentifier(names) => (ObjectName::from(names.clone()), None),
        Expr::Function(call) => {
            let args = match &call.args {
                FunctionArguments::List(list) => list.args.clone(),
                FunctionArguments::Subquery(query) => {
                    vec![FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Subquery(query.clone())))]
                }
                FunctionArguments::None => return None,
            };
            (call.name.clone(), Some(TableFunctionArgs { args, settings: None }))
        }
        _ => return None,
    };
    let mut query = parse("SELECT * FROM t")?;
    let SetExpr::Select(select) = &mut *query.body else { return None };
    let TableFactor::Table { name, args, .. } = &mut select.from.first_mut()?.relation else {
        return None;
    };
    (*name, *args) = (relation, arguments);
    Some(Expr::Subquery(query))
}
