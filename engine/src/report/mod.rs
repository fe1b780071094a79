//! The report: one HTML file with a diagnosis, and with enough of each request to choose other groups.
//!
//! This gathers its data. The page itself is in `engine/web`.

mod bins;
mod counter;
mod examples;
mod population;
mod profiles;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use datafusion::arrow::datatypes::{ArrowNativeType, ToByteSlice};
use serde_json::json;

use crate::engine::Engine;
use crate::error::Result;
use crate::export::page::{self, FLAME_SCRIPT, FLAME_STYLE};
use crate::why::{Choice, Diagnosis, literal};
use population::Population;

const MAX_CAUSES: usize = 8;

/// So many are shown even if they are not significant.
const MIN_CAUSES: usize = 3;

const SCRIPT: &str = concat!(
    include_str!("../../web/selection.js"),
    include_str!("../../web/profiles.js"),
    include_str!("../../web/histogram.js"),
    include_str!("../../web/waterfall.js"),
    include_str!("../../web/report.js"),
);

/// As a typed array reads them.
fn packed<T: ArrowNativeType>(numbers: &[T]) -> String {
    STANDARD.encode(numbers.to_byte_slice())
}

impl Engine {
    /// A page of HTML that needs nothing else: the causes of a diagnosis from this engine, histograms
    /// in which other groups can be chosen, their differential flame graph, and example requests.
    pub async fn report(&self, diagnosis: &Diagnosis) -> Result<String> {
        let (groups, causes) = (&diagnosis.groups, &diagnosis.causes);
        let is_significant = |row| causes.number("significant", row) == Some(1.0);
        let is_shown = |&row: &usize| {
            is_significant(row)
                || (row < MIN_CAUSES && causes.text("cause", row).as_deref() != Some("other"))
        };
        let shown: Vec<_> = causes.rows().filter(is_shown).take(MAX_CAUSES).collect();
        let example_of = |row| {
            Some((
                causes.text("example_recording", row)?,
                causes.text("example_execution_id", row)?,
                causes.text("example_trace_id", row),
            ))
        };
        let wanted: Vec<_> = shown.iter().map(|&row| example_of(row)).collect();

        let population = Population::load(self, groups, &wanted).await?;
        let examples = examples::load(self, &population).await?;
        let causes = shown.iter().zip(&population.wanted).map(|(&row, example)| {
            let example = examples.iter().position(|known| Some(known.row) == *example);
            json!({"summary": diagnosis.summary(row), "share": causes.number("share", row), "significant": is_significant(row), "example": example})
        });
        let noun = groups.noun;
        let (subject, names) = match &groups.choice {
            Choice::Split(_) => (format!("The slow {noun}"), ["the usual ones", "the slow ones"]),
            Choice::Recordings([first, second]) => {
                (format!("The {noun} of {second}"), [&**first, second])
            }
            Choice::Given => {
                (format!("The {noun} of the target"), ["the given baseline", "the given target"])
            }
        };
        let data = json!({
            "gap": format!("{subject} take {}", diagnosis.gap()),
            "compared": diagnosis.compared(),
            "trust": diagnosis.gate().into_iter().chain([diagnosis.trust()]).collect::<Vec<_>>().join(" "),
            "noun": groups.noun,
            "causes": causes.collect::<Vec<_>>(),
            "sql": {
                "prelude": groups.prelude,
                "sources": [&groups.sides[0], &groups.sides[1], &groups.both()],
                "by": groups.by.as_deref().map(literal),
                "stratum": groups.stratum(),
            },
            "source_names": [names[0], names[1], "all"],
            "is_split": matches!(groups.choice, Choice::Split(_)),
            "total": population.total,
            "sides": packed(&population.sides),
            "durations": packed(&population.durations.iter().map(|&ns| ns as f64).collect::<Vec<_>>()),
            "strata": packed(&population.strata),
            "stratum_names": population.stratum_names,
            "metrics": population.metrics.iter().filter_map(|(column, values)| bins::bin(column, values, &population.sides)).collect::<Vec<_>>(),
            "profiles": profiles::load(self, &population).await?,
            "examples": examples,
        });
        let body = format!(
            "{}{}<script>{FLAME_SCRIPT}{SCRIPT}</script>\n",
            include_str!("../../web/report.html"),
            page::data("report-data", &data)?
        );
        Ok(page::html(
            "tracefusion report",
            &[include_str!("../../web/report.css"), FLAME_STYLE].concat(),
            &body,
        ))
    }
}
