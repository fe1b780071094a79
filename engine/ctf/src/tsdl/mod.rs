//! TSDL, the C-like language of CTF 1.8 metadata.

mod blocks;
mod lexer;
mod parser;
mod types;

use crate::class::TraceClass;
use crate::error::MetadataError;

pub fn parse(text: &str) -> Result<TraceClass, MetadataError> {
    blocks::parse_trace(&mut parser::Parser::new(lexer::tokenize(text)?))
}
