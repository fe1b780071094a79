//! `metric_diff`, `attribute_diff` and `shape_diff`: each measures named features of every
//! execution, and ranks them by how well they tell the groups apart.

pub mod attributes;
mod counters;
pub mod metrics;
pub mod shapes;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::Result;
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Batches;
use super::comparison::Comparison;
use super::output::{Output, Q_VALUE, Shape, flags, floats, rank, texts};
use crate::analysis::statistics::{Contrast, SIGNIFICANCE, Values, add_value, q_values};
use crate::load::{Resources, Window};
use crate::schema::Column;
use crate::schema::Type::{Bool, Float, Text};
use crate::spill::Measures;

/// About what it takes to know of one, with its name.
const FEATURE_BYTES: usize = 192;

/// What tells a feature from the others: the values of a result's first columns.
type Name<const N: usize> = [Option<Arc<str>>; N];

/// The features of some executions.
#[derive(Serialize, Deserialize)]
#[serde(bound = "Name<N>: Serialize + DeserializeOwned")]
pub struct Measured<const N: usize>(FxHashMap<Name<N>, Values>);

impl<const N: usize> Measured<N> {
    fn new() -> Self {
        Self(FxHashMap::default())
    }

    /// All of one execution's features must be added before any of the next one's.
    fn add(&mut self, row: usize, name: Name<N>, value: f64) {
        add_value(self.0.entry(name).or_default(), row as u32, value);
    }
}

pub struct Feature<const N: usize> {
    name: Name<N>,
    contrast: Contrast,
    q_value: f64,
}

type Outputs<const N: usize> = Output<(), (i64, Feature<N>)>;

const fn name<const N: usize, const AT: usize>(
    name: &'static str,
    description: &'static str,
) -> Outputs<N> {
    Output(Column::optional(name, Text, description), |_, rows| {
        texts(rows, |(_, row)| row.name[AT].as_deref())
    })
}

/// The columns after the names. `what` says what the two means are of.
macro_rules! statistics {
    ([$($leading:expr),*], $what:literal) => {{
        use super::{Column, Float, Output, floats};
        &[
            super::rank(),
            $($leading,)*
            Output(Column::optional("baseline", Float, concat!($what, " in the baseline.")), |_, rows| floats(rows, |(_, row)| Some(row.contrast.baseline))),
            Output(Column::optional("target", Float, "The same in the target."), |_, rows| floats(rows, |(_, row)| Some(row.contrast.target))),
            super::delta(),
            super::effect(),
            super::q_value(),
            super::significant(),
        ]
    }};
}
use statistics;

const fn delta<const N: usize>() -> Outputs<N> {
    Output(Column::optional("delta", Float, "`target - baseline`."), |_, rows| {
        floats(rows, |(_, row)| Some(row.contrast.delta()))
    })
}

const fn effect<const N: usize>() -> Outputs<N> {
    Output(
        Column::optional(
            "effect",
            Float,
            "`delta` in standard deviations, by which the significant rows and then the others are ranked.",
        ),
        |_, rows| floats(rows, |(_, row)| Some(row.contrast.effect)),
    )
}

const fn q_value<const N: usize>() -> Outputs<N> {
    Output(Q_VALUE, |_, rows| floats(rows, |(_, row)| Some(row.q_value)))
}

const fn significant<const N: usize>() -> Outputs<N> {
    Output(Column::optional("significant", Bool, "Whether `q_value` is below 0.05."), |_, rows| {
        flags(rows, |(_, row)| Some(row.q_value < SIGNIFICANCE))
    })
}

/// A feature that fewer than `min_executions` have is left out.
async fn compare<const N: usize, F>(
    comparison: Comparison,
    measure: impl Fn(Window, Resources) -> F + Send + 'static,
    min_executions: usize,
    outputs: &'static [Outputs<N>],
    shape: Shape,
    resources: Resources,
) -> Result<Batches>
where
    F: Future<Output = Result<Measured<N>>> + Send + 'static,
    Name<N>: Serialize + DeserializeOwned,
{
    let (mut numbers, memory) = (BTreeMap::new(), resources.reservation());
    let mut measures = Measures::new(resources.spill_bytes());
    let add = |measured: Measured<N>| {
        for (name, values) in measured.0 {
            let next = numbers.len();
            measures.extend(*numbers.entry(name).or_insert(next), &values)?;
        }
        memory.try_resize(numbers.len() * FEATURE_BYTES)
    };
    let design = comparison
        .observe(&resources, move |window, _, resources| measure(window, resources), add)
        .await?
        .design;
    let mut tested = Vec::new();
    for (name, number) in numbers {
        let values = measures.values(number)?;
        if values.iter().filter(|(_, value)| *value > 0.0).count() >= min_executions {
            tested.push((name, design.contrast(&values)));
        }
    }
    let q_values =
        q_values(&tested.iter().map(|(_, contrast)| contrast.p_value).collect::<Vec<_>>());
    let mut features: Vec<_> = tested
        .into_iter()
        .zip(q_values)
        .map(|((name, contrast), q_value)| Feature { name, contrast, q_value })
        .collect();
    // Of two values that mirror each other up to rounding, the target's goes first.
    features.sort_by_key(|Feature { q_value, contrast: Contrast { effect, .. }, .. }| {
        Reverse((*q_value < SIGNIFICANCE, (effect.abs() as f32).to_bits(), *effect > 0.0))
    });
    Ok(shape.ranked(outputs, (), features))
}
