//! Counts log lines by template between a counter's readings, as they stream by.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::TryStreamExt;
use rustc_hash::FxHashMap;

use super::{Columns, Input};
use crate::analysis::movers::{MIN_OCCURRENCES, Readings, Slices};

const SECOND: i64 = 1_000_000_000;
/// The most frequent templates that are tested.
const MAX_TEMPLATES: usize = 1500;
const EXAMPLES: usize = 3;
const MAX_EXAMPLE_BYTES: usize = 2000;

/// One recording's counter.
pub struct Counter {
    pub recording: Arc<str>,
    pub name: Arc<str>,
    pub unit: Option<String>,
    pub readings: Readings,
    /// Of its recording's lines, and of those of recordings that have no counter.
    tallies: [Tally; 2],
}

#[derive(Default, Clone)]
pub struct Template {
    pub id: String,
    pub text: String,
    pub occurrences: u64,
    /// The earliest, with their times.
    pub examples: Vec<(i64, String)>,
}

#[derive(Default)]
pub struct Tally {
    /// The first and the last time of any line.
    pub period: Option<[i64; 2]>,
    pub untimed: u64,
    positions: FxHashMap<Box<str>, u32>,
    templates: Vec<Template>,
    /// By template and slice.
    counts: FxHashMap<(u32, u32), u32>,
    /// How many lines have a fraction of a second, and how many have none.
    precision: [u64; 2],
}

pub async fn read_counters(mut input: Input, memory: &MemoryReservation) -> Result<Vec<Counter>> {
    let mut found = BTreeMap::<Arc<str>, (Arc<str>, Option<String>, Vec<_>)>::new();
    let mut series = FxHashMap::<String, u32>::default();
    while let Some(batch) = input.batches.try_next().await? {
        memory.try_grow(batch.num_rows() * 48)?;
        let columns = Columns(&batch);
        let (recordings, names) = (columns.text("recording")?, columns.text("name")?);
        let (units, keys, labels) =
            (columns.text("unit")?, columns.text("series")?, columns.pairs("labels")?);
        let (times, values) = (columns.int64("ts")?, columns.get("value", &DataType::Float64)?);
        for (row, pair) in times.iter().zip(values.as_primitive::<Float64Type>()).enumerate() {
            let (Some(ts), Some(value)) = (pair.0, pair.1.filter(|it| it.is_finite())) else {
                continue;
            };
            let (name, _, samples) =
                found.entry(recordings.value(row).into()).or_insert_with(|| {
                    (
                        names.value(row).into(),
                        units.is_valid(row).then(|| units.value(row).into()),
                        Vec::new(),
                    )
                });
            if **name != *names.value(row) {
                return Err(
                    input.error(format!("mixes '{name}' and '{}'; select one", names.value(row)))
                );
            }
            let key = labels.get(row).fold(keys.value(row).to_owned(), |key, (name, value)| {
                key + "\0" + name + "\0" + value
            });
            let next = series.len() as u32;
            samples.push((ts, *series.entry(key).or_insert(next), value));
        }
    }
    if found.is_empty() {
        return Err(
            input.error("has no rows; `SELECT DISTINCT name FROM counters` lists the names")
        );
    }
    let counter = |(recording, (name, unit, samples))| Counter {
        recording,
        name,
        unit,
        readings: Readings::new(samples),
        tallies: Default::default(),
    };
    Ok(found.into_iter().map(counter).collect())
}

pub async fn count_lines(
    mut input: Input,
    counters: &mut [Counter],
    memory: &MemoryReservation,
) -> Result<()> {
    while let Some(batch) = input.batches.try_next().await? {
        let recordings = Columns(&batch).text("recording")?;
        let rows = Vec::from_iter(0..batch.num_rows());
        for run in rows.chunk_by(|&a, &b| recordings.value(a) == recordings.value(b)) {
            let (lines, name) = (batch.slice(run[0], run.len()), recordings.value(run[0]));
            let (takers, tally) =
                match counters.binary_search_by_key(&name, |counter| &counter.recording) {
                    Ok(at) => (&mut counters[at..=at], 0),
                    Err(_) => (&mut *counters, 1),
                };
            for counter in takers {
                let tally = &mut counter.tallies[tally];
                let before = tally.bytes();
                tally.add(&lines, &counter.readings)?;
                memory.try_grow(tally.bytes() - before)?;
            }
        }
    }
    Ok(())
}

