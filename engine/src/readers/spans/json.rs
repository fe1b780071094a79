//! The ways that JSON documents are put in a file: one alone, in an array, on lines, or back to back.

use std::io::{self, BufRead, Read};
use std::marker::PhantomData;

use rayon::prelude::*;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::SpanFormat;
use crate::diagnostics::{Code, Diagnostics, counted};
use crate::error::{Error, Result};
use crate::import::InputFile;
use crate::readers::text;

/// Lines are parsed in blocks of about this size, on every core.
const BLOCK_BYTES: u64 = 1 << 20;

/// Adds the items of a line, or of a whole file, up to the first error.
pub type Parse<T> = fn(&str, &mut Vec<T>) -> serde_json::Result<()>;

/// Gives `take` each document as soon as it is whole, so that a file cut short yields those before
/// the cut. With `wrapper`, an object is no document but has an array of them under that key.
pub fn each<'a, D: Deserialize<'a>>(
    text: &'a str,
    wrapper: Option<&str>,
    mut take: impl FnMut(D),
) -> serde_json::Result<()> {
    let mut json = serde_json::Deserializer::from_str(text);
    if wrapper.is_none() && !text.trim_start().starts_with('[') {
        return json.into_iter().try_for_each(|document| document.map(&mut take));
    }
    while json.end().is_err() {
        Elements { wrapper, take: &mut take, document: PhantomData }.deserialize(&mut json)?;
    }
    Ok(())
}

struct Elements<'a, D, F> {
    wrapper: Option<&'a str>,
    take: &'a mut F,
    document: PhantomData<D>,
}

impl<'de, D: Deserialize<'de>, F: FnMut(D)> DeserializeSeed<'de> for Elements<'_, D, F> {
    type Value = ();

    fn deserialize<J: Deserializer<'de>>(self, json: J) -> Result<(), J::Error> {
        json.deserialize_any(self)
    }
}

impl<'de, D: Deserialize<'de>, F: FnMut(D)> Visitor<'de> for Elements<'_, D, F> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
        while let Some(document) = array.next_element()? {
            (self.take)(document);
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(key) = object.next_key::<String>()? {
            match self.wrapper == Some(&key) {
                true => object.next_value_seed(Elements {
                    wrapper: None,
                    take: self.take,
                    document: PhantomData,
                })?,
                false => drop(object.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

struct Parsed<T> {
    items: Vec<T>,
    /// With the line of the file at which each one's text began.
    errors: Vec<(usize, serde_json::Error)>,
}

impl<T> Parsed<T> {
    fn new() -> Self {
        Self { items: Vec::new(), errors: Vec::new() }
    }

    fn add(&mut self, bytes: &[u8], line: usize, parse: Parse<T>) {
        // A byte that is not UTF-8 costs one character, not the whole document.
        let text =
            std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into);
        // Files that were joined keep their marks, and DOS tools add an end-of-file character.
        let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\u{1a}', '\0']);
        self.errors.extend(parse(text, &mut self.items).err().map(|error| (line, error)));
    }
}

pub fn read<T: Send>(
    file: &InputFile,
    format: SpanFormat,
    parse: Parse<T>,
    diagnostics: &Diagnostics,
) -> Result<Vec<T>> {
    let failed = |error| Error::reading(&file.label, error);
    let open = || text::open(&file.path).map_err(failed);
    // Many bad lines may be documents that span several lines.
    let parsed = match parse_lines(open()?, parse).map_err(failed)? {
        Some(parsed) if parsed.errors.len() <= 1 => parsed,
        by_line => {
            let mut bytes = Vec::new();
            open()?.read_to_end(&mut bytes).map_err(failed)?;
            let mut whole = Parsed::new();
            whole.add(&bytes, 1, parse);
            by_line.filter(|_| !whole.errors.is_empty()).unwrap_or(whole)
        }
    };
    let Some((first_line, error)) = parsed.errors.first() else { return Ok(parsed.items) };
    let cause = error.to_string();
    let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
    let place =
        format!("line {}, column {}", first_line + error.line().saturating_sub(1), error.column());
    if parsed.items.is_empty() {
        let (label, format) = (&file.label, format.name());
        return Err(Error::Input(format!(
            "{label}, {place}: {cause}; this is not valid {format}, so export it again"
        )));
    }
    let count = parsed.errors.len() as u64;
    let (code, message) = match count == 1 && error.is_eof() {
        true => (
            Code::TruncatedFile,
            format!("the document at {place} is truncated, and its spans are missing"),
        ),
        false => (
            Code::DamagedData,
            format!(
                "skipped {} of invalid JSON, the first at {place}: {cause}",
                counted(count, "part")
            ),
        ),
    };
    diagnostics.add(code, &file.label, count, message);
    Ok(parsed.items)
}

/// Returns `None` if the first line is not a whole document.
fn parse_lines<T: Send>(
    mut reader: Box<dyn BufRead + Send>,
    parse: Parse<T>,
) -> io::Result<Option<Parsed<T>>> {
    let mut first = Vec::new();
    while first.trim_ascii().is_empty() && reader.read_until(b'\n', &mut first)? > 0 {}
    let first_value =
        || serde_json::Deserializer::from_slice(&first).into_iter::<IgnoredAny>().next();
    let has_more = !reader.fill_buf()?.is_empty();
    if has_more && first_value().is_some_and(|value| value.is_err_and(|error| error.is_eof())) {
        return Ok(None);
    }
    let mut next_line = 1;
    let blocks = std::iter::from_fn(move || {
        let mut block = std::mem::take(&mut first);
        let read = reader.by_ref().take(BLOCK_BYTES).read_to_end(&mut block);
        let read = read.and_then(|_| reader.read_until(b'\n', &mut block));
        let line = next_line;
        next_line += memchr::memchr_iter(b'\n', &block).count();
        (read.is_err() || !block.is_empty()).then(|| read.map(|_| (line, block)))
    });
    let parse_block = |block: io::Result<(usize, Vec<u8>)>| {
        let (first_line, block) = block?;
        let mut parsed = Parsed::new();
        let mut start = 0;
        for (line, end) in
            (first_line..).zip(memchr::memchr_iter(b'\n', &block).chain([block.len()]))
        {
            parsed.add(&block[start..end], line, parse);
            start = end + 1;
        }
        Ok((first_line, parsed))
    };
    let mut parts = blocks.par_bridge().map(parse_block).collect::<io::Result<Vec<_>>>()?;
    parts.sort_by_key(|(line, _)| *line);
    let mut all = Parsed::new();
    for (_, part) in parts {
        all.items.extend(part.items);
        all.errors.extend(part.errors);
    }
    Ok(Some(all))
}
