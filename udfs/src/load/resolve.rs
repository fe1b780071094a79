//! Finds what the rows of a group stand for in each recording.

use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::execution::memory_pool::MemoryReservation;
use futures::TryFutureExt;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use super::columns::{Columns, optional_text};
use super::group::Group;
use super::keys::Keys;
use super::spans::Traces;
use super::window::Window;
use super::{Part, Resources, Role};
use crate::analysis::path::Subject;
use crate::analysis::span_tree::Forest;
use crate::analysis::threads::{Directory, Hosts, Lifetime, Thread};
use crate::schema::Table;
use crate::source::{Selection, TraceSource};
use crate::suggestion;

/// Where there is nothing but spans, about this many are loaded at a time.
const PART_SPANS: u64 = 1 << 17;

pub struct Execution {
    /// Its row in the group.
    pub row: usize,
    pub subject: Subject,
}

/// The part of a group that lies in one recording, or some traces of that.
pub struct Recording {
    pub name: Arc<str>,
    pub keys: Arc<Keys>,
    pub hosts: Hosts,
    pub forest: Forest,
    pub directory: Directory,
    /// In order of their starts.
    pub executions: Vec<Execution>,
    _memory: MemoryReservation,
}

pub type Windows = BoxStream<'static, Result<Window>>;

/// Rows in order of their trace ids, and the recordings that they can be in.
type Unit = (Vec<Arc<str>>, Vec<u32>);

fn error(keys: &Keys, row: u32, problem: String) -> DataFusionError {
    exec_datafusion_err!("{} {problem}", keys.label(row as usize))
}

impl Group {
    /// Splits the group by recording, and then into windows of time that can be worked on apart.
    pub fn windows(&mut self, resources: &Resources) -> (Windows, Arc<Keys>) {
        let keys = Arc::new(std::mem::replace(&mut self.keys, Keys::new(resources.reservation())));
        let members = std::mem::take(&mut self.members).into_iter();
        let units = members.map(|(name, rows)| units(name, rows, &keys, &*resources.source));
        let part = match &resources.role {
            Role::Part(part, _) => *part,
            _ => Part::WHOLE,
        };
        let own: Vec<_> = match units.collect::<Result<Vec<_>>>() {
            Ok(units) => {
                let units = units.into_iter().flatten().collect();
                part.share_of(units, |(_, rows)| rows.len()).map(Ok).collect()
            }
            Err(error) => vec![Err(error)],
        };
        let (shared, of_recordings) = (resources.clone(), Arc::clone(&keys));
        let recordings = resources.in_parallel(stream::iter(own), move |(unit, share)| {
            resolve(shared.clone(), Arc::clone(&of_recordings), unit).map_ok(move |mut found| {
                found.iter_mut().for_each(|recording| share.keep(&mut recording.executions));
                found.retain(|recording| !recording.executions.is_empty());
                found
            })
        });
        let source = Arc::clone(&resources.source);
        let windows = recordings.map_ok(move |recordings| {
            let split = |recording| Window::split(Arc::new(recording), &*source);
            stream::iter(recordings.into_iter().flat_map(split).map(Ok).collect::<Vec<_>>())
        });
        (windows.try_flatten().boxed(), keys)
    }
}

/// Spans are stored by trace and the kernel's data by time, so only a recording without that is cut by trace.
fn units(
    name: Option<Arc<str>>,
    mut rows: Vec<u32>,
    keys: &Keys,
    source: &dyn TraceSource,
) -> Result<Vec<Unit>> {
    let known = source.recordings();
    let candidates = match name {
        Some(name) if known.contains(&name) => vec![name],
        Some(name) => {
            let near = suggestion(&name, known.iter().map(|name| &**name));
            return Err(error(
                keys,
                rows[0],
                format!("names the recording '{name}', which is not open{near}"),
            ));
        }
        None => known,
    };
    let trace_id = |row: &u32| keys.trace_id(*row as usize);
    rows.sort_by_key(trace_id);
    let count = |table| candidates.iter().map(|name| source.rows(name, table)).sum::<u64>();
    let traces_per_part = match [Table::ThreadStates, Table::Calls, Table::Stacks].map(count) {
        [0, 0, 0] => (PART_SPANS.saturating_mul(count(Table::Requests))
            / count(Table::Spans).max(1))
        .max(1) as usize,
        _ => usize::MAX,
    };
    let mut parts: Vec<Unit> = Vec::new();
    for (at, trace) in rows.chunk_by(|a, b| trace_id(a) == trace_id(b)).enumerate() {
        match parts.last_mut().filter(|_| at % traces_per_part > 0) {
            Some((_, rows)) => rows.extend(trace),
            None => parts.push((candidates.clone(), trace.to_vec())),
        }
    }
    Ok(parts)
}

