//! What the functions that compare two groups share.

use std::sync::Arc;

use datafusion::common::{Result, exec_err};
use futures::TryStreamExt;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::analysis::statistics::{Design, Member, Share, Side};
use crate::load::{Group, Input, Keys, Resources, Window};

/// Two groups as one, with the baseline's rows first.
pub struct Comparison {
    both: Group,
    baseline_rows: usize,
}

pub struct Observed {
    pub design: Design,
    pub keys: Arc<Keys>,
    /// By the numbers that the design has for them.
    pub recordings: Vec<Arc<str>>,
}

impl Comparison {
    pub async fn new(inputs: [Input; 2], resources: &Resources) -> Result<Self> {
        let (mut both, mut baseline_rows) = (Group::new(resources), 0);
        for mut input in inputs {
            baseline_rows = both.rows;
            if both.read(&mut input).await? == 0 {
                return Err(input.empty_error());
            }
        }
        Ok(Self { both, baseline_rows })
    }

    /// Runs `measure` on each window, with the shares of its executions, on every core, and gives
    /// `take` the results in order.
    pub async fn observe<T, F>(
        mut self,
        resources: &Resources,
        measure: impl Fn(Window, Vec<Share>, Resources) -> F + Send + 'static,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<Observed>
    where
        T: Serialize + DeserializeOwned + Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let side = |row| if row < self.baseline_rows { Side::Baseline } else { Side::Target };
        let strata = std::mem::take(&mut self.both.strata).into_iter().enumerate();
        let members = strata.map(|(row, stratum)| Member {
            side: side(row),
            stratum,
            recording: 0,
            duration_ns: 0,
        });
        let (memory, planned) = (resources.reservation(), Design::new(members.collect()));
        if !planned.has_common_stratum() {
            return exec_err!(
                "no value of `by` is in both groups, so there is nothing alike to compare; choose another column, or none"
            );
        }
        memory.try_grow(size_of_val(&*planned.members))?;
        let planned = Arc::new(Mutex::new(planned));
        let ((windows, keys), shared, weights) =
            (self.both.windows(resources), resources.clone(), Arc::clone(&planned));
        let mut measured = resources.measure(windows, move |window| {
            let design = weights.lock();
            let shares =
                window.executions().iter().map(|execution| design.share(execution.row)).collect();
            measure(window, shares, shared.clone())
        });
        let mut recordings = Vec::new();
        while let Some(found) = measured.try_next().await? {
            let name = &found.recording;
            let recording =
                recordings.iter().rposition(|known| known == name).unwrap_or_else(|| {
                    recordings.push(Arc::clone(name));
                    recordings.len() - 1
                });
            let members = &mut planned.lock().members;
            for (row, duration_ns) in found.executions {
                members[row] = Member { recording: recording as u32, duration_ns, ..members[row] };
            }
            take(found.value)?;
        }
        let members = std::mem::take(&mut planned.lock().members);
        Ok(Observed { design: Design::new(members), keys, recordings })
    }
}
