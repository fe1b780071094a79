//! A metadata file: plain or in packets, and in the language of CTF 1.8 or of CTF 2.

use crate::class::TraceClass;
use crate::error::MetadataError;
use crate::{json, tsdl};

const PACKET_MAGIC: u32 = 0x75D1_1D57;
/// That of CTF 1.8. In CTF 2 the header goes on, and states its size.
const PACKET_HEADER_BYTES: usize = 37;
const MAJOR_VERSION_AT: usize = 35;

/// Whether a file that starts with `head` is CTF metadata.
pub fn is_metadata(head: &[u8]) -> bool {
    let mentions = |word: &str| memchr::memmem::find(head, word.as_bytes()).is_some();
    packet_order(head).is_some()
        || mentions("/* CTF")
        || mentions("byte_order")
        || (head.contains(&(json::SEPARATOR as u8)) && mentions("preamble"))
}

pub(crate) fn parse(bytes: &[u8]) -> Result<TraceClass, MetadataError> {
    let text = match packet_order(bytes) {
        Some(read) => join_packets(bytes, read)?,
        None => bytes.to_vec(),
    };
    let text = String::from_utf8_lossy(&text);
    let text = text.trim_start_matches('\u{feff}');
    if text.trim_start().starts_with(json::SEPARATOR) {
        json::parse(text)
    } else {
        tsdl::parse(text)
    }
}

/// Whether metadata is split into packets, and if so how to read their numbers.
fn packet_order(bytes: &[u8]) -> Option<fn([u8; 4]) -> u32> {
    let magic = *bytes.first_chunk()?;
    [u32::from_le_bytes as fn([u8; 4]) -> u32, u32::from_be_bytes]
        .into_iter()
        .find(|read| read(magic) == PACKET_MAGIC)
}

fn join_packets(bytes: &[u8], read: fn([u8; 4]) -> u32) -> Result<Vec<u8>, MetadataError> {
    let mut text = Vec::with_capacity(bytes.len());
    let mut rest = bytes;
    while rest.len() >= PACKET_HEADER_BYTES {
        let word = |at: usize| rest.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |w| read(*w));
        let (content, size) = (word(24) as usize / 8, word(28) as usize / 8);
        let header =
            if rest[MAJOR_VERSION_AT] == 2 { word(40) as usize / 8 } else { PACKET_HEADER_BYTES };
        let body = rest.get(header..content);
        let Some(body) = body
            .filter(|_| word(0) == PACKET_MAGIC && PACKET_HEADER_BYTES <= size && content <= size)
        else {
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
