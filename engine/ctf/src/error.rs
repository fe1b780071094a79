use std::path::{Path, PathBuf};

/// Why a trace, or a part of one, cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file system refused.
    #[error("cannot read {}: {cause}", path.display())]
    Io {
        /// The file or directory.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// The metadata is malformed, or uses what this decoder does not support.
    #[error("{}{}: {message}", path.display(), line.map(|n| format!(", line {n}")).unwrap_or_default())]
    Metadata {
        /// The metadata file.
        path: PathBuf,
        /// The line of its text, where the fault has one.
        line: Option<usize>,
        /// What is wrong.
        message: String,
    },
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }
}

/// A fault in metadata whose file is not known at this level.
#[derive(Debug)]
pub(crate) struct MetadataError {
    pub line: Option<usize>,
    pub message: String,
}

impl MetadataError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { line: None, message: message.into() }
    }

    pub fn at(line: usize, message: impl Into<String>) -> Self {
        Self { line: Some(line), message: message.into() }
    }

    pub fn in_file(self, path: &Path) -> Error {
        Error::Metadata { path: path.to_owned(), line: self.line, message: self.message }
    }
}

/// Why the bytes of a packet do not decode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Damage {
    #[error("a field runs past the end of the packet")]
    Overrun,
    #[error("a variant's tag selects none of its options")]
    NoSuchOption,
    #[error("the metadata declares no event with this id")]
    NoSuchEvent,
    #[error("the metadata declares no stream with this id")]
    NoSuchStream,
    #[error("an event takes up no space")]
    NoProgress,
    #[error("it does not start with the CTF magic number")]
    BadMagic,
    #[error("its size fields are impossible")]
    BadSize,
    #[error("it is larger than the limit of 1 GiB")]
    TooLarge,
}
