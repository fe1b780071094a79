//! `why` and its report, for the command line and the shell.

use std::path::Path;

use tracefusion::{CounterQuestion, Diagnosis, Question, Rows};

use crate::error::{Error, Result};
use crate::printer::OutputFormat;
use crate::session::Session;
use crate::{files, terminal};

/// From `[BASELINE vs] TARGET`, or from nothing.
pub async fn question(session: &Session, groups: &str) -> Question {
    let is_outside_quotes = |at: &usize| groups[..*at].matches('\'').count().is_multiple_of(2);
    let divide =
        groups.to_ascii_lowercase().match_indices(" vs ").map(|(at, _)| at).find(is_outside_quotes);
    match divide {
        Some(at) => Question::new()
            .baseline(group(session, &groups[..at]).await)
            .target(group(session, &groups[at + 4..]).await),
        None if groups.is_empty() => Question::new(),
        None => Question::new().target(group(session, groups).await),
    }
}

/// The name of a table or a view becomes a query. A condition or a query stays as it is.
pub async fn group(session: &Session, text: &str) -> String {
    let query = format!("SELECT * FROM {}", text.trim());
    let is_word = text.trim().chars().all(|c| c.is_alphanumeric() || c == '_');
    if is_word && session.engine.sql(&format!("{query} LIMIT 0")).await.is_ok() {
        query
    } else {
        text.into()
    }
}

pub async fn diagnose(session: &Session, question: &Question) -> Result<Diagnosis> {
    Ok(terminal::while_busy("comparing", session.engine.why(question)).await?)
}

pub async fn print(session: &Session, diagnosis: &Diagnosis) -> Result<()> {
    print_answer(session, &diagnosis.to_string(), diagnosis.sql(), diagnosis.rows()).await
}

pub async fn explain_counter(
    session: &Session,
    question: &CounterQuestion,
    report: Option<&Path>,
) -> Result<()> {
    let diagnosis = terminal::while_busy("comparing", session.engine.why_counter(question)).await?;
    let printed =
        print_answer(session, &diagnosis.to_string(), diagnosis.sql(), diagnosis.rows()).await;
    if let Some(path) = report {
        save_page(session.engine.counter_report(&diagnosis), path).await?;
    }
    printed
}

async fn print_answer(session: &Session, text: &str, sql: &str, rows: Rows) -> Result<()> {
    match session.printer.format {
        OutputFormat::Table => {
            let (text, screen) = (terminal::escape(text), session.printer.screen());
            // The SQL is to be copied, and a line break could fall inside its quotes.
            let (prose, sql) =
                text.split_at(text.rfind(&terminal::escape(sql)).unwrap_or(text.len()));
            session.printer.text(
                &(Vec::from_iter(prose.split('\n').map(|line| screen.wrap(line))).join("\n") + sql),
            )
        }
        _ => session.printer.rows(rows).await.map(drop),
    }
}

/// `--report` takes the next word, which may have been meant as a recording.
pub fn check_report_path(path: &Path) -> Result<()> {
    let is_html = path.extension().is_some_and(|extension| {
        ["html", "htm"].iter().any(|html| extension.eq_ignore_ascii_case(html))
    });
    match is_html {
        true => Ok(()),
        false => Err(Error::Message(format!(
            "the report's name must end in .html, and {} does not",
            path.display()
        ))),
    }
}

pub async fn save_report(session: &Session, diagnosis: &Diagnosis, path: &Path) -> Result<()> {
    save_page(session.engine.report(diagnosis), path).await
}

async fn save_page(
    page: impl Future<Output = tracefusion::Result<String>>,
    path: &Path,
) -> Result<()> {
    files::replace(path, terminal::while_busy("making the report", page).await?)?;
    terminal::note(format!("Wrote {}", path.display()));
    Ok(())
}
