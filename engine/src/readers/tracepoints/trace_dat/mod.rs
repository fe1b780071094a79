//! trace-cmd's `trace.dat`, versions 6 and 7.

mod header;
mod pages;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::BufReader;

use tracefusion_udfs::schema::Tid;

use super::{Event, Fact, Item, Place, Visit};
use crate::diagnostics::Code;
use crate::error::{Error, Result};
use crate::import::InputFile;
pub use header::MAGIC;
use header::{Header, Reader};
use pages::Pages;

/// The bits of `common_flags` for a hard interrupt, a soft one and an NMI.
const IN_INTERRUPT: u64 = 0x08 | 0x10 | 0x40;

pub(super) fn scan(file: &InputFile, visit: &mut Visit<'_>) -> Result<()> {
    let failed = |error| Error::reading(&file.label, error);
    let mut input = BufReader::new(File::open(&file.path).map_err(failed)?);
    let header = Header::read(&mut input).map_err(failed)?;
    let facts = [Fact::Host, Fact::KernelRelease, Fact::Architecture]
        .into_iter()
        .zip(header.uname.iter().skip(1));
    facts.into_iter().try_for_each(|(fact, value)| visit(Item::About(fact, value)))?;
    if header.other_buffers > 0 {
        visit(Item::Problem(
            Code::MissingEvents,
            "only its first buffer was read, not those of other instances".into(),
        ))?;
    }

    let mut reader = Reader { input, order: header.order };
    let mut cpus: Vec<_> = header.cpus.iter().map(|data| Pages::new(&header, data)).collect();
    // Each CPU is queued first with no record, and then by the time of its next one.
    let mut queue: BinaryHeap<_> = (0..cpus.len()).map(|at| Reverse((None, at))).collect();
    while let Some(Reverse((ts, at))) = queue.pop() {
        let pages = &mut cpus[at];
        let cpu = pages.data.cpu;
        if ts.is_some() {
            pages.lost.take().map_or(Ok(()), |count| visit(Item::Lost { cpu, count }))?;
            let undeclared = || {
                Item::Problem(
                    Code::DamagedData,
                    "skipped records that fit no declared format".into(),
                )
            };
            emit(&header, pages, visit).unwrap_or_else(|| visit(undeclared()))?;
        }
        match pages.advance(&mut reader) {
            Ok(true) => queue.push(Reverse((Some(pages.ts), at))),
            Ok(false) => {}
            Err(error) => {
                let is_cut = error.kind() == std::io::ErrorKind::UnexpectedEof;
                let code = if is_cut { Code::TruncatedFile } else { Code::DamagedData };
                visit(Item::Problem(
                    code,
                    format!("{error}, so the later events of CPU {} are missing", cpu.0),
                ))?;
                visit(Item::Lost { cpu, count: 0 })?;
            }
        }
    }
    Ok(())
}

fn emit(header: &Header, pages: &Pages<'_>, visit: &mut Visit<'_>) -> Option<Result<()>> {
    let (record, order) = (pages.record(), header.order);
    let format = header.formats.get(&order.number(record, 0, 2)?)?;
    let common = |name| format.field(name)?.number(record, order);
    let place = Place {
        ts: i64::try_from(pages.ts).ok()?,
        cpu: Some(pages.data.cpu),
        tid: Tid(common("common_pid")? as i32),
        pid: None,
        in_interrupt: common("common_flags")? & IN_INTERRUPT != 0,
    };
    let own = format.fields.iter().filter(|field| !field.name.starts_with("common_"));
    let decoded: Vec<_> =
        own.filter_map(|field| Some((field.name.as_str(), field.decode(record, order)?))).collect();
    let fields = decoded.iter().map(|(name, decoded)| (*name, decoded.value())).collect();
    Some(visit(Item::Event(Event { place, name: &format.name, fields })))
}
