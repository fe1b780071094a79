//! From a call in SQL to a running operator.

mod arguments;
mod call;
pub mod distributed;
mod exec;
mod executions;
mod groups;
mod node;
mod syntax;
mod unused_columns;

pub use call::CallPlanner;
pub use exec::Planner;
pub use executions::EXECUTIONS_FUNCTION;
pub use syntax::expand_short_forms;
pub use unused_columns::SkipUnusedColumns;
