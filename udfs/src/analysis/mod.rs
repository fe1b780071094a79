//! The algorithms. Nothing here does I/O or knows SQL.

pub mod contexts;
pub mod flame;
pub mod nesting;
pub mod path;
pub mod period;
pub mod serving;
pub mod span_tree;
pub mod syscalls;
pub mod threads;
pub mod timeline;

#[cfg(test)]
mod tests;
