//! From the paths that a user gave to named recordings.

mod cache;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::import::{ReadOptions, default_name};
use crate::sql::OpenRecording;
use crate::storage::{Kind, Location, as_url, without_secrets};
use crate::store::{Manifest, Store};
pub use cache::Cache;

/// Something to open: a store, or a raw trace (a file, a directory or an archive), by its path or its URL.
#[derive(Debug, Clone)]
pub struct Source {
    path: PathBuf,
    name: Option<String>,
}

impl Source {
    /// A raw trace becomes a recording named after its path: `v1.tar.zst` is `v1`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), name: None }
    }

    /// Names the recording. The recordings of a store that has several become `NAME/their name`.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }
}

struct Found {
    name: String,
    /// The directories that can be put before the name to make it unique, innermost last.
    qualifiers: Vec<String>,
    store: Store,
    manifest: Manifest,
}

/// With the locks that tell other processes which files are being read.
pub(crate) async fn open(
    sources: Vec<Source>,
    options: &ReadOptions,
) -> Result<(Vec<OpenRecording>, Vec<File>)> {
    let (mut found, mut locks) = (Vec::new(), Vec::new());
    for Source { path, name } in sources {
        let mut qualifiers = if name.is_some() { Vec::new() } else { directories(&path) };
        if let Some((store, manifests)) = read_store(&path, options, &mut locks).await? {
            let is_alone = manifests.len() == 1;
            found.extend(manifests.into_iter().map(|manifest| {
                let name = match &name {
                    Some(name) if is_alone => name.clone(),
                    Some(name) => format!("{name}/{}", manifest.name),
                    None => manifest.name.clone(),
                };
                Found { name, qualifiers: qualifiers.clone(), store: store.clone(), manifest }
            }));
        } else {
            let (store, manifest, lock) = Cache::new(options)?.import_once(&path, options).await?;
            locks.extend(lock);
            qualifiers.pop();
            found.push(Found {
                name: name.unwrap_or_else(|| default_name(&path)),
                qualifiers,
                store,
                manifest,
            });
        }
    }
    make_names_unique(&mut found)?;
    let opened = |found: Found| OpenRecording::new(&found.name, &found.store, found.manifest);
    Ok((found.into_iter().map(opened).collect(), locks))
}

/// `None` if what is there is no store.
async fn read_store(
    path: &Path,
    options: &ReadOptions,
    locks: &mut Vec<File>,
) -> Result<Option<(Store, Vec<Manifest>)>> {
    let location = Location::new(path, &options.environment)?;
    if matches!(&location.kind, Kind::Disk(directory) if !Store::is_at(directory)) {
        return Ok(None);
    }
    location.reach().await?;
    let store = Store::new(location)?;
    locks.extend(store.announce_reader(None));
    Ok(store.manifests().await?.map(|manifests| (store, manifests)))
}

fn directories(path: &Path) -> Vec<String> {
    let whole = match as_url(path) {
        Some(url) => without_secrets(url).into(),
        None => path.canonicalize().unwrap_or_default(),
    };
    whole.iter().skip(1).map(|part| part.to_string_lossy().into_owned()).collect()
}

fn make_names_unique(found: &mut [Found]) -> Result<()> {
    loop {
        let mut by_name: BTreeMap<String, Vec<&mut Found>> = BTreeMap::new();
        for recording in found.iter_mut() {
            by_name.entry(recording.name.clone()).or_default().push(recording);
        }
        by_name.retain(|_, recordings| recordings.len() > 1);
        if by_name.is_empty() {
            return Ok(());
        }
        for (name, recordings) in by_name {
            if recordings.iter().all(|recording| recording.qualifiers == recordings[0].qualifiers) {
                return Err(Error::Input(format!(
                    "two recordings would be named '{name}'; name them with NAME=PATH"
                )));
            }
            for recording in recordings {
                if let Some(directory) = recording.qualifiers.pop() {
                    recording.name = format!("{directory}/{name}");
                }
            }
        }
    }
}
