//! The report on a counter: its plot, with the guilty events marked. It has no script.

use chrono::DateTime;

use crate::engine::Engine;
use crate::error::Result;
use crate::export::page::{self, escape};
use crate::why::{CounterDiagnosis, Suspect, Table, literal};

const STYLE: &str =
    concat!(include_str!("../../web/report.css"), include_str!("../../web/counter.css"));
const COLOURS: [&str; 5] = ["#d9453d", "#e08a00", "#8e44ad", "#1e8e5a", "#7a5230"];
const MAX_RECORDINGS: usize = 8;
const MAX_OTHERS: usize = 5;
/// The plot, in pixels.
const WIDTH: usize = 1100;
const HEIGHT: usize = 280;
const LEFT: usize = 80;
const LANE: usize = 20;

struct Plot {
    period: [i64; 2],
    /// For each column of pixels that has readings, the least and the greatest.
    columns: Vec<(usize, [f64; 2])>,
    /// For each suspect, the columns in which it occurs.
    marks: Vec<Vec<i64>>,
}

impl Engine {
    /// One HTML page that needs no other file: the answer, and the counter with the guilty events marked.
    pub async fn counter_report(&self, diagnosis: &CounterDiagnosis) -> Result<String> {
        let (guilty, others): (Vec<_>, Vec<_>) =
            diagnosis.suspects().partition(|it| it.is_significant);
        let (name, mut recordings) = (diagnosis.counter(), Vec::new());
        for suspect in guilty.iter().chain(&others) {
            if recordings.len() < MAX_RECORDINGS && !recordings.contains(&&suspect.recording) {
                recordings.push(&suspect.recording);
            }
        }
        let title = match guilty.len() {
            0 => diagnosis.headline(),
            1 => format!("One logged event moves {name}"),
            count => format!("{count} logged events move {name}"),
        };
        let mut body = format!(
            "<h1>{}</h1>\n<p class=\"faint\">{}</p>\n",
            escape(&title),
            escape(&diagnosis.tested())
        );
        for recording in &recordings {
            let own: Vec<_> = guilty.iter().filter(|it| it.recording == **recording).collect();
            let plot =
                Plot::of(self, name, recording, &own[..own.len().min(COLOURS.len())]).await?;
            if recordings.len() > 1 {
                body += &format!("<h2>{}</h2>\n", escape(recording));
            }
            body += &(plot.svg(diagnosis)
                + &list(
                    "guilty",
                    own.into_iter().zip(COLOURS.into_iter().chain(std::iter::repeat("#666"))),
                ));
        }
        let others = Vec::from_iter(others.iter().filter(|it| it.is_plausible).take(MAX_OTHERS));
        if !others.is_empty() {
            body += "<h2>Not significant</h2>\n<p class=\"faint\">The next in rank, which chance, warming up or another event explains.</p>\n";
            body += &list("others", others.into_iter().map(|it| (it, "#bbb")));
        }
        body += &format!("<h2>The same in SQL</h2>\n<pre>{};</pre>\n", escape(diagnosis.sql()));
        Ok(page::html("What moves the counter", STYLE, &body))
    }
}

fn list<'a>(class: &str, suspects: impl Iterator<Item = (&'a Suspect, &'a str)>) -> String {
    let item = |(suspect, colour): (&Suspect, _)| {
        let [verdict, template, example, id] =
            [&suspect.verdict, &suspect.template, &suspect.example, &suspect.id]
                .map(|text| escape(text));
        let twin = suspect
            .twin
            .as_ref()
            .map(|twin| format!("<br>Or this, which comes with it: {}", escape(twin)))
            .unwrap_or_default();
        format!(
            "<li style=\"--colour: {colour}\"><b>{verdict}</b><code>{template}</code><span class=\"faint\">For example: {example}{twin}<br>Its template_id is {id}.</span></li>\n"
        )
    };
    format!("<ol class=\"suspects {class}\">\n{}</ol>\n", suspects.map(item).collect::<String>())
}

