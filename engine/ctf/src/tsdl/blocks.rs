//! TSDL's top level: the `trace`, `env`, `clock`, `stream` and `event` blocks.

use super::lexer::Token;
use super::parser::{Attribute, Parsed, Parser};
use crate::class::{Clock, EventClass, StreamClass, TraceClass};

pub fn parse_trace(parser: &mut Parser<'_>) -> Parsed<TraceClass> {
    let mut trace = TraceClass::default();
    while parser.peek() != Token::End {
        if parser.eat("trace") {
            read_trace(&parser.attributes()?, &mut trace)?;
        } else if parser.eat("env") {
            for attribute in parser.attributes()? {
                trace.environment.insert(attribute.key.clone(), attribute.text()?);
            }
        } else if parser.eat("clock") {
            trace.clocks.push(read_clock(&parser.attributes()?)?);
        } else if parser.eat("stream") {
            trace.streams.push(read_stream(&parser.attributes()?)?);
        } else if parser.eat("event") {
            trace.events.push(read_event(&parser.attributes()?)?);
        } else if parser.eat("callsite") {
            parser.attributes()?;
        } else if !parser.type_definition()? {
            // Some writers leave out the semicolon between two named types.
            parser.type_specifier(false)?;
            parser.eat(";");
            continue;
        }
        parser.expect(";")?;
    }
    Ok(trace)
}

fn read_trace(attributes: &[Attribute], trace: &mut TraceClass) -> Parsed<()> {
    for attribute in attributes {
        match attribute.key.as_str() {
            "byte_order" => trace.order = attribute.byte_order()?,
            "uuid" => trace.uuid = Some(attribute.text()?),
            "packet.header" => trace.packet_header = attribute.class()?,
            _ => {}
        }
    }
    Ok(())
}

fn read_clock(attributes: &[Attribute]) -> Parsed<Clock> {
    let mut clock = Clock::default();
    let (mut seconds, mut cycles) = (0_i128, 0_i128);
    for attribute in attributes {
        match attribute.key.as_str() {
            "name" => clock.name = attribute.text()?,
            "uuid" => clock.uuid = Some(attribute.text()?),
            "freq" => match attribute.number()? {
                0 => return Err(attribute.invalid("more than zero")),
                frequency => clock.frequency = frequency,
            },
            "offset_s" => seconds = attribute.number()?,
            "offset" => cycles = attribute.number()?,
            _ => {}
        }
    }
    Ok(clock.with_offset(seconds, cycles))
}

fn read_stream(attributes: &[Attribute]) -> Parsed<StreamClass> {
    let mut stream = StreamClass::default();
    for attribute in attributes {
        match attribute.key.as_str() {
            "id" => stream.id = attribute.number()?,
            "packet.context" => stream.packet_context = attribute.class()?,
            "event.header" => stream.event_header = attribute.class()?,
            "event.context" => stream.event_context = attribute.class()?,
            _ => {}
        }
    }
    Ok(stream)
}

fn read_event(attributes: &[Attribute]) -> Parsed<EventClass> {
    let mut event = EventClass::default();
    for attribute in attributes {
        match attribute.key.as_str() {
            "id" => event.id = attribute.number()?,
            "stream_id" => event.stream_id = Some(attribute.number()?),
            "name" => event.name = attribute.text()?,
            "context" => event.context = attribute.class()?,
            "fields" => event.payload = attribute.class()?,
            _ => {}
        }
    }
    Ok(event)
}
