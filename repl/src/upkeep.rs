//! `import`, `remove`, `clean` and `cache`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use tracefusion::{Cache, ReadOptions, Recording};

use crate::arguments::{CacheAction, Destination};
use crate::error::Result;
use crate::session;
use crate::terminal::{note, while_busy};

pub async fn import(
    inputs: &[PathBuf],
    to: &Destination,
    reading: ReadOptions,
) -> Result<Recording> {
    let recording =
        while_busy("importing", tracefusion::import(inputs, &to.into, &to.options(reading)))
            .await?;
    session::report_warnings(std::slice::from_ref(&recording));
    note(format!("Imported {} into {}", session::summary(&recording), to.into.display()));
    Ok(recording)
}

pub async fn remove(name: &str, from: &Path) -> Result<()> {
    while_busy("removing", tracefusion::remove(name, from, &ReadOptions::new())).await?;
    note(format!("Removed {name} from {}", from.display()));
    Ok(())
}

pub async fn clean(store: &Path, grace: Option<Duration>) -> Result<()> {
    let swept =
        while_busy("cleaning", tracefusion::clean(store, grace, &ReadOptions::new())).await?;
    note(match swept.recordings {
        0 => "There was nothing to delete".into(),
        count => format!(
            "Deleted {} that {count} dead imports or replaced recordings left",
            ByteSize(swept.bytes)
        ),
    });
    Ok(())
}

pub async fn cache(action: CacheAction) -> Result<()> {
    let cache = Cache::new(&ReadOptions::new())?;
    let (size, directory) = (ByteSize(cache.size().await?), cache.directory().display());
    match action {
        CacheAction::Show => {
            writeln!(std::io::stdout(), "{directory}: {size} of {}", ByteSize(cache.limit()))?
        }
        CacheAction::Clear => {
            cache.clear().await?;
            note(format!("Cleared {size} from {directory}"));
        }
    }
    Ok(())
}
