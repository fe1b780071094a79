//! The database query behind a cause. Its spans often have only a verb for a name, such as `SELECT`.

use super::{Groups, Table, literal};
use crate::engine::Engine;
use crate::error::Result;

const STATEMENT: &str = "coalesce(attributes['db.query.text'], attributes['db.statement'])";
/// Quoted texts and numbers, but not the numbers of placeholders.
const VALUE: &str = r"'(?:[^']|'')*'|([^\w$:])\d+(?:\.\d+)?";

/// The query whose time grew most among the spans of that row, if it explains most of the row.
pub async fn behind(
    engine: &Engine,
    groups: &Groups,
    causes: &Table,
    row: usize,
) -> Result<Option<String>> {
    let texts = ["span_name", "example_trace_id", "example_recording"]
        .map(|column| causes.text(column, row).as_deref().map(literal));
    let ([Some(name), Some(trace_id), Some(recording)], Some(delta_ns @ 1.0..), "requests") =
        (texts, causes.number("delta_ns", row), groups.noun)
    else {
        return Ok(None);
    };
    let spans = format!(
        "SELECT recording, trace_id, service, duration_ns, {STATEMENT} AS statement FROM spans WHERE name = {name}"
    );
    // One request tells cheaply whether there is any.
    let example = format!(
        "SELECT 1 FROM ({spans} AND trace_id = {trace_id} AND recording = {recording}) WHERE statement IS NOT NULL"
    );
    if Table::of(engine, &example).await?.is_empty() {
        return Ok(None);
    }
    let side = |side, sign| {
        format!(
            "SELECT recording AS run, trace_id AS request, {sign}1.0 / count(*) OVER () AS weight FROM {side}"
        )
    };
    let sql = format!(
        "{} SELECT regexp_replace(statement, {}, '${{1}}?', 'g') AS statement, sum(duration_ns * weight) AS delta_ns
         FROM ({spans}) JOIN ({} UNION ALL {}) ON recording = run AND trace_id = request
         WHERE service = {} GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 1",
        groups.with(),
        literal(VALUE),
        side("baseline", "-"),
        side("target", ""),
        literal(&causes.text("service", row).unwrap_or_default())
    );
    let most = Table::of(engine, &sql).await?;
    let statement =
        most.text("statement", 0).filter(|_| most.number("delta_ns", 0) > Some(delta_ns / 2.0));
    Ok(statement.map(|text| super::quoted(Vec::from_iter(text.split_whitespace()).join(" "))))
}
