//! Sends results to standard output.

use std::io::{self, IsTerminal};

use clap::ValueEnum;
use tracefusion::{Format, Rows};

use crate::error::Result;
use crate::{table, terminal};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum OutputFormat {
    #[default]
    Table,
    Csv,
    Json,
    Ndjson,
    Markdown,
}

pub struct Printer {
    pub format: OutputFormat,
}

impl Printer {
    pub async fn print(&self, rows: Rows) -> Result<()> {
        if rows.schema().fields().is_empty() {
            return Ok(rows.batches().await.map(drop)?);
        }
        let format = match self.format {
            OutputFormat::Table => return table::print(rows).await,
            OutputFormat::Csv => Format::Csv,
            OutputFormat::Json => Format::Json,
            OutputFormat::Ndjson => Format::Ndjson,
            OutputFormat::Markdown => Format::Markdown,
        };
        match io::stdout().is_terminal() {
            true => Ok(rows.write(format, terminal::Escaping(io::stdout())).await?),
            false => Ok(rows.write(format, io::stdout()).await?),
        }
    }
}
