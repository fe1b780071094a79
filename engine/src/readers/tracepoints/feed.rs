//! The second reading of a file, into the model and the store.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::lift::Lifter;
use super::tables::EventTables;
use super::{Item, Survey};
use crate::error::Result;
use crate::import::Import;
use crate::model::HostModel;
use crate::readers::departure::StateEncoding;
use crate::record::{Action, KernelAction, Origin, Record};
use crate::spans::HostEvidence;
use crate::store::{EventSink, Sample, SampleSink};

const EVENTS_BETWEEN_FLUSHES: usize = 8192;

pub fn feed(survey: &Survey, host: &Arc<str>, import: &Import) -> Result<HostEvidence> {
    let mut model =
        HostModel::new(import, Arc::clone(host), survey.enabled, survey.first_threads());
    let mut events = EventTables::new(EventSink::new(&import.writer, host));
    let mut samples = SampleSink::new(&import.writer, Some(host));
    let encoding = StateEncoding::of_release(survey.kernel_release.as_deref());
    let lifter =
        Lifter { names: &import.names, encoding, architecture: survey.architecture.as_deref() };
    let clock = survey.correction;
    let mut losses = survey.losses.iter().peekable();
    let mut processes = FxHashMap::default();
    let mut count = 0;
    survey.format.scan(&survey.file, &mut |item| {
        let event = match item {
            Item::Event(event) => event,
            Item::Sample { place, weight, unit, stack } => {
                let frames = stack.iter().map(String::as_str);
                return samples.add(
                    Sample { tid: Some(place.tid), ts: Some(clock.apply(place.ts)), weight, unit },
                    frames,
                );
            }
            _ => return Ok(()),
        };
        while let Some((loss, cpu)) = losses.next_if(|(loss, _)| loss.start < event.place.ts) {
            let action = &Action::Lost { until: clock.apply(loss.end) };
            model.apply(Record {
                ts: clock.apply(loss.start),
                cpu: Some(*cpu),
                origin: Origin::Kernel(None),
                action,
            });
        }
        let (ts, cpu, tid) = (clock.apply(event.place.ts), event.place.cpu, event.place.tid);
        let mut apply = |action: Option<KernelAction>| {
            let action = &action.map_or(Action::Other, Action::Kernel);
            model.apply(Record { ts, cpu, origin: Origin::Kernel(Some(tid)), action });
        };
        if event.place.pid.is_some()
            && processes.insert(tid, event.place.pid) != Some(event.place.pid)
        {
            apply(Some(KernelAction::Listed {
                tid,
                pid: event.place.pid,
                name: None,
                asleep: false,
            }));
        }
        let action = lifter.lift(&event);
        if let Some(KernelAction::Fork { child, .. }) = action {
            processes.remove(&child);
        }
        apply(action);
        count += 1;
        if count % EVENTS_BETWEEN_FLUSHES == 0 {
            model.flush()?;
        }
        events.add(&event, ts)
    })?;
    if count > 0 {
        survey.enabled.report_missing(host, &import.diagnostics);
    }
    events.finish()?;
    samples.finish()?;
    model.finish()
}
