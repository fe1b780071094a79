//! perf counters: those that LTTng adds to events as contexts, and those that perf samples.

use std::collections::BTreeMap;

use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::common::Result;
use futures::TryStreamExt;

use crate::analysis::period::Period;
use crate::analysis::threads::{HostId, Thread};
use crate::load::{Columns, Resources, Window};
use crate::schema::Table;

const OF_THREAD: &str = "perf_thread_";
const OF_CPU: &str = "perf_cpu_";

struct Reading {
    ts: i64,
    value: i64,
    /// For a CPU's counter: which one.
    cpu: Option<i32>,
    /// Whether the CPU goes on to another thread, so that its counter is no longer this one's.
    is_last: bool,
}

/// For each thread and counter, how much it rose over short periods, in order.
#[derive(Default)]
pub struct Counters(BTreeMap<Thread, BTreeMap<String, Vec<(Period, i64)>>>);

impl Counters {
    pub async fn load(window: &Window, resources: &Resources) -> Result<Self> {
        let (recording, source) = (&window.recording.name, &resources.source);
        let has_contexts =
            [OF_THREAD, OF_CPU].into_iter().any(|prefix| source.has_event_field(recording, prefix));
        let (mut counters, mut readings) = (Self::default(), BTreeMap::new());
        for (host, selection) in window.selections(false) {
            let mut samples = source.scan(
                recording,
                Table::Samples,
                &["tid", "ts", "weight", "unit"],
                &selection,
            )?;
            while let Some(batch) = samples.try_next().await? {
                counters.add_samples(host, &batch)?;
            }
            if has_contexts {
                let mut events = source.scan(
                    recording,
                    Table::Events,
                    &["tid", "ts", "cpu", "name", "fields"],
                    &selection,
                )?;
                while let Some(batch) = events.try_next().await? {
                    add_readings(host, &batch, &mut readings)?;
                }
            }
        }
        for ((thread, name), mut readings) in readings {
            readings.sort_by_key(|reading| reading.ts);
            let steps =
                readings.windows(2).filter(|pair| !pair[0].is_last && pair[0].cpu == pair[1].cpu);
            let rises = steps.map(|pair| {
                (
                    Period::new(pair[0].ts, pair[1].ts),
                    pair[1].value.saturating_sub(pair[0].value).max(0),
                )
            });
            counters.0.entry(thread).or_default().insert(name, rises.collect());
        }
        counters
            .0
            .values_mut()
            .flat_map(BTreeMap::values_mut)
            .for_each(|rises| rises.sort_unstable());
        Ok(counters)
    }

    fn add_samples(&mut self, host: HostId, batch: &RecordBatch) -> Result<()> {
        let columns = Columns(batch);
        let (tids, times, weights, units) = (
            columns.tids("tid")?,
            columns.int64("ts")?,
            columns.int64("weight")?,
            columns.text("unit")?,
        );
        for row in (0..batch.num_rows())
            .filter(|&row| times.is_valid(row) && !["ns", "samples"].contains(&units.value(row)))
        {
            let Some(tid) = tids(row) else { continue };
            let rises = self
                .0
                .entry(Thread { host, tid })
                .or_default()
                .entry(units.value(row).to_owned())
                .or_default();
            rises
                .push((Period::new(times.value(row), times.value(row)), weights.value(row).max(0)));
        }
        Ok(())
    }

    pub fn increases(&self, thread: Thread, period: Period) -> impl Iterator<Item = (&str, i64)> {
        self.0.get(&thread).into_iter().flatten().map(move |(name, rises)| {
            let later = &rises[rises.partition_point(|(rise, _)| rise.start < period.start)..];
            let inside = later
                .iter()
                .take_while(|(rise, _)| rise.start < period.end && rise.end <= period.end);
            (&**name, inside.fold(0, |sum: i64, (_, rise)| sum.saturating_add(*rise)))
        })
    }
}

fn add_readings(
    host: HostId,
    batch: &RecordBatch,
    readings: &mut BTreeMap<(Thread, String), Vec<Reading>>,
) -> Result<()> {
    let columns = Columns(batch);
    let (tids, times, cpus) = (columns.tids("tid")?, columns.int64("ts")?, columns.int32("cpu")?);
    let (names, fields) = (columns.text("name")?, columns.pairs("fields")?);
    for (row, tid) in (0..batch.num_rows()).filter_map(|row| Some((row, tids(row)?))) {
        for (name, value) in fields
            .get(row)
            .filter(|(name, _)| name.starts_with(OF_THREAD) || name.starts_with(OF_CPU))
        {
            let Ok(value) = value.parse() else { continue };
            let cpu = name.starts_with(OF_CPU).then(|| cpus.value(row));
            let reading = Reading {
                ts: times.value(row),
                value,
                cpu,
                is_last: cpu.is_some() && names.value(row) == "sched_switch",
            };
            readings.entry((Thread { host, tid }, name.to_owned())).or_default().push(reading);
        }
    }
    Ok(())
}