/// Each row must be in exactly one of the candidates.
async fn resolve(
    resources: Resources,
    keys: Arc<Keys>,
    (candidates, rows): Unit,
) -> Result<Vec<Recording>> {
    let mut recordings: Vec<Recording> = Vec::new();
    let mut found_in = vec![None; rows.len()];
    for name in candidates {
        let (recording, found) = load(&resources, name, &keys, &rows).await?;
        for &at in &found {
            if let Some(other) = found_in[at].replace(recordings.len()) {
                let (trace, other, name) = (
                    keys.trace_ids.get(rows[at] as usize),
                    &recordings[other].name,
                    &recording.name,
                );
                let problem = format!(
                    "names the trace {trace}, which is in both '{other}' and '{name}'; select the `recording` column too"
                );
                return Err(error(&keys, rows[at], problem));
            }
        }
        recordings.extend((!found.is_empty()).then_some(recording));
    }
    let Some(missing) = found_in.iter().position(Option::is_none).map(|at| rows[at]) else {
        return Ok(recordings);
    };
    let problem = match (keys.trace_id(missing as usize), keys.span_id(missing as usize)) {
        (Some(trace_id), None) => format!("names the trace {trace_id}, which is not in `spans`"),
        (Some(trace_id), Some(span_id)) => {
            format!("names the span {span_id} of trace {trace_id}, which is not in `spans`")
        }
        (None, _) => "names an interval outside every recording".to_owned(),
    };
    Err(error(&keys, missing, problem))
}

/// Also returns the positions in `rows` of those that it has.
async fn load(
    resources: &Resources,
    name: Arc<str>,
    keys: &Arc<Keys>,
    rows: &[u32],
) -> Result<(Recording, Vec<usize>)> {
    let mut trace_ids: Vec<_> =
        rows.iter().filter_map(|&row| keys.trace_id(row as usize)).collect();
    trace_ids.dedup();
    let trace_ids: Arc<[Arc<str>]> = trace_ids.into_iter().map(Arc::from).collect();
    let (memory, mut hosts) = (resources.reservation(), Hosts::default());
    memory.try_grow(rows.len() * size_of::<Execution>())?;
    let traces = match trace_ids.is_empty() {
        true => Traces::default(),
        false => Traces::load(resources, &name, &trace_ids, &mut hosts, &memory).await?,
    };
    let (mut executions, mut found, mut trace) = (Vec::with_capacity(rows.len()), Vec::new(), 0);
    for (at, row) in rows.iter().map(|&row| row as usize).enumerate() {
        let subject = match keys.interval(row) {
            Some((host, tid, period)) => {
                Some(Subject::Interval(Thread { host: hosts.id(host), tid }, period))
            }
            None => {
                trace += usize::from(*trace_ids[trace] != *keys.trace_ids.get(row));
                traces.find(trace, keys.span_id(row)).map(Subject::Span)
            }
        };
        executions.extend(subject.map(|subject| Execution { row, subject }));
        found.extend(subject.map(|_| at));
    }
    let forest = traces.forest;
    executions.sort_by_cached_key(|execution| execution.subject.period(&forest));
    for equal in
        executions.chunk_by_mut(|a, b| a.subject.period(&forest) == b.subject.period(&forest))
    {
        equal.sort_by_key(|execution| keys.execution_id(execution.row));
    }
    let directory = match executions.is_empty() {
        true => Directory::default(),
        false => load_threads(resources, &name, &mut hosts, &memory).await?,
    };
    Ok((
        Recording {
            name,
            keys: Arc::clone(keys),
            hosts,
            forest,
            directory,
            executions,
            _memory: memory,
        },
        found,
    ))
}

async fn load_threads(
    resources: &Resources,
    recording: &str,
    hosts: &mut Hosts,
    memory: &MemoryReservation,
) -> Result<Directory> {
    const COLUMNS: &[&str] =
        &["host", "tid", "pid", "thread_name", "process_name", "start_ts", "parent_tid"];
    let all = Selection::default();
    let mut rows = Vec::new();
    for batch in resources.collect(recording, Table::Threads, COLUMNS, &all, memory).await? {
        let columns = Columns(&batch);
        let host = columns.coded("host", |name| hosts.id(name))?;
        let (tid, pid, parent) =
            (columns.tids("tid")?, columns.tids("pid")?, columns.tids("parent_tid")?);
        let (names, processes) = (columns.text("thread_name")?, columns.text("process_name")?);
        let starts = columns.int64("start_ts")?;
        rows.extend((0..batch.num_rows()).filter_map(|row| {
            let lifetime = Lifetime {
                start: starts.value(row),
                pid: pid(row),
                parent: parent(row),
                name: optional_text(&names, row).map(Arc::from),
                process: optional_text(&processes, row).map(Arc::from),
                role: None,
            };
            Some((Thread { host: host.get(row)?, tid: tid(row)? }, lifetime))
        }));
    }
    Ok(Directory::new(rows))
}
