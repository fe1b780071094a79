//! OTLP JSON: one document, an array of them, JSON lines, or documents back to back.

mod document;

use std::io::{self, BufRead, Read};

use rayon::prelude::*;
use serde::de::IgnoredAny;

use super::text;
use crate::diagnostics::{Code, Diagnostics, counted};
use crate::error::{Error, Result};
use crate::import::InputFile;
use crate::spans::SpanRecord;
use document::Document;

/// Lines are parsed in blocks of about this size, on every core.
const BLOCK_BYTES: u64 = 1 << 20;

pub fn recognises(head: &[u8]) -> bool {
    matches!(text::decode(head).trim_ascii_start().first(), Some(b'{' | b'[')) && is_mentioned(head)
}

/// Whether the text has one of OTLP's keys anywhere.
pub fn is_mentioned(head: &[u8]) -> bool {
    const KEYS: [&str; 6] = [
        "resourceSpans",
        "resource_spans",
        "scopeSpans",
        "instrumentationLibrarySpans",
        "resourceLogs",
        "resourceMetrics",
    ];
    let text = text::decode(head);
    let has = |key: &&str| memchr::memmem::find(&text, format!("\"{key}\"").as_bytes()).is_some();
    KEYS.iter().any(has)
}

#[derive(Default)]
struct Parsed {
    spans: Vec<SpanRecord>,
    documents: usize,
    /// With the line of the file at which each one's text began.
    errors: Vec<(usize, serde_json::Error)>,
}

pub fn read(file: &InputFile, diagnostics: &Diagnostics) -> Result<Vec<SpanRecord>> {
    let open = || text::open(&file.path).map_err(|error| Error::reading(&file.label, error));
    let failed = |error| Error::reading(&file.label, error);
    let by_line = parse_lines(open()?).map_err(failed)?;
    // Many bad lines may be documents that span several lines.
    let parsed = match by_line {
        Some(parsed) if parsed.errors.len() <= 1 => parsed,
        by_line => {
            let mut bytes = Vec::new();
            open()?.read_to_end(&mut bytes).map_err(failed)?;
            let mut whole = Parsed::default();
            whole.add(&bytes, 1);
            by_line.filter(|_| !whole.errors.is_empty()).unwrap_or(whole)
        }
    };
    if let Some((first_line, error)) = parsed.errors.first() {
        let cause = error.to_string();
        let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
        let place = format!(
            "line {}, column {}",
            first_line + error.line().saturating_sub(1),
            error.column()
        );
        if parsed.documents == 0 {
            let label = &file.label;
            return Err(Error::Input(format!(
                "{label}, {place}: {cause}; this is not valid OTLP JSON, so export it again"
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
    }
    if parsed.spans.is_empty() {
        diagnostics.add(
            Code::SkippedFile,
            &file.label,
            1,
            "skipped: it is OTLP, but holds no spans",
        );
    }
    Ok(parsed.spans)
}

/// Returns `None` if the first line is not a whole document.
fn parse_lines(mut reader: Box<dyn BufRead + Send>) -> io::Result<Option<Parsed>> {
    let mut first = Vec::new();
    while first.trim_ascii().is_empty() && reader.read_until(b'\n', &mut first)? > 0 {}
    let first_value = serde_json::Deserializer::from_slice(&first).into_iter::<IgnoredAny>().next();
    if first_value.is_some_and(|value| value.is_err_and(|error| error.is_eof())) {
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
    let parse = |block: io::Result<(usize, Vec<u8>)>| {
        let (first_line, block) = block?;
        let mut parsed = Parsed::default();
        let mut start = 0;
        for (line, end) in
            (first_line..).zip(memchr::memchr_iter(b'\n', &block).chain([block.len()]))
        {
            parsed.add(&block[start..end], line);
            start = end + 1;
        }
        Ok((first_line, parsed))
    };
    let mut parts = blocks.par_bridge().map(parse).collect::<io::Result<Vec<_>>>()?;
    parts.sort_by_key(|(line, _)| *line);
    let mut all = Parsed::default();
    for (_, part) in parts {
        all.spans.extend(part.spans);
        all.errors.extend(part.errors);
        all.documents += part.documents;
    }
    Ok(Some(all))
}

impl Parsed {
    /// Parses documents up to the first error.
    fn add(&mut self, bytes: &[u8], line: usize) {
        // A byte that is not UTF-8 costs one character, not the whole document.
        let text =
            std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into);
        // Files that were joined keep their marks, and DOS tools add an end-of-file character.
        let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\u{1a}', '\0']);
        let values = serde_json::Deserializer::from_str(text);
        let result = match text.trim_start().starts_with('[') {
            true => values.into_iter::<Vec<Document<'_>>>().try_for_each(|array| {
                array
                    .map(|array| array.into_iter().for_each(|document| self.add_document(document)))
            }),
            false => values.into_iter().try_for_each(|one| one.map(|one| self.add_document(one))),
        };
        self.errors.extend(result.err().map(|error| (line, error)));
    }

    fn add_document(&mut self, document: Document<'_>) {
        self.documents += 1;
        document.into_spans(&mut self.spans);
    }
}
