//! `why`: chooses two groups, explains their difference, and says how far to trust the answer.

mod counter;
mod groups;
mod statements;
mod table;
mod text;

use std::collections::BTreeMap;

use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::rows::Rows;
pub(crate) use counter::Suspect;
pub use counter::{CounterDiagnosis, CounterQuestion};
pub(crate) use groups::{Choice, Groups, literal};
pub(crate) use table::Table;
use text::{MAX_CAUSES_SHOWN, quoted};

/// As the column to match by, it says to match by none.
const NO_COLUMN: &str = "none";

/// A measure of a group's durations.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Metric {
    /// The mean.
    #[default]
    Mean,
    /// The median.
    P50,
    /// The 99th percentile.
    P99,
}

impl Metric {
    fn name(self) -> &'static str {
        match self {
            Self::Mean => "mean",
            Self::P50 => "p50",
            Self::P99 => "p99",
        }
    }
}

/// What [`Engine::why`] is asked. By default two recordings are the baseline and the target, in
/// order, and one is split into its usual and its slow requests.
#[derive(Debug, Clone, Default)]
pub struct Question {
    baseline: Option<String>,
    target: Option<String>,
    by: Option<String>,
    gate: Option<(Metric, f64)>,
}

impl Question {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// A condition on `requests`, or a query that gives any group. Alone, it is compared with all
    /// other requests.
    pub fn baseline(mut self, sql: impl Into<String>) -> Self {
        self.baseline = Some(sql.into());
        self
    }

    /// The same for the group that is thought to be slower.
    pub fn target(mut self, sql: impl Into<String>) -> Self {
        self.target = Some(sql.into());
        self
    }

    /// Compares like with like by this column, or with `none` by none, in place of `operation`.
    pub fn by(mut self, column: impl Into<String>) -> Self {
        self.by = Some(column.into());
        self
    }

    /// Also asks whether `metric` is, with 95 % confidence, more than `limit` higher in the target:
    /// 0.05 is 5 %. It needs given groups, or two recordings.
    pub fn fail_over(mut self, metric: Metric, limit: f64) -> Self {
        self.gate = Some((metric, limit));
        self
    }
}

/// The answer of [`Engine::why`]. It displays as a few paragraphs of plain text, which hold names
/// from the trace as they are.
#[derive(Debug)]
pub struct Diagnosis {
    pub(crate) groups: Groups,
    sql: String,
    pub(crate) causes: Table,
    /// By the rows of `causes`.
    statements: BTreeMap<usize, String>,
    /// With the row of `latency_diff`.
    gate: Option<(Metric, f64, Table)>,
    quality: Table,
}

impl Diagnosis {
    /// The rows of `explain_diff`.
    pub fn rows(&self) -> Rows {
        Rows::of_batch(self.causes.0.clone())
    }

    /// The query that gives those rows.
    pub fn sql(&self) -> &str {
        &self.sql
    }

    /// The query of `flame_diff` for the same groups.
    pub fn flame_diff_sql(&self) -> String {
        self.groups.compare("flame_diff", "")
    }

    /// Whether the limit of [`Question::fail_over`] is exceeded.
    pub fn is_over_limit(&self) -> bool {
        self.gate
            .as_ref()
            .is_some_and(|(_, limit, change)| change.number("ratio_low", 0) > Some(1.0 + limit))
    }
}

impl Engine {
    /// Says why one group of requests is slower than another.
    pub async fn why(&self, question: &Question) -> Result<Diagnosis> {
        const QUALITY: &str = "
            SELECT (SELECT sum(count) FROM diagnostics WHERE code = 'lost_events') AS lost_events,
                   (SELECT count(*) FROM diagnostics WHERE code = 'unaligned_clocks') AS unaligned,
                   (SELECT max(clock_error_ns) FROM hosts) AS clock_error_ns,
                   (SELECT count(*) FROM threads) AS threads";
        let groups = Groups::choose(self, question).await?;
        let is_split = matches!(groups.choice, Choice::Split(_));
        if is_split && question.gate.is_some() {
            return Err(Error::Query("`--fail-over` needs two recordings, or `--baseline` or `--target`: the slow requests of one recording are always slower than its others".into()));
        }
        let sql = groups.compare("explain_diff", if is_split { ", split => true" } else { "" });
        let causes = match Table::of(self, &sql).await {
            Err(_)
                if is_split
                    && Table::of(
                        self,
                        &format!("{} SELECT 1 FROM target LIMIT 1", groups.with()),
                    )
                    .await?
                    .is_empty() =>
            {
                return Err(Error::Query(format!(
                    "there are too few {} of any one kind to tell slow ones from usual ones, which takes ten that differ; record more, or give `--baseline` and `--target`",
                    groups.noun
                )));
            }
            causes => causes?,
        };
        let mut gate = None;
        if let Some((metric, limit)) = question.gate {
            let sql = groups.compare("latency_diff", &format!(", metric => '{}'", metric.name()));
            gate = Some((metric, limit, Table::of(self, &sql).await?));
        }
        let mut statements = BTreeMap::new();
        for row in causes
            .rows()
            .filter(|&row| causes.number("significant", row) == Some(1.0))
            .take(MAX_CAUSES_SHOWN)
        {
            statements.extend(
                statements::behind(self, &groups, &causes, row).await?.map(|text| (row, text)),
            );
        }
        Ok(Diagnosis {
            groups,
            sql,
            causes,
            statements,
            gate,
            quality: Table::of(self, QUALITY).await?,
        })
    }
}
