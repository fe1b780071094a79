//! Lays the rows of `flame` or `flame_diff` out as a flame graph.

use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type, Int32Type, SchemaRef};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{Encoder, unwritable};
use crate::error::{Error, Result};

/// Usually mean nanoseconds. A single flame has its times on both sides.
#[derive(Debug, Clone, Copy, Default, Serialize)]
#[serde(into = "[f64; 2]")]
pub struct Times {
    pub baseline: f64,
    pub target: f64,
}

impl From<Times> for [f64; 2] {
    fn from(times: Times) -> Self {
        [times.baseline, times.target]
    }
}

/// One rectangle. `left` and `width` are shares of the whole.
#[derive(Serialize)]
pub struct Block<'a> {
    pub name: &'a str,
    pub depth: usize,
    pub left: f64,
    pub width: f64,
    pub total: Times,
    pub own: Times,
    pub is_noise: bool,
}

#[derive(Clone, Copy, Default)]
struct Size {
    total: Times,
    own: Times,
    width: f64,
}

/// Makes a file of the whole graph.
type Writer = fn(&FlameGraph) -> Result<Vec<u8>>;

/// From this `q_value` up, a change is shown as none.
const NOT_SIGNIFICANT: f64 = 0.05;

/// A narrower block would be invisible.
const MIN_WIDTH: f64 = 1e-4;

#[derive(Default)]
struct Node {
    /// A position before this node's own.
    parent: usize,
    /// Where its name ends in `names`.
    name_end: usize,
    /// `None` if only rows below it were given.
    times: Option<Times>,
    is_noise: bool,
}

pub struct FlameGraph {
    columns: [String; 2],
    pub unit: &'static str,
    write: Writer,
    nodes: Vec<Node>,
    names: String,
    /// For rows with a `stack`.
    children: FxHashMap<(usize, Box<str>), usize>,
    /// The nodes of the last row's stack.
    last: Vec<usize>,
}

impl FlameGraph {
    pub fn new(schema: &SchemaRef, write: Writer) -> Result<Self> {
        let is = |name: &str, test: fn(&DataType) -> bool| {
            schema.field_with_name(name).is_ok_and(|field| test(field.data_type()))
        };
        let has_stack = is(
            "stack",
            |stack| matches!(stack, DataType::List(item) if item.data_type().is_string()),
        ) || (is("frame", DataType::is_string)
            && is("depth", DataType::is_integer));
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
        let (names, children, last) = Default::default();
        Ok(Self { columns, unit, write, nodes: vec![Node::default()], names, children, last })
    }

    pub fn is_diff(&self) -> bool {
        self.columns[0] != self.columns[1]
    }

    fn name(&self, node: usize) -> &str {
        node.checked_sub(1).map_or("all", |before| {
            &self.names[self.nodes[before].name_end..self.nodes[node].name_end]
        })
    }

    /// Adds a node under the last row's frame at `depth - 1`.
    fn open(&mut self, depth: usize, name: &str) -> usize {
        self.last.truncate(depth);
        self.names.push_str(name);
        self.nodes.push(Node {
            parent: self.last.last().copied().unwrap_or(0),
            name_end: self.names.len(),
            ..Node::default()
        });
        self.last.push(self.nodes.len() - 1);
        self.nodes.len() - 1
    }

