//! The scan of `events` in a physical plan.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::cast::as_uint64_array;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};
use tracefusion_udfs::Selection;

use super::catalog::{Catalog, FileId};
use super::event_scan;

/// Reads the files that its input lists, through the catalog of whichever session runs it. As rows
/// of an input, they can be dealt out by a cluster's scheduler.
#[derive(Debug)]
pub struct EventScanExec {
    pub selection: Selection,
    files: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl EventScanExec {
    pub fn new(schema: SchemaRef, selection: Selection, files: Arc<dyn ExecutionPlan>) -> Self {
        let partitions = files.properties().output_partitioning().partition_count();
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        Self { selection, files, properties }
    }

    /// An input with these files in each partition.
    pub fn list(partitions: impl Iterator<Item = Vec<FileId>>) -> Result<Arc<dyn ExecutionPlan>> {
        let batch = |files: Vec<FileId>| {
            let column = |part: fn(&FileId) -> usize| -> ArrayRef {
                Arc::new(UInt64Array::from_iter_values(files.iter().map(|id| part(id) as u64)))
            };
            RecordBatch::try_from_iter([
                ("recording", column(|id| id.0)),
                ("file", column(|id| id.1)),
            ])
        };
        let partitions =
            partitions.map(|files| Ok(vec![batch(files)?])).collect::<Result<Vec<_>>>()?;
        Ok(MemorySourceConfig::try_new_exec(&partitions, batch(Vec::new())?.schema(), None)?)
    }
}

fn ids(batch: Result<RecordBatch>) -> Result<Vec<Result<FileId>>> {
    let batch = batch?;
    let [recordings, files] = batch.columns() else { return internal_err!("no files are listed") };
    let pairs = as_uint64_array(recordings)?.values().iter().zip(as_uint64_array(files)?.values());
    Ok(pairs.map(|(&recording, &file)| Ok(FileId(recording as usize, file as usize))).collect())
}

impl DisplayAs for EventScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let schema = self.schema();
        let names: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        write!(f, "{}: projection=[{}]", self.name(), names.join(", "))
    }
}

impl ExecutionPlan for EventScanExec {
    fn name(&self) -> &str {
        "EventScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.files]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let files =
            children.pop().ok_or_else(|| internal_datafusion_err!("no files are listed"))?;
        Ok(Arc::new(Self::new(self.schema(), self.selection.clone(), files)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let catalog = context.session_config().get_extension::<Catalog>();
        let catalog =
            catalog.ok_or_else(|| internal_datafusion_err!("the session has no catalog"))?;
        let columns: Vec<_> =
            self.schema().fields().iter().map(|field| field.name().clone()).collect();
        let selection = self.selection.clone();
        let files =
            self.files.execute(partition, context)?.map(ids).map_ok(stream::iter).try_flatten();
        let batches = files.map(move |file| -> Result<_> {
            let (recording, file) = catalog.find(file?)?;
            Ok(event_scan::read(recording, Arc::clone(file), &columns, &selection))
        });
        Ok(make_cooperative(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches.try_flatten(),
        ))))
    }
}
