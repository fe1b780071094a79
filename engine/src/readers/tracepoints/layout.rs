//! Binary tracepoint records, and the `format` files of tracefs that describe them.

use std::borrow::Cow;

use super::Value;

/// Reads numbers in a file's byte order.
#[derive(Debug, Clone, Copy)]
pub struct Order {
    pub is_big: bool,
}

impl Order {
    /// `None` past the end, and for more than eight bytes.
    pub fn number(self, bytes: &[u8], at: usize, size: usize) -> Option<u64> {
        let bytes = bytes.get(at..at.checked_add(size)?).filter(|_| size <= 8)?;
        let push = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        Some(if self.is_big {
            bytes.iter().fold(0, push)
        } else {
            bytes.iter().rev().fold(0, push)
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Shape {
    Integer {
        signed: bool,
    },
    Address,
    /// Of size 0, it runs to the end of the record.
    Array {
        is_text: bool,
    },
    /// Holds the place and the length of its data, from the record's start or from its own end.
    Located {
        is_text: bool,
        is_relative: bool,
    },
}

#[derive(Debug)]
pub struct Field {
    pub name: String,
    pub offset: usize,
    pub size: usize,
    shape: Shape,
}

#[derive(Debug, Default)]
pub struct EventFormat {
    pub id: u64,
    pub name: String,
    pub fields: Vec<Field>,
}

impl EventFormat {
    pub fn parse(text: &str) -> Self {
        let value = |key: &str| {
            text.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default().trim()
        };
        Self {
            id: value("ID:").parse().unwrap_or(0),
            name: value("name:").into(),
            fields: text.lines().filter_map(Field::parse).collect(),
        }
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }
}

/// A field's value, which owns its text where the record does not have it as it is shown.
pub enum Decoded<'a> {
    Number(Value<'static>),
    Text(Cow<'a, str>),
}

impl Decoded<'_> {
    pub fn value(&self) -> Value<'_> {
        match self {
            Self::Number(number) => *number,
            Self::Text(text) => Value::Text(text.trim_end_matches('\n')),
        }
    }
}

impl Field {
    /// `field:char comm[16]; offset:8; size:16; signed:0;`
    fn parse(line: &str) -> Option<Self> {
        let part = |key: &str| line.split(';').find_map(|part| part.trim().strip_prefix(key));
        let (kind, declared) = part("field:")?.trim().rsplit_once([' ', '*'])?;
        let (offset, size) = (part("offset:")?.parse().ok()?, part("size:")?.parse().ok()?);
        let is_text = kind.contains("char") && !kind.contains("unsigned");
        let shape = match size {
            _ if kind.contains("_loc ") => {
                Shape::Located { is_text, is_relative: kind.starts_with("__rel_loc") }
            }
            1 | 2 | 4 | 8 if !declared.contains('[') && line.contains('*') => Shape::Address,
            1 | 2 | 4 | 8 if !declared.contains('[') => {
                Shape::Integer { signed: part("signed:") == Some("1") }
            }
            _ => Shape::Array { is_text },
        };
        Some(Self { name: declared.split('[').next()?.into(), offset, size, shape })
    }

    pub fn number(&self, record: &[u8], order: Order) -> Option<u64> {
        order.number(record, self.offset, self.size)
    }

    /// Arrays that are not text are shown as hexadecimal bytes.
    pub fn decode<'a>(&self, record: &'a [u8], order: Order) -> Option<Decoded<'a>> {
        let (bytes, is_text) = match self.shape {
            Shape::Address => {
                return Some(Decoded::Number(Value::Hex(self.number(record, order)?)));
            }
            Shape::Integer { signed } => {
                let (bits, spare) = (
                    self.number(record, order)?.cast_signed(),
                    if signed { 64 - 8 * self.size } else { 0 },
                );
                return Some(Decoded::Number(Value::Int(bits << spare >> spare)));
            }
            Shape::Array { is_text } if self.size == 0 => (record.get(self.offset..)?, is_text),
            Shape::Array { is_text } => (record.get(self.offset..)?.get(..self.size)?, is_text),
            Shape::Located { is_text, is_relative } => {
                let place = order.number(record, self.offset, 4)? as usize;
                let start = (place & 0xffff) + if is_relative { self.offset + 4 } else { 0 };
                (record.get(start..)?.get(..place >> 16)?, is_text)
            }
        };
        Some(Decoded::Text(match is_text {
            true => String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?),
            false => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
        }))
    }
}
