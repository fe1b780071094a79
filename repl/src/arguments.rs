//! The command line.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use tracefusion::{CounterQuestion, ImportOptions, Metric, Question, ReadOptions, Source};

use crate::cluster::{Client, Server};
use crate::monitor::Monitor;
use crate::printer::OutputFormat;
use crate::record::Record;
use crate::watch::{Mark, Watch};

const EXAMPLES: &str = "\
Examples:
  tracefusion demo                              see it work on a built-in recording
  tracefusion record --into run/ -- ./server    trace a program of your own
  tracefusion why run/                          say why its slow requests are slow
  tracefusion why v1/ v2/ --fail-over 5%        say what got slower, and gate on it
  tracefusion why run/ --report why.html        write a page to explore and share
  tracefusion why logs/ --counter rss_bytes     say which logged event leaks
  tracefusion run/ -f overview --set limit=5    run a recipe
  tracefusion run.tar.zst                       open a shell on a recording
  tracefusion v1/ v2/ -c 'FROM recordings'      query two recordings together
  tracefusion import run/ --into store/         keep a recording as Parquet";

/// Asks in SQL why some requests are slower than others.
#[derive(Debug, Parser)]
#[command(name = "tracefusion", version, args_conflicts_with_subcommands = true, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub query: Query,
}

impl Arguments {
    /// A path that is named like a command is taken as a path, if the line makes sense only so.
    pub fn of_process() -> Self {
        let as_path = |error: clap::Error| {
            let mut words: Vec<_> = std::env::args_os().collect();
            let first = words.get_mut(1).filter(|word| Path::new(word).exists());
            let is_retried = first.map(|word| *word = Path::new(".").join(&word).into()).is_some();
            let is_unknown = error.kind() == clap::error::ErrorKind::UnknownArgument;
            let retried = (is_retried && is_unknown).then(|| Self::try_parse_from(words).ok());
            retried.flatten().unwrap_or_else(|| error.exit())
        };
        Self::try_parse().unwrap_or_else(as_path)
    }
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Converts traces into one recording in a store
    Import(Import),
    /// Says why some requests are slower than others, or why memory grows
    Why(Why),
    /// Explains the built-in example, and opens a shell on it
    Demo(Box<Query>),
    /// Traces this machine and receives spans, into a store
    Record(Record),
    /// Samples the memory, CPU and I/O of a process into a file of counters
    Monitor(Monitor),
    /// Follows logs and counters, and keeps a report of what moves a counter
    Watch(Watch),
    /// Tells `watch` that a template is harmless or guilty
    Mark(Mark),
    /// Deletes a recording from a store
    Remove {
        /// The recording's name
        name: String,
        /// The store's directory or URL
        #[arg(long, value_name = "STORE")]
        from: PathBuf,
    },
    /// Deletes what dead imports and replaced recordings left in a store
    Clean {
        /// The store's directory or URL
        store: PathBuf,
        /// How long to spare files that may be in use [default: 1h]
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        older_than: Option<Duration>,
    },
    /// Shows the cache of raw paths, or clears it
    Cache {
        /// What to do with it
        #[arg(value_enum, default_value_t)]
        action: CacheAction,
    },
    /// Runs a server of a cluster
    #[command(subcommand)]
    Cluster(Server),
    /// Prints a script that completes this command's options
    Completions {
        /// The shell that is to read it
        shell: clap_complete::Shell,
    },
    /// Writes the man pages
    #[command(hide = true)]
    Man { directory: PathBuf },
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum CacheAction {
    #[default]
    Show,
    Clear,
}

#[derive(Debug, Args)]
pub struct Query {
    /// Stores, or trace files, directories and archives, by path or URL, or - for standard input; NAME=PATH names a recording
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Runs SQL and exits; after any -f
    #[arg(short, long = "command", value_name = "SQL", allow_hyphen_values = true)]
    pub commands: Vec<String>,
    /// Runs a file of SQL, or a recipe, and exits
    #[arg(short, long = "file", value_name = "FILE|RECIPE")]
    pub files: Vec<PathBuf>,
    /// Gives $NAME a value
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = pair)]
    pub parameters: Vec<(String, String)>,
    /// How to print results
    #[arg(long, value_enum, default_value_t)]
    pub format: OutputFormat,
    #[command(flatten)]
    pub client: Client,
    #[command(flatten)]
    pub reading: Reading,
}

