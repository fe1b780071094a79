//! Keeps what is received as the files that OpenTelemetry's collector writes, which `import` reads.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, UNIX_EPOCH};

use prost::Message;
use serde_json::Value;
use tokio::sync::Notify;

use crate::error::{Error, Result};
use crate::terminal::note;

const MAX_FILE_BYTES: usize = 4 << 30;
const MAX_RING_BYTES: usize = 256 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    Traces,
    Logs,
    Metrics,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Json,
    Protobuf,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    Path,
    Encoding,
    Size,
    Content,
    Room,
}

impl Refusal {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Path => "not a POST to /v1/traces, /v1/logs or /v1/metrics",
            Self::Encoding => "neither protobuf nor JSON, plain or in gzip",
            Self::Size => "larger than the limit of 32 MiB",
            Self::Content => "not valid OTLP",
            Self::Room => "past the limit of 4 GiB in all, or TMPDIR is full",
        }
    }
}

/// A request of any signal, its resources and their scopes all have this shape.
#[derive(Message)]
struct Level {
    #[prost(bytes = "vec", repeated, tag = "2")]
    parts: Vec<Vec<u8>>,
}

#[derive(Message)]
struct Export {
    #[prost(message, repeated, tag = "1")]
    resources: Vec<Level>,
}

#[derive(Message)]
struct SpanTimes {
    #[prost(fixed64, tag = "7")]
    start: u64,
    #[prost(fixed64, tag = "8")]
    end: u64,
}

/// Each item's times, which are zero for all but spans.
fn protobuf_items(signal: Signal, body: &[u8]) -> Option<Vec<SpanTimes>> {
    let scopes =
        Export::decode(body).ok()?.resources.into_iter().flat_map(|resource| resource.parts);
    let scopes: Vec<_> =
        scopes.map(|scope| Level::decode(&scope[..]).ok()).collect::<Option<_>>()?;
    let times = |item: Vec<u8>| match signal {
        Signal::Traces => SpanTimes::decode(&item[..]).ok(),
        _ => Some(SpanTimes::default()),
    };
    scopes.into_iter().flat_map(|scope| scope.parts).map(times).collect()
}

fn json_items(signal: Signal, document: &Value) -> Vec<SpanTimes> {
    /// Protobuf's JSON also allows `resource_spans` for `resourceSpans`.
    fn member<'a>(value: &'a Value, name: &str) -> &'a Value {
        let is_it = |key: &str| key.replace('_', "").eq_ignore_ascii_case(name);
        let respelled = || Some(value.as_object()?.iter().find(|(key, _)| is_it(key))?.1);
        value.get(name).or_else(respelled).unwrap_or(&Value::Null)
    }
    fn under<'a>(value: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
        member(value, key).as_array().into_iter().flatten()
    }
    let [resources, scopes, items] = match signal {
        Signal::Traces => ["resourceSpans", "scopeSpans", "spans"],
        Signal::Logs => ["resourceLogs", "scopeLogs", "logRecords"],
        Signal::Metrics => ["resourceMetrics", "scopeMetrics", "metrics"],
    };
    let time = |value: &Value| value.as_u64().or_else(|| value.as_str()?.parse().ok()).unwrap_or(0);
    let items =
        under(document, resources).flat_map(|it| under(it, scopes)).flat_map(|it| under(it, items));
    items
        .map(|span| SpanTimes {
            start: time(member(span, "startTimeUnixNano")),
            end: time(member(span, "endTimeUnixNano")),
        })
        .collect()
}

#[derive(Default)]
struct State {
    /// With a snapshot, how long a record is kept.
    memory: Option<Duration>,
    /// In nanoseconds since 1970, when the snapshot was taken.
    frozen_at: Option<u128>,
    /// With their files.
    ring: VecDeque<(Instant, PathBuf, Vec<u8>)>,
    bytes: usize,
    refusals: BTreeMap<Refusal, u64>,
    is_finished: bool,
}

pub struct Spool {
    directory: PathBuf,
    slow: Option<Duration>,
    pub slow_span: Notify,
    state: Mutex<State>,
}

fn append(path: &Path, record: &[u8]) -> std::io::Result<()> {
    let mut file = File::options().append(true).create(true).open(path)?;
    let length = file.metadata()?.len();
    // Half a record would misplace all later ones.
    file.write_all(record).or_else(|cause| file.set_len(length).and(Err(cause)))
}

impl Spool {
    pub fn new(directory: &Path, memory: Option<Duration>, slow: Option<Duration>) -> Self {
        Self {
            directory: directory.into(),
            slow,
            slow_span: Notify::new(),
            state: Mutex::new(State { memory, ..State::default() }),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, signal: Signal, encoding: Encoding, body: &[u8]) -> Result<(), Refusal> {
        let (items, extension, record) = match encoding {
            Encoding::Json => {
                let document = serde_json::from_slice(body)
                    .ok()
                    .filter(Value::is_object)
                    .ok_or(Refusal::Content)?;
                (json_items(signal, &document), "jsonl", format!("{document}\n").into_bytes())
            }
            Encoding::Protobuf => {
                let length = (body.len() as u32).to_be_bytes();
                (
                    protobuf_items(signal, body).ok_or(Refusal::Content)?,
                    "otlp",
                    [&length, body].concat(),
                )
            }
        };
        let Some(longest) = items.iter().map(|it| it.end.saturating_sub(it.start)).max() else {
            return Ok(());
        };
        let (path, mut state) =
            (self.directory.join(format!("{signal:?}.{extension}").to_lowercase()), self.state());
        if state.frozen_at.is_some_and(|end| items.iter().all(|it| u128::from(it.start) > end)) {
            return Ok(());
        }
        if state.is_finished || state.bytes + record.len() > MAX_FILE_BYTES {
            return Err(Refusal::Room);
        }
        state.bytes += record.len();
        match state.memory {
            Some(_) => state.ring.push_back((Instant::now(), path, record)),
            None => append(&path, &record).map_err(|_| Refusal::Room)?,
        }
        state.forget();
        if signal == Signal::Traces
            && self.slow.is_some_and(|slow| Duration::from_nanos(longest) >= slow)
        {
            self.slow_span.notify_one();
        }
        Ok(())
    }

    pub fn count(&self, refusal: Refusal) {
        *self.state().refusals.entry(refusal).or_default() += 1;
    }

    /// With a snapshot, the spans from before now stay, and later ones are left out.
    pub fn freeze(&self) {
        let mut state = self.state();
        state.forget();
        state.memory = state.memory.and(Some(Duration::MAX));
        state.frozen_at = state.memory.and(UNIX_EPOCH.elapsed().ok()).map(|now| now.as_nanos());
    }

    pub fn finish(&self) -> Result<()> {
        let mut state = self.state();
        state.is_finished = true;
        for (refusal, count) in &state.refusals {
            note(format!("warning: refused {count} of the requests, as {}", refusal.reason()));
        }
        state.ring.drain(..).try_for_each(|(_, path, record)| {
            append(&path, &record).map_err(|cause| Error::writing(path.display(), cause))
        })
    }
}

impl State {
    fn forget(&mut self) {
        while let (Some((arrived, _, record)), Some(memory)) = (self.ring.front(), self.memory)
            && (arrived.elapsed() > memory || self.bytes > MAX_RING_BYTES)
        {
            self.bytes -= record.len();
            self.ring.pop_front();
        }
    }
}
