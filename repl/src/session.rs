//! What lasts from one statement to the next.

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use tracefusion::{Engine, Format, Parameter, ReadOptions, Recording, Statement};

use crate::arguments;
use crate::error::{Error, Result};
use crate::parameters::Parameters;
use crate::printer::Printer;
use crate::terminal;

const MAX_WARNINGS_SHOWN: usize = 8;

pub struct Session {
    pub engine: Engine,
    pub options: ReadOptions,
    pub printer: Printer,
    pub parameters: Parameters,
    pub is_timed: bool,
}

impl Session {
    pub async fn open(paths: &[PathBuf], options: ReadOptions, printer: Printer) -> Result<Self> {
        let engine = open(paths, &options).await?;
        Ok(Self { engine, options, printer, parameters: Parameters::default(), is_timed: false })
    }

    /// If the paths cannot be opened, what was open stays so.
    pub async fn reopen(&mut self, paths: &[PathBuf]) -> Result<()> {
        self.engine = open(paths, &self.options).await?;
        Ok(())
    }

    /// A small result, as structures with the columns' names.
    pub async fn fetch<T: DeserializeOwned>(
        &self,
        sql: &str,
        texts: &[(&str, &str)],
    ) -> Result<Vec<T>> {
        let text = |name: &str| {
            Some(Parameter::Text(texts.iter().find(|(known, _)| *known == name)?.1.into()))
        };
        let mut json = Vec::new();
        for statement in Statement::parse_all(sql)? {
            json.clear();
            let rows = async {
                self.engine
                    .execute(statement.bind(text)?)
                    .await?
                    .write(Format::Json, &mut json)
                    .await
            };
            terminal::while_busy("running", rows).await?;
        }
        serde_json::from_slice(&json)
            .map_err(|error| Error::Message(format!("cannot read the result: {error}")))
    }
}

async fn open(paths: &[PathBuf], options: &ReadOptions) -> Result<Engine> {
    let engine =
        terminal::while_busy("opening", Engine::open(arguments::sources(paths), options)).await?;
    report_warnings(engine.recordings());
    Ok(engine)
}

pub fn summary(recording: &Recording) -> String {
    let Recording { name, hosts, event_count, span_count, log_count, reading_count, .. } =
        recording;
    let place = match hosts.as_slice() {
        [] => String::new(),
        [host] => format!(" on {host}"),
        hosts => format!(" on {} hosts", hosts.len()),
    };
    let traced = format!("{event_count} events and {span_count} spans");
    let measured = format!("{log_count} log lines and {reading_count} counter readings");
    let content = match (event_count + span_count, log_count + reading_count) {
        (_, 0) => traced,
        (0, _) => measured,
        _ => format!("{traced}, {measured}"),
    };
    format!("{name} ({content}{place})")
}

pub fn report_warnings(recordings: &[Recording]) {
    let mut all = recordings
        .iter()
        .flat_map(|recording| recording.warnings.iter().map(move |warning| (recording, warning)));
    for (recording, warning) in all.by_ref().take(MAX_WARNINGS_SHOWN) {
        let prefix =
            if recordings.len() > 1 { format!("[{}] ", recording.name) } else { String::new() };
        terminal::note(format!("warning: {prefix}{warning}"));
    }
    if let more @ 1.. = all.count() {
        terminal::note(format!("warning: {more} more are in the table `diagnostics`"));
    }
}