pub fn sources(paths: &[PathBuf]) -> Vec<Source> {
    let source = |path: &PathBuf| match path.to_str().and_then(|text| text.split_once('=')) {
        Some((name, named)) if !path.exists() && !name.is_empty() && !name.contains('/') => {
            Source::new(named).named(name)
        }
        _ => Source::new(path),
    };
    paths.iter().map(source).collect()
}

#[derive(Debug, Clone, Copy, Default, ValueEnum)]
enum GateMetric {
    #[default]
    Mean,
    P50,
    P99,
}

#[derive(Debug, Args)]
pub struct Why {
    /// One recording, to be split into usual and slow requests, or a baseline and then a target
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<PathBuf>,
    /// A condition on `requests`, or a query that gives any group [default: all but the target]
    #[arg(long, value_name = "SQL", allow_hyphen_values = true)]
    baseline: Option<String>,
    /// The same for the slower group [default: all but the baseline]
    #[arg(long, value_name = "SQL", allow_hyphen_values = true)]
    target: Option<String>,
    /// Compares like with like by this column, or by `none` [default: operation]
    #[arg(long, value_name = "COLUMN")]
    by: Option<String>,
    /// Says instead which logged events make this counter leak or spike
    #[arg(long, value_name = "NAME", conflicts_with_all = ["baseline", "target", "by", "fail_over", "metric"])]
    counter: Option<String>,
    /// With --counter, ranks this template last
    #[arg(long, value_name = "TEMPLATE_ID", requires = "counter")]
    harmless: Vec<String>,
    /// With --counter, ranks this template first
    #[arg(long, value_name = "TEMPLATE_ID", requires = "counter")]
    guilty: Vec<String>,
    /// Also writes a page to explore and share
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    /// Exits with 3 if the target is, with 95 % confidence, slower by more than this, such as 5%
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_over: Option<f64>,
    /// What --fail-over compares
    #[arg(long, value_enum, default_value_t)]
    metric: GateMetric,
    /// `table` is plain sentences; the others print the rows of explain_diff or log_causes
    #[arg(long, value_enum, default_value_t)]
    pub format: OutputFormat,
    #[command(flatten)]
    pub client: Client,
    #[command(flatten)]
    pub reading: Reading,
}

impl Why {
    pub fn counter_question(&self) -> Option<CounterQuestion> {
        let question = CounterQuestion::new(self.counter.as_ref()?);
        let question = self.harmless.iter().fold(question, CounterQuestion::harmless);
        Some(self.guilty.iter().fold(question, CounterQuestion::guilty))
    }

    pub fn question(&self) -> Question {
        let metric = match self.metric {
            GateMetric::Mean => Metric::Mean,
            GateMetric::P50 => Metric::P50,
            GateMetric::P99 => Metric::P99,
        };
        let question = self.baseline.iter().fold(Question::new(), Question::baseline);
        let question =
            self.by.iter().fold(self.target.iter().fold(question, Question::target), Question::by);
        self.fail_over
            .into_iter()
            .fold(question, |question, limit| question.fail_over(metric, limit))
    }
}

#[derive(Debug, Args)]
pub struct Import {
    /// Trace files, directories and archives, all of one run; - is standard input
    #[arg(value_name = "INPUT", required = true)]
    pub inputs: Vec<PathBuf>,
    #[command(flatten)]
    pub destination: Destination,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Debug, Args)]
pub struct Destination {
    /// The store's directory or URL, which is made if need be
    #[arg(long, value_name = "STORE")]
    pub into: PathBuf,
    /// The recording's name [default: that of the first input, or the time of recording]
    #[arg(long)]
    pub name: Option<String>,
    /// Labels the recording, for `labels['KEY']`
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = pair)]
    labels: Vec<(String, String)>,
    /// Replaces a recording of the same name
    #[arg(long)]
    pub replace: bool,
}

