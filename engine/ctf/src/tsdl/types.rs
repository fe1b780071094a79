//! TSDL's type declarations.

use std::sync::Arc;

use super::lexer::Token;
use super::parser::{Attribute, Parsed, Parser, Value};
use crate::class::{FieldClass, Integer, Kind, Length, MAX_NESTING, Members};

impl Parser<'_> {
    /// Parses a `typealias` or a `typedef` if one is next.
    pub fn type_definition(&mut self) -> Parsed<bool> {
        if self.eat("typealias") {
            let class = self.type_specifier(false)?;
            let class = self.array_suffixes(class)?;
            self.expect(":=")?;
            let name = self.type_name(false)?;
            self.define(name, class);
        } else if self.eat("typedef") {
            for (name, class) in self.declaration()? {
                self.define(name, class);
            }
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// With `before_name`, the last of several words is a field's name and not part of its type.
    pub fn type_specifier(&mut self, before_name: bool) -> Parsed<Arc<FieldClass>> {
        self.nested(|parser| {
            parser.eat("const");
            if parser.eat("integer") {
                let int = parser.integer()?;
                parser.class(Kind::Integer(int))
            } else if parser.eat("floating_point") {
                parser.float()
            } else if parser.eat("string") {
                if parser.peek() == Token::Symbol("{") {
                    parser.attributes()?;
                }
                parser.class(Kind::String)
            } else if parser.eat("struct") {
                parser.structure()
            } else if parser.eat("variant") {
                parser.variant()
            } else if parser.eat("enum") {
                parser.enumeration()
            } else {
                let name = parser.type_name(before_name)?;
                parser.look_up(&name)
            }
        })
    }

    fn class(&self, kind: Kind) -> Parsed<Arc<FieldClass>> {
        let class = FieldClass::new(kind);
        if class.depth > MAX_NESTING { Err(self.too_deep()) } else { Ok(Arc::new(class)) }
    }

    /// A name that may have several words, like `unsigned long`.
    fn type_name(&mut self, before_name: bool) -> Parsed<String> {
        let mut words = vec![self.word()?];
        while let Token::Word(word) | Token::Symbol(word @ "*") = self.peek() {
            let is_last = !matches!(self.peek_at(1), Token::Word(_) | Token::Symbol("*"));
            if before_name && is_last {
                break;
            }
            words.push(word);
            self.advance();
        }
        words.retain(|word| *word != "const");
        Ok(words.join(" "))
    }

    /// A type and the names declared with it, of which there may be none.
    fn declaration(&mut self) -> Parsed<Members> {
        let class = self.type_specifier(true)?;
        let mut declared = Vec::new();
        while let Some(name) = self.optional_word() {
            declared.push((name.to_owned(), self.array_suffixes(Arc::clone(&class))?));
            if !self.eat(",") {
                break;
            }
        }
        Ok(declared)
    }

    fn array_suffixes(&mut self, element: Arc<FieldClass>) -> Parsed<Arc<FieldClass>> {
        let mut lengths = Vec::new();
        while self.eat("[") {
            lengths.push(match self.value()? {
                Value::Text(path) => Length::Field(path),
                Value::Number(count @ 0..) => Length::Fixed(count as u64),
                _ => return Err(self.error("an array's length cannot be negative")),
            });
            self.expect("]")?;
        }
        lengths.into_iter().rev().try_fold(element, |inner, n| self.class(Kind::Array(n, inner)))
    }

    fn members(&mut self) -> Parsed<Members> {
        let mut members = Vec::new();
        self.braced(|parser| parser.declaration().map(|declared| members.extend(declared)))?;
        Ok(members)
    }

    fn integer(&mut self) -> Parsed<Integer> {
        let attributes = self.attributes()?;
        let size = attributes.iter().find(|attribute| attribute.key == "size");
        let size = size.ok_or_else(|| self.error("an integer needs a `size`"))?;
        match size.number()? {
            bits @ 1..=64 => layout(bits, &attributes),
            _ => Err(size.invalid("from 1 to 64")),
        }
    }

    fn float(&mut self) -> Parsed<Arc<FieldClass>> {
        let attributes = self.attributes()?;
        let digits = |key| attributes.iter().find(|a| a.key == key)?.number::<u32>().ok();
        let bits = match (digits("exp_dig"), digits("mant_dig")) {
            (Some(8), Some(24)) => 32,
            (Some(11), Some(53)) => 64,
            _ => return Err(self.error("only 32-bit and 64-bit IEEE 754 numbers are supported")),
        };
        self.class(Kind::Float(layout(bits, &attributes)?))
    }

    fn structure(&mut self) -> Parsed<Arc<FieldClass>> {
        let name = self.optional_word().map(|name| format!("struct {name}"));
        if let Some(name) = name.as_ref().filter(|_| self.peek() != Token::Symbol("{")) {
            return self.look_up(name);
        }
        let members = self.members()?;
        let mut class = self.class(Kind::Struct(members))?;
        if self.peek_at(1) == Token::Symbol("(") && self.eat("align") {
            self.expect("(")?;
            let line = self.line();
            let align = alignment(&Attribute { key: "align".into(), value: self.value()?, line })?;
            Arc::make_mut(&mut class).align = class.align.max(align);
            self.expect(")")?;
        }
        Ok(self.named(name, class))
    }

    fn variant(&mut self) -> Parsed<Arc<FieldClass>> {
        let name = self.optional_word().map(|name| format!("variant {name}"));
        let mut tag = None;
        if self.eat("<") {
            tag = Some(self.path()?);
            self.expect(">")?;
        }
        if let Some(name) = name.as_ref().filter(|_| self.peek() != Token::Symbol("{")) {
            let mut class = self.look_up(name)?;
            if let Kind::Variant { tag: declared, .. } = &mut Arc::make_mut(&mut class).kind {
                *declared = tag.or(declared.take());
            }
            return Ok(class);
        }
        let options = self.members()?;
        let class = self.class(Kind::Variant { tag, options, ranges: None })?;
        Ok(self.named(name, class))
    }

    fn enumeration(&mut self) -> Parsed<Arc<FieldClass>> {
        let name = self.optional_word().map(|name| format!("enum {name}"));
        let container = if self.eat(":") {
            self.type_specifier(false)?
        } else if let Some(name) = name.as_ref().filter(|_| self.peek() != Token::Symbol("{")) {
            return self.look_up(name);
        } else {
            self.look_up("int")?
        };
        let Kind::Integer(int) = &container.kind else {
            return Err(self.error("an enumeration must be based on an integer"));
        };
        self.expect("{")?;
        let mut labels = Vec::new();
        let mut next = 0;
        while !self.eat("}") {
            let Value::Text(label) = self.value()? else { return Err(self.expected("a label")) };
            let low = if self.eat("=") { self.number()? } else { next };
            let high = if self.eat("...") { self.number()? } else { low };
            labels.push((label, low..=high));
            next = high + 1;
            if self.peek() != Token::Symbol("}") {
                self.expect(",")?;
            }
        }
        let class = self.class(Kind::Enum(int.clone(), labels.into()))?;
        Ok(self.named(name, class))
    }

    fn named(&mut self, name: Option<String>, class: Arc<FieldClass>) -> Arc<FieldClass> {
        if let Some(name) = name {
            self.define(name, Arc::clone(&class));
        }
        class
    }
}

fn alignment(attribute: &Attribute) -> Parsed<u32> {
    let align: u32 = attribute.number()?;
    if align.is_power_of_two() { Ok(align) } else { Err(attribute.invalid("a power of two")) }
}

fn layout(bits: u32, attributes: &[Attribute]) -> Parsed<Integer> {
    let mut int =
        Integer { bits, align: if bits.is_multiple_of(8) { 8 } else { 1 }, ..Integer::default() };
    for attribute in attributes {
        let lower = || attribute.text().map(|text| text.to_ascii_lowercase());
        match attribute.key.as_str() {
            "align" => int.align = alignment(attribute)?,
            "signed" => int.signed = matches!(lower()?.as_str(), "true" | "1"),
            "byte_order" => int.order = attribute.byte_order()?,
            "base" => {
                int.hexadecimal =
                    matches!(lower()?.as_str(), "16" | "hex" | "hexadecimal" | "x" | "p");
            }
            "encoding" => int.is_character = lower()? != "none",
            "map" => int.clock = attribute.text()?.split('.').nth(1).map(str::to_owned),
            _ => {}
        }
    }
    Ok(int)
}
