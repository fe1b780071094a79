//! The `tracefusion` command.

mod arguments;
mod commands;
mod error;
mod printer;
mod recipes;
mod script;
mod shell;
mod stdin;
mod table;
mod terminal;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::Parser;
use tracefusion::{Engine, Recording};

use arguments::{Arguments, Command, Import, Query};
use error::{Error, Result};
use printer::Printer;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let run = async {
        match arguments.command {
            Some(Command::Import(options)) => import(options).await,
            None => query(arguments.query).await,
        }
    };
    match tokio::runtime::Runtime::new()
        .map_err(Error::from)
        .and_then(|runtime| runtime.block_on(run))
    {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever was reading has all that they wanted.
        Err(error) if error.is_closed_pipe() => ExitCode::SUCCESS,
        Err(error) => {
            terminal::report_error(&error);
            ExitCode::FAILURE
        }
    }
}

async fn import(mut import: Import) -> Result<()> {
    let _spool = stdin::Spool::replace_dash(&mut import.inputs)?;
    let options = import.options();
    let recording = terminal::while_busy(
        "importing",
        tracefusion::import(&import.inputs, &import.into, &options),
    )
    .await?;
    report_warnings(std::slice::from_ref(&recording));
    terminal::note(format!(
        "Imported {} into {}",
        shell::summary(&recording),
        import.into.display()
    ));
    Ok(())
}

async fn query(mut query: Query) -> Result<()> {
    // A mistyped file name should not have to wait for an import.
    let files = query.files.iter().map(|name| recipes::read(name));
    let mut scripts =
        files.chain(query.commands.iter().cloned().map(Ok)).collect::<Result<Vec<_>>>()?;
    let options = query.reading.options();
    if scripts.is_empty() && query.paths.iter().any(|path| stdin::is_dash(path)) {
        return Err(Error::Message(
            "standard input is the trace, so give the SQL with -c or -f".into(),
        ));
    }
    let spool = stdin::Spool::replace_dash(&mut query.paths)?;
    if let Some(spool) = &spool {
        spool.convert(&mut query.paths, &options).await?;
    }
    let engine = terminal::while_busy("opening", Engine::open(query.sources(), &options)).await?;
    report_warnings(engine.recordings());

    let mut printer = Printer { format: query.format };
    if scripts.is_empty() {
        if std::io::stdin().is_terminal() {
            return shell::run(&engine, printer).await;
        }
        scripts.push(
            script::read(std::io::stdin())
                .map_err(|cause| Error::reading("standard input", cause))?,
        );
    }
    for text in scripts {
        if script::run(&engine, &mut printer, &text).await?.is_break() {
            break;
        }
    }
    Ok(())
}

fn report_warnings(recordings: &[Recording]) {
    const SHOWN: usize = 8;
    let all = recordings
        .iter()
        .flat_map(|recording| recording.warnings.iter().map(move |warning| (recording, warning)));
    let all: Vec<_> = all.collect();
    for (recording, warning) in all.iter().take(SHOWN) {
        let prefix =
            if recordings.len() > 1 { format!("[{}] ", recording.name) } else { String::new() };
        terminal::note(format!("warning: {prefix}{warning}"));
    }
    if all.len() > SHOWN {
        terminal::note(format!(
            "warning: {} more are in the table `diagnostics`",
            all.len() - SHOWN
        ));
    }
}
