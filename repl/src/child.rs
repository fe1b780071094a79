//! A command that runs while it is measured.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Command;

use crate::error::{Error, Result};
use crate::stop::Stop;

/// How long it has to end by itself after Ctrl-C, which a terminal sends to it as well.
const AFTER_INTERRUPT: Duration = Duration::from_secs(2);
const AFTER_TERMINATE: Duration = Duration::from_secs(30);

pub struct Child(tokio::process::Child);

impl Child {
    /// `None` if there are no words.
    pub fn start(
        words: &[OsString],
        variables: impl IntoIterator<Item = (&'static str, OsString)>,
    ) -> Result<Option<Self>> {
        let Some((program, arguments)) = words.split_first() else { return Ok(None) };
        let child =
            Command::new(program).args(arguments).envs(variables).kill_on_drop(true).spawn();
        child
            .map(|child| Some(Self(child)))
            .map_err(|cause| Error::Message(format!("cannot run {}: {cause}", program.display())))
    }

    pub fn pid(&self) -> Option<i32> {
        self.0.id()?.try_into().ok()
    }

    /// Waits for ever if there is no child.
    pub async fn ended(child: &mut Option<Self>) -> Result<ExitCode> {
        match child {
            Some(child) => Ok(as_shells_report(child.0.wait().await?)),
            None => std::future::pending().await,
        }
    }

    /// Asks it to end, and kills it if it does not, or at the next signal.
    pub async fn end(mut self, cause: Signal, stop: &mut Stop) -> Result<()> {
        if cause == Signal::INT
            && tokio::time::timeout(AFTER_INTERRUPT, self.0.wait()).await.is_ok()
        {
            return Ok(());
        }
        // It may have ended just now.
        let _ = self.pid().and_then(Pid::from_raw).map(|pid| kill_process(pid, Signal::TERM));
        tokio::select! {
            _ = self.0.wait() => Ok(()),
            _ = tokio::time::timeout(AFTER_TERMINATE, stop.asked()) => Ok(self.0.kill().await?),
        }
    }
}

fn as_shells_report(status: ExitStatus) -> ExitCode {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}
