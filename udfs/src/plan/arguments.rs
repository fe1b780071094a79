//! A call's arguments, by the names of their parameters.

use std::collections::BTreeMap;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, Value};

use super::syntax::parts;
use crate::suggestion;

pub struct Arguments {
    function: &'static str,
    values: BTreeMap<&'static str, Expr>,
}

pub fn text_of(value: &Expr) -> Option<&str> {
    match value {
        Expr::Value(value) if let Value::SingleQuotedString(text) = &value.value => Some(text),
        _ => None,
    }
}

impl Arguments {
    /// Matches arguments to parameters, by name or else by position.
    pub fn bind(
        syntax: &'static str,
        parameters: &[&'static str],
        arguments: Vec<FunctionArg>,
    ) -> Result<Self> {
        let name = syntax.split('(').next().unwrap_or_default();
        let mut bound = BTreeMap::new();
        for (position, mut argument) in arguments.into_iter().enumerate() {
            let (given, value) = parts(&mut argument);
            let parameter = match given {
                Some(given) => {
                    parameters.iter().find(|known| **known == given).ok_or_else(|| {
                        let near = suggestion(&given, parameters.iter().copied());
                        plan_datafusion_err!(
                            "{name} has no argument `{given}`; the syntax is {syntax}{near}"
                        )
                    })?
                }
                None => parameters.get(position).ok_or_else(|| {
                    plan_datafusion_err!(
                        "{name} was given too many arguments; the syntax is {syntax}"
                    )
                })?,
            };
            let FunctionArgExpr::Expr(value) = value else {
                return plan_err!(
                    "`{parameter}` of {name} cannot be {value}; the syntax is {syntax}"
                );
            };
            if bound.insert(*parameter, value.clone()).is_some() {
                return plan_err!("`{parameter}` of {name} is given twice");
            }
        }
        Ok(Self { function: name, values: bound })
    }

    pub fn take(&mut self, name: &str) -> Option<Expr> {
        self.values.remove(name)
    }

    pub fn flag(&mut self, name: &str) -> Result<bool> {
        match self.take(name) {
            None => Ok(false),
            Some(Expr::Value(value)) if let Value::Boolean(flag) = value.value => Ok(flag),
            Some(other) => {
                plan_err!("`{name}` of {} must be true or false, not {other}", self.function)
            }
        }
    }

    pub fn choice(&mut self, name: &str, choices: &[&'static str]) -> Result<Option<&'static str>> {
        let Some(value) = self.take(name) else { return Ok(None) };
        match choices.iter().find(|choice| text_of(&value) == Some(**choice)) {
            Some(choice) => Ok(Some(choice)),
            None => plan_err!(
                "`{name}` of {} must be one of '{}', not {value}",
                self.function,
                choices.join("', '")
            ),
        }
    }

    /// Any number between commas in a string.
    pub fn ids(&mut self, name: &str) -> Result<Vec<String>> {
        let Some(value) = self.take(name) else { return Ok(Vec::new()) };
        match text_of(&value) {
            Some(text) => Ok(text.split(',').map(|id| id.trim().to_owned()).collect()),
            None => {
                plan_err!("`{name}` of {} must be ids in single quotes, not {value}", self.function)
            }
        }
    }

    /// Names of columns: one as it is, or any number between commas in a string.
    pub fn names(&mut self, name: &str) -> Result<Vec<String>> {
        match self.take(name) {
            None => Ok(Vec::new()),
            Some(Expr::Identifier(column)) if column.quote_style.is_some() => {
                Ok(vec![column.value])
            }
            Some(Expr::Identifier(column)) => Ok(vec![column.value.to_lowercase()]),
            Some(ref value) if let Some(text) = text_of(value) => {
                Ok(text.split(',').map(|name| name.trim().to_owned()).collect())
            }
            Some(other) => plan_err!(
                "`{name}` of {} must name a column, not {other}; compute it in the group first",
                self.function
            ),
        }
    }
}
