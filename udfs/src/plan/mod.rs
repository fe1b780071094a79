//! From a call in SQL to a running operator.

mod arguments;
mod exec;
mod node;
mod syntax;
mod unused_columns;

pub use arguments::CallPlanner;
pub use exec::Planner;
pub use syntax::expand_group_arguments;
pub use unused_columns::SkipUnusedColumns;