    fn find<'a>(&mut self, stack: impl Iterator<Item = &'a str>) -> usize {
        stack.enumerate().fold(0, |parent, (depth, name)| {
            if let Some(&same) = self.last.get(depth).filter(|&&node| self.name(node) == name) {
                return same;
            }
            let key = (parent, name.into());
            let node = self.children.get(&key).copied().unwrap_or_else(|| self.open(depth, name));
            self.children.insert(key, node);
            self.last.truncate(depth);
            self.last.push(node);
            node
        })
    }

    /// A context's own time is as wide as on the side where it is longer. So what only one side
    /// has is shown too, and children always fit their parent.
    fn sizes(&self) -> Vec<Size> {
        // What lies below each node at first, and then the node's own.
        let mut sizes = vec![Size::default(); self.nodes.len()];
        for (at, node) in self.nodes.iter().enumerate().rev() {
            let below = sizes[at];
            let total = node.times.unwrap_or(below.total);
            // What is left by rounding is no time.
            let rest = |all: f64, part: f64| if all - part > 1e-9 * all { all - part } else { 0.0 };
            let own = Times {
                baseline: rest(total.baseline, below.total.baseline),
                target: rest(total.target, below.total.target),
            };
            let width = below.width + own.baseline.max(own.target);
            sizes[at] = Size { total, own, width };
            if let Some(parent) = sizes[..at].get_mut(node.parent) {
                parent.total.baseline += total.baseline;
                parent.total.target += total.target;
                parent.width += width;
            }
        }
        sizes
    }

    /// Each context that has time of its own, with its frames from the leaf up.
    pub fn own_times(&self) -> impl Iterator<Item = (Vec<&str>, Times)> {
        let frames = |at| {
            std::iter::successors(Some(at), |&at: &usize| Some(self.nodes[at].parent))
                .take_while(|&at| at > 0)
                .map(|at| self.name(at))
                .collect()
        };
        let sizes = self.sizes().into_iter().enumerate().skip(1);
        sizes
            .filter(|(_, size)| size.own.baseline.max(size.own.target) >= 0.5)
            .map(move |(at, size)| (frames(at), size.own))
    }

    /// Each after its parent, and before its parent's next sibling.
    pub fn blocks(&self) -> Vec<Block<'_>> {
        let sizes = self.sizes();
        let share = |at: usize| {
            if at == 0 { 1.0 } else { sizes[at].width / sizes[0].width.max(f64::MIN_POSITIVE) }
        };
        let mut visible: Vec<_> =
            (1..self.nodes.len()).filter(|&at| share(at) >= MIN_WIDTH).collect();
        visible.sort_by_key(|&at| (self.nodes[at].parent, self.name(at)));
        let (mut blocks, mut open) = (Vec::new(), vec![(0, 0, 0.0)]);
        while let Some((at, depth, left)) = open.pop() {
            blocks.push(Block {
                name: self.name(at),
                depth,
                left,
                width: share(at),
                total: sizes[at].total,
                own: sizes[at].own,
                is_noise: self.nodes[at].is_noise,
            });
            let later = &visible[visible.partition_point(|&child| self.nodes[child].parent < at)..];
            later.iter().take_while(|&&child| self.nodes[child].parent == at).fold(
                left,
                |left, &child| {
                    open.push((child, depth + 1, left));
                    left + share(child)
                },
            );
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
        let nodes: Vec<_> = if batch.column_by_name("stack").is_some() {
            let stacks = column("stack", DataType::new_list(DataType::Utf8, true))?;
            stacks
                .as_list::<i32>()
                .iter()
                .map(|stack| Some(self.find(stack?.as_string::<i32>().iter().flatten())))
                .collect()
        } else {
            // As the functions give them: each row after its parent's, and before its parent's next sibling.
            let (frames, depths) =
                (column("frame", DataType::Utf8)?, column("depth", DataType::Int32)?);
            let rows = frames.as_string::<i32>().iter().zip(depths.as_primitive::<Int32Type>());
            let open = |(frame, depth): (Option<&str>, Option<i32>)| match depth
                .and_then(|it| it.try_into().ok())
            {
                Some(depth) if depth > self.last.len() => {
                    Err(unwritable("a row does not follow its parent; select `stack` too"))
                }
                depth => Ok(depth.zip(frame).map(|(depth, frame)| self.open(depth, frame))),
            };
            rows.map(open).collect::<Result<_>>()?
        };
        let (baseline, target) = (
            column(&self.columns[0], DataType::Float64)?,
            column(&self.columns[1], DataType::Float64)?,
        );
        let times =
            baseline.as_primitive::<Float64Type>().iter().zip(target.as_primitive::<Float64Type>());
        let q_values = column("q_value", DataType::Float64).ok();
        let q_values = q_values.as_ref().map(|values| values.as_primitive::<Float64Type>());
        // With one execution on a side there is no interval, and nothing to tell noise by.
        let intervals = batch
            .schema_ref()
            .fields()
            .iter()
            .position(|field| field.name().starts_with("delta_low_"))
            .map(|at| batch.column(at));
        for (row, (node, (baseline, target))) in nodes.into_iter().zip(times).enumerate() {
            let Some(node) = node else { continue };
            self.nodes[node].is_noise = intervals.is_none_or(|lows| lows.is_valid(row))
                && q_values.is_some_and(|q| q.is_valid(row) && q.value(row) >= NOT_SIGNIFICANT);
            let usable =
                |time: Option<f64>| time.filter(|time| time.is_finite()).unwrap_or(0.0).max(0.0);
            let times = self.nodes[node].times.get_or_insert_default();
            times.baseline += usable(baseline);
            times.target += usable(target);
        }
        Ok(Vec::new())
    }

    fn finish(&mut self) -> Result<Vec<u8>> {
        (self.write)(self)
    }
}
