//! What an import skipped, repaired, lost or could not match.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, StringArray};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Code {
    TruncatedFile,
    DamagedData,
    LostEvents,
    LostPackets,
    PartialCoverage,
    MissingEvents,
    ClockOverflow,
    NoTimestamps,
    UnalignedClocks,
    UnfinishedSpans,
    UnstartedSpans,
    InvalidSpans,
    UnboundSpans,
    SharedThreads,
    SpanCycles,
    MissingSymbols,
    MissingParents,
    DuplicateSpans,
    SpansWithoutThreads,
    SkippedFile,
    SkippedValues,
}

impl Code {
    /// Its name in `diagnostics`, and whether it is a warning.
    fn describe(self) -> (&'static str, bool) {
        match self {
            Self::TruncatedFile => ("truncated_file", true),
            Self::DamagedData => ("damaged_data", true),
            Self::LostEvents => ("lost_events", true),
            Self::LostPackets => ("lost_packets", true),
            Self::PartialCoverage => ("partial_coverage", true),
            Self::MissingEvents => ("missing_events", true),
            Self::ClockOverflow => ("clock_overflow", true),
            Self::NoTimestamps => ("no_timestamps", true),
            Self::UnalignedClocks => ("unaligned_clocks", true),
            Self::UnfinishedSpans => ("unfinished_spans", true),
            Self::UnstartedSpans => ("unstarted_spans", true),
            Self::InvalidSpans => ("invalid_spans", true),
            Self::UnboundSpans => ("unbound_spans", true),
            Self::SharedThreads => ("shared_threads", true),
            Self::SpanCycles => ("span_cycles", true),
            Self::MissingSymbols => ("missing_symbols", true),
            Self::MissingParents => ("missing_parents", false),
            Self::DuplicateSpans => ("duplicate_spans", false),
            Self::SpansWithoutThreads => ("spans_without_threads", false),
            Self::SkippedFile => ("skipped_file", false),
            Self::SkippedValues => ("skipped_values", false),
        }
    }
}

/// A problem in a recording that can affect answers. It is also a row of `diagnostics`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Warning {
    /// The file or host that it concerns.
    pub source: String,
    /// What happened, and what to do about it.
    pub message: String,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.source, self.message)
    }
}

/// By code, source and message.
#[derive(Default)]
pub(crate) struct Diagnostics(Mutex<BTreeMap<(Code, String, String), u64>>);

impl Diagnostics {
    /// Does nothing if `count` is zero.
    pub fn add(&self, code: Code, source: &str, count: u64, message: impl Into<String>) {
        if count > 0 {
            let mut entries = self.0.lock();
            let total = entries.entry((code, source.to_owned(), message.into())).or_default();
            *total = total.saturating_add(count);
        }
    }

    pub fn count(&self, code: Code) -> u64 {
        let entries = self.0.lock();
        let counts = entries.iter().filter(|(key, _)| key.0 == code).map(|(_, count)| *count);
        counts.fold(0, u64::saturating_add)
    }

    pub fn warnings(&self) -> Vec<Warning> {
        let entries = self.0.lock();
        let warnings = entries.keys().filter(|(code, ..)| code.describe().1).cloned();
        warnings.map(|(_, source, message)| Warning { source, message }).collect()
    }

    /// The stored columns of `diagnostics`.
    pub fn columns(&self) -> Vec<ArrayRef> {
        let entries = self.0.lock();
        let text = |value: fn(&(Code, String, String)) -> &str| -> ArrayRef {
            Arc::new(StringArray::from_iter_values(entries.keys().map(value)))
        };
        let counts = entries.values().map(|&count| i64::try_from(count).unwrap_or(i64::MAX));
        vec![
            text(|key| if key.0.describe().1 { "warning" } else { "info" }),
            text(|key| &key.1),
            text(|key| key.0.describe().0),
            Arc::new(Int64Array::from_iter_values(counts)),
            text(|key| &key.2),
        ]
    }
}

/// `1 span` or `2 spans`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Code {
    /// For a file whose reading this error ended.
    pub(crate) fn of_stop(error: &std::io::Error) -> Self {
        if error.kind() == std::io::ErrorKind::UnexpectedEof {
            Self::TruncatedFile
        } else {
            Self::DamagedData
        }
    }
}
