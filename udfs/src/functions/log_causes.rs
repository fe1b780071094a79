//! `log_causes`

use std::cmp::Reverse;
use std::sync::Arc;

use datafusion::arrow::array::{ListBuilder, StringBuilder};
use datafusion::arrow::temporal_conversions::timestamp_ns_to_datetime;
use datafusion::common::{Result, exec_err};
use serde::{Deserialize, Serialize};

use super::Batches;
use super::output::{Output, Shape, flags, floats, int64s, rank, texts};
use crate::analysis::movers::{MIN_SLICES, Movement, Mover};
use crate::load::logs::{Counter, Template, count_lines, read_counters};
use crate::load::{Input, Resources};
use crate::schema::Column;
use crate::schema::Type::{Bool, Float, Int64, Text, TextList};

/// The ids of the templates that an analyst has judged.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Hash, Serialize, Deserialize)]
pub struct Marks {
    pub guilty: Vec<String>,
    pub harmless: Vec<String>,
}

/// In the order of their ranks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mark {
    Guilty,
    Unmarked,
    Harmless,
}

pub struct Row {
    recording: Arc<str>,
    unit: Option<String>,
    template: Template,
    mover: Mover,
    twin: Option<String>,
    mark: Mark,
}

impl Row {
    fn is_significant(&self) -> bool {
        self.mark == Mark::Guilty || (self.mark == Mark::Unmarked && self.mover.is_significant)
    }

    fn total(&self) -> f64 {
        self.mover.effect * self.template.occurrences as f64
    }
}

pub const OUTPUTS: &[Output<(), (i64, Row)>] = &[
    rank(),
    Output(Column::optional("recording", Text, "The counter's recording."), |_, rows| {
        texts(rows, |(_, row)| Some(&row.recording))
    }),
    Output(Column::optional("template_id", Text, "As in `logs`."), |_, rows| {
        texts(rows, |(_, row)| Some(&row.template.id))
    }),
    Output(Column::optional("template", Text, "As in `logs`."), |_, rows| {
        texts(rows, |(_, row)| Some(&row.template.text))
    }),
    Output(
        Column::optional(
            "kind",
            Text,
            "`leak` if the counter stays up, or `spike` if it comes down again.",
        ),
        |_, rows| {
            texts(rows, |(_, row)| {
                Some(if row.mover.movement == Movement::Leak { "leak" } else { "spike" })
            })
        },
    ),
    Output(
        Column::optional("effect", Float, "How much one occurrence raises the counter."),
        |_, rows| floats(rows, |(_, row)| Some(row.mover.effect)),
    ),
    Output(
        Column::optional(
            "confidence",
            Float,
            "From 0 to 1: how sure it is that there is an effect, and that it is this template's.",
        ),
        |_, rows| floats(rows, |(_, row)| Some(row.mover.confidence)),
    ),
    Output(
        Column::optional(
            "significant",
            Bool,
            "Whether it passes every check, or is marked `guilty`.",
        ),
        |_, rows| flags(rows, |(_, row)| Some(row.is_significant())),
    ),
    Output(Column::optional("example", Text, "The message of its first line."), |_, rows| {
        texts(rows, |(_, row)| Some(&row.template.examples.first()?.1))
    }),
    Output(Column::optional("examples", TextList, "Those of the first three."), |_, rows| {
        let mut lists = ListBuilder::new(StringBuilder::new());
        for (_, row) in rows {
            lists.append_value(row.template.examples.iter().map(|(_, message)| Some(message)));
        }
        Arc::new(lists.finish())
    }),
    Output(
        Column::optional("occurrences", Int64, "Its lines while the counter was read."),
        |_, rows| int64s(rows, |(_, row)| row.template.occurrences.try_into().ok()),
    ),
    Output(
        Column::optional("effect_error", Float, "The standard error of `effect`."),
        |_, rows| floats(rows, |(_, row)| Some(row.mover.error).filter(|error| error.is_finite())),
    ),
    Output(Column::optional("unit", Text, "The counter's unit."), |_, rows| {
        texts(rows, |(_, row)| row.unit.as_deref())
    }),
    Output(
        Column::optional(
            "twin",
            Text,
            "Another template that comes with it, and would explain the counter about as well.",
        ),
        |_, rows| texts(rows, |(_, row)| row.twin.as_deref()),
    ),
    Output(
        Column::optional("mark", Text, "`guilty` or `harmless`, if the arguments say so."),
        |_, rows| {
            texts(rows, |(_, row)| match row.mark {
                Mark::Guilty => Some("guilty"),
                Mark::Unmarked => None,
                Mark::Harmless => Some("harmless"),
            })
        },
    ),
];

pub async fn run(
    [counter, logs]: [Input; 2],
    marks: Marks,
    shape: Shape,
    resources: Resources,
) -> Result<Batches> {
    let memory = resources.reservation();
    let mut counters = read_counters(counter, &memory).await?;
    count_lines(logs, &mut counters, &memory).await?;
    let mut rows = Vec::new();
    for counter in counters {
        rows.extend(explain(counter, &marks)?.into_iter().flatten());
        tokio::task::yield_now().await;
    }
    if rows.is_empty() {
        return exec_err!(
            "log_causes has no log lines of a kind that comes three times or more; import the logs with the counters"
        );
    }
    let size = |row: &Row| if row.is_significant() { row.total() } else { row.mover.confidence };
    rows.sort_by(|a, b| {
        let class = |row: &Row| (row.mark, Reverse(row.is_significant()));
        class(a).cmp(&class(b)).then(size(b).total_cmp(&size(a)))
    });
    Ok(shape.ranked(OUTPUTS, (), rows))
}

fn range([first, last]: [i64; 2]) -> String {
    let time =
        |ts| timestamp_ns_to_datetime(ts).unwrap_or_default().format("%Y-%m-%d %H:%M:%S%.3f");
    format!("from {} to {} UTC", time(first), time(last))
}

/// `None` if it has no logs.
fn explain(mut counter: Counter, marks: &Marks) -> Result<Option<Vec<Row>>> {
    let tally = counter.take_tally();
    let Counter { recording, name, unit, readings, .. } = counter;
    let read =
        [readings.times.first(), readings.times.last()].map(|ts| ts.copied().unwrap_or_default());
    let logged = match tally.period {
        Some(period) => period,
        None if tally.untimed == 0 => return Ok(None),
        None => {
            return exec_err!(
                "the logs of {recording} have no time stamps that could be read; give their spelling with `--log-format`"
            );
        }
    };
    let ranges = format!("the logs run {}, and the counter {}", range(logged), range(read));
    if logged[1] < read[0] || read[1] < logged[0] {
        return exec_err!(
            "the logs and '{name}' of {recording} do not overlap in time: {ranges}; if one is in local time, give `--timezone`"
        );
    }
    let (templates, slices) = tally.into_slices(readings);
    if slices.len() < MIN_SLICES {
        return exec_err!(
            "'{name}' of {recording} has too few readings beside the logs, as it takes {}: {ranges}; record for longer",
            MIN_SLICES + 1
        );
    }
    let row = |(template, mover): (&Template, Mover)| Row {
        recording: Arc::clone(&recording),
        unit: unit.clone(),
        template: template.clone(),
        twin: mover.twin.map(|twin| templates[twin].text.clone()),
        mover,
        mark: match &template.id {
            id if marks.harmless.contains(id) => Mark::Harmless,
            id if marks.guilty.contains(id) => Mark::Guilty,
            _ => Mark::Unmarked,
        },
    };
    Ok(Some(templates.iter().zip(slices.movers()).map(row).collect()))
}