impl Destination {
    pub fn options(&self, reading: ReadOptions) -> ImportOptions {
        let options = ImportOptions::new(reading).replace(self.replace);
        let options = self.name.iter().fold(options, ImportOptions::name);
        self.labels.iter().fold(options, |options, (key, value)| options.label(key, value))
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Reading traces")]
pub struct Reading {
    /// Also looks for programs and libraries, for their symbols, under DIR
    #[arg(long, value_name = "DIR")]
    symbols: Vec<PathBuf>,
    /// Reads the host name ALIAS as HOST
    #[arg(long = "host", value_name = "ALIAS=HOST", value_parser = pair)]
    hosts: Vec<(String, String)>,
    /// In a table of spans, computes COLUMN from the table's own columns
    #[arg(long = "map", value_name = "COLUMN=SQL_EXPR", value_parser = pair)]
    mappings: Vec<(String, String)>,
    /// Adds DURATION, such as -1.5s, to the times of HOST, in place of aligning it
    #[arg(long = "clock-offset", value_name = "HOST=DURATION", value_parser = clock_offset)]
    clock_offsets: Vec<(String, i64)>,
    /// Leaves each host's times as it recorded them
    #[arg(long)]
    no_align_clocks: bool,
    /// Reads logs as text, json or logfmt, or their times as a pattern such as '%d/%m/%Y %H:%M:%S'
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<String>,
    /// The zone, such as Europe/Paris or +02:00, of times in logs and counters that name none [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,
    /// Keeps to about this much memory, such as 256MiB or 4G, by spilling to TMPDIR
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory_limit: Option<usize>,
}

impl Reading {
    pub fn options(&self) -> ReadOptions {
        let options = ReadOptions::new().align_clocks(!self.no_align_clocks);
        let options = self.memory_limit.into_iter().fold(options, ReadOptions::memory_limit);
        let options = self.log_format.iter().fold(options, ReadOptions::log_format);
        let options = self.timezone.iter().fold(options, ReadOptions::timezone);
        let options = self.symbols.iter().fold(options, ReadOptions::symbols);
        let options = self
            .clock_offsets
            .iter()
            .fold(options, |options, (host, ns)| options.clock_offset(host, *ns));
        let options =
            self.mappings.iter().fold(options, |options, (column, sql)| options.map(column, sql));
        self.hosts.iter().fold(options, |options, (alias, host)| options.host_alias(alias, host))
    }
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or("it needs a name, then `=`, then a value")
}

/// A time between one thing and the next.
pub fn interval(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(1)..Duration::from_secs(10 * 366 * 86_400);
    let interval = humantime::parse_duration(text).ok().filter(|it| allowed.contains(it));
    interval.ok_or("it must be a time with its unit, as in 250ms or 5m, from 1ms to 10years")
}

fn clock_offset(text: &str) -> Result<(String, i64), &'static str> {
    let (host, offset) = pair(text)?;
    let duration = humantime::parse_duration(offset.trim_start_matches(['+', '-'])).ok();
    let magnitude = duration.and_then(|duration| i64::try_from(duration.as_nanos()).ok());
    let magnitude = magnitude.ok_or("the offset needs a unit, as in 250us or -1.5s")?;
    Ok((host, if offset.starts_with('-') { -magnitude } else { magnitude }))
}

pub fn size(text: &str) -> Result<usize, &'static str> {
    let bytes =
        text.parse::<bytesize::ByteSize>().ok().filter(|_| text.ends_with(char::is_alphabetic));
    bytes
        .and_then(|bytes| usize::try_from(bytes.0).ok())
        .filter(|&bytes| bytes > 0)
        .ok_or("it must be a size with its unit, as in 256MiB or 4G")
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    number
        .filter(|number| number.is_finite() && *number >= 0.0)
        .map(|number| number / 100.0)
        .ok_or("it must be a percentage, as in 5%")
}
