//! Tells an executor which recordings a plan is about.

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, exec_datafusion_err, exec_err, internal_datafusion_err};
use datafusion::datasource::physical_plan::{FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::TryFutureExt;
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};

use super::Plan;
use crate::sql::tables::Readers;
use crate::sql::{Catalog, OpenRecording};
use crate::storage::{Environment, Kind};
use crate::store::Store;

#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Listed {
    store: PathBuf,
    stored_name: String,
    id: String,
    name: Arc<str>,
}

/// A catalog, in the few bytes that it takes to open it again.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Listing(Arc<[Listed]>);

/// A client's queries all have one listing, whose manifests and footers are then read once.
static OPENED: LazyLock<Cache<Listing, Arc<Catalog>>> = LazyLock::new(|| Cache::new(8));

impl Listing {
    pub fn of(catalog: &Catalog) -> Self {
        let listed = |recording: &OpenRecording| Listed {
            store: match &recording.store.location.kind {
                Kind::Disk(directory) => directory.clone(),
                _ => recording.store.to_string().into(),
            },
            stored_name: recording.manifest.name.clone(),
            id: recording.manifest.id.to_string(),
            name: Arc::clone(&recording.name),
        };
        Self(catalog.recordings.iter().map(listed).collect())
    }

    async fn open(&self) -> Result<Arc<Catalog>> {
        let failed = |error| exec_datafusion_err!("on an executor, {error}");
        let mut opened = Vec::new();
        for listed in self.0.chunk_by(|a, b| a.store == b.store).collect::<Vec<_>>() {
            let store =
                Store::at(&listed[0].store, &Environment::default()).await.map_err(failed)?;
            let names: Vec<_> = listed.iter().map(|it| &*it.stored_name).collect();
            for (listed, found) in
                listed.iter().zip(store.named_manifests(&names).await.map_err(failed)?)
            {
                let Some(manifest) = found.filter(|it| it.id.to_string() == listed.id) else {
                    return exec_err!(
                        "an executor does not find '{}' in {store}; it must see the same store, and if the recording was replaced or removed, the store must be opened again",
                        listed.name
                    );
                };
                opened.push(OpenRecording::new(&listed.name, &store, manifest));
            }
        }
        Ok(Arc::new(Catalog::new(opened, Vec::new())))
    }
}

/// Opens the recordings, and then runs its input with them.
#[derive(Debug, Clone)]
pub struct RecordingsExec {
    pub listing: Listing,
    input: Plan,
    readers: Arc<Readers>,
}

impl RecordingsExec {
    pub fn around(mut input: Plan, listing: &Listing) -> Plan {
        let readers = Arc::<Readers>::default();
        // A scan loses its readers when it is serialised.
        if let Some(scan) = input.downcast_ref::<DataSourceExec>()
            && let Some((files, source)) = scan.downcast_to_file_source::<ParquetSource>()
        {
            let source = source.clone().with_parquet_file_reader_factory(Arc::clone(&readers) as _);
            let files = FileScanConfigBuilder::from(files.clone()).with_source(Arc::new(source));
            input = DataSourceExec::from_data_source(files.build());
        }
        Arc::new(Self { listing: listing.clone(), input, readers })
    }

    async fn run(
        self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let catalog = OPENED.get_or_insert_async(&self.listing, self.listing.open()).await?;
        self.readers.0.get_or_init(|| Arc::clone(&catalog));
        let mut config = context.session_config().clone().with_extension(Arc::clone(&catalog));
        tracefusion_udfs::set_source(&mut config, catalog);
        // The plan's expressions hold their functions, so the context needs none.
        let context =
            TaskContext::default().with_session_config(config).with_runtime(context.runtime_env());
        self.input.execute(partition, Arc::new(context))
    }
}

impl DisplayAs for RecordingsExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: recordings={}", self.name(), self.listing.0.len())
    }
}

impl ExecutionPlan for RecordingsExec {
    fn name(&self) -> &str {
        "RecordingsExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        let input = children.pop().ok_or_else(|| internal_datafusion_err!("it needs an input"))?;
        Ok(Self::around(input, &self.listing))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let batches = self.clone().run(partition, context).try_flatten_stream();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
