//! One stage of a call that is shared among processes.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::cast::as_uint64_array;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, InputDistributionRequirements,
    Partitioning, PlanProperties,
};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Plan;
use super::messages::{self, Kind, message, replay};
use crate::functions::Call;
use crate::load::{HandedOver, Part, Resources, Role};

/// A position is a part's number, and then in this many bits a place within the part.
const PLACE_BITS: u32 = 40;
const POSITION: &str = "part:position";

type Batches = BoxStream<'static, Result<RecordBatch>>;

/// The inputs of a stage with parts are their numbers, and then the groups.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// Each part gives its rows of the result, with their positions.
    Rows { count: usize },
    /// Each part gives messages.
    Measure { count: usize },
    /// Makes the result from those.
    Merge,
}

#[derive(Debug, Clone)]
pub struct StageExec {
    pub call: Call,
    pub stage: Stage,
    /// That of the whole call.
    pub result: SchemaRef,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
}

pub fn ordering(schema: &Schema) -> PhysicalSortExpr {
    PhysicalSortExpr::new_default(Arc::new(Column::new(POSITION, schema.fields().len() - 1)))
}

impl StageExec {
    pub fn new(call: Call, stage: Stage, result: SchemaRef, inputs: Vec<Plan>) -> Result<Self> {
        let Some(first) = inputs.first() else { return internal_err!("a stage has no input") };
        let parts = first.properties().output_partitioning().partition_count();
        let (equivalences, partitions) = match stage {
            Stage::Rows { .. } => {
                let position = Arc::new(Field::new(POSITION, DataType::UInt64, false));
                let schema = Arc::new(Schema::new([result.fields(), &[position][..]].concat()));
                let orderings = [[ordering(&schema)]];
                (EquivalenceProperties::new_with_orderings(schema, orderings), parts)
            }
            Stage::Measure { .. } => (EquivalenceProperties::new(messages::schema()), parts),
            Stage::Merge => (EquivalenceProperties::new(Arc::clone(&result)), 1),
        };
        let properties = Arc::new(PlanProperties::new(
            equivalences,
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Final,
            Boundedness::Bounded,
        ));
        Ok(Self { call, stage, result, inputs, properties })
    }

    fn groups(&self, context: &Arc<TaskContext>) -> Result<Vec<SendableRecordBatchStream>> {
        self.inputs[1..].iter().map(|input| input.execute(0, Arc::clone(context))).collect()
    }

    fn run(
        &self,
        groups: Vec<SendableRecordBatchStream>,
        role: Role,
        context: &TaskContext,
    ) -> Result<Batches> {
        let resources = Resources::new(self.call.function.name(), context)?.in_role(role);
        let run = self.call.clone().run(groups, Arc::clone(&self.result), resources);
        Ok(run.try_flatten_stream().boxed())
    }

    fn rows(&self, part: Part, context: &Arc<TaskContext>) -> Result<Batches> {
        let rows = self.run(self.groups(context)?, Role::Part(part, Arc::default()), context)?;
        let (schema, mut next) = (self.schema(), (part.index as u64) << PLACE_BITS);
        let numbered = rows.map(move |batch| {
            let (_, mut columns, rows) = batch?.into_parts();
            columns.push(Arc::new(UInt64Array::from_iter_values(next..next + rows as u64)));
            next += rows as u64;
            Ok(RecordBatch::try_new(Arc::clone(&schema), columns)?)
        });
        Ok(numbered.boxed())
    }

    async fn measure(self, part: Part, context: Arc<TaskContext>) -> Result<Batches> {
        let mut groups = Vec::new();
        for group in self.groups(&context)? {
            groups.push((group.schema(), group.try_collect().await?));
        }
        let mut sent = vec![message(Kind::Fingerprint, 0, &messages::fingerprint(&groups)?)];
        for ((schema, batches), at) in groups.iter().zip(0..).filter(|_| part.index == 0) {
            sent.push(message(Kind::Group, at, &messages::write_batches(schema, batches)?));
        }
        let findings = Arc::default();
        let role = Role::Part(part, Arc::clone(&findings));
        match self.run(groups.into_iter().map(replay).collect(), role, &context)?.next().await {
            Some(Err(DataFusionError::External(end))) if end.is::<HandedOver>() => {}
            Some(Err(error)) => return Err(error),
            _ => {}
        }
        let findings = std::mem::take(&mut *findings.lock());
        let numbered = findings.into_iter().zip((part.index as u64) << PLACE_BITS..);
        sent.extend(numbered.map(|(bytes, position)| message(Kind::Finding, position, &bytes)));
        Ok(stream::iter(sent).boxed())
    }

    async fn merge(
        self,
        parts: SendableRecordBatchStream,
        context: Arc<TaskContext>,
    ) -> Result<Batches> {
        let memory = Resources::new(self.call.function.name(), &context)?.reservation();
        let (groups, findings) = messages::receive(parts, &memory).await?;
        let role = Role::Merge(Arc::new(Mutex::new(findings)));
        let batches = self.run(groups.into_iter().map(replay).collect(), role, &context)?;
        // What was received is held until the last batch, so its reservation must be too.
        Ok(batches.inspect(move |_| _ = memory.size()).boxed())
    }
}

impl DisplayAs for StageExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}, {:?}", self.name(), self.call, self.stage)
    }
}

impl ExecutionPlan for StageExec {
    fn name(&self) -> &str {
        "TraceFunctionExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        let mut required = vec![Distribution::SinglePartition; self.inputs.len()];
        if self.stage != Stage::Merge {
            required[0] = Distribution::UnspecifiedDistribution;
        }
        InputDistributionRequirements::new(required)
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.inputs.len()]
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self::new(self.call.clone(), self.stage, Arc::clone(&self.result), children)?))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (first, this) =
            (self.inputs[0].execute(partition, Arc::clone(&context))?, self.clone());
        let batches = match self.stage {
            Stage::Merge => this.merge(first, context).try_flatten_stream().boxed(),
            Stage::Rows { count } | Stage::Measure { count } => {
                let numbers = first.map(|batch| {
                    let numbers = as_uint64_array(batch?.column(0))?.values().to_vec();
                    Ok::<_, DataFusionError>(stream::iter(numbers).map(Ok))
                });
                let parts = numbers.try_flatten().map(move |index: Result<u64>| {
                    let part = Part { index: index? as usize, count };
                    match this.stage {
                        Stage::Rows { .. } => this.rows(part, &context),
                        _ => {
                            let sent = this.clone().measure(part, Arc::clone(&context));
                            Ok(sent.try_flatten_stream().boxed())
                        }
                    }
                });
                parts.try_flatten().boxed()
            }
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
