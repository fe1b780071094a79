//! CTF 2 metadata: a sequence of JSON fragments.

mod fields;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::class::{ByteOrder, Clock, EventClass, FieldClass, StreamClass, TraceClass, Version};
use crate::error::MetadataError;

/// Begins each fragment.
pub const SEPARATOR: char = '\x1e';

type Parsed<T> = Result<T, String>;

pub fn parse(text: &str) -> Result<TraceClass, MetadataError> {
    // Every field states its own byte order.
    let trace = TraceClass {
        version: Version::Two,
        order: Some(ByteOrder::Little),
        ..TraceClass::default()
    };
    let mut parser = Parser { trace, aliases: FxHashMap::default() };
    let mut line = 1;
    for fragment in text.split(SEPARATOR) {
        let json = fragment.trim_end_matches(|c: char| c.is_whitespace() || c == '\0');
        if !json.is_empty() {
            let invalid = |error: serde_json::Error| {
                let message =
                    format!("this is not valid JSON, or is cut short ({:?})", error.classify());
                MetadataError::at(line + error.line().saturating_sub(1), message)
            };
            let fragment = serde_json::from_str(json).map_err(invalid)?;
            parser.fragment(&fragment).map_err(|problem| MetadataError::at(line, problem))?;
        }
        line += fragment.matches('\n').count();
    }
    Ok(parser.trace)
}

struct Parser {
    trace: TraceClass,
    aliases: FxHashMap<String, Arc<FieldClass>>,
}

fn integer(value: &Value) -> Option<i128> {
    value.as_number()?.as_i128()
}

/// `None` if the key is absent.
fn optional<T: TryFrom<i128>>(object: &Value, key: &str) -> Parsed<Option<T>> {
    let convert = |value| integer(value).and_then(|number| T::try_from(number).ok());
    object
        .get(key)
        .map(|value| convert(value).ok_or(format!("`{key}` must be an integer in range")))
        .transpose()
}

fn required<T: TryFrom<i128>>(object: &Value, key: &str) -> Parsed<T> {
    optional(object, key)?.ok_or(format!("`{key}` is missing"))
}

fn text(object: &Value, key: &str) -> Option<String> {
    object[key].as_str().map(str::to_owned)
}

impl Parser {
    fn fragment(&mut self, fragment: &Value) -> Parsed<()> {
        let scope = |key| fragment.get(key).map(|class| self.field_class(class)).transpose();
        match fragment["type"].as_str().unwrap_or_default() {
            "preamble" => {
                if fragment["version"] != 2 {
                    return Err(format!("CTF version {} is not supported", fragment["version"]));
                }
                if let Some(name) =
                    fragment["extensions"].as_object().and_then(|all| all.keys().next())
                {
                    return Err(format!(
                        "the trace needs the extension `{name}`, which is not supported"
                    ));
                }
                self.trace.uuid = fragment.get("uuid").map(Value::to_string);
            }
            "field-class-alias" => {
                let class = self.field_class(&fragment["field-class"])?;
                self.aliases.insert(text(fragment, "name").unwrap_or_default(), class);
            }
            "trace-class" => {
                self.trace.packet_header = scope("packet-header-field-class")?;
                self.trace.uuid = self.trace.uuid.take().or(text(fragment, "uid"));
                for (key, value) in fragment["environment"].as_object().into_iter().flatten() {
                    let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                    self.trace.environment.insert(key.clone(), value);
                }
            }
            "clock-class" => {
                let frequency = Some(required(fragment, "frequency")?).filter(|&hertz| hertz > 0);
                let clock = Clock {
                    name: text(fragment, "id").or(text(fragment, "name")).unwrap_or_default(),
                    uuid: text(fragment, "uid"),
                    frequency: frequency.ok_or("`frequency` must be more than zero")?,
                    offset_ns: None,
                };
                let offset = |key| {
                    optional(&fragment["offset-from-origin"], key).map(Option::unwrap_or_default)
                };
                self.trace.clocks.push(clock.with_offset(offset("seconds")?, offset("cycles")?));
            }
            "data-stream-class" => {
                let stream = StreamClass {
                    id: optional(fragment, "id")?.unwrap_or(0),
                    clock: text(fragment, "default-clock-class-id"),
                    packet_context: scope("packet-context-field-class")?,
                    event_header: scope("event-record-header-field-class")?,
                    event_context: scope("event-record-common-context-field-class")?,
                };
                self.trace.streams.push(stream);
            }
            "event-record-class" => {
                let event = EventClass {
                    id: optional(fragment, "id")?.unwrap_or(0),
                    stream_id: optional(fragment, "data-stream-class-id")?,
                    name: text(fragment, "name").unwrap_or_default(),
                    context: scope("specific-context-field-class")?,
                    payload: scope("payload-field-class")?,
                };
                self.trace.events.push(event);
            }
            other => return Err(format!("`{other}` is not a type of fragment")),
        }
        Ok(())
    }
}
