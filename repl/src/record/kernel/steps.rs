//! What a tracer needs done, as steps that can be printed as well as run, and undone.

use std::fmt;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::symbols::Needs;
use crate::terminal::note;

pub enum Step {
    Run(Vec<String>),
    Write(PathBuf, String),
    MakeDirectory(PathBuf),
    RemoveDirectory(PathBuf),
    /// One that not every kernel can do.
    Optional(Box<Step>),
}

/// What goes on while the trace runs, such as a daemon or a reader of buffers.
pub trait Service: fmt::Display {
    fn start(&mut self) -> Result<(), String>;
    fn stop(&mut self) -> Result<(), String>;
}

enum Stage {
    /// What to do at the beginning, and at the end.
    Steps(Option<Step>, Option<Step>),
    Service(Box<dyn Service>),
}

/// Its stages are begun in order, and ended in reverse.
#[derive(Default)]
pub struct Plan {
    stages: Vec<Stage>,
    pub symbols: Option<Needs>,
}

/// In a group of its own, since a terminal's Ctrl-C must not end it before it is told to.
pub fn command(words: &[String]) -> Command {
    let mut command = Command::new(words.first().map_or("", String::as_str));
    command.args(words.iter().skip(1)).process_group(0).stdin(Stdio::null()).env("LC_ALL", "C");
    command
}

pub fn shown(words: &[String]) -> String {
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
}

pub fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(Into::into).collect()
}

/// The first lines of what a program said, on one.
pub fn complaint(output: &[u8]) -> String {
    let text = String::from_utf8_lossy(output);
    Vec::from_iter(text.lines().map(str::trim).filter(|line| !line.is_empty()).take(3)).join(" ")
}

impl Step {
    pub fn optional(self) -> Self {
        Self::Optional(Box::new(self))
    }

    fn run(&self) -> Result<(), String> {
        let done = match self {
            Self::Run(words) => {
                command(words).output().and_then(|output| match output.status.success() {
                    true => Ok(()),
                    false => Err(std::io::Error::other(complaint(&output.stderr))),
                })
            }
            Self::Write(path, text) => File::options()
                .write(true)
                .open(path)
                .and_then(|mut file| file.write_all(text.as_bytes())),
            Self::MakeDirectory(path) => fs::create_dir(path),
            Self::RemoveDirectory(path) => fs::remove_dir(path),
            Self::Optional(step) => return step.run().or(Ok(())),
        };
        done.map_err(|cause| format!("`{self}` failed: {cause}"))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Run(words) => f.write_str(&shown(words)),
            Self::Write(path, text) => {
                write!(f, "echo {} > {}", shown(std::slice::from_ref(text)), path.display())
            }
            Self::MakeDirectory(path) => write!(f, "mkdir {}", path.display()),
            Self::RemoveDirectory(path) => write!(f, "rmdir {}", path.display()),
            Self::Optional(step) => write!(f, "{step} || true"),
        }
    }
}

impl Plan {
    pub fn add(&mut self, step: Step) {
        self.stages.push(Stage::Steps(Some(step), None));
    }

    pub fn add_undone(&mut self, step: Step, undo: Step) {
        self.stages.push(Stage::Steps(Some(step), Some(undo)));
    }

    pub fn add_ending(&mut self, step: Step) {
        self.stages.push(Stage::Steps(None, Some(step)));
    }

    pub fn add_service(&mut self, service: impl Service + 'static) {
        self.stages.push(Stage::Service(Box::new(service)));
    }

    pub fn describe(&self, meanwhile: String) -> Vec<String> {
        let begun = self.stages.iter().filter_map(|stage| match stage {
            Stage::Steps(step, _) => step.as_ref().map(Step::to_string),
            Stage::Service(service) => Some(format!("{service} &")),
        });
        let ended = self.stages.iter().rev().filter_map(|stage| match stage {
            Stage::Steps(_, undo) => undo.as_ref().map(Step::to_string),
            Stage::Service(service) => {
                Some(format!("# End {}", service.to_string().split(' ').next()?))
            }
        });
        begun.chain([meanwhile]).chain(ended).collect()
    }

    /// If a stage fails, those before it are ended.
    pub fn start(self) -> Result<Running, String> {
        let mut running = Running(Vec::new());
        for mut stage in self.stages {
            match &mut stage {
                Stage::Steps(step, _) => step.iter().try_for_each(Step::run)?,
                Stage::Service(service) => service.start()?,
            }
            running.0.push(stage);
        }
        Ok(running)
    }
}

/// Dropping it ends its stages too.
pub struct Running(Vec<Stage>);

impl Running {
    fn end(&mut self) -> Result<(), String> {
        let end = |stage| match stage {
            Stage::Steps(_, undo) => undo.map_or(Ok(()), |undo| undo.run()),
            Stage::Service(mut service) => service.stop(),
        };
        // Every stage is ended, whichever fails.
        Vec::from_iter(self.0.drain(..).rev().map(end)).into_iter().collect()
    }

    pub fn finish(mut self) -> Result<(), String> {
        self.end()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.end().unwrap_or_else(|problem| note(format!("warning: {problem}")));
    }
}
