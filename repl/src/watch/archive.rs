//! The directory that `watch` keeps.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::PathBuf;

use chrono::{SecondsFormat, Utc};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::index;
use crate::error::{Error, Result};
use crate::files;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Harmless,
    Guilty,
    Unmarked,
}

/// By `template_id`.
pub type Marks = BTreeMap<String, Verdict>;

/// One fetch of all sources, and the diagnosis after it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Round {
    pub time: String,
    /// From the archive's directory.
    pub report: Option<String>,
    pub headline: String,
    pub problems: Vec<String>,
}

impl Round {
    pub fn now() -> Self {
        Self { time: Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true), ..Self::default() }
    }
}

pub struct Archive(PathBuf);

/// It also tells an archive from any other directory.
const LOCK: &str = "watch.lock";

impl Archive {
    /// No other `watch` can have it while the file is open.
    pub fn claim(directory: PathBuf) -> Result<(Self, File)> {
        let (lock, shown) = (directory.join(LOCK), directory.display());
        if !lock.exists() && fs::read_dir(&directory).is_ok_and(|mut files| files.next().is_some())
        {
            return Err(Error::Message(format!(
                "{shown} holds other files; give `--archive` a new or empty directory"
            )));
        }
        let file = fs::create_dir_all(&directory)
            .and_then(|()| File::create(lock))
            .map_err(|cause| Error::writing(&shown, cause))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                Err(Error::Message(format!("another `watch` is using {shown}")))
            }
            _ => Ok((Self(directory), file)),
        }
    }

    pub fn existing(directory: PathBuf) -> Result<Self> {
        match directory.join(LOCK).exists() {
            true => Ok(Self(directory)),
            false => {
                Err(Error::Message(format!("{} is not an archive of `watch`", directory.display())))
            }
        }
    }

    pub fn index(&self) -> PathBuf {
        self.0.join("index.html")
    }

    pub fn fetched(&self) -> PathBuf {
        self.0.join("fetched")
    }

    pub fn store(&self) -> PathBuf {
        self.0.join("store")
    }

    pub fn progress(&self, source: &str) -> PathBuf {
        self.0.join(format!("progress/{source}.json"))
    }

    pub fn marks(&self) -> Result<Marks> {
        files::load_json(&self.0.join("marks.json"))
    }

    pub fn mark(&self, template_id: String, verdict: Verdict) -> Result<()> {
        let mut marks = self.marks()?;
        marks.insert(template_id, verdict);
        marks.retain(|_, verdict| *verdict != Verdict::Unmarked);
        files::save_json(&self.0.join("marks.json"), &marks)
    }

    pub fn keep_report(&self, round: &Round, page: &str) -> Result<String> {
        let name = format!("reports/{}.html", round.time.replace(':', "-"));
        files::replace(&self.0.join(&name), page).map(|()| name)
    }

    /// Adds the round to the history, unless nothing happened in it, and writes the index again.
    pub fn record(&self, round: &Round, counter: &str) -> Result<()> {
        if round.report.is_none() && round.problems.is_empty() {
            return Ok(());
        }
        let path = self.0.join("history.ndjson");
        let append = || {
            let line = serde_json::to_string(round)? + "\n";
            File::options().append(true).create(true).open(&path)?.write_all(line.as_bytes())?;
            fs::read(&path)
        };
        let history = append().map_err(|cause| Error::writing(path.display(), cause))?;
        let rounds = history
            .split(|&byte| byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line).ok());
        files::replace(
            &self.index(),
            index::page(counter, &rounds.collect::<Vec<_>>(), &self.marks()?),
        )
    }
}
