//! Lays the rows of `flame` or `flame_diff` out as a flame graph.

use std::collections::BTreeMap;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type, SchemaRef};

use super::{Encoder, svg, unwritable};
use crate::error::{Error, Result};

/// Usually mean nanoseconds. A single flame has its times on both sides.
#[derive(Debug, Clone, Copy, Default)]
pub struct Times {
    pub baseline: f64,
    pub target: f64,
}

/// One rectangle. `left` and `width` are shares of the whole.
pub struct Block<'a> {
    pub name: &'a str,
    pub depth: usize,
    pub left: f64,
    pub width: f64,
    pub times: Times,
}

#[derive(Default)]
struct Node {
    /// `None` if only rows below it were given.
    times: Option<Times>,
    /// Positions in the list of nodes, all after this node's own.
    children: BTreeMap<String, usize>,
}

pub struct FlameGraph {
    columns: [String; 2],
    unit: &'static str,
    nodes: Vec<Node>,
}

impl FlameGraph {
    pub fn new(schema: &SchemaRef) -> Result<Self> {
        let is = |name: &str, test: fn(&DataType) -> bool| {
            schema.field_with_name(name).is_ok_and(|field| test(field.data_type()))
        };
        let has_stack = is(
            "stack",
            |stack| matches!(stack, DataType::List(item) if item.data_type().is_string()),
        );
        let of_unit = |unit| {
            [["baseline", "target"], ["total", "total"]]
                .map(|pair| (pair.map(|stem| format!("{stem}_{unit}")), unit))
        };
        let mut choices = ["ns", "samples", "bytes"].into_iter().flat_map(of_unit);
        let columns = choices
            .find(|(pair, _)| has_stack && pair.iter().all(|name| is(name, DataType::is_numeric)));
        let (columns, unit) = columns.ok_or_else(|| {
            Error::Query(
                "a flame graph needs the list `stack` with `baseline_ns` and `target_ns` (from flame_diff) or with `total_ns` (from flame)".into(),
            )
        })?;
        Ok(Self { columns, unit, nodes: vec![Node::default()] })
    }

    fn child(&mut self, parent: usize, name: &str) -> usize {
        self.nodes[parent].children.get(name).copied().unwrap_or_else(|| {
            let child = self.nodes.len();
            self.nodes[parent].children.insert(name.to_owned(), child);
            self.nodes.push(Node::default());
            child
        })
    }

    /// A context's own time is as wide as on the side where it is longer. So what only one side
    /// has is shown too, and children always fit their parent.
    fn blocks(&self) -> Vec<Block<'_>> {
        let mut sizes = vec![(Times::default(), 0.0); self.nodes.len()];
        for (at, node) in self.nodes.iter().enumerate().rev() {
            let (mut below, mut width) = (Times::default(), 0.0);
            for (times, child_width) in node.children.values().map(|&child| sizes[child]) {
                below = Times {
                    baseline: below.baseline + times.baseline,
                    target: below.target + times.target,
                };
                width += child_width;
            }
            let times = node.times.unwrap_or(below);
            sizes[at] = (
                times,
                width + (times.baseline - below.baseline).max(times.target - below.target).max(0.0),
            );
        }
        let whole = sizes[0].1;
        let mut blocks = Vec::new();
        let mut open = vec![("all", 0, 0, 0.0)];
        while let Some((name, at, depth, left)) = open.pop() {
            let (times, width) = (sizes[at].0, if whole > 0.0 { sizes[at].1 / whole } else { 1.0 });
            blocks.push(Block { name, depth, left, width, times });
            let mut next = left;
            for (name, &child) in &self.nodes[at].children {
                open.push((name, child, depth + 1, next));
                next += sizes[child].1 / whole.max(f64::MIN_POSITIVE);
            }
        }
        blocks
    }
}

impl Encoder for FlameGraph {
    fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let column = |name: &str, data_type| {
            let array = batch
                .column_by_name(name)
                .ok_or_else(|| unwritable(format!("`{name}` is missing")))?;
            cast(array, &data_type).map_err(unwritable)
        };
        let stacks = column("stack", DataType::new_list(DataType::Utf8, true))?;
        let (baseline, target) = (
            column(&self.columns[0], DataType::Float64)?,
            column(&self.columns[1], DataType::Float64)?,
        );
        let times =
            baseline.as_primitive::<Float64Type>().iter().zip(target.as_primitive::<Float64Type>());
        for (stack, (baseline, target)) in stacks.as_list::<i32>().iter().zip(times) {
            let Some(stack) = stack else { continue };
            let node = stack
                .as_string::<i32>()
                .iter()
                .flatten()
                .fold(0, |parent, name| self.child(parent, name));
            let usable =
                |time: Option<f64>| time.filter(|time| time.is_finite()).unwrap_or(0.0).max(0.0);
            let times = self.nodes[node].times.get_or_insert_default();
            times.baseline += usable(baseline);
            times.target += usable(target);
        }
        Ok(Vec::new())
    }

    fn finish(&mut self) -> Result<Vec<u8>> {
        Ok(svg::draw(&self.blocks(), self.columns[0] != self.columns[1], self.unit).into())
    }
}
