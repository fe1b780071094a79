//! What the shell says when it opens.

use serde::Deserialize;

use crate::error::Result;
use crate::session::{Session, summary};
use crate::terminal;

const MAX_RECORDINGS_LISTED: usize = 10;

#[derive(Default, Deserialize)]
struct Content {
    has_threads: bool,
    has_samples: bool,
}

pub fn describe_recordings(session: &Session) {
    let recordings = session.engine.recordings();
    for recording in recordings.iter().take(MAX_RECORDINGS_LISTED) {
        terminal::note(format!("  {}", summary(recording)));
    }
    match recordings.len() {
        0 => terminal::note("  Nothing is open."),
        count if count > MAX_RECORDINGS_LISTED => {
            terminal::note(format!("  and {} more", count - MAX_RECORDINGS_LISTED))
        }
        _ => {}
    }
}

pub async fn greet(session: &Session) -> Result<()> {
    const CONTENT: &str = "SELECT (SELECT count(*) FROM threads) > 0 AS has_threads, (SELECT count(*) FROM samples) > 0 AS has_samples";
    terminal::note(concat!("tracefusion ", env!("CARGO_PKG_VERSION")));
    describe_recordings(session);
    let recordings = session.engine.recordings();
    let spans: u64 = recordings.iter().map(|recording| recording.span_count).sum();
    let Content { has_threads, has_samples } =
        session.fetch(CONTENT, &[]).await?.pop().unwrap_or_default();
    let has_logs = recordings.iter().any(|recording| recording.log_count > 0);
    let has_counters = recordings.iter().any(|recording| recording.reading_count > 0);
    let ideas = [
        (recordings.is_empty(), ".open PATH"),
        // Fewer cannot be split into usual and slow.
        (recordings.len() <= 2 && spans >= 100, ".why"),
        (spans > 0, ".read overview"),
        (
            spans > 0 && has_threads,
            "SELECT cause, sum(duration_ns) AS total_ns FROM critical_path(requests) GROUP BY 1;",
        ),
        (spans > 0, ".waterfall"),
        (spans > 0, ".histogram"),
        (
            has_threads,
            "SELECT thread_name, sum(duration_ns) AS cpu_ns FROM thread_states WHERE state IN ('running', 'syscall') GROUP BY 1 ORDER BY 2 DESC LIMIT 10;",
        ),
        (
            has_samples,
            "SELECT stack[-1] AS leaf, unit, sum(weight) AS weight FROM samples GROUP BY 1, 2 ORDER BY 3 DESC LIMIT 10;",
        ),
        (has_samples, "COPY (FROM flame(samples)) TO 'flame.svg';"),
        (
            recordings.iter().any(|recording| recording.event_count > 0),
            "SELECT name, count(*) FROM events GROUP BY 1 ORDER BY 2 DESC LIMIT 10;",
        ),
        (has_logs, "SELECT template, count(*) FROM logs GROUP BY 1 ORDER BY 2 DESC LIMIT 10;"),
        (has_counters, "SELECT name, unit, min(value), max(value) FROM counters GROUP BY 1, 2;"),
        (has_logs && has_counters, ".help log_causes"),
        (spans > 0 || has_threads, ".read trace_quality"),
        (true, ".tables"),
        (true, ".recipes"),
    ];
    terminal::note("Try:");
    ideas
        .iter()
        .filter(|(fits, _)| *fits)
        .take(3)
        .for_each(|(_, idea)| terminal::note(format!("  {idea}")));
    terminal::note("SQL ends with a semicolon. Tab completes, and .help lists the commands.");
    Ok(())
}
