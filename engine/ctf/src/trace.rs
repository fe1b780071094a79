//! A trace's metadata, compiled.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use crate::class::Clock;
use crate::error::{Error, MetadataError};
use crate::metadata;
use crate::plan::{self, EventType, TracePlan};

const MAX_METADATA_BYTES: u64 = 64 << 20;

/// The description of one trace: a directory with a `metadata` file and data streams.
#[derive(Debug)]
pub struct Trace {
    pub(crate) plan: TracePlan,
    pub(crate) uuid: Option<String>,
    environment: BTreeMap<String, String>,
}

impl Trace {
    /// Reads and compiles a `metadata` file, which may be plain text or in packets.
    pub fn open(metadata: &Path) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        File::open(metadata)
            .and_then(|file| file.take(MAX_METADATA_BYTES + 1).read_to_end(&mut bytes))
            .map_err(Error::io(metadata))?;
        Self::compile(&bytes).map_err(|error| error.in_file(metadata))
    }

    fn compile(bytes: &[u8]) -> Result<Self, MetadataError> {
        if bytes.len() as u64 > MAX_METADATA_BYTES {
            return Err(MetadataError::new("the metadata is larger than the limit of 64 MiB"));
        }
        let class = metadata::parse(bytes)?;
        let plan = plan::compile(&class)?;
        Ok(Self { plan, uuid: class.uuid, environment: class.environment })
    }

    /// A value from the `env` block, such as `hostname`. Numbers are in decimal.
    pub fn environment(&self, key: &str) -> Option<&str> {
        self.environment.get(key).map(String::as_str)
    }

    /// The clock of the first stream class.
    pub fn clock(&self) -> Option<&Clock> {
        self.plan.streams.first().map(|stream| &stream.clock)
    }

    /// Whether any event says when it happened. Those that do not are at time 0.
    pub fn has_timestamps(&self) -> bool {
        self.plan.streams.iter().any(|stream| stream.has_timestamps)
    }

    /// Every event type that the metadata declares, whether or not it occurs.
    pub fn event_types(&self) -> &[Arc<EventType>] {
        &self.plan.event_types
    }
}
