//! The first reading of a file: what was traced, what was lost, its clock and its markers.

use std::collections::BTreeMap;
use std::sync::Arc;

use tracefusion_udfs::Period;
use tracefusion_udfs::schema::Tid;

use super::{Event, Fact, Item, Place, TracepointFormat};
use crate::clock::{Anchor, Correction, Method, OnCpu};
use crate::diagnostics::{Code, Diagnostics, counted};
use crate::error::Result;
use crate::import::InputFile;
use crate::readers::slices::Track;
use crate::record::{Cpu, Enabled};
use crate::spans::{Resource, SpanRecord};

#[derive(Debug, Clone, Copy)]
struct CpuSeen {
    first: (i64, Tid),
    last: i64,
    /// The thread on it, and since when.
    running: (Tid, i64),
}

pub struct Survey {
    pub file: InputFile,
    pub(super) format: TracepointFormat,
    pub host: Option<Arc<str>>,
    pub(super) kernel_release: Option<String>,
    pub(super) architecture: Option<String>,
    pub(super) enabled: Enabled,
    /// From the first event or sample to the last.
    pub period: Option<Period>,
    /// What the trace says of its offset from wall time.
    pub anchor: Option<Anchor>,
    pub on_cpu: OnCpu,
    /// In order.
    pub(super) losses: Vec<(Period, Cpu)>,
    /// To be applied to all of its times.
    pub correction: Correction,
    cpus: BTreeMap<Cpu, CpuSeen>,
    losing: Vec<Cpu>,
    markers: BTreeMap<String, Track>,
    anonymous: Arc<Resource>,
}

impl Survey {
    pub fn new(
        format: TracepointFormat,
        file: &InputFile,
        diagnostics: &Diagnostics,
    ) -> Result<Self> {
        let mut survey = Self {
            file: file.clone(),
            format,
            host: None,
            kernel_release: None,
            architecture: None,
            enabled: Enabled::default(),
            period: None,
            anchor: None,
            on_cpu: OnCpu::default(),
            losses: Vec::new(),
            correction: Correction::default(),
            cpus: BTreeMap::new(),
            losing: Vec::new(),
            markers: BTreeMap::new(),
            anonymous: Arc::default(),
        };
        let (mut lost, mut unreadable, mut was_overwritten) = (0_u64, (0, 0), false);
        format.scan(file, &mut |item| {
            match item {
                Item::Event(event) => survey.add(&event),
                Item::Sample { place, .. } => survey.add_time(place.ts),
                Item::Lost { cpu, count } => {
                    survey.losing.push(cpu);
                    lost = lost.saturating_add(count);
                }
                Item::Problem(code, message) => diagnostics.add(code, &file.label, 1, message),
                Item::Overwritten => was_overwritten = true,
                Item::About(Fact::Host, name) => survey.host = Some(name.into()),
                Item::About(Fact::KernelRelease, release) => {
                    survey.kernel_release = Some(release.into())
                }
                Item::About(Fact::Architecture, name) => survey.architecture = Some(name.into()),
                Item::WallClock { wall_ns, trace_ns } => survey.anchor_at(wall_ns, trace_ns, 1_000),
                Item::Unreadable { line } => {
                    unreadable =
                        (unreadable.0 + 1, if unreadable.0 == 0 { line } else { unreadable.1 })
                }
            }
            Ok(())
        })?;
        for (&cpu, seen) in survey.cpus.iter().filter(|_| was_overwritten) {
            survey.losses.push((Period::new(i64::MIN, seen.first.0), cpu));
        }
        for &cpu in &survey.losing {
            let last = survey.cpus.get(&cpu).map_or(i64::MIN, |seen| seen.last);
            survey.losses.push((Period::new(last, i64::MAX), cpu));
        }
        survey.losses.sort_unstable();

        let message = format!(
            "the tracer lost {}, and states there are `unknown`; record with larger buffers",
            counted(lost, "event")
        );
        diagnostics.add(Code::LostEvents, &file.label, lost, message);
        let message =
            "the ring buffers wrapped, so states are `unknown` until every CPU's events have begun";
        diagnostics.add(Code::PartialCoverage, &file.label, was_overwritten.into(), message);
        let message = format!(
            "skipped {} with no whole event, the first at line {}",
            counted(unreadable.0, "line"),
            unreadable.1
        );
        diagnostics.add(Code::DamagedData, &file.label, unreadable.0, message);
        Ok(survey)
    }

