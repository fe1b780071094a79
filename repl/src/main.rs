//! The `tracefusion` command.

mod arguments;
mod child;
mod cluster;
mod commands;
mod comparison;
mod demo;
mod error;
mod files;
mod help;
mod monitor;
mod parameters;
mod pictures;
mod printer;
mod recipes;
mod record;
mod script;
mod session;
mod shell;
mod stdin;
mod stop;
mod table;
mod terminal;
mod upkeep;
mod watch;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::CommandFactory;
use tracefusion::ReadOptions;

use arguments::{Arguments, Command, Import, Query, Why};
use error::{Error, Result};
use printer::{OutputFormat, Printer};
use session::Session;

const OVER_LIMIT: u8 = 3;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let arguments = Arguments::of_process();
    let run = async {
        // A write past the limit on file sizes then fails, and does not kill the process.
        #[cfg(unix)]
        let _caught = tokio::signal::unix::signal(rustix::process::Signal::XFSZ.as_raw().into());
        let done = match arguments.command {
            Some(Command::Why(options)) => return why(options).await,
            Some(Command::Monitor(monitor)) => return monitor.run().await,
            Some(Command::Record(record)) => return record.run().await,
            Some(Command::Demo(mut options)) => {
                let _example = demo::prepare(&mut options).await?;
                query(*options).await
            }
            Some(Command::Man { directory }) => {
                clap_mangen::generate_to(Arguments::command(), &directory)
                    .map_err(|cause| Error::writing(directory.display(), cause))
            }
            Some(Command::Watch(watch)) => watch.run().await,
            Some(Command::Mark(mark)) => mark.run(),
            Some(Command::Import(options)) => import(options).await,
            Some(Command::Remove { name, from }) => upkeep::remove(&name, &from).await,
            Some(Command::Clean { store, older_than }) => upkeep::clean(&store, older_than).await,
            Some(Command::Cache { action }) => upkeep::cache(action).await,
            Some(Command::Cluster(server)) => server.run().await,
            Some(Command::Completions { shell }) => completions(shell),
            None => query(arguments.query).await,
        };
        done.map(|()| ExitCode::SUCCESS)
    };
    match tokio::runtime::Runtime::new()
        .map_err(Error::from)
        .and_then(|runtime| runtime.block_on(run))
    {
        Ok(status) => status,
        // Whoever was reading has all that they wanted.
        Err(error) if error.is_closed_pipe() => ExitCode::SUCCESS,
        Err(error) => {
            terminal::report_error(&error);
            ExitCode::FAILURE
        }
    }
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "tracefusion", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

async fn import(mut import: Import) -> Result<()> {
    let _spool = stdin::Spool::replace_dash(&mut import.inputs)?;
    upkeep::import(&import.inputs, &import.destination, import.reading.options()).await.map(drop)
}

async fn open(
    paths: &mut [PathBuf],
    options: ReadOptions,
    format: OutputFormat,
) -> Result<(Session, Option<stdin::Spool>)> {
    let spool = stdin::Spool::replace_dash(paths)?;
    if let Some(spool) = &spool {
        spool.convert(paths, &options).await?;
    }
    Ok((Session::open(paths, options, Printer::new(format)).await?, spool))
}

async fn why(mut why: Why) -> Result<ExitCode> {
    why.report.as_deref().map(comparison::check_report_path).transpose()?;
    let (session, _spool) =
        open(&mut why.paths, why.client.apply(why.reading.options())?, why.format).await?;
    if let Some(question) = why.counter_question() {
        comparison::explain_counter(&session, &question, why.report.as_deref()).await?;
        return Ok(ExitCode::SUCCESS);
    }
    let diagnosis = comparison::diagnose(&session, &why.question()).await?;
    let printed = comparison::print(&session, &diagnosis).await;
    if let Some(path) = &why.report {
        comparison::save_report(&session, &diagnosis, path).await?;
    }
    // A reader that has seen enough must not turn a failed gate into a pass.
    match printed {
        Err(error) if !error.is_closed_pipe() => Err(error),
        _ if diagnosis.is_over_limit() => {
            terminal::note("error: the slowdown is over the limit of --fail-over");
            Ok(ExitCode::from(OVER_LIMIT))
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

async fn query(mut query: Query) -> Result<()> {
    // A mistyped file name should not have to wait for an import.
    let files = query.files.iter().map(|name| recipes::read(name));
    let mut scripts =
        files.chain(query.commands.iter().cloned().map(Ok)).collect::<Result<Vec<_>>>()?;
    if scripts.is_empty() && query.paths.iter().any(|path| stdin::is_dash(path)) {
        return Err(Error::Message(
            "standard input is the trace, so give the SQL with -c or -f".into(),
        ));
    }
    let mut parameters = parameters::Parameters::default();
    query.parameters.iter().try_for_each(|(name, value)| parameters.set(name, Some(value)))?;
    let (mut session, _spool) =
        open(&mut query.paths, query.client.apply(query.reading.options())?, query.format).await?;
    session.parameters = parameters;
    if scripts.is_empty() {
        if std::io::stdin().is_terminal() {
            return shell::run(session).await;
        }
        scripts.push(
            script::read(std::io::stdin())
                .map_err(|cause| Error::reading("standard input", cause))?,
        );
    }
    for text in scripts {
        if script::run(&mut session, &text, 0).await?.is_break() {
            break;
        }
    }
    for name in session.parameters.unused() {
        terminal::note(format!("warning: `{name}` was set, but no statement has ${name}"));
    }
    Ok(())
}
