//! The token cursor, the scopes of type names, and `key = value;` lists.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::lexer::{Token, unescape};
use crate::class::{ByteOrder, FieldClass, MAX_NESTING};
use crate::error::MetadataError;

pub type Parsed<T> = Result<T, MetadataError>;

#[derive(Debug)]
pub enum Value {
    Number(i128),
    Text(String),
    Type(Arc<FieldClass>),
}

pub struct Attribute {
    pub key: String,
    pub value: Value,
    pub line: usize,
}

impl Attribute {
    pub fn invalid(&self, wanted: &str) -> MetadataError {
        MetadataError::at(self.line, format!("`{}` must be {wanted}", self.key))
    }

    pub fn number<T: TryFrom<i128>>(&self) -> Parsed<T> {
        match self.value {
            Value::Number(number) => T::try_from(number).map_err(|_| self.invalid("in range")),
            _ => Err(self.invalid("a number")),
        }
    }

    pub fn text(&self) -> Parsed<String> {
        match &self.value {
            Value::Number(number) => Ok(number.to_string()),
            Value::Text(text) => Ok(text.clone()),
            Value::Type(_) => Err(self.invalid("a value, not a type")),
        }
    }

    pub fn class(&self) -> Parsed<Option<Arc<FieldClass>>> {
        match &self.value {
            Value::Type(class) => Ok(Some(Arc::clone(class))),
            _ => Err(self.invalid("a type")),
        }
    }

    pub fn byte_order(&self) -> Parsed<Option<ByteOrder>> {
        match self.text()?.as_str() {
            "le" => Ok(Some(ByteOrder::Little)),
            "be" | "network" => Ok(Some(ByteOrder::Big)),
            "native" => Ok(None),
            _ => Err(self.invalid("le, be, network or native")),
        }
    }
}

pub struct Parser<'a> {
    tokens: Vec<(Token<'a>, usize)>,
    at: usize,
    scopes: Vec<FxHashMap<String, Arc<FieldClass>>>,
    open_types: usize,
}

impl<'a> Parser<'a> {
    pub fn new(tokens: Vec<(Token<'a>, usize)>) -> Self {
        Self { tokens, at: 0, scopes: vec![FxHashMap::default()], open_types: 0 }
    }

    pub fn peek_at(&self, ahead: usize) -> Token<'a> {
        self.tokens.get(self.at + ahead).map_or(Token::End, |(token, _)| *token)
    }

    pub fn peek(&self) -> Token<'a> {
        self.peek_at(0)
    }

    pub fn advance(&mut self) {
        self.at += 1;
    }

    pub fn line(&self) -> usize {
        self.tokens.get(self.at).or(self.tokens.last()).map_or(1, |(_, line)| *line)
    }

    pub fn error(&self, message: impl Into<String>) -> MetadataError {
        MetadataError::at(self.line(), message)
    }

    pub fn expected(&self, wanted: &str) -> MetadataError {
        self.error(format!("expected {wanted}, found {}", self.peek()))
    }

    pub fn too_deep(&self) -> MetadataError {
        self.error(format!("types are nested deeper than the limit of {MAX_NESTING}"))
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = matches!(self.peek(), Token::Symbol(s) | Token::Word(s) if s == text);
        self.at += usize::from(found);
        found
    }

    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub fn optional_word(&mut self) -> Option<&'a str> {
        let Token::Word(word) = self.peek() else { return None };
        self.advance();
        Some(word)
    }

    pub fn word(&mut self) -> Parsed<&'a str> {
        self.optional_word().ok_or_else(|| self.expected("a name"))
    }

    /// Names joined by dots.
    pub fn path(&mut self) -> Parsed<String> {
        let mut path = self.word()?.to_owned();
        while self.eat(".") {
            path.push('.');
            path.push_str(self.word()?);
        }
        Ok(path)
    }

    pub fn number(&mut self) -> Parsed<i128> {
        let negative = !self.eat("+") && self.eat("-");
        let Token::Number(number) = self.peek() else { return Err(self.expected("a number")) };
        self.advance();
        Ok(if negative { -i128::from(number) } else { i128::from(number) })
    }

    pub fn value(&mut self) -> Parsed<Value> {
        match self.peek() {
            Token::Word(_) => self.path().map(Value::Text),
            Token::Quoted(text) => {
                self.advance();
                Ok(Value::Text(unescape(text)))
            }
            _ => self.number().map(Value::Number),
        }
    }

    pub fn define(&mut self, name: String, class: Arc<FieldClass>) {
        if let Some(scope) = self.scopes.last_mut() {
            scope.insert(name, class);
        }
    }

    pub fn look_up(&self, name: &str) -> Parsed<Arc<FieldClass>> {
        let found = self.scopes.iter().rev().find_map(|scope| scope.get(name));
        found.cloned().ok_or_else(|| self.error(format!("the type `{name}` is not declared")))
    }

    /// Runs `parse` one level down, which bounds the parser's own recursion.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.open_types >= MAX_NESTING {
            return Err(self.too_deep());
        }
        self.open_types += 1;
        let parsed = parse(self);
        self.open_types -= 1;
        parsed
    }

    /// Parses `{ item; item; }`. Types declared inside are forgotten at the closing brace.
    pub fn braced(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        self.expect("{")?;
        self.scopes.push(FxHashMap::default());
        while !self.eat("}") {
            if !self.type_definition()? {
                item(self)?;
            }
            self.expect(";")?;
        }
        self.scopes.pop();
        Ok(())
    }

    pub fn attributes(&mut self) -> Parsed<Vec<Attribute>> {
        let mut attributes = Vec::new();
        self.braced(|parser| {
            if matches!(parser.peek(), Token::Word("struct" | "variant" | "enum")) {
                return parser.type_specifier(false).map(drop);
            }
            let line = parser.line();
            let key = parser.path()?;
            let value = if parser.eat(":=") {
                Value::Type(parser.type_specifier(false)?)
            } else {
                parser.expect("=")?;
                parser.value()?
            };
            attributes.push(Attribute { key, value, line });
            Ok(())
        })?;
        Ok(attributes)
    }
}
