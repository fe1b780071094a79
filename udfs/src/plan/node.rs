//! A call in the logical plan.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use datafusion::common::{DFSchema, DFSchemaRef, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, UserDefinedLogicalNodeCore};

use crate::functions::Call;
use crate::load::KEY_COLUMNS;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct CallNode {
    pub call: Call,
    pub inputs: Vec<LogicalPlan>,
    schema: DFSchemaRef,
}

impl CallNode {
    pub fn new(call: Call, inputs: Vec<LogicalPlan>) -> Result<Self> {
        let passed = inputs.iter().flat_map(|input| input.schema().iter().skip(KEY_COLUMNS.len()));
        let passed = passed.map(|(table, field)| (table.cloned(), Arc::clone(field)));
        let added =
            call.function.columns().into_iter().map(|column| (None, Arc::new(column.field())));
        let schema =
            DFSchema::new_with_metadata(passed.chain(added).collect(), Default::default())?;
        Ok(Self { call, inputs, schema: Arc::new(schema) })
    }
}

impl PartialOrd for CallNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (&self.call, &self.inputs).partial_cmp(&(&other.call, &other.inputs))
    }
}

impl UserDefinedLogicalNodeCore for CallNode {
    fn name(&self) -> &str {
        "TraceFunction"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.inputs.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    /// Only conditions on the columns that pass through can be applied to the group instead.
    fn prevent_predicate_push_down_columns(&self) -> std::collections::HashSet<String> {
        self.call.function.columns().iter().map(|column| column.name.to_owned()).collect()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "TraceFunction: {}", self.call)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        Self::new(self.call.clone(), inputs)
    }

    fn necessary_children_exprs(&self, outputs: &[usize]) -> Option<Vec<Vec<usize>>> {
        let mut next = 0;
        let needed = |input: &LogicalPlan| {
            let keys = KEY_COLUMNS.len().min(input.schema().fields().len());
            let own = next..next + input.schema().fields().len() - keys;
            next = own.end;
            let passed = outputs.iter().filter(|output| own.contains(output));
            (0..keys).chain(passed.map(|output| output - own.start + keys)).collect()
        };
        Some(self.inputs.iter().map(needed).collect())
    }

    fn supports_limit_pushdown(&self) -> bool {
        self.call.function.is_row_wise()
    }
}
