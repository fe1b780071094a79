use std::fmt::Display;
use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Engine(#[from] tracefusion::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the terminal failed: {0}")]
    Terminal(#[from] rustyline::error::ReadlineError),
    #[error("cannot format the result: {0}")]
    Format(#[from] tracefusion::arrow::error::ArrowError),
    #[error("{0}")]
    Message(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn reading(what: impl Display, cause: io::Error) -> Self {
        Self::Message(format!("cannot read {what}: {cause}"))
    }

    pub fn writing(what: impl Display, cause: io::Error) -> Self {
        Self::Message(format!("cannot write {what}: {cause}"))
    }

    pub fn is_closed_pipe(&self) -> bool {
        matches!(self, Self::Io(cause) | Self::Engine(tracefusion::Error::Output(cause))
            if cause.kind() == io::ErrorKind::BrokenPipe)
    }
}
