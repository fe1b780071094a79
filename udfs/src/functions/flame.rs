//! `flame` and `flame_diff`

use datafusion::common::Result;
use futures::stream::{self, StreamExt, TryStreamExt};
use rustc_hash::FxHashMap;

use super::Batches;
use super::comparison::Comparison;
use super::folding::{Part, add_up, fold};
use super::output::{Output, Q_VALUE, Shape, batch_ranges, floats, int32s, stacks, texts};
use crate::analysis::contexts::{Context, Contexts};
use crate::analysis::flame::{self, Means, Profile};
use crate::analysis::statistics::{Contrast, q_values};
use crate::load::{GroupKind, Input, Resources};
use crate::schema::Column;
use crate::schema::Type::{Float, Int32, Text, TextList};
use crate::spill::Measures;

type Row<const N: usize> = (Context, [Means; N]);

#[derive(Default)]
pub struct Folded {
    contexts: Contexts,
    /// Each context's comparison and q-value, if the query reads them.
    tests: FxHashMap<Context, (Contrast, f64)>,
}

const fn stack<const N: usize>() -> Output<Folded, Row<N>> {
    Output(
        Column::optional("stack", TextList, "The context's frames, root first."),
        |folded, rows| stacks(&folded.contexts, rows, |row| row.0),
    )
}

const fn frame<const N: usize>() -> Output<Folded, Row<N>> {
    Output(Column::optional("frame", Text, "The last of them."), |Folded { contexts, .. }, rows| {
        texts(rows, |row| contexts.innermost(row.0))
    })
}

const fn depth<const N: usize>() -> Output<Folded, Row<N>> {
    Output(Column::optional("depth", Int32, "0 for a root."), |Folded { contexts, .. }, rows| {
        int32s(rows, |row| Some(contexts.depth(row.0) as i32 - 1))
    })
}

pub const FLAME: &[Output<Folded, Row<1>>] = &[
    stack(),
    frame(),
    depth(),
    Output(
        Column::optional(
            "total_ns",
            Float,
            "Mean time per execution in the context and those below it.",
        ),
        |_, rows| floats(rows, |(_, [means])| Some(means.total)),
    ),
    Output(Column::optional("self_ns", Float, "The same, in the context itself."), |_, rows| {
        floats(rows, |(_, [means])| Some(means.own))
    }),
];

pub const DIFF: &[Output<Folded, Row<2>>] = &[
    stack(),
    frame(),
    depth(),
    Output(Column::optional("baseline_ns", Float, "Its `total_ns` in the baseline."), |_, rows| {
        floats(rows, |(_, [baseline, _])| Some(baseline.total))
    }),
    Output(Column::optional("target_ns", Float, "Its `total_ns` in the target."), |_, rows| {
        floats(rows, |(_, [_, target])| Some(target.total))
    }),
    Output(Column::optional("delta_ns", Float, "`target_ns - baseline_ns`."), |_, rows| {
        floats(rows, |(_, [baseline, target])| Some(target.total - baseline.total))
    }),
    Output(
        Column::optional("self_delta_ns", Float, "The same difference in `self_ns`."),
        |_, rows| floats(rows, |(_, [baseline, target])| Some(target.own - baseline.own)),
    ),
    Output(
        Column::optional(
            "ratio",
            Float,
            "`target_ns / baseline_ns`; null if only the target has it.",
        ),
        |_, rows| {
            floats(rows, |(_, [baseline, target])| {
                (baseline.total > 0.0).then(|| target.total / baseline.total)
            })
        },
    ),
    Output(
        Column::optional(
            "delta_low_ns",
            Float,
            "The lower end of the 95 % confidence interval of `delta_ns`.",
        ),
        |folded, rows| floats(rows, |row| Some(folded.tests.get(&row.0)?.0.interval?[0])),
    ),
    Output(Column::optional("delta_high_ns", Float, "Its upper end."), |folded, rows| {
        floats(rows, |row| Some(folded.tests.get(&row.0)?.0.interval?[1]))
    }),
    Output(Q_VALUE, |folded, rows| floats(rows, |row| Some(folded.tests.get(&row.0)?.1))),
];

