//! Runs text that mixes SQL and dot commands. The prompt, `-c`, `-f` and pipes all end here.

use std::io::{self, Read};
use std::ops::ControlFlow;

use tracefusion::{Engine, Statement};

use crate::commands;
use crate::error::Result;
use crate::printer::Printer;

/// Reads UTF-8, or UTF-16 with a byte-order mark, as Windows' tools save it.
pub fn read(mut from: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    from.read_to_end(&mut bytes)?;
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    let text = match bytes[..] {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes).ok(),
    };
    let text =
        text.ok_or_else(|| io::Error::other("it is not UTF-8 text; save it in that encoding"))?;
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}').to_owned())
}

/// Follows quotes and comments, to tell where statements end.
#[derive(Debug, Default)]
pub struct Scanner {
    /// What will close the quote or the comment that is open.
    closer: Option<&'static str>,
    in_statement: bool,
}

impl Scanner {
    pub fn is_between_statements(&self) -> bool {
        self.closer.is_none() && !self.in_statement
    }

    pub fn is_command(&self, line: &str) -> bool {
        self.is_between_statements() && line.trim_start().starts_with('.')
    }

    pub fn scan_line(&mut self, mut line: &str) {
        const OPENERS: [(&str, &str); 5] =
            [("/*", "*/"), ("'", "'"), ("\"", "\""), ("`", "`"), ("$$", "$$")];
        while let Some(first) = line.chars().next() {
            if let Some(closer) = self.closer {
                let Some((_, rest)) = line.split_once(closer) else { return };
                (self.closer, line) = (None, rest);
            } else if line.starts_with("--") {
                return;
            } else if let Some((opener, closer)) =
                OPENERS.into_iter().find(|(opener, _)| line.starts_with(opener))
            {
                self.in_statement |= opener != "/*";
                (self.closer, line) = (Some(closer), &line[opener.len()..]);
            } else {
                self.in_statement = first != ';' && (self.in_statement || !first.is_whitespace());
                line = &line[first.len_utf8()..];
            }
        }
    }
}

/// Stops at the first error. Breaks if the script says to quit.
pub async fn run(engine: &Engine, printer: &mut Printer, script: &str) -> Result<ControlFlow<()>> {
    let mut scanner = Scanner::default();
    let mut sql = String::new();
    for (number, line) in script.split_inclusive('\n').enumerate() {
        if scanner.is_command(line) {
            run_sql(engine, printer, &sql).await?;
            // Blank lines keep the line numbers in later errors right.
            sql = "\n".repeat(number + 1);
            if commands::run(engine, printer, line.trim()).await?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        } else {
            scanner.scan_line(line);
            sql.push_str(line);
        }
    }
    run_sql(engine, printer, &sql).await.map(ControlFlow::Continue)
}

pub async fn run_sql(engine: &Engine, printer: &Printer, sql: &str) -> Result<()> {
    for statement in Statement::parse_all(sql)? {
        printer.print(engine.execute(statement).await?).await?;
    }
    Ok(())
}
