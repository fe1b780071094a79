//! Splits TSDL text into tokens.

use std::fmt;

use crate::error::MetadataError;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Token<'a> {
    Word(&'a str),
    Number(u64),
    /// The text between the quotes, escapes and all.
    Quoted(&'a str),
    Symbol(&'a str),
    End,
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(text) | Self::Symbol(text) => write!(f, "`{text}`"),
            Self::Number(number) => write!(f, "{number}"),
            Self::Quoted(text) => write!(f, "\"{text}\""),
            Self::End => f.write_str("the end of the file"),
        }
    }
}

/// Each token with its line.
pub fn tokenize(text: &str) -> Result<Vec<(Token<'_>, usize)>, MetadataError> {
    let mut tokens = Vec::new();
    let mut line = 1;
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let unclosed = |what| MetadataError::at(line, format!("this {what} is never closed"));
        let word = || rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let (token, length) = match first {
            _ if first.is_whitespace() || matches!(first, '\0' | '\u{feff}') => {
                (None, first.len_utf8())
            }
            '/' if rest.starts_with("//") => (None, rest.find('\n').unwrap_or(rest.len())),
            '/' if rest.starts_with("/*") => {
                (None, rest[2..].find("*/").ok_or_else(|| unclosed("comment"))? + 4)
            }
            '"' | '\'' => {
                let end = closing_quote(rest).ok_or_else(|| unclosed("string"))?;
                (Some(Token::Quoted(&rest[1..end])), end + 1)
            }
            '0'..='9' => {
                let digits = &rest[..word().unwrap_or(rest.len())];
                let number = parse_number(digits).ok_or_else(|| {
                    MetadataError::at(line, format!("`{digits}` is not a 64-bit number"))
                })?;
                (Some(Token::Number(number)), digits.len())
            }
            'a'..='z' | 'A'..='Z' | '_' => {
                let length = word().unwrap_or(rest.len());
                (Some(Token::Word(&rest[..length])), length)
            }
            _ => {
                let long = [":=", "..."].into_iter().find(|symbol| rest.starts_with(symbol));
                let length = long.map_or(first.len_utf8(), str::len);
                (Some(Token::Symbol(&rest[..length])), length)
            }
        };
        tokens.extend(token.map(|token| (token, line)));
        line += rest.bytes().take(length).filter(|&byte| byte == b'\n').count();
        rest = &rest[length..];
    }
    tokens.push((Token::End, line));
    Ok(tokens)
}

fn closing_quote(text: &str) -> Option<usize> {
    let mut bytes = text.bytes().enumerate();
    let (_, quote) = bytes.next()?;
    loop {
        match bytes.next()? {
            (at, byte) if byte == quote => return Some(at),
            (_, b'\\') => drop(bytes.next()),
            _ => {}
        }
    }
}

fn parse_number(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(['u', 'U', 'l', 'L']);
    match digits.strip_prefix("0x").or_else(|| digits.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None if digits.starts_with('0') => u64::from_str_radix(digits, 8).ok(),
        None => digits.parse().ok(),
    }
}

pub fn unescape(quoted: &str) -> String {
    let mut text = String::with_capacity(quoted.len());
    let mut chars = quoted.chars();
    while let Some(c) = chars.next() {
        text.push(match c {
            '\\' => match chars.next() {
                Some('n') => '\n',
                Some('t') => '\t',
                Some('r') => '\r',
                other => other.unwrap_or('\\'),
            },
            _ => c,
        });
    }
    text
}
