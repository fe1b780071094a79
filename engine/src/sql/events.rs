//! The `events` table: one logical table over the files of every type of event.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, stream};
use tracefusion_udfs::Selection;
use tracefusion_udfs::schema::Table;

use super::catalog::{Catalog, FileId};
use super::pruning::{self, Constant};
use super::{event_scan, tables};

pub const CONSTANTS: &[Constant] = &[Constant::Recording, Constant::Host, Constant::EventName];

#[derive(Debug)]
pub struct Events {
    catalog: Arc<Catalog>,
    files: Vec<FileId>,
}

impl Events {
    pub fn new(catalog: &Arc<Catalog>) -> Self {
        Self { catalog: Arc::clone(catalog), files: catalog.files(Table::Events) }
    }
}

#[async_trait]
impl TableProvider for Events {
    fn schema(&self) -> SchemaRef {
        Table::Events.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(tables::pushdown(filters, CONSTANTS))
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = datafusion::common::project_schema(&self.schema(), projection)?;
        let selection = pruning::event_selection(filters);
        let mut files =
            pruning::matching_files(session, &self.catalog, &self.files, CONSTANTS, filters)?;
        files.retain(|&file| self.catalog.file(file).1.may_match(&selection));

        // The largest files first, each to the partition with the fewest rows.
        let rows = |file: FileId| self.catalog.file(file).1.entry.rows;
        files.sort_by_key(|&file| std::cmp::Reverse(rows(file)));
        let mut shares =
            vec![(0_u64, Vec::new()); session.config().target_partitions().min(files.len()).max(1)];
        for file in files {
            if let Some((total, share)) = shares.iter_mut().min_by_key(|(total, _)| *total) {
                *total = total.saturating_add(rows(file));
                share.push(file);
            }
        }
        let partition = |(_, files)| {
            Arc::new(Partition { schema: Arc::clone(&schema), files, selection: selection.clone() })
                as _
        };
        let partitions = shares.into_iter().map(partition).collect();
        Ok(Arc::new(StreamingTableExec::try_new(schema, partitions, None, [], false, limit)?))
    }
}

/// Plain data: the files are opened through the catalog of whichever session runs it.
#[derive(Debug)]
struct Partition {
    schema: SchemaRef,
    files: Vec<FileId>,
    selection: Selection,
}

impl PartitionStream for Partition {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let columns: Vec<_> =
            self.schema.fields().iter().map(|field| field.name().clone()).collect();
        let selection = self.selection.clone();
        let batches = stream::iter(self.files.clone()).flat_map(move |file| {
            let Some(catalog) = context.session_config().get_extension::<Catalog>() else {
                return stream::iter([Err(internal_datafusion_err!("the session has no catalog"))])
                    .boxed();
            };
            let (recording, file) = catalog.file(file);
            event_scan::read(recording, Arc::clone(file), &columns, &selection)
        });
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}
