//! A recording's manifest: its name, its summary and its files.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::event_schema::EventSchema;
use crate::diagnostics::Warning;

pub const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub format_version: u32,
    pub name: String,
    #[serde(with = "uuid_text")]
    pub id: Uuid,
    pub labels: BTreeMap<String, String>,
    pub start_ts: Option<i64>,
    pub end_ts: Option<i64>,
    pub has_wall_clock: bool,
    pub hosts: Vec<String>,
    pub sources: Vec<String>,
    pub event_count: u64,
    pub span_count: u64,
    pub lost_events: u64,
    pub warnings: Vec<Warning>,
    pub files: Vec<DataFile>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DataFile {
    pub table: String,
    /// From the root of the store.
    pub path: String,
    pub bytes: u64,
    pub rows: u64,
    /// Set if the file holds only this host's rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The first and the last instant in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<[i64; 2]>,
    /// For a file of `events`, the one type that it holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event: Option<EventSchema>,
}

mod uuid_text {
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(id: &super::Uuid, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(id)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<super::Uuid, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl Manifest {
    /// The error completes a sentence that starts with the file's name.
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Version {
            format_version: u32,
        }
        let damaged = |error| {
            format!("is a damaged manifest ({error}); delete it and import the recording again")
        };
        match serde_json::from_slice::<Version>(bytes).map_err(damaged)?.format_version {
            FORMAT_VERSION => serde_json::from_slice(bytes).map_err(damaged),
            other => Err(format!(
                "has store format {other}, and this tracefusion reads format {FORMAT_VERSION}; upgrade it"
            )),
        }
    }

    pub fn summary(&self, name: &str) -> Recording {
        Recording {
            name: name.to_owned(),
            hosts: self.hosts.clone(),
            event_count: self.event_count,
            span_count: self.span_count,
            warnings: self.warnings.clone(),
        }
    }
}

/// One import of one run, in brief. The `recordings` table has more.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Recording {
    /// Its value in the `recording` column of every table.
    pub name: String,
    /// Its machines.
    pub hosts: Vec<String>,
    /// Its rows in `events`.
    pub event_count: u64,
    /// Its rows in `spans`.
    pub span_count: u64,
    /// What its import lost, skipped or could not match.
    pub warnings: Vec<Warning>,
}
