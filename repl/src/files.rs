//! Small files that are never seen half written.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

pub fn replace(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let directory =
        path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let save = || {
        fs::create_dir_all(directory)?;
        // As any new file is made, since a temporary one could be read by nobody else.
        let mut file =
            tempfile::Builder::new().make_in(directory, |path| File::create_new(path))?;
        file.write_all(content.as_ref())?;
        file.as_file().sync_data()?;
        file.persist(path).map_err(|failure| failure.error)
    };
    save().map(drop).map_err(|cause| Error::writing(path.display(), cause))
}

pub fn save_json(path: &Path, value: &impl Serialize) -> Result<()> {
    replace(
        path,
        serde_json::to_vec(value).map_err(|cause| Error::writing(path.display(), cause.into()))?,
    )
}

/// The default if there is no such file.
pub fn load_json<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    match fs::read(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(T::default()),
        read => read
            .and_then(|json| Ok(serde_json::from_slice(&json)?))
            .map_err(|cause| Error::reading(path.display(), cause)),
    }
}
