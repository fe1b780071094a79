//! `watch`: fetches what is new, diagnoses it again, and keeps each report. `mark` steers it.

mod archive;
mod follower;
mod index;
mod origin;
mod stream;

use std::cell::Cell;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use tokio::time::MissedTickBehavior;
use tracefusion::{CounterQuestion, Engine, ImportOptions, ReadOptions, Source};

use crate::arguments::{Reading, interval};
use crate::error::{Error, Result};
use crate::stop::Stop;
use crate::{session, terminal};
use archive::{Archive, Marks, Round, Verdict};
use follower::Follower;
use origin::Origin;

#[derive(Debug, Args)]
pub struct Watch {
    /// Logs and counters, as files, directories or URLs; {start} and {end} in a URL are epoch seconds
    #[arg(value_name = "SOURCE", required = true, value_parser = Origin::parse)]
    sources: Vec<Origin>,
    /// The counter to explain
    #[arg(long, value_name = "NAME")]
    counter: String,
    /// The directory for the reports, their index.html and what was fetched
    #[arg(long, value_name = "DIR")]
    archive: PathBuf,
    /// The time between fetches
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = interval)]
    every: Duration,
    /// How long what was fetched is kept and diagnosed
    #[arg(long, value_name = "DURATION", default_value = "6h", value_parser = interval)]
    window: Duration,
    /// Fetches and diagnoses once, and fails if either does
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    reading: Reading,
    /// The import's warnings would be the same in each round.
    #[arg(skip)]
    has_warned: Cell<bool>,
}

#[derive(Debug, Args)]
pub struct Mark {
    /// As a report shows it
    template_id: String,
    /// How later rankings are to treat it
    #[arg(value_enum)]
    verdict: Verdict,
    /// The directory that `watch` was given
    #[arg(long, value_name = "DIR")]
    archive: PathBuf,
}

impl Mark {
    pub fn run(self) -> Result<()> {
        if self.template_id.len() != 16
            || !self.template_id.bytes().all(|byte| byte.is_ascii_hexdigit())
        {
            return Err(Error::Message(format!(
                "'{}' is no template_id, which has 16 hexadecimal digits",
                self.template_id
            )));
        }
        Archive::existing(self.archive)?.mark(self.template_id.to_lowercase(), self.verdict)
    }
}

impl Watch {
    pub async fn run(self) -> Result<()> {
        let (archive, _lock) = Archive::claim(self.archive.clone())?;
        let follower = |origin: &Origin| Follower::open(origin.clone(), &archive, self.window);
        let mut followers = self.sources.iter().map(follower).collect::<Result<Vec<_>>>()?;
        let (mut stop, mut ticks) = (Stop::new()?, tokio::time::interval(self.every));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        terminal::note(format!("The reports are listed in {}", archive.index().display()));
        let watching = async {
            let mut diagnosed = None;
            loop {
                ticks.tick().await;
                let is_whole = self.round(&archive, &mut followers, &mut diagnosed).await?;
                match (self.once, is_whole) {
                    (true, true) => return Ok(()),
                    (true, false) => {
                        return Err(Error::Message("a source or the diagnosis failed".into()));
                    }
                    (false, _) => {}
                }
            }
        };
        tokio::select! {
            outcome = watching => outcome,
            _ = stop.asked() => Ok(()),
        }
    }

    /// Returns whether all went well. `diagnosed` has the marks of the last diagnosis.
    async fn round(
        &self,
        archive: &Archive,
        followers: &mut [Follower],
        diagnosed: &mut Option<Marks>,
    ) -> Result<bool> {
        let (mut round, mut is_new) = (Round::now(), false);
        for follower in followers {
            let before = follower.taken_bytes();
            round.problems.extend(follower.fetch().await.err().map(|problem| problem.to_string()));
            is_new |= follower.taken_bytes() > before;
        }
        let marks = archive.marks()?;
        if is_new || diagnosed.as_ref() != Some(&marks) {
            match self.diagnose(archive, &marks).await {
                Ok((headline, page)) => {
                    round.report = Some(archive.keep_report(&round, &page)?);
                    terminal::note(format!("{}  {headline}", round.time));
                    round.headline = headline;
                }
                // Too little data, most often, which time mends.
                Err(problem) => round.problems.push(problem.to_string()),
            }
            *diagnosed = Some(marks);
        }
        round.problems.iter().for_each(|problem| terminal::note(format!("warning: {problem}")));
        archive.record(&round, &self.counter)?;
        Ok(round.problems.is_empty())
    }

    async fn diagnose(&self, archive: &Archive, marks: &Marks) -> Result<(String, String)> {
        let options = ImportOptions::new(self.reading.options()).name("watched").replace(true);
        if fs::read_dir(archive.fetched()).into_iter().flatten().next().is_none() {
            return Err(Error::Message("nothing has been fetched yet".into()));
        }
        let recording = tracefusion::import([archive.fetched()], archive.store(), &options).await?;
        if !recording.warnings.is_empty() && !self.has_warned.replace(true) {
            session::report_warnings(&[recording]);
        }
        tracefusion::clean(archive.store(), Some(Duration::ZERO), &ReadOptions::new()).await?;
        let question =
            marks.iter().fold(CounterQuestion::new(&self.counter), |question, (id, verdict)| {
                match verdict {
                    Verdict::Harmless => question.harmless(id),
                    Verdict::Guilty => question.guilty(id),
                    Verdict::Unmarked => question,
                }
            });
        let engine = Engine::open([Source::new(archive.store())], &self.reading.options()).await?;
        let diagnosis = engine.why_counter(&question).await?;
        Ok((diagnosis.headline(), engine.counter_report(&diagnosis).await?))
    }
}