pub async fn flame(input: Input, shape: Shape, resources: Resources) -> Result<Batches> {
    let (mut folded, mut profiles) = (Folded::default(), [Profile::default()]);
    if input.kind == GroupKind::Samples {
        (folded.contexts, profiles[0], _) = add_up(input, false, resources.reservation()).await?;
    } else {
        let shared = resources.clone();
        let mut parts = resources.measure(input.windows(&resources), move |window| {
            fold(window, None, false, shared.clone())
        });
        while let Some(part) = parts.try_next().await? {
            part.value.add_to(&mut folded.contexts, &mut profiles);
        }
    }
    Ok(batches(folded, &profiles, FLAME, shape, &resources))
}

pub async fn diff(inputs: [Input; 2], shape: Shape, resources: Resources) -> Result<Batches> {
    let (mut folded, mut profiles) = (Folded::default(), [Profile::default(), Profile::default()]);
    if inputs[0].kind == GroupKind::Samples {
        let shared = resources.clone();
        let mut sides = resources.in_parallel(stream::iter(inputs).map(Ok), move |input| {
            add_up(input, true, shared.reservation())
        });
        let before;
        (folded.contexts, profiles[0], before) = sides.try_next().await?.unwrap_or_default();
        let (contexts, target, after) = sides.try_next().await?.unwrap_or_default();
        if let Some((before, after)) = before.zip(after).filter(|(before, after)| before != after) {
            return datafusion::common::exec_err!(
                "flame_diff cannot compare the unit '{before}' with '{after}'; select one"
            );
        }
        profiles[1].merge(&target, &folded.contexts.adopt_all(&contexts));
        return Ok(batches(folded, &profiles, DIFF, shape, &resources));
    }
    let is_tested = ["delta_low_ns", "delta_high_ns", Q_VALUE.name]
        .into_iter()
        .any(|column| shape.wants(column));
    let mut totals = Measures::new(resources.spill_bytes());
    let keep = |part: Part| {
        let same = part.add_to(&mut folded.contexts, &mut profiles);
        Ok(same
            .into_iter()
            .zip(&part.totals)
            .try_for_each(|(context, values)| totals.extend(context.index(), values))?)
    };
    let measure = move |window, shares, resources| fold(window, Some(shares), is_tested, resources);
    let design =
        Comparison::new(inputs, &resources).await?.observe(&resources, measure, keep).await?.design;

    let mut tested = Vec::new();
    for context in folded.contexts.iter().filter(|_| is_tested) {
        let values = totals.values(context.index())?;
        tested.extend((!values.is_empty()).then(|| (context, design.contrast(&values))));
    }
    if design.is_stratified() {
        let (context, mix) = (folded.contexts.push_name(Context::EMPTY, "[mix]"), design.mix());
        for (profile, mean) in profiles.iter_mut().zip([mix.baseline, mix.target]) {
            profile.add(context, mean * profile.executions as f64);
        }
        tested.push((context, mix));
    }
    let q_values =
        q_values(&tested.iter().map(|(_, contrast)| contrast.p_value).collect::<Vec<_>>());
    folded.tests = tested
        .into_iter()
        .zip(q_values)
        .map(|((context, contrast), q_value)| (context, (contrast, q_value)))
        .collect();
    Ok(batches(folded, &profiles, DIFF, shape, &resources))
}

fn batches<const N: usize>(
    folded: Folded,
    profiles: &[Profile; N],
    outputs: &'static [Output<Folded, Row<N>>],
    shape: Shape,
    resources: &Resources,
) -> Batches {
    let rows = flame::rows(&folded.contexts, profiles);
    let has_stacks = usize::from(shape.wants("stack"));
    let ranges = batch_ranges(
        rows.iter().map(|row| has_stacks * folded.contexts.depth(row.0)),
        resources.batch_rows,
    );
    stream::iter(ranges).map(move |range| shape.batch(outputs, &folded, &rows[range])).boxed()
}
