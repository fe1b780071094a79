use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::record_batch::RecordBatch;

use super::cells::cells;
use super::{Encoder, unwritable};
use crate::error::Result;

pub struct Markdown {
    /// Empty once it is written.
    header: String,
}

impl Markdown {
    pub fn new(schema: &SchemaRef) -> Self {
        let names = line(schema.fields().iter().map(|field| escape(field.name())));
        let rule = schema
            .fields()
            .iter()
            .map(|field| if field.data_type().is_numeric() { "--:" } else { "---" });
        Self { header: names + &line(rule.map(str::to_owned)) }
    }
}

fn line(cells: impl Iterator<Item = String>) -> String {
    format!("| {} |\n", cells.collect::<Vec<_>>().join(" | "))
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        // An underscore inside a word has no meaning, and names are full of them.
        let in_word = || {
            text[..at].ends_with(char::is_alphanumeric)
                && text[at + 1..].starts_with(char::is_alphanumeric)
        };
        match c {
            '_' if in_word() => escaped.push(c),
            '\\' | '|' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '~' | '$' => {
                escaped.extend(['\\', c])
            }
            _ if c.is_control() => escaped.extend(c.escape_default()),
            _ => escaped.push(c),
        }
    }
    escaped
}

impl Encoder for Markdown {
    fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let columns =
            batch.columns().iter().map(cells).collect::<Result<Vec<_>, _>>().map_err(unwritable)?;
        let mut text = std::mem::take(&mut self.header);
        text.extend(
            (0..batch.num_rows())
                .map(|row| line(columns.iter().map(|column| escape(&column[row])))),
        );
        Ok(text.into())
    }

    fn finish(&mut self) -> Result<Vec<u8>> {
        Ok(std::mem::take(&mut self.header).into())
    }
}
