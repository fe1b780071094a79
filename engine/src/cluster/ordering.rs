//! DataFusion leaves a sort out where it can prove the order. A shuffle between processes loses both
//! the order and the proof, so those sorts are put back.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use super::Plan;

fn sorted(input: &Plan, ordering: LexOrdering) -> Plan {
    let replaced = input.downcast_ref::<SortExec>().filter(|sort| sort.fetch().is_none());
    let input = Arc::clone(replaced.map_or(input, SortExec::input));
    Arc::new(SortExec::new(ordering, input).with_preserve_partitioning(true))
}

pub fn restore_sorts(node: Plan) -> Result<Transformed<Plan>> {
    let (input, keys, functions) = if let Some(it) = node.downcast_ref::<BoundedWindowAggExec>() {
        (it.input(), it.partition_by_sort_keys()?, it.window_expr())
    } else if let Some(it) = node.downcast_ref::<WindowAggExec>() {
        (it.input(), it.partition_by_sort_keys()?, it.window_expr())
    } else {
        return Ok(match node.properties().output_ordering() {
            Some(order) if node.is::<RepartitionExec>() => {
                Transformed::yes(sorted(&node, order.clone()))
            }
            _ => Transformed::no(node),
        });
    };
    // Keys that a condition made constant are not in the input's ordering.
    let is_whole = functions.first().is_some_and(|it| it.partition_by().len() == keys.len());
    let own = input.properties().output_ordering().into_iter().flatten().cloned();
    let Some(ordering) = LexOrdering::new(keys.into_iter().chain(own)).filter(|_| is_whole) else {
        return Ok(Transformed::no(node));
    };
    let inputs = vec![sorted(input, ordering)];
    replace_children_if_necessary(node, inputs).map(Transformed::yes)
}
