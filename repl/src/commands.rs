//! The shell's dot commands.

use std::ops::ControlFlow;
use std::path::Path;

use clap::ValueEnum;
use tracefusion::{Engine, Topic, TopicKind};

use crate::error::{Error, Result};
use crate::printer::{OutputFormat, Printer};
use crate::{recipes, script, table, terminal};

const COMMANDS: [[&str; 2]; 7] = [
    [".help [NAME]", "List the commands and functions, or describe a table or a function"],
    [".tables", "List the tables"],
    [".schema NAME", "Describe the columns of a table or a view"],
    [".recipes", "List the built-in queries"],
    [".read FILE|RECIPE", "Run a file of SQL, or a recipe"],
    [".mode FORMAT", "Print results as table, csv, json, ndjson or markdown"],
    [".quit", "Leave; so does Ctrl-D"],
];

pub async fn run(engine: &Engine, printer: &mut Printer, line: &str) -> Result<ControlFlow<()>> {
    let line = line.trim_end_matches(';');
    let (command, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let argument = argument.trim().trim_matches(['\'', '"']);
    let topics = tracefusion::reference();
    let of_kind = |kind| {
        let topics = topics.iter().filter(move |topic| topic.kind == kind);
        topics.map(|topic| [topic.syntax, topic.description])
    };
    let named: Vec<_> =
        topics.iter().filter(|topic| topic.name.eq_ignore_ascii_case(argument)).collect();
    match (command, argument) {
        (".quit" | ".exit" | ".q", _) => return Ok(ControlFlow::Break(())),
        (".help", "") => {
            list(["command", "what it does"], COMMANDS)?;
            list(["function", "what it returns"], of_kind(TopicKind::Function))?;
        }
        (".tables" | ".schema", "") => list(["table", "what it holds"], of_kind(TopicKind::Table))?,
        (".help" | ".schema", _) if !named.is_empty() => {
            named.into_iter().try_for_each(describe)?
        }
        (".help", _) => {
            return Err(Error::Message(format!(
                "`{argument}` is no table or function; `.help` and `.tables` list them"
            )));
        }
        (".schema", _) => script::run_sql(engine, printer, &format!("DESCRIBE {argument}")).await?,
        (".recipes", "") => {
            list(
                ["recipe", "what it shows"],
                recipes::RECIPES.iter().map(|(name, text)| [*name, recipes::purpose(text)]),
            )?;
        }
        (".read", name) if !name.is_empty() => {
            script::run_sql(engine, printer, &recipes::read(Path::new(name))?).await?
        }
        (".mode", _) if let Ok(format) = OutputFormat::from_str(argument, true) => {
            printer.format = format
        }
        _ => {
            let usage = COMMANDS.iter().find(|[usage, _]| usage.split(' ').next() == Some(command));
            return Err(Error::Message(match usage {
                Some([usage, purpose]) => format!("the usage is `{usage}`. {purpose}"),
                None => format!("there is no command {command}; `.help` lists them"),
            }));
        }
    }
    Ok(ControlFlow::Continue(()))
}

fn describe(topic: &Topic) -> Result<()> {
    terminal::print(&format!("{}: {}", topic.syntax, topic.description))?;
    if topic.columns.is_empty() {
        return Ok(());
    }
    list(
        ["column", "type", "meaning"],
        topic.columns.iter().map(|column| [column.name, column.sql_type, column.description]),
    )
}

fn list<'a, const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [&'a str; N]>,
) -> Result<()> {
    let mut listing = table::empty(header);
    listing.add_rows(rows);
    terminal::print(&listing.trim_fmt())
}
