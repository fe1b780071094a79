//! The page that lists an archive's reports, the newest first.

use super::archive::{Marks, Round};
use crate::terminal;

const HEAD: &str = r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta http-equiv="refresh" content="30">
<title>Reports</title>
<style>
body { max-width: 1240px; margin: 0 auto; padding: 24px; color: #1c1c1c; background: #fff; font: 15px/1.45 system-ui, sans-serif; }
table { width: 100%; border-collapse: collapse; }
td { padding: 6px 16px 6px 0; border-top: 1px solid #dededa; vertical-align: top; overflow-wrap: anywhere; }
td:first-child { width: 1%; white-space: nowrap; }
.problem { color: #a15c00; }
</style>
"#;

fn escape(text: &str) -> String {
    terminal::escape(text).replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;")
}

pub fn page(counter: &str, rounds: &[Round], marks: &Marks) -> String {
    let row = |round: &Round| {
        let time =
            escape(round.time.split('.').next().unwrap_or_default()).replace('T', " ") + " UTC";
        let link = round
            .report
            .as_ref()
            .map(|report| format!("<a href=\"{}\">{time}</a>", escape(report)));
        let problems =
            round.problems.iter().map(|it| format!("<div class=\"problem\">{}</div>", escape(it)));
        format!(
            "<tr><td>{}<td>{}{}\n",
            link.unwrap_or(time),
            escape(&round.headline),
            problems.collect::<String>()
        )
    };
    let marks = marks.iter().map(|(id, verdict)| {
        format!(" {} is marked {}.", escape(id), format!("{verdict:?}").to_lowercase())
    });
    format!(
        "{HEAD}<h1>What moves {}</h1>\n<p>To steer later rankings, run <code>tracefusion mark TEMPLATE_ID harmless|guilty|unmarked --archive DIR</code>.{}</p>\n<table>\n{}</table>\n</html>\n",
        escape(counter),
        marks.collect::<String>(),
        rounds.iter().rev().map(row).collect::<String>()
    )
}
