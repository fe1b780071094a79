//! Takes recordings and leftovers out of a store.

use std::path::Path;
use std::time::Duration;

use crate::error::Result;
use crate::import::ReadOptions;
use crate::store::{GRACE, Store, Swept};

/// Deletes a recording from the store at `from`, with its files. A query that is reading it fails.
pub async fn remove(name: &str, from: impl AsRef<Path>, options: &ReadOptions) -> Result<()> {
    let store = Store::at(from.as_ref(), &options.environment).await?;
    store.remove(name).await?;
    store.tidy().await;
    Ok(())
}

/// Deletes the files of dead imports and of replaced recordings, as imports do by themselves.
///
/// Where locks do not tell whether such files are in use, they are kept for `grace`, by default an
/// hour. A shorter time can make a running import or query fail, but cannot damage the store.
pub async fn clean(
    store: impl AsRef<Path>,
    grace: Option<Duration>,
    options: &ReadOptions,
) -> Result<Swept> {
    Store::at(store.as_ref(), &options.environment).await?.sweep(grace.unwrap_or(GRACE)).await
}
