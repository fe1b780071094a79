//! One module per input format. Each makes neutral records, and knows nothing of the models.

pub mod ctf;
pub mod otlp;
mod text;
