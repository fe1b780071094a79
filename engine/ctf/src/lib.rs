//! A decoder for the Common Trace Format (CTF) 1.8, as LTTng writes it.
//!
//! [`Trace::open`] compiles a trace's metadata into one decode plan per event type.
//! [`StreamFile::index`] finds the packets of a data file, and a [`Stream`] decodes them, a
//! [`Chunk`] at a time, into Arrow columns. Streams share nothing, so they decode in parallel.

#![warn(missing_docs)]

mod class;
mod columns;
mod cursor;
mod error;
mod packet;
mod plan;
mod stream;
mod trace;
mod tsdl;

pub use class::Clock;
pub use error::Error;
pub use packet::{Problem, StreamFile, is_stream};
pub use plan::{EventField, EventType, Scope};
pub use stream::{Chunk, EventColumns, Gap, GapCause, Stream};
pub use trace::{Trace, is_metadata};
