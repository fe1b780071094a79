//! The SQL functions of tracefusion, and the table schemas that they read.
//!
//! This crate is a part of `tracefusion` and changes with it. Programs should depend on that
//! crate, whose API is stable.
//!
//! - `analysis` has the algorithms, free of SQL and of I/O.
//! - `load` feeds them from a [`TraceSource`], a window of time at a time.
//! - `functions` turns their results into Arrow batches.
//! - `plan` makes those DataFusion plan nodes.

mod analysis;
mod duration;
mod functions;
mod load;
mod plan;
pub mod schema;
mod source;
mod spill;
mod texts;
mod time;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;

pub use analysis::period::{Period, Periods};
pub use analysis::span_tree::root_rank;
pub use duration::format_duration;
pub use functions::Function;
pub use plan::{EXECUTIONS_FUNCTION, Planner, distributed, expand_short_forms};
pub use source::{Selection, TraceSource, set_source};
pub use time::{SCALAR_FUNCTIONS, functions as scalar_functions};

/// Adds the functions to a session. They read their recordings from `source`.
pub fn install(
    mut session: SessionStateBuilder,
    source: Arc<dyn TraceSource>,
) -> SessionStateBuilder {
    set_source(session.config().get_or_insert_default(), source);
    session.scalar_functions().get_or_insert_default().extend(time::functions());
    session.relation_planners().get_or_insert_default().push(Arc::new(plan::CallPlanner));
    session
        .with_optimizer_rule(Arc::new(plan::SkipUnusedColumns))
        .with_query_planner(Arc::new(plan::Planner))
}

/// `; did you mean …?` with the name closest to `given`, or nothing if none is close.
pub fn suggestion<'a>(given: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let scored = names.into_iter().map(|name| (strsim::jaro_winkler(given, name), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, name)) if likeness > 0.8 => format!("; did you mean `{name}`?"),
        _ => String::new(),
    }
}
