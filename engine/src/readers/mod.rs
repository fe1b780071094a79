//! One module per input format, and what they share. Each makes neutral records.

pub mod ctf;
mod decimal;
mod departure;
pub mod folded;
mod interrupts;
mod slices;
pub mod spans;
mod text;
pub mod tracepoints;
