//! Plans a query here, and sends the part that reads recordings to a scheduler.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use ballista_core::execution_plans::execute_physical_plan;
use ballista_core::extension::SessionConfigExt;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, Result};
use datafusion::datasource::physical_plan::ParquetSource;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::{LogicalPlan, PlanType, StringifiedPlan};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::explain::ExplainExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, displayable,
    replace_children_if_necessary,
};
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::{TryFutureExt, TryStreamExt};
use tracefusion_udfs::distributed;

use super::codec::Codec;
use super::ordering::restore_sorts;
use super::recordings::{Listing, RecordingsExec};
use super::{Plan, scheduler_address};
use crate::sql::Catalog;
use crate::sql::event_exec::EventScanExec;

/// The client's own cores say nothing of the cluster's.
const PARTITIONS: usize = 8;

pub fn connect(
    mut session: SessionStateBuilder,
    scheduler: Option<&str>,
    catalog: &Catalog,
) -> Result<SessionStateBuilder> {
    let Some(scheduler) = scheduler else { return Ok(session) };
    let (host, port) = scheduler_address(scheduler).map_err(DataFusionError::Plan)?;
    let config = session.config().take().unwrap_or_default().upgrade_for_ballista();
    let config = config
        .with_target_partitions(PARTITIONS)
        .set_bool("datafusion.optimizer.prefer_hash_join", true)
        // The scheduler would turn some broadcast joins back, and lose the order that they keep.
        .set_u64("datafusion.optimizer.hash_join_single_partition_threshold", 0)
        .set_u64("datafusion.optimizer.hash_join_single_partition_threshold_rows", 0);
    let planner = Planner { url: format!("http://{host}:{port}"), listing: Listing::of(catalog) };
    Ok(session.with_config(config).with_query_planner(Arc::new(planner)))
}

#[derive(Debug)]
struct Planner {
    url: String,
    listing: Listing,
}

impl Planner {
    fn send(&self, plan: Plan, parts: usize) -> Result<Plan> {
        // Files are written where the user is.
        if plan.is::<DataSinkExec>() || plan.is::<AnalyzeExec>() {
            let inputs =
                plan.children().into_iter().map(|input| self.send(Arc::clone(input), parts));
            let inputs = inputs.collect::<Result<_>>()?;
            return replace_children_if_necessary(plan, inputs);
        }
        let with_recordings = |plan| RecordingsExec::around(plan, &self.listing);
        let rewritten = plan.transform_up(|node| {
            Ok(match distributed::split(&node, parts, with_recordings)? {
                Some(stages) => Transformed::yes(stages),
                None if reads_store(&node) => Transformed::yes(with_recordings(node)),
                None => Transformed::no(node),
            })
        })?;
        if !rewritten.transformed {
            return Ok(rewritten.data);
        }
        let plan = rewritten.data.transform_up(restore_sorts)?.data;
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(plan.schema()),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            Boundedness::Bounded,
        ));
        Ok(Arc::new(ClusterExec { url: self.url.clone(), plan, properties }))
    }
}

fn reads_store(node: &Plan) -> bool {
    let scan = node.downcast_ref::<DataSourceExec>();
    let parquet = scan.and_then(DataSourceExec::downcast_to_file_source::<ParquetSource>);
    let is_ours = |(files, _): (&datafusion::datasource::physical_plan::FileScanConfig, _)| {
        files.table_partition_cols().first().is_some_and(|column| column.name() == "recording")
    };
    node.is::<EventScanExec>() || parquet.is_some_and(is_ours)
}

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Plan> {
        if let LogicalPlan::Explain(explain) = plan {
            let sent = self.create_physical_plan(&explain.plan, session).await?;
            let text = StringifiedPlan::new(
                PlanType::FinalPhysicalPlan,
                displayable(&*sent).indent(false).to_string(),
            );
            return Ok(Arc::new(ExplainExec::new(
                Arc::clone(explain.schema.inner()),
                vec![text],
                false,
            )));
        }
        let plan = tracefusion_udfs::Planner.create_physical_plan(plan, session).await?;
        self.send(plan, session.config().target_partitions())
    }
}

#[derive(Debug)]
struct ClusterExec {
    url: String,
    plan: Plan,
    properties: Arc<PlanProperties>,
}

/// Ballista wraps an executor's error in several of its own, in debug notation.
fn explain(url: &str, error: DataFusionError) -> DataFusionError {
    let text = error.strip_backtrace();
    let quoted =
        ["Execution(\"", "General(\"", "ResourcesExhausted(\""].iter().find_map(|before| {
            let rest = text.rsplit_once(before)?.1.replace("\\'", "'");
            serde_json::Deserializer::from_str(&format!("\"{rest}"))
                .into_iter::<String>()
                .next()?
                .ok()
        });
    DataFusionError::Execution(match quoted {
        _ if text.contains("ConnectError")
            && !text.contains("Job ")
            && !text.contains("executor") =>
        {
            format!(
                "cannot connect to the cluster at {url}; check that `tracefusion cluster scheduler` and its executors are running"
            )
        }
        Some(message) => message,
        None if text.contains("failed to serialize") => {
            format!("this query cannot be sent to a cluster; run it without --cluster ({text})")
        }
        None => format!(
            "the cluster at {url} failed; if an executor was lost, run the query again ({text})"
        ),
    })
}

impl DisplayAs for ClusterExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}\n{}", self.name(), self.url, displayable(&*self.plan).indent(false))
    }
}

impl ExecutionPlan for ClusterExec {
    fn name(&self) -> &str {
        "ClusterExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (url, plan) = (self.url.clone(), Arc::clone(&self.plan));
        let submit = async move {
            let (config, codec) = (context.session_config().clone(), Codec::default());
            let (ballista, session) = (config.ballista_config(), context.session_id());
            execute_physical_plan::<PhysicalPlanNode>(url, &ballista, plan, &codec, session, config)
                .await
        };
        let url = self.url.clone();
        let batches = submit.try_flatten_stream().map_err(move |error| explain(&url, error));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
