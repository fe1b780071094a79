//! CTF 2's field classes.

use std::sync::Arc;

use serde_json::Value;

use super::{Parsed, Parser, integer, optional, required, text};
use crate::class::{
    ByteOrder, FieldClass, Integer, Kind, Length, MAX_NESTING, Ranges, Role, WideEncoding, scopes,
};

impl Parser {
    /// JSON's own limit on nesting bounds the recursion.
    pub(super) fn field_class(&self, json: &Value) -> Parsed<Arc<FieldClass>> {
        if let Some(alias) = json.as_str() {
            return self
                .aliases
                .get(alias)
                .cloned()
                .ok_or(format!("the alias `{alias}` is not declared"));
        }
        let mut class = FieldClass::new(self.kind(json)?);
        class.align = class.align.max(alignment(json, "minimum-alignment")?);
        if class.depth > MAX_NESTING {
            return Err(format!("types are nested deeper than the limit of {MAX_NESTING}"));
        }
        Ok(Arc::new(class))
    }

    fn kind(&self, json: &Value) -> Parsed<Kind> {
        let name = json["type"].as_str().unwrap_or_default();
        let bytes = |is_character| {
            let byte = Integer {
                bits: 8,
                align: 8,
                hexadecimal: true,
                is_character,
                ..Integer::default()
            };
            Ok(Kind::Array(length(json)?, Arc::new(FieldClass::new(Kind::Integer(byte)))))
        };
        match name {
            "fixed-length-floating-point-number" => match number(json)? {
                layout @ Integer { bits: 32 | 64, .. } => Ok(Kind::Float(layout)),
                _ => Err("only 32-bit and 64-bit IEEE 754 numbers are supported".into()),
            },
            _ if name.starts_with("fixed-length-") || name.starts_with("variable-length-") => {
                number(json).map(Kind::Integer)
            }
            "null-terminated-string" => {
                Ok(wide_encoding(json)?.map_or(Kind::String, |wide| Kind::WideString(None, wide)))
            }
            "static-length-string" | "dynamic-length-string" => match wide_encoding(json)? {
                Some(wide) => Ok(Kind::WideString(Some(length(json)?), wide)),
                None => bytes(true),
            },
            "static-length-blob" | "dynamic-length-blob" => bytes(false),
            "static-length-array" | "dynamic-length-array" => {
                Ok(Kind::Array(length(json)?, self.field_class(&json["element-field-class"])?))
            }
            "structure" => {
                let member = |member: &Value| {
                    Ok((
                        text(member, "name").unwrap_or_default(),
                        self.field_class(&member["field-class"])?,
                    ))
                };
                items(&json["member-classes"]).map(member).collect::<Parsed<_>>().map(Kind::Struct)
            }
            "variant" => {
                let option = |(at, option): (usize, &Value)| {
                    let name = text(option, "name").unwrap_or(at.to_string());
                    Ok((
                        (name, self.field_class(&option["field-class"])?),
                        ranges(&option["selector-field-ranges"])?,
                    ))
                };
                let (options, ranges) =
                    items(&json["options"]).enumerate().map(option).collect::<Parsed<_>>()?;
                Ok(Kind::Variant {
                    tag: Some(location(&json["selector-field-location"])?),
                    options,
                    ranges: Some(ranges),
                })
            }
            "optional" => {
                let when_true = vec![1..=i128::MAX];
                let present = json.get("selector-field-ranges").map_or(Ok(when_true), ranges)?;
                let classes = [
                    self.field_class(&json["field-class"])?,
                    Arc::new(FieldClass::new(Kind::Struct(Vec::new()))),
                ];
                Ok(Kind::Variant {
                    tag: Some(location(&json["selector-field-location"])?),
                    options: classes.map(|class| (String::new(), class)).into(),
                    ranges: Some(vec![present, vec![i128::MIN..=i128::MAX]]),
                })
            }
            other => Err(format!("`{other}` is not a type of field")),
        }
    }
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

fn alignment(json: &Value, key: &str) -> Parsed<u32> {
    let align: u32 = optional(json, key)?.unwrap_or(1);
    if align.is_power_of_two() { Ok(align) } else { Err(format!("`{key}` must be a power of two")) }
}

/// Bit arrays, bit maps and booleans are read as unsigned integers.
fn number(json: &Value) -> Parsed<Integer> {
    let name = json["type"].as_str().unwrap_or_default();
    let common = Integer {
        signed: name.ends_with("-signed-integer"),
        hexadecimal: json["preferred-display-base"] == 16,
        role: items(&json["roles"]).find_map(|name| role(name.as_str()?)),
        ..Integer::default()
    };
    if name.starts_with("variable-length-") {
        return Ok(Integer { bits: 64, align: 8, is_variable: true, ..common });
    }
    let order = match (json["byte-order"].as_str(), json["bit-order"].as_str()) {
        (Some("little-endian"), None | Some("first-to-last")) => ByteOrder::Little,
        (Some("big-endian"), None | Some("last-to-first")) => ByteOrder::Big,
        _ => {
            return Err(
                "`byte-order` must be little-endian or big-endian, with its usual `bit-order`"
                    .into(),
            );
        }
    };
    match required(json, "length")? {
        bits @ 1..=64 => {
            Ok(Integer { bits, align: alignment(json, "alignment")?, order: Some(order), ..common })
        }
        _ => Err("a number's `length` must be from 1 to 64".into()),
    }
}

fn role(name: &str) -> Option<Role> {
    Some(match name {
        "packet-magic-number" => Role::Magic,
        "data-stream-class-id" => Role::StreamClass,
        "data-stream-id" => Role::StreamInstance,
        "packet-total-length" => Role::PacketSize,
        "packet-content-length" => Role::ContentSize,
        "default-clock-timestamp" => Role::Timestamp,
        "packet-end-default-clock-timestamp" => Role::PacketEnd,
        "packet-sequence-number" => Role::Sequence,
        "discarded-event-record-counter-snapshot" => Role::Discarded,
        "event-record-class-id" => Role::EventClass,
        _ => return None,
    })
}

/// `None` for UTF-8.
fn wide_encoding(json: &Value) -> Parsed<Option<WideEncoding>> {
    let (unit_bytes, order) = match json["encoding"].as_str() {
        None | Some("utf-8") => return Ok(None),
        Some("utf-16le") => (2, ByteOrder::Little),
        Some("utf-16be") => (2, ByteOrder::Big),
        Some("utf-32le") => (4, ByteOrder::Little),
        Some("utf-32be") => (4, ByteOrder::Big),
        Some(other) => return Err(format!("`{other}` is not an encoding")),
    };
    Ok(Some(WideEncoding { unit_bytes, order }))
}

fn length(json: &Value) -> Parsed<Length> {
    match json.get("length-field-location") {
        Some(field) => location(field).map(Length::Field),
        None => required(json, "length").map(Length::Fixed),
    }
}

fn location(json: &Value) -> Parsed<String> {
    let origin = json["origin"].as_str().map(|origin| match origin {
        "packet-header" => Ok(scopes::PACKET_HEADER),
        "packet-context" => Ok(scopes::PACKET_CONTEXT),
        "event-record-header" => Ok(scopes::EVENT_HEADER),
        "event-record-common-context" => Ok(scopes::STREAM_CONTEXT),
        "event-record-specific-context" => Ok(scopes::EVENT_CONTEXT),
        "event-record-payload" => Ok(scopes::PAYLOAD),
        other => Err(format!("`{other}` is not the origin of a field")),
    });
    // Null is a step outwards, which an empty name stands for.
    let names = items(&json["path"]).map(|step| step.as_str().unwrap_or_default());
    let steps = origin.transpose()?.into_iter().chain(names);
    Ok(steps.collect::<Vec<_>>().join("."))
}

fn ranges(json: &Value) -> Parsed<Ranges> {
    let range = |pair: &Value| Some(integer(&pair[0])?..=integer(&pair[1])?);
    items(json).map(range).collect::<Option<_>>().ok_or("a range must be two integers".into())
}
