//! The store that raw paths are imported into.
//!
//! An entry's name is a hash of its path and options, then a hash of what its files looked like.
//! A changed file thus gives a new name, and the entry under the old one is removed.

use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};

use twox_hash::XxHash64;

use crate::error::{Error, Result};
use crate::import::{ImportOptions, ReadOptions, files_under, import_as};
use crate::store::{FORMAT_VERSION, Manifest, Store};

fn directory(options: &ReadOptions) -> Result<PathBuf> {
    let chosen = std::env::var_os("TRACEFUSION_CACHE_DIR")
        .filter(|path| !path.is_empty())
        .map(PathBuf::from);
    let usual = || dirs::cache_dir().map(|caches| caches.join("tracefusion"));
    let missing = || {
        Error::Store("there is no home directory for the cache; set TRACEFUSION_CACHE_DIR".into())
    };
    options.cache.clone().or(chosen).or_else(usual).ok_or_else(missing)
}

pub async fn import_once(path: &Path, options: &ReadOptions) -> Result<(Store, Manifest)> {
    let (key, name) = entry_name(path, options)?;
    let store = Store::at(&directory(options)?)?;
    // Whatever is wrong with an entry, its source is at hand.
    let (cached, is_damaged) = match store.manifest(&name).await {
        Ok(Some(manifest)) if store.has_files_of(&manifest).await => return Ok((store, manifest)),
        Ok(None) => (None, false),
        Ok(incomplete) => (incomplete, true),
        Err(_) => (None, true),
    };
    let options = ImportOptions::new(options.clone()).replace(is_damaged);
    let manifest = match import_as(&name, vec![path.to_owned()], &store, &options).await? {
        Some(manifest) => manifest,
        None => store
            .manifest(&name)
            .await?
            .ok_or_else(|| Error::reading(path, "it is changing; try again"))?,
    };
    if let Some(incomplete) = cached {
        store.discard_files(&incomplete.id).await;
    }
    for stale in
        store.manifests(&key).await.unwrap_or_default().iter().filter(|other| other.name != name)
    {
        store.remove(stale).await;
    }
    Ok((store, manifest))
}

/// The part that all states of the path share, and the whole name.
fn entry_name(path: &Path, options: &ReadOptions) -> Result<(String, String)> {
    let (mut key, mut state) = (XxHash64::with_seed(0), XxHash64::with_seed(0));
    (&options.host_aliases, &options.mappings, &options.clock_offsets, options.keeps_clocks)
        .hash(&mut key);
    (env!("CARGO_PKG_VERSION"), FORMAT_VERSION).hash(&mut state);
    let traced = crate::import::searched_path(path);
    for root in std::iter::once(&traced).chain(&options.symbols) {
        let files = files_under(root)?;
        root.canonicalize().map_err(|error| Error::reading(root, error))?.hash(&mut key);
        for file in files {
            let about = file.metadata().map_err(|error| Error::reading(&file, error))?;
            (file.strip_prefix(root).ok(), about.len(), about.modified().ok()).hash(&mut state);
            // Copying tools set the time of modification back, but cannot set this one.
            #[cfg(unix)]
            {
                use std::os::unix::fs::MetadataExt;
                (about.ctime(), about.ctime_nsec(), about.ino()).hash(&mut state);
            }
        }
    }
    let key = format!("{:016x}-", key.finish());
    Ok((key.clone(), format!("{key}{:016x}", state.finish())))
}
