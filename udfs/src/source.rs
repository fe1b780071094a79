//! Where the functions get their rows.

use std::sync::Arc;

use datafusion::arrow::record_batch::RecordBatch;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::prelude::SessionConfig;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};

use crate::analysis::period::Periods;
use crate::schema::{Table, Tid};

/// The rows that a function needs. A source must return no other host's rows. The other conditions
/// let it skip data, and it may return more than they ask.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Selection {
    pub host: Option<Arc<str>>,
    /// Rows that overlap these times.
    pub periods: Option<Arc<Periods>>,
    /// Sorted.
    pub tids: Option<Arc<[Tid]>>,
    /// Sorted.
    pub trace_ids: Option<Arc<[Arc<str>]>>,
}

/// A fixed set of recordings.
pub trait TraceSource: Send + Sync {
    fn recordings(&self) -> Vec<Arc<str>>;

    fn rows(&self, recording: &str, table: Table) -> u64;

    /// The mean number of rows in a nanosecond of the recording.
    fn density(&self, recording: &str, table: Table) -> f64;

    /// Whether any of the recording's events has a field whose name starts so.
    fn has_event_field(&self, recording: &str, prefix: &str) -> bool;

    /// Reads the named columns, in any order of rows and columns. Text may come as dictionaries.
    /// The spans of a trace must come together.
    fn scan(
        &self,
        recording: &str,
        table: Table,
        columns: &[&str],
        selection: &Selection,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>>;
}

/// The source is kept in the session and not in plans, so that plans can be sent elsewhere.
struct Installed(Arc<dyn TraceSource>);

/// Has the functions that run with `config` read from `source`.
pub fn set_source(config: &mut SessionConfig, source: Arc<dyn TraceSource>) {
    config.set_extension(Arc::new(Installed(source)));
}

pub(crate) fn installed(context: &TaskContext) -> Result<Arc<dyn TraceSource>> {
    let installed = context.session_config().get_extension::<Installed>();
    let installed = installed.ok_or_else(|| internal_datafusion_err!("no trace source is set"))?;
    Ok(Arc::clone(&installed.0))
}
