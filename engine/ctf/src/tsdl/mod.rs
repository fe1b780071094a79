//! TSDL, the C-like language of CTF 1.8 metadata.

mod blocks;
mod lexer;
mod parser;
mod types;

use crate::class::TraceClass;
use crate::error::MetadataError;

const PACKET_MAGIC: u32 = 0x75D1_1D57;
const PACKET_HEADER_BYTES: usize = 37;

/// Whether metadata is split into packets, and if so how to read their numbers.
pub fn packet_order(bytes: &[u8]) -> Option<fn([u8; 4]) -> u32> {
    let magic = *bytes.first_chunk()?;
    [u32::from_le_bytes as fn([u8; 4]) -> u32, u32::from_be_bytes]
        .into_iter()
        .find(|read| read(magic) == PACKET_MAGIC)
}

pub fn parse(bytes: &[u8]) -> Result<TraceClass, MetadataError> {
    let text = match packet_order(bytes) {
        Some(read) => join_packets(bytes, read)?,
        None => bytes.to_vec(),
    };
    let text = String::from_utf8_lossy(&text);
    blocks::parse_trace(&mut parser::Parser::new(lexer::tokenize(&text)?))
}

fn join_packets(bytes: &[u8], read: fn([u8; 4]) -> u32) -> Result<Vec<u8>, MetadataError> {
    let mut text = Vec::with_capacity(bytes.len());
    let mut rest = bytes;
    while rest.len() >= PACKET_HEADER_BYTES {
        let word = |at: usize| rest.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |w| read(*w));
        let (content, size) = (word(24) as usize / 8, word(28) as usize / 8);
        let body = rest.get(PACKET_HEADER_BYTES..content);
        let Some(body) = body.filter(|_| word(0) == PACKET_MAGIC && content <= size) else {
            return Err(MetadataError::new(format!(
                "the metadata packet at byte {} is damaged or cut short; copy the trace again",
                bytes.len() - rest.len()
            )));
        };
        text.extend_from_slice(body);
        rest = rest.get(size..).unwrap_or_default();
    }
    Ok(text)
}
