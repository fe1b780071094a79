//! Time per calling context, for one group or for two side by side.

use super::contexts::{Context, Contexts};

/// The time that some executions spent in each context itself.
#[derive(Debug, Default)]
pub struct Profile {
    /// By [`Context::index`]. Whole nanoseconds, so that the order of adding does not matter.
    self_ns: Vec<i128>,
    pub executions: usize,
}

impl Profile {
    pub fn add(&mut self, context: Context, nanoseconds: i128) {
        if self.self_ns.len() <= context.index() {
            self.self_ns.resize(context.index() + 1, 0);
        }
        self.self_ns[context.index()] += nanoseconds;
    }

    fn self_ns(&self, context: Context) -> i128 {
        self.self_ns.get(context.index()).copied().unwrap_or(0)
    }

    /// Each context's time with that of the contexts below it.
    fn totals(&self, contexts: &Contexts) -> Self {
        let mut totals = Self { self_ns: self.self_ns.clone(), executions: self.executions };
        for context in contexts.iter().rev() {
            totals.add(contexts.parent(context), totals.self_ns(context));
        }
        totals
    }

    /// Adds a profile whose contexts are those of another tree.
    pub fn absorb(&mut self, contexts: &mut Contexts, other: &Self, others: &Contexts) {
        let totals = other.totals(others);
        let mut translated = vec![Context::EMPTY; others.len()];
        for context in others.iter().filter(|&context| totals.self_ns(context) > 0) {
            let parent = translated[others.parent(context).index()];
            let same = contexts.push_name(parent, others.innermost(context).unwrap_or_default());
            translated[context.index()] = same;
            self.add(same, other.self_ns(context));
        }
        self.executions += other.executions;
    }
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
    let mut children = vec![Vec::new(); contexts.len()];
    for context in contexts.iter() {
        children[contexts.parent(context).index()].push(context);
    }
    let totals = profiles.each_ref().map(|profile| profile.totals(contexts));
    let mut rows = Vec::with_capacity(contexts.len());
    let mut open = vec![Context::EMPTY];
    while let Some(context) = open.pop() {
        let mut below = std::mem::take(&mut children[context.index()]);
        below.sort_by_key(|&child| std::cmp::Reverse(contexts.innermost(child)));
        open.extend(below);
        let mean =
            |profile: &Profile| profile.self_ns(context) as f64 / profile.executions.max(1) as f64;
        if context != Context::EMPTY {
            let means = |at| Means { total: mean(&totals[at]), own: mean(&profiles[at]) };
            rows.push((context, std::array::from_fn(means)));
        }
    }
    rows
}
