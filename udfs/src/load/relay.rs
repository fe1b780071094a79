//! Shares a call among processes. Each is given the whole group and measures its own part of it.
//! One more then runs the function on what they found.

use std::sync::Arc;

use datafusion::common::{DataFusionError, Result};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::resolve::Windows;
use super::{Execution, Resources, Window};

/// Each process that shares a recording loads its spans, which fewer executions would not repay.
const MIN_SHARED_EXECUTIONS: usize = 64;

/// What was found in each window, serialised, in order.
pub type Findings = Arc<Mutex<Vec<Vec<u8>>>>;

#[derive(Clone)]
pub enum Role {
    Whole,
    /// Fills the findings.
    Part(Part, Findings),
    /// Takes the findings of all the parts in place of measuring.
    Merge(Findings),
}

/// Ends a part's run of a function when the rest is for the merge to do.
#[derive(Debug, thiserror::Error)]
#[error("the part is measured")]
pub struct HandedOver;

/// One of `count` consecutive shares.
#[derive(Debug, Clone, Copy)]
pub struct Part {
    pub index: usize,
    pub count: usize,
}

impl Part {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// Its units, each with its share of that. Units are shared only if there are more parts.
    pub(super) fn share_of<T>(
        self,
        units: Vec<T>,
        executions: impl Fn(&T) -> usize,
    ) -> impl Iterator<Item = (T, Self)> {
        let total = units.len();
        units.into_iter().enumerate().filter_map(move |(at, unit)| {
            let [first, next] = [at, at + 1].map(|at| at * self.count / total);
            let count = (next - first).min(executions(&unit) / MIN_SHARED_EXECUTIONS).max(1);
            let index = self.index.checked_sub(first).filter(|&index| index < count)?;
            Some((unit, Self { index, count }))
        })
    }

    pub(super) fn keep<T>(self, items: &mut Vec<T>) {
        let [start, end] = [self.index, self.index + 1].map(|at| at * items.len() / self.count);
        items.truncate(end);
        items.drain(..start);
    }
}

#[derive(Serialize, Deserialize)]
pub struct Finding<T> {
    pub recording: Arc<str>,
    /// The row and the duration of each of the window's executions.
    pub executions: Vec<(usize, i64)>,
    pub value: T,
}

fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

impl Resources {
    pub fn in_role(self, role: Role) -> Self {
        // A cluster counts one core for each part.
        Self { role, parallelism: 1, ..self }
    }

    /// Runs `work` on each window, here or in the other processes. A function may call it once.
    pub fn measure<T, F>(
        &self,
        windows: Windows,
        work: impl Fn(Window) -> F + Send + 'static,
    ) -> BoxStream<'static, Result<Finding<T>>>
    where
        T: Serialize + DeserializeOwned + Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let found = self.in_parallel(windows, move |window| {
            let name = |execution: &Execution| {
                (execution.row, execution.subject.period(&window.recording.forest).duration())
            };
            let executions = window.executions().iter().map(name).collect();
            let recording = Arc::clone(&window.recording.name);
            work(window).map_ok(|value| Finding { recording, executions, value })
        });
        match self.role.clone() {
            Role::Whole => found,
            Role::Part(_, findings) => {
                let sent = found.try_for_each(move |finding| {
                    let bytes = postcard::to_stdvec(&finding).map_err(external);
                    std::future::ready(bytes.map(|bytes| findings.lock().push(bytes)))
                });
                stream::once(sent.and_then(async |()| Err(external(HandedOver)))).boxed()
            }
            Role::Merge(findings) => stream::iter(std::mem::take(&mut *findings.lock()))
                .map(|bytes| postcard::from_bytes(&bytes).map_err(external))
                .boxed(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn the_parts_in_order_are_the_whole(sizes in prop::collection::vec(0..700_usize, 0..12), count in 1..20_usize) {
            let units: Vec<Vec<_>> = sizes.iter().enumerate().map(|(unit, &size)| (0..size).map(|at| (unit, at)).collect()).collect();
            let mut joined = Vec::new();
            for index in 0..count {
                for (mut unit, share) in (Part { index, count }).share_of(units.clone(), Vec::len) {
                    share.keep(&mut unit);
                    joined.extend(unit);
                }
            }
            prop_assert_eq!(joined, units.concat());
        }
    }
}
