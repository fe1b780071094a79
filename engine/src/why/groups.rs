//! Chooses the two groups that `why` compares, as SQL.

use super::{Question, Table};
use crate::engine::Engine;
use crate::error::{Error, Result};

/// Ends with `loops`: each turn of the threads that wake at a steady pace, from the wake-up to the
/// next sleep. If some take longer than their period, only those threads count.
const LOOPS: &str = include_str!("loops.sql");

#[derive(Debug)]
pub enum Choice {
    Given,
    Recordings([String; 2]),
    Split(String),
}

#[derive(Debug)]
pub struct Groups {
    pub choice: Choice,
    /// What each row is, in the plural.
    pub noun: &'static str,
    /// The common table expressions that the sides need, each with its comma.
    pub prelude: String,
    /// The queries of the baseline and the target.
    pub sides: [String; 2],
    pub by: Option<String>,
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn by_argument(by: Option<&str>) -> String {
    by.map(|column| format!(", by => {}", literal(column))).unwrap_or_default()
}

fn is_query(text: &str) -> bool {
    let start = text.trim_start_matches(|c: char| c == '(' || c.is_whitespace());
    let word = start.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
    ["select", "with", "from", "values"].iter().any(|keyword| word.eq_ignore_ascii_case(keyword))
}

/// The SQL of a group that was given, or without `is_wanted` of all other requests.
fn given(text: &str, is_wanted: bool) -> String {
    // A line of its own keeps a comment at the end from swallowing what follows.
    let text = format!(
        "{}{}",
        text.trim().trim_end_matches(';'),
        if text.contains("--") { "\n" } else { "" }
    );
    match (is_query(&text), is_wanted) {
        (true, true) => text,
        (true, false) => {
            format!(
                "SELECT * FROM requests WHERE trace_id NOT IN (SELECT trace_id FROM ({text}) WHERE trace_id IS NOT NULL)"
            )
        }
        (false, true) => format!("SELECT * FROM requests WHERE {text}"),
        (false, false) => format!("SELECT * FROM requests WHERE ({text}) IS NOT TRUE"),
    }
}

impl Groups {
    pub async fn choose(engine: &Engine, question: &Question) -> Result<Self> {
        let sides = match (question.baseline.as_deref(), question.target.as_deref()) {
            (None, None) => return Self::of_recordings(engine, question).await,
            (Some(baseline), Some(target)) => [given(baseline, true), given(target, true)],
            (Some(baseline), None) => [given(baseline, true), given(baseline, false)],
            (None, Some(target)) => [given(target, false), given(target, true)],
        };
        let are_queries =
            [&question.baseline, &question.target].into_iter().flatten().any(|text| is_query(text));
        Self::new(Choice::Given, if are_queries { "executions" } else { "requests" }, "", sides)
            .match_by(engine, question)
            .await
    }

    fn new(choice: Choice, noun: &'static str, prelude: &str, sides: [String; 2]) -> Self {
        Self { choice, noun, prelude: prelude.into(), sides, by: None }
    }

    /// The clause that defines `baseline` and `target`.
    pub fn with(&self) -> String {
        let [baseline, target] = &self.sides;
        format!("WITH {}baseline AS ({baseline}),\n     target AS ({target})", self.prelude)
    }

    /// The query of both sides together.
    pub fn both(&self) -> String {
        match (&self.choice, &self.sides) {
            (Choice::Split(_), _) => "SELECT * FROM split".into(),
            (_, [baseline, target]) => {
                format!("SELECT * FROM ({baseline}) UNION ALL BY NAME SELECT * FROM ({target})")
            }
        }
    }

    /// The column that says which rows are alike, as an expression of text.
    pub fn stratum(&self) -> Option<String> {
        self.by.as_ref().map(|by| format!("\"{}\"::text", by.replace('"', "\"\"")))
    }

    async fn of_recordings(engine: &Engine, question: &Question) -> Result<Self> {
        let has_spans = engine.recordings().iter().any(|recording| recording.span_count > 0);
        let (noun, before, all) = match has_spans {
            true => ("requests", String::new(), "SELECT * FROM requests WHERE NOT unfinished"),
            false => {
                ("turns of periodic loops", format!("{LOOPS},\n"), "SELECT * FROM loops WHERE true")
            }
        };
        if !has_spans
            && engine.recordings().iter().any(|it| it.reading_count > 0 && it.event_count == 0)
        {
            let names = super::counter::names(engine).await?;
            return Err(Error::Query(format!(
                "there are counters and no spans; choose one to explain with `--counter`: {}",
                super::counter::listed(&names)
            )));
        }
        if !has_spans
            && Table::of(engine, &format!("WITH {LOOPS} SELECT 1 FROM loops LIMIT 1"))
                .await?
                .is_empty()
        {
            return Err(Error::Query("there are no spans and no periodic loops to compare; give `--baseline` and `--target` queries over `executions(begin, end)` or `calls`, or compare samples with `flame_diff`".into()));
        }
        match engine.recordings() {
            [only] => {
                let by = Some(question.by.as_deref().unwrap_or("operation"))
                    .filter(|by| *by != super::NO_COLUMN);
                let argument = by_argument(by);
                let before = format!(
                    "{before}split AS (SELECT * FROM split_slow(({all}){argument})),\n     "
                );
                let sides = ["NOT is_slow", "is_slow"]
                    .map(|side| format!("SELECT * FROM split WHERE {side}"));
                Ok(Self {
                    by: by.map(str::to_owned),
                    ..Self::new(Choice::Split(only.name.clone()), noun, &before, sides)
                })
            }
            [first, second] => {
                let names = [first, second].map(|recording| recording.name.clone());
                let sides =
                    names.each_ref().map(|name| format!("{all} AND recording = {}", literal(name)));
                Self::new(Choice::Recordings(names), noun, &before, sides)
                    .match_by(engine, question)
                    .await
            }
            all => Err(Error::Query(format!(
                "{} recordings are open; choose the groups, as in `--baseline \"recording = 'a'\" --target \"recording = 'b'\"`",
                all.len()
            ))),
        }
    }

    /// By the column that was asked for, else by `operation` if the groups have one in common.
    async fn match_by(mut self, engine: &Engine, question: &Question) -> Result<Self> {
        self.by = match question.by.as_deref() {
            Some(by) => Some(by.to_owned()).filter(|by| by != super::NO_COLUMN),
            None => {
                let common = format!(
                    "{} SELECT operation FROM baseline INTERSECT SELECT operation FROM target",
                    self.with()
                );
                // Any other fault of the SQL shows when the groups are compared.
                Table::of(engine, &common)
                    .await
                    .is_ok_and(|common| !common.is_empty())
                    .then(|| "operation".to_owned())
            }
        };
        Ok(self)
    }

    /// A query of a comparison of the groups. `options` are further arguments, each after a comma.
    pub fn compare(&self, function: &str, options: &str) -> String {
        let by = by_argument(self.by.as_deref());
        format!("{}\nSELECT * FROM {function}(baseline, target{by}{options})", self.with())
    }
}
