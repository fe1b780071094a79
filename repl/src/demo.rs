//! `demo`: a small real recording, built in.

use std::io::IsTerminal;

use tempfile::TempDir;
use tracefusion::{ImportOptions, Question, ReadOptions};

use crate::arguments::Query;
use crate::error::Result;
use crate::printer::Printer;
use crate::session::Session;
use crate::{comparison, terminal};

const EXAMPLE: &[u8] = include_bytes!("../demo.tar.zst");

/// Adds the example to the query's paths, and explains it unless there is SQL to run. It lasts as long as the directory.
pub async fn prepare(query: &mut Query) -> Result<TempDir> {
    let directory = TempDir::with_prefix("tracefusion-")?;
    let [archive, store] = ["mutex.tar.zst", "store"].map(|name| directory.path().join(name));
    std::fs::write(&archive, EXAMPLE)?;
    let options = ImportOptions::default();
    terminal::while_busy("importing", tracefusion::import([archive], &store, &options)).await?;
    if query.commands.is_empty() && query.files.is_empty() {
        terminal::note(
            "This is a shop's server, traced by LTTng. Some of its 300 requests were slow.\n",
        );
        let session = Session::open(
            std::slice::from_ref(&store),
            ReadOptions::new(),
            Printer::new(query.format),
        )
        .await?;
        comparison::print(&session, &comparison::diagnose(&session, &Question::new()).await?)
            .await?;
        terminal::note("");
        if !std::io::stdin().is_terminal() {
            // A script that runs the demo has no SQL to give, and must not be waited for.
            query.commands.push(String::new());
        }
    }
    query.paths.insert(0, store);
    Ok(directory)
}
