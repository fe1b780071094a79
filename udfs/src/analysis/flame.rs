//! Time per calling context, for one group or for two side by side.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::contexts::{Context, Contexts};

/// The time that some executions spent in each context itself.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Profile {
    /// By [`Context::index`].
    self_ns: Vec<Option<f64>>,
    pub executions: usize,
}

impl Profile {
    pub fn add(&mut self, context: Context, nanoseconds: f64) {
        if self.self_ns.len() <= context.index() {
            self.self_ns.resize(context.index() + 1, None);
        }
        *self.self_ns[context.index()].get_or_insert(0.0) += nanoseconds;
    }

    /// `same` says what each of the other's contexts is here.
    pub fn merge(&mut self, other: &Self, same: &[Context]) {
        same.iter()
            .zip(&other.self_ns)
            .filter_map(|(&context, &time)| Some((context, time?)))
            .for_each(|(context, time)| self.add(context, time));
        self.executions += other.executions;
    }

    fn self_ns(&self, context: Context) -> f64 {
        self.self_ns.get(context.index()).copied().flatten().unwrap_or(0.0)
    }

    fn is_seen(&self, context: Context) -> bool {
        self.self_ns.get(context.index()).is_some_and(Option::is_some)
    }

    /// Each context's time with that of the contexts below it.
    fn totals(&self, contexts: &Contexts) -> Self {
        let mut totals = Self { self_ns: self.self_ns.clone(), executions: self.executions };
        for context in contexts.iter().rev() {
            if totals.is_seen(context) {
                totals.add(contexts.parent(context), totals.self_ns(context));
            }
        }
        totals
    }
}

/// From one execution's own times to its totals, for those contexts and all around them.
pub fn totals(
    contexts: &Contexts,
    own: impl IntoIterator<Item = (Context, f64)>,
) -> Vec<(Context, f64)> {
    let mut pending: BTreeMap<_, _> = own.into_iter().collect();
    let mut totals = Vec::with_capacity(2 * pending.len());
    // A context comes after its parent, so the last has all its time.
    while let Some((context, time)) =
        pending.pop_last().filter(|(context, _)| *context != Context::EMPTY)
    {
        *pending.entry(contexts.parent(context)).or_default() += time;
        totals.push((context, time));
    }
    totals
}

/// Nanoseconds per execution.
#[derive(Debug, Clone, Copy, Default)]
pub struct Means {
    pub total: f64,
    pub own: f64,
}

/// Every context with its means in each profile: parents first, siblings by name.
pub fn rows<const N: usize>(
    contexts: &Contexts,
    profiles: &[Profile; N],
) -> Vec<(Context, [Means; N])> {
    // Grouped by parent, and within a group the last name first.
    let (mut children, ranks) = (Vec::from_iter(contexts.iter()), contexts.ranks());
    children.sort_by_cached_key(|&child| (contexts.parent(child), std::cmp::Reverse(ranks(child))));
    let mut first_child = vec![0; contexts.len() + 1];
    children.iter().for_each(|&child| first_child[contexts.parent(child).index() + 1] += 1);
    (1..first_child.len()).for_each(|at| first_child[at] += first_child[at - 1]);

    let totals = profiles.each_ref().map(|profile| profile.totals(contexts));
    let mut rows = Vec::with_capacity(contexts.len());
    let mut open = vec![Context::EMPTY];
    while let Some(context) = open.pop() {
        let is_timed = |child: &&Context| totals.iter().any(|totals| totals.is_seen(**child));
        open.extend(
            children[first_child[context.index()]..first_child[context.index() + 1]]
                .iter()
                .filter(is_timed),
        );
        let mean = |profile: &Profile| profile.self_ns(context) / profile.executions.max(1) as f64;
        if context != Context::EMPTY {
            let means = |at| Means { total: mean(&totals[at]), own: mean(&profiles[at]) };
            rows.push((context, std::array::from_fn(means)));
        }
    }
    rows
}
