//! Reads what the algorithms need: first a group's spans, then the kernel's data window by window.

mod columns;
mod group;
mod kernel;
mod keys;
pub mod logs;
mod relay;
mod resolve;
mod spans;
mod states;
mod window;

use std::sync::Arc;

use datafusion::arrow::record_batch::RecordBatch;
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use futures::stream::{BoxStream, Stream, StreamExt, TryStreamExt};

pub use columns::Columns;
pub use group::{BY_COLUMN, Group, GroupKind, Input, KEY_COLUMNS};
pub use kernel::Needs;
pub use keys::Keys;
pub use relay::{HandedOver, Part, Role};
pub use resolve::Execution;
pub use window::Window;

use crate::schema::Table;
use crate::source::{self, Selection, TraceSource};

/// What the work on one window can take.
const WINDOW_BYTES: usize = 80 << 20;
const MAX_SPILL_BYTES: usize = 48 << 20;

/// What one run of a function can use.
#[derive(Clone)]
pub struct Resources {
    pub source: Arc<dyn TraceSource>,
    memory: Arc<MemoryReservation>,
    parallelism: usize,
    pub batch_rows: usize,
    memory_limit: usize,
    role: Role,
}

impl Resources {
    pub fn new(function: &str, context: &TaskContext) -> Result<Self> {
        let memory_limit = match context.memory_pool().memory_limit() {
            MemoryLimit::Finite(bytes) => bytes,
            _ => usize::MAX,
        };
        Ok(Self {
            memory_limit,
            role: Role::Whole,
            source: source::installed(context)?,
            memory: Arc::new(MemoryConsumer::new(function).register(context.memory_pool())),
            parallelism: context
                .session_config()
                .target_partitions()
                .min(memory_limit / WINDOW_BYTES)
                .max(1),
            batch_rows: context.session_config().batch_size().max(1),
        })
    }

    /// How much to keep of what can go to a temporary file.
    pub fn spill_bytes(&self) -> usize {
        MAX_SPILL_BYTES.min(self.memory_limit / 16)
    }

    /// An empty share of the memory pool, which is given back when it is dropped.
    pub fn reservation(&self) -> MemoryReservation {
        self.memory.new_empty()
    }

    /// Reads a small selection whole, charging it to `memory`.
    pub async fn collect(
        &self,
        recording: &str,
        table: Table,
        columns: &[&str],
        selection: &Selection,
        memory: &MemoryReservation,
    ) -> Result<Vec<RecordBatch>> {
        let batches = self.source.scan(recording, table, columns, selection)?;
        let charged = batches.and_then(|batch| {
            std::future::ready(memory.try_grow(batch.get_array_memory_size()).map(|()| batch))
        });
        charged.try_collect().await
    }

    /// Runs `work` on each item, on every core, and yields the results in order. Dropping the
    /// stream cancels the work.
    pub fn in_parallel<I, O, F>(
        &self,
        items: impl Stream<Item = Result<I>> + Send + 'static,
        work: impl Fn(I) -> F + Send + 'static,
    ) -> BoxStream<'static, Result<O>>
    where
        O: Send + 'static,
        F: Future<Output = Result<O>> + Send + 'static,
    {
        let tasks = items.map_ok(move |item| {
            let task = SpawnedTask::spawn(work(item));
            async move {
                let joined = task.join_unwind().await;
                joined.map_err(|error| {
                    datafusion::error::DataFusionError::ExecutionJoin(error.into())
                })?
            }
        });
        // One more than the cores, so that none is idle while the first is waited for.
        tasks
            .try_buffered(
                self.parallelism
                    + usize::from(self.parallelism > 1 && self.memory_limit == usize::MAX),
            )
            .boxed()
    }
}