    pub(super) fn first_threads(&self) -> Vec<(Cpu, Tid)> {
        self.cpus.iter().map(|(&cpu, seen)| (cpu, seen.first.1)).collect()
    }

    /// The spans that programs wrote to `trace_marker`, on the trace's own clock.
    pub fn take_markers(&mut self) -> Vec<SpanRecord> {
        let last = self.period.map_or(0, |period| period.end);
        std::mem::take(&mut self.markers)
            .into_iter()
            .flat_map(|(name, track)| track.into_spans(&name, last))
            .collect()
    }

    fn anchor_at(&mut self, wall_ns: i64, trace_ns: i64, error_ns: i64) {
        let offset_ns = wall_ns.saturating_sub(trace_ns).saturating_add(error_ns / 2);
        self.anchor.get_or_insert(Anchor {
            offset_ns,
            error_ns: error_ns / 2,
            method: Method::WallClock,
        });
    }

    fn add_time(&mut self, ts: i64) {
        let period = self.period.get_or_insert(Period::new(ts, ts));
        period.end = period.end.max(ts);
    }

    fn add(&mut self, event: &Event<'_>) {
        let Place { ts, cpu, tid, in_interrupt, .. } = event.place;
        self.add_time(ts);
        self.enabled.interrupts |=
            in_interrupt || matches!(event.name, "irq_handler_entry" | "softirq_entry");
        self.enabled.wakeups |= matches!(event.name, "sched_waking" | "sched_wakeup");
        if let Some(cpu) = cpu {
            let seen = self.cpus.entry(cpu).or_insert(CpuSeen {
                first: (ts, tid),
                last: i64::MIN,
                running: (tid, ts),
            });
            if self.losing.contains(&cpu) {
                self.losing.retain(|other| *other != cpu);
                self.losses.push((Period::new(seen.last, ts), cpu));
                seen.running = (tid, ts);
            }
            seen.last = seen.last.max(ts);
            if let Some(next) = event.tid("next_pid").filter(|_| event.name == "sched_switch") {
                self.enabled.switches = true;
                let (left, since) = std::mem::replace(&mut seen.running, (next, ts));
                self.on_cpu.add(left, Period::new(since, ts));
            }
        }
        if matches!(event.name, "tracing_mark_write" | "print" | "0") {
            let text = event.text("text").or(event.text("buf")).unwrap_or_default();
            self.add_marker(
                event.place,
                text.trim_start_matches("tracing_mark_write:").trim_start(),
            );
        }
    }

    /// `B|PID|NAME` and `E` on a thread; `S|PID|NAME|COOKIE` and `F|…` across threads.
    fn add_marker(&mut self, place: Place, text: &str) {
        const MILLISECOND: i64 = 1_000_000;
        if let Some(Ok(wall_ms)) =
            text.strip_prefix("trace_event_clock_sync: realtime_ts=").map(str::parse::<i64>)
        {
            return self.anchor_at(wall_ms.saturating_mul(MILLISECOND), place.ts, MILLISECOND);
        }
        let mut parts = text.splitn(3, '|');
        let [phase, pid, rest] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let (track, name, tid) = match phase {
            "B" | "E" => (place.tid.0.to_string(), rest, Some(place.tid)),
            "S" | "F" => (
                format!("{pid}|{rest}"),
                rest.rsplit_once('|').map_or(rest, |(name, _)| name),
                None,
            ),
            _ => return,
        };
        let pid = place.pid.or(pid.parse().ok().map(Tid));
        let slice = SpanRecord {
            name: name.into(),
            is_traced: true,
            pid,
            tid,
            end_tid: tid,
            ..SpanRecord::of(&self.anonymous)
        };
        let track = self.markers.entry(track).or_default();
        match phase {
            "B" | "S" => track.add(SpanRecord { start: Some(place.ts), ..slice }),
            _ => track.end(SpanRecord { end: Some(place.ts), ..slice }, false),
        }
    }
}
