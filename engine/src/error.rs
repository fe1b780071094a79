//! The one error type of the public API.

use std::fmt::Display;
use std::path::Path;

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::parquet::errors::ParquetError;

/// What went wrong. The message names the cause and, where it can, what to do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A trace is missing or cannot be read, or an option is wrong.
    #[error("{0}")]
    Input(String),
    /// A store cannot be read or written.
    #[error("{0}")]
    Store(String),
    /// A statement is wrong, or failed while it ran.
    #[error("{0}")]
    Query(String),
    /// A result could not be written.
    #[error("cannot write the result: {0}")]
    Output(std::io::Error),
}

/// A result whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn reading(path: impl AsRef<Path>, cause: impl Display) -> Self {
        Self::Input(format!("cannot read {}: {cause}", path.as_ref().display()))
    }

    /// Drops the prefixes that tell which stage of DataFusion failed.
    pub(crate) fn query(error: DataFusionError) -> Self {
        let text = error.to_string();
        if let Some(start) = text.find(crate::store::UNREADABLE) {
            return Self::Store(text[start..].to_owned());
        }
        Self::Query(match error.find_root() {
            DataFusionError::Plan(message) | DataFusionError::Execution(message) => message.clone(),
            DataFusionError::SQL(error, _) => error.to_string(),
            DataFusionError::ResourcesExhausted(message) => format!(
                "the query needs more memory than the limit; raise `--memory-limit`, or select less ({message})"
            ),
            root => root.strip_backtrace(),
        })
    }
}

/// Keeps the errors of our dependencies out of the public API.
pub(crate) trait OrStoreError<T> {
    fn or_store_error(self) -> Result<T>;
}

macro_rules! or_store_error {
    ($($error:ty),*) => {$(
        impl<T> OrStoreError<T> for Result<T, $error> {
            fn or_store_error(self) -> Result<T> {
                self.map_err(|error| Error::Store(format!("cannot encode the recording: {error}")))
            }
        }
    )*};
}
or_store_error!(ArrowError, ParquetError, serde_json::Error);