impl Counter {
    /// A log and a counters file that were opened as two paths are two recordings, and belong together.
    pub fn take_tally(&mut self) -> Tally {
        let [own, others] = std::mem::take(&mut self.tallies);
        if own.period.is_some() || own.untimed > 0 { own } else { others }
    }
}

impl Tally {
    fn bytes(&self) -> usize {
        self.counts.len() * 24 + self.templates.len() * 800
    }

    fn add(&mut self, lines: &RecordBatch, readings: &Readings) -> Result<()> {
        let columns = Columns(lines);
        let (ids, texts, messages) =
            (columns.text("template_id")?, columns.text("template")?, columns.text("message")?);
        for (row, ts) in columns.int64("ts")?.iter().enumerate() {
            let Some(ts) = ts else {
                self.untimed += 1;
                continue;
            };
            self.period =
                Some(self.period.map_or([ts; 2], |[first, last]| [first.min(ts), last.max(ts)]));
            let is_whole = ts % SECOND == 0;
            self.precision[usize::from(is_whole)] += 1;
            // A time in whole seconds was cut short. One line in a thousand with milliseconds looks so too.
            let Some(slice) =
                readings.slice_of(ts.saturating_add(if is_whole { SECOND / 2 } else { 0 }))
            else {
                continue;
            };
            let position = self.positions.get(ids.value(row)).copied().unwrap_or_else(|| {
                self.templates.push(Template {
                    id: ids.value(row).into(),
                    text: texts.value(row).into(),
                    ..Template::default()
                });
                *self
                    .positions
                    .entry(ids.value(row).into())
                    .or_insert(self.templates.len() as u32 - 1)
            });
            *self.counts.entry((position, slice as u32)).or_default() += 1;
            let Template { occurrences, examples, .. } = &mut self.templates[position as usize];
            *occurrences += 1;
            if examples.len() < EXAMPLES || examples.last().is_some_and(|last| ts <= last.0) {
                let message = messages.value(row);
                examples
                    .push((ts, message[..message.floor_char_boundary(MAX_EXAMPLE_BYTES)].into()));
                examples.sort();
                examples.truncate(EXAMPLES);
            }
        }
        Ok(())
    }

    /// The templates that can be tested, and their counts in that order.
    pub fn into_slices(self, readings: Readings) -> (Vec<Template>, Slices) {
        let mut kept: Vec<_> = self.templates.into_iter().enumerate().collect();
        let mut places = vec![None; kept.len()];
        kept.retain(|(_, template)| template.occurrences >= MIN_OCCURRENCES);
        kept.sort_by(|(_, a), (_, b)| b.occurrences.cmp(&a.occurrences).then(a.id.cmp(&b.id)));
        kept.truncate(MAX_TEMPLATES);
        kept.iter().enumerate().for_each(|(place, (position, _))| places[*position] = Some(place));
        let mut counts = vec![vec![0.0; readings.times.len().saturating_sub(1)]; kept.len()];
        for ((position, slice), count) in self.counts {
            places[position as usize]
                .into_iter()
                .for_each(|place| counts[place][slice as usize] = count as f32);
        }
        let is_coarse = self.precision[1] > 10 * self.precision[0];
        let [first, last] = self.period.unwrap_or_default();
        let slices = Slices { readings, counts }
            .within(first, last.saturating_add(SECOND * i64::from(is_coarse)));
        (
            kept.into_iter().map(|(_, template)| template).collect(),
            if is_coarse { slices.on_ticks(SECOND) } else { slices },
        )
    }
}
