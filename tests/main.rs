//! The integration tests, in one crate so that DataFusion is linked once.
//!
//! Those marked `#[ignore]` need the recordings in `../shared`, or babeltrace2. `.ci/run` runs them.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod cache;
mod cli;
mod clocks;
mod corpus;
mod docs;
mod export;
mod inputs;
mod lab;
mod schedules;
mod shell;
mod span_corpus;
mod span_tables;
mod sql;
mod store;
mod support;
mod tracepoints;
