//! The store that raw paths are imported into.
//!
//! An entry's name is a hash of its path and options, then a hash of what its files looked like.
//! A changed file thus gives a new name, and the entry under the old one is removed. The time of a
//! manifest is that of its last use.

use std::fs::File;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bytesize::ByteSize;
use twox_hash::XxHash64;

use crate::error::{Error, Result};
use crate::import::{ImportOptions, ReadOptions, files_under, import_as};
use crate::storage::{Download, Kind, Location};
use crate::store::{Draft, FORMAT_VERSION, Manifest, Store};

const LIMIT_VARIABLE: &str = "TRACEFUSION_CACHE_LIMIT";
const DEFAULT_LIMIT: u64 = 10 << 30;

/// The cache of imported raw paths.
#[derive(Debug, Clone)]
pub struct Cache {
    directory: PathBuf,
    limit: u64,
    store: Store,
}

impl Cache {
    /// The one that `options` choose, or else the user's.
    pub fn new(options: &ReadOptions) -> Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let chosen = options.cache.clone().or(variable("TRACEFUSION_CACHE_DIR").map(PathBuf::from));
        let directory = chosen.or_else(|| Some(dirs::cache_dir()?.join("tracefusion")));
        let directory = directory.ok_or_else(|| {
            Error::Store(
                "there is no home directory for the cache; set TRACEFUSION_CACHE_DIR".into(),
            )
        })?;
        let limit = variable(LIMIT_VARIABLE).map_or(Ok(DEFAULT_LIMIT), |text| {
            let size = text.to_string_lossy().trim().parse::<ByteSize>();
            size.map(|size| size.0)
                .map_err(|_| Error::Input(format!("{LIMIT_VARIABLE} must be a size, as in 5GiB")))
        })?;
        Ok(Self { store: Store::cache(&directory)?, directory, limit })
    }

    /// Where it is.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// The bytes past which the entries that were used longest ago are removed.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// The bytes that its entries take.
    pub async fn size(&self) -> Result<u64> {
        Ok(self.entries().await?.iter().map(Manifest::bytes).sum())
    }

    /// Removes every entry. The files of those that are open stay until a later import.
    pub async fn clear(&self) -> Result<()> {
        for entry in self.entries().await? {
            self.store.retire(&entry).await?;
        }
        match Store::is_at(&self.directory) {
            true => self.store.sweep(Duration::MAX).await.map(drop),
            false => Ok(()),
        }
    }

    /// The last used first. Those that cannot be read are deleted, and nothing else is touched, in
    /// case the directory is also someone's store.
    async fn entries(&self) -> Result<Vec<Manifest>> {
        let is_entry = |name: &&str| {
            name.split_once('-').is_some_and(|(key, state)| {
                [key, state].iter().all(|it| it.len() == 16 && u64::from_str_radix(it, 16).is_ok())
            })
        };
        let mut listed = self.store.location.children(crate::store::MANIFESTS).await?.objects;
        listed.sort_by_key(|object| std::cmp::Reverse(object.last_modified));
        let mut entries = Vec::new();
        for path in listed.into_iter().map(|object| object.location) {
            let name = path.filename().and_then(|file| file.strip_suffix(".json")).filter(is_entry);
            match self.store.named_manifests(name.as_slice()).await {
                Ok(found) => entries.extend(found.into_iter().flatten()),
                Err(_) => self.store.location.delete(&path).await?,
            }
        }
        Ok(entries)
    }

    /// Also returns what keeps the entry's files while it is held.
    pub(super) async fn import_once(
        &self,
        path: &Path,
        options: &ReadOptions,
    ) -> Result<(Store, Manifest, Option<File>)> {
        let ((key, name), store) = (entry_name(path, options).await?, self.store.clone());
        let draft = Draft::begin(&store, &name).await?;
        // Whatever is wrong with an entry, its source is at hand.
        if let Some(manifest) = draft.previous() {
            let reader = store.announce_reader(Some(manifest.id));
            if store.has_files_of(&manifest).await {
                let file = store.manifest_file(&name).and_then(|file| File::open(file).ok());
                let _ = file.map(|file| file.set_modified(SystemTime::now()));
                return Ok((store, manifest, reader));
            }
        }
        let options = ImportOptions::new(options.clone());
        let manifest = match import_as(draft, vec![path.to_owned()], &options).await? {
            Some(manifest) => Some(manifest),
            None => store.named_manifests(&[&name]).await?.pop().flatten(),
        };
        let manifest = manifest
            .ok_or_else(|| Error::Input("a trace changed while it was read; try again".into()))?;
        let reader = store.announce_reader(Some(manifest.id));
        let _ = self.make_room(&manifest, &key).await;
        Ok((store, manifest, reader))
    }

    /// Removes the older states of a new entry's path, and what is over the limit.
    async fn make_room(&self, new: &Manifest, key: &str) -> Result<()> {
        let mut bytes = new.bytes();
        for entry in self.entries().await?.iter().filter(|entry| entry.id != new.id) {
            let is_stale = entry.name.starts_with(key);
            bytes += if is_stale { 0 } else { entry.bytes() };
            if is_stale || bytes > self.limit {
                self.store.retire(entry).await?;
            }
        }
        // Readers of the cache always show themselves, so their files need no time limit.
        self.store.sweep(Duration::MAX).await.map(drop)
    }
}

/// The part that all states of the path share, and the whole name.
async fn entry_name(path: &Path, options: &ReadOptions) -> Result<(String, String)> {
    let (mut key, mut state) = (XxHash64::with_seed(0), XxHash64::with_seed(0));
    (&options.host_aliases, &options.mappings, &options.clock_offsets, options.keeps_clocks)
        .hash(&mut key);
    (&options.log_format, &options.timezone).hash(&mut key);
    (env!("CARGO_PKG_VERSION"), FORMAT_VERSION).hash(&mut state);
    let mut roots = vec![path];
    roots.extend(options.symbols.iter().map(PathBuf::as_path));
    for given in roots {
        let location = Location::new(given, &options.environment)?;
        let root = &match location.kind {
            Kind::Disk(local) if crate::storage::as_url(given).is_some() => local,
            Kind::Disk(_) if given == path => crate::import::searched_path(path),
            Kind::Disk(_) => given.to_owned(),
            _ => {
                given.hash(&mut key);
                Download::list(location).await?.hash_state(&mut state);
                continue;
            }
        };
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
