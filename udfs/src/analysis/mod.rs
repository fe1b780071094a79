//! The algorithms. Nothing here does I/O or knows SQL.

pub mod causes;
pub mod contexts;
pub mod flame;
pub mod movers;
pub mod nesting;
pub mod overlaps;
pub mod path;
pub mod period;
pub mod rivals;
pub mod serving;
pub mod span_tree;
pub mod spectrum;
pub mod state_times;
pub mod statistics;
pub mod syscalls;
pub mod threads;
pub mod timeline;

#[cfg(test)]
mod tests;
