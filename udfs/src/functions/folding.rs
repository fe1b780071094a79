//! Sums paths, or samples, by their stacks.

use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::analysis::contexts::{Context, Contexts};
use crate::analysis::flame::{self, Profile};
use crate::analysis::statistics::{Share, Values};
use crate::load::{Columns, Input, KEY_COLUMNS, Needs, Resources, Window};

/// About what a context takes, with its times and its row.
const CONTEXT_BYTES: usize = 96;

/// Samples count as one execution, so that their weights are sums and not means. It returns their unit too.
pub async fn add_up(
    mut input: Input,
    is_compared: bool,
    memory: MemoryReservation,
) -> Result<(Contexts, Profile, Option<String>)> {
    let [.., stack, weight, unit] = KEY_COLUMNS.map(|key| key.0);
    let (mut contexts, mut profile, mut first_unit) =
        (Contexts::default(), Profile::default(), None);
    while let Some(batch) = input.next().await? {
        let columns = Columns(&batch);
        for unit in columns.text(unit)?.iter().flatten() {
            let first = first_unit.get_or_insert_with(|| unit.to_owned());
            if first != unit {
                return Err(
                    input.error(format!("mixes the units '{first}' and '{unit}'; select one"))
                );
            }
        }
        let (stacks, weights) = (columns.stacks(stack, &mut contexts)?, columns.int64(weight)?);
        for (stack, &weight) in stacks.into_iter().zip(weights.values()) {
            let context = if stack == Context::EMPTY {
                contexts.push_name(stack, "[unknown]")
            } else {
                stack
            };
            profile.add(context, weight as f64);
            profile.executions = 1;
        }
        memory.try_resize(contexts.len() * CONTEXT_BYTES)?;
    }
    if is_compared && profile.executions == 0 {
        Err(input.empty_error())
    } else {
        Ok((contexts, profile, first_unit))
    }
}

/// The executions of one window.
#[derive(Serialize, Deserialize)]
pub struct Part {
    contexts: Contexts,
    sides: [Profile; 2],
    /// By context: each execution's time in it and below it.
    pub totals: Vec<Values>,
}

impl Part {
    /// Returns what each of its contexts is in `contexts`.
    pub fn add_to(&self, contexts: &mut Contexts, profiles: &mut [Profile]) -> Vec<Context> {
        let same = contexts.adopt_all(&self.contexts);
        profiles
            .iter_mut()
            .zip(&self.sides)
            .for_each(|(profile, added)| profile.merge(added, &same));
        same
    }
}

/// Without `shares`, all executions are on the first side.
pub async fn fold(
    window: Window,
    shares: Option<Vec<Share>>,
    wants_totals: bool,
    resources: Resources,
) -> Result<Part> {
    let mut kernel = window.load(&resources, Needs::Paths).await?;
    let mut walker = kernel.walker(&window.recording);
    let (mut sides, mut totals) = (<[Profile; 2]>::default(), Vec::new());
    for (at, execution) in window.executions().iter().enumerate() {
        let (side, weight) = shares
            .as_ref()
            .map_or((0, 1.0), |shares| (shares[at].side as usize, shares[at].weight));
        let mut own: FxHashMap<_, f64> = FxHashMap::default();
        for (period, step) in walker.walk(execution.subject) {
            *own.entry(step.stack).or_default() += period.duration() as f64;
        }
        own.iter().for_each(|(&context, time)| sides[side].add(context, weight * time));
        sides[side].executions += 1;
        if wants_totals {
            totals.resize(walker.contexts.len(), Values::new());
            flame::totals(walker.contexts, own).into_iter().for_each(|(context, time)| {
                totals[context.index()].push((execution.row as u32, time))
            });
        }
        tokio::task::consume_budget().await;
    }
    Ok(Part { contexts: kernel.contexts, sides, totals })
}
