//! The interactive prompt.

use std::path::PathBuf;

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use tracefusion::{Engine, Recording};

use crate::error::Result;
use crate::printer::Printer;
use crate::script::{self, Scanner};
use crate::terminal;

pub fn summary(recording: &Recording) -> String {
    let Recording { name, hosts, event_count, span_count, .. } = recording;
    let place = match hosts.as_slice() {
        [] => String::new(),
        [host] => format!(" on {host}"),
        hosts => format!(" on {} hosts", hosts.len()),
    };
    format!("{name} ({event_count} events and {span_count} spans{place})")
}

fn greet(engine: &Engine) {
    const LISTED: usize = 10;
    terminal::note(concat!("tracefusion ", env!("CARGO_PKG_VERSION")));
    let recordings = engine.recordings();
    recordings
        .iter()
        .take(LISTED)
        .for_each(|recording| terminal::note(format!("  {}", summary(recording))));
    match recordings.len() {
        0 => terminal::note("  Nothing is open: start it as `tracefusion PATH`."),
        count if count > LISTED => terminal::note(format!("  and {} more", count - LISTED)),
        _ => {}
    }
    terminal::note("End SQL with a semicolon. Try `.read slow_vs_fast`, `.tables` or `.help`.");
}

fn history_file() -> Option<PathBuf> {
    let directory = dirs::state_dir().or_else(dirs::data_local_dir)?.join("tracefusion");
    std::fs::create_dir_all(&directory).ok().map(|()| directory.join("history"))
}

pub async fn run(engine: &Engine, mut printer: Printer) -> Result<()> {
    greet(engine);
    let mut editor =
        DefaultEditor::with_config(rustyline::Config::builder().max_history_size(10_000)?.build())?;
    // The shell works without a history, so failures to keep one are not errors.
    let history = history_file();
    if let Some(file) = &history {
        let _ = editor.load_history(file);
    }
    while let Some(entry) = read_entry(&mut editor)? {
        if editor.add_history_entry(entry.trim_end())?
            && let Some(file) = &history
        {
            let _ = editor.append_history(file);
        }
        tokio::select! {
            // First, so that the handler is in place before the query starts.
            biased;
            _ = tokio::signal::ctrl_c() => terminal::note("cancelled"),
            done = script::run(engine, &mut printer, &entry) => match done {
                Ok(flow) if flow.is_break() => break,
                Ok(_) => {}
                Err(error) => terminal::report_error(&error),
            },
        }
    }
    Ok(())
}

/// Reads lines up to the end of a statement or a command. Returns `None` at the end of input.
fn read_entry(editor: &mut DefaultEditor) -> Result<Option<String>> {
    let (mut entry, mut scanner) = (String::new(), Scanner::default());
    loop {
        match editor.readline(if entry.is_empty() { "tracefusion> " } else { "         ... " }) {
            Ok(typed) => {
                // A paste, or an entry from the history, comes as several lines at once.
                for line in typed.lines() {
                    if !scanner.is_command(line) {
                        scanner.scan_line(line);
                    }
                    entry.extend([line, "\n"]);
                }
                if scanner.is_between_statements() {
                    return Ok(Some(entry));
                }
            }
            Err(ReadlineError::Interrupted) => return Ok(Some(String::new())),
            Err(ReadlineError::Eof) => return Ok(None),
            Err(error) => return Err(error.into()),
        }
    }
}
