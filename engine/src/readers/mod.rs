//! One module per input format. Each makes neutral records, and knows nothing of the models.

pub mod ctf;
pub mod spans;
mod text;
