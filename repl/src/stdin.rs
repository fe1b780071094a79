//! A trace on standard input. Readers seek and read twice, so it is saved to a file first.

use std::fs::File;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tracefusion::{ImportOptions, ReadOptions};

use crate::error::{Error, Result};

pub fn is_dash(path: &Path) -> bool {
    path == Path::new("-")
}

/// Dropping it deletes the file.
pub struct Spool(TempDir);

impl Spool {
    /// If one of `paths` is `-`, saves standard input and puts that file in its place.
    pub fn replace_dash(paths: &mut [PathBuf]) -> Result<Option<Self>> {
        let Some(dash) = paths.iter_mut().find(|path| is_dash(path)) else { return Ok(None) };
        let spool = Self(TempDir::with_prefix("tracefusion-")?);
        *dash = spool.file();
        let saved = File::create(dash)
            .and_then(|mut file| std::io::copy(&mut std::io::stdin().lock(), &mut file));
        saved.map(|_| Some(spool)).map_err(|cause| Error::reading("standard input", cause))
    }

    fn file(&self) -> PathBuf {
        self.0.path().join("stdin")
    }

    /// Puts a store in the file's place, since a cache entry for it would never be used again.
    pub async fn convert(&self, paths: &mut [PathBuf], options: &ReadOptions) -> Result<()> {
        let store = self.0.path().join("store");
        tracefusion::import([self.file()], &store, &ImportOptions::new(options.clone())).await?;
        paths
            .iter_mut()
            .filter(|path| **path == self.file())
            .for_each(|path| path.clone_from(&store));
        Ok(())
    }
}