impl Plot {
    async fn of(
        engine: &Engine,
        name: &str,
        recording: &str,
        suspects: &[&Suspect],
    ) -> Result<Self> {
        let (name, recording) = (literal(name), literal(recording));
        let readings = format!("FROM counters WHERE name = {name} AND recording = {recording}");
        let period =
            Table::of(engine, &format!("SELECT min(ts) AS first, max(ts) AS last {readings}"))
                .await?;
        let [first, last] = ["first", "last"]
            .map(|end| period.integers(end).and_then(|it| it.iter().next()?).unwrap_or(0));
        let x = format!(
            "((ts::double - ({first})) * {WIDTH} / {})::bigint",
            last.abs_diff(first).max(1)
        );
        // As `log_causes` does, this sums the series at their latest values.
        let series = "PARTITION BY host, pid, array_to_string(array_concat(map_keys(labels), map_values(labels)), ',') ORDER BY ts";
        let levels = format!(
            "WITH steps AS (SELECT ts, value, lag(value) OVER ({series}) AS before {readings}),
                  instants AS (SELECT ts, sum(coalesce(value - before, 0)) AS step, sum(CASE WHEN before IS NULL THEN value ELSE 0 END) AS start FROM steps GROUP BY ts),
                  levels AS (SELECT {x} AS x, sum(start) OVER () + sum(step) OVER (ORDER BY ts) AS level FROM instants)
             SELECT x, min(level) AS low, max(level) AS high FROM levels GROUP BY x ORDER BY x"
        );
        let levels = Table::of(engine, &levels).await?;
        let column = |row| {
            Some((
                levels.number("x", row)? as usize,
                [levels.number("low", row)?, levels.number("high", row)?],
            ))
        };
        let mut marks = Vec::new();
        for suspect in suspects {
            let sql = format!(
                "SELECT DISTINCT {x} AS x FROM logs WHERE template_id = {} AND ts BETWEEN {first} AND {last}
                 AND (recording = {recording} OR recording NOT IN (SELECT recording FROM counters WHERE name = {name})) ORDER BY x",
                literal(&suspect.id)
            );
            marks.push(
                Table::of(engine, &sql).await?.integers("x").iter().flatten().flatten().collect(),
            );
        }
        Ok(Self {
            period: [first, last],
            columns: levels.rows().filter_map(column).collect(),
            marks,
        })
    }

    fn svg(&self, diagnosis: &CounterDiagnosis) -> String {
        // The climb of a start-up would flatten all that follows.
        let levels =
            || self.columns.iter().skip(self.columns.len() / 50).flat_map(|(_, levels)| *levels);
        let (low, high) =
            (levels().reduce(f64::min).unwrap_or(0.0), levels().reduce(f64::max).unwrap_or(0.0));
        let y = |level: f64| {
            HEIGHT as f64
                * (1.0 - (level.max(low).min(high) - low) / (high - low).max(f64::MIN_POSITIVE))
        };
        let (bottom, mut svg) = (HEIGHT + 28 + LANE * self.marks.len(), String::new());
        for quarter in 0..=4 {
            let share = f64::from(quarter) / 4.0;
            let level = escape(&diagnosis.amount(low + (high - low) * share));
            let at = HEIGHT as f64 * (1.0 - share);
            svg += &format!(
                "<path class=\"grid\" d=\"M0 {at}H{WIDTH}\"/><text x=\"-8\" y=\"{}\" text-anchor=\"end\">{level}</text>\n",
                at + 4.0
            );
            let time =
                DateTime::from_timestamp_nanos(self.period[0].saturating_add(
                    (self.period[1].abs_diff(self.period[0]) as f64 * share) as i64,
                ));
            let anchor = ["start", "middle", "middle", "middle", "end"][quarter as usize];
            svg += &format!(
                "<text x=\"{}\" y=\"{}\" text-anchor=\"{anchor}\">{} UTC</text>\n",
                WIDTH as f64 * share,
                HEIGHT + 18,
                time.naive_utc().format("%Y-%m-%d %H:%M:%S")
            );
        }
        for (lane, (marks, colour)) in self.marks.iter().zip(COLOURS).enumerate() {
            let strokes = |top: usize, length: usize| {
                marks.iter().map(|x| format!("M{x} {top}v{length}")).collect::<String>()
            };
            let top = HEIGHT + 28 + LANE * lane;
            // Many lines across the plot would hide it.
            if marks.len() < WIDTH / 12 {
                svg += &format!(
                    "<path stroke=\"{colour}\" opacity=\"0.25\" d=\"{}\"/>\n",
                    strokes(0, HEIGHT)
                );
            }
            svg += &format!(
                "<text x=\"-8\" y=\"{}\" text-anchor=\"end\">event {}</text>",
                top + 11,
                lane + 1
            );
            svg += &format!(
                "<path class=\"marks\" stroke=\"{colour}\" d=\"{}\"/>\n",
                strokes(top, LANE - 6)
            );
        }
        let points: String = self
            .columns
            .iter()
            .map(|(x, [low, high])| format!("{x},{:.1} {x},{:.1} ", y(*low), y(*high)))
            .collect();
        let view = format!("-{LEFT} -12 {} {}", LEFT + WIDTH + 4, bottom + 12);
        format!(
            "<svg class=\"plot\" viewBox=\"{view}\" role=\"img\" aria-label=\"The counter over time\">\n{svg}<polyline points=\"{points}\"/>\n</svg>\n"
        )
    }
}
