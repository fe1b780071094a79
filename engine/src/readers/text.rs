//! Text files, in whatever encoding they were saved.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use crate::error::{Error, Result};
use crate::import::InputFile;

const MAX_LINE_BYTES: u64 = 16 << 20;

const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";

/// How to read a UTF-16 unit, if the text starts with that encoding's mark or an ASCII character.
fn utf16_order(bytes: &[u8]) -> Option<fn([u8; 2]) -> u16> {
    match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, _, 0, ..] => Some(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, ..] => Some(u16::from_be_bytes),
        _ => None,
    }
}

/// UTF-8 with no byte-order mark.
pub fn decode(bytes: &[u8]) -> Cow<'_, [u8]> {
    let Some(read) = utf16_order(bytes) else {
        return Cow::Borrowed(bytes.strip_prefix(UTF8_MARK).unwrap_or(bytes));
    };
    let units: Vec<_> = bytes.as_chunks().0.iter().copied().map(read).collect();
    Cow::Owned(String::from_utf16_lossy(&units).trim_start_matches('\u{feff}').into())
}

/// Reads a file as [`decode`] does. UTF-8 is streamed.
pub fn open(path: &Path) -> io::Result<Box<dyn BufRead + Send>> {
    let mut file = BufReader::with_capacity(1 << 16, File::open(path)?);
    if utf16_order(file.fill_buf()?).is_some() {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        return Ok(Box::new(Cursor::new(decode(&bytes).into_owned())));
    }
    if file.fill_buf()?.starts_with(UTF8_MARK) {
        file.consume(UTF8_MARK.len());
    }
    Ok(Box::new(file))
}

/// Gives `read` each line without its ending, with its number and whether it had an ending.
pub fn for_each_line(
    file: &InputFile,
    mut read: impl FnMut(usize, &str, bool) -> Result<()>,
) -> Result<()> {
    let failed = |error| Error::reading(&file.label, error);
    let mut reader = open(&file.path).map_err(failed)?;
    let mut bytes = Vec::new();
    for number in 1.. {
        bytes.clear();
        match reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes).map_err(failed)?
            as u64
        {
            0 => break,
            MAX_LINE_BYTES => {
                return Err(Error::reading(
                    &file.label,
                    format!("line {number} is longer than the limit of 16 MiB"),
                ));
            }
            _ => read(
                number,
                String::from_utf8_lossy(&bytes).trim_end_matches(['\n', '\r', ' ', '\t', '\u{1a}']),
                bytes.ends_with(b"\n"),
            )?,
        }
    }
    Ok(())
}
