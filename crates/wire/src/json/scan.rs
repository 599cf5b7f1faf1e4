//! One pass over JSON text that records where each value starts and ends.
//!
//! `serde_json` gives a value's span only by skipping over it, which would take one pass for each level of a request.

use crate::{Error, MAX_DEPTH, MAX_REQUEST_BYTES, MAX_VALUES};

/// A key or a value. Its children follow it directly, and `next` is the index after the last of them.
#[derive(Debug, Clone, Copy)]
pub(super) struct Node {
    pub start: u32,
    pub end: u32,
    pub next: u32,
}

/// Scans the one value that `text` holds from byte `from` on. The text's length must fit a `u32`.
pub(super) fn scan(text: &str, from: usize) -> Result<Vec<Node>, Error> {
    let mut scanner = Scanner { bytes: text.as_bytes(), at: from, nodes: Vec::new() };
    scanner.value(0)?;
    match scanner.peek() {
        None => Ok(scanner.nodes),
        Some(_) => Err(scanner.expected("the end of the request")),
    }
}

struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
    nodes: Vec<Node>,
}

impl Scanner<'_> {
    fn expected(&self, expected: &'static str) -> Error {
        Error::Syntax { at: self.at, expected }
    }

    /// Moves to the next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        while let Some(b' ' | b'\n' | b'\r' | b'\t') = self.bytes.get(self.at) {
            self.at += 1;
        }
        self.bytes.get(self.at).copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn value(&mut self, depth: usize) -> Result<(), Error> {
        let (first, index) = (self.peek(), self.nodes.len());
        // A text that is larger than any request may hold more, in proportion.
        if index >= MAX_VALUES * self.bytes.len().div_ceil(MAX_REQUEST_BYTES).max(1) {
            return Err(Error::TooManyValues);
        }
        let start = self.at as u32;
        self.nodes.push(Node { start, end: 0, next: 0 });
        match first {
            Some(b'"') => self.string()?,
            Some(b'{') => self.children(b'}', depth)?,
            Some(b'[') => self.children(b']', depth)?,
            _ => self.scalar()?,
        }
        self.nodes[index] = Node { start, end: self.at as u32, next: self.nodes.len() as u32 };
        Ok(())
    }

    fn children(&mut self, close: u8, depth: usize) -> Result<(), Error> {
        if depth == MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        self.at += 1;
        if self.eat(close) {
            return Ok(());
        }
        loop {
            if close == b'}' {
                if self.peek() != Some(b'"') {
                    return Err(self.expected("a quoted key"));
                }
                self.value(depth + 1)?;
                if !self.eat(b':') {
                    return Err(self.expected("a colon"));
                }
            }
            self.value(depth + 1)?;
            if self.eat(close) {
                return Ok(());
            }
            if !self.eat(b',') {
                return Err(self.expected("a comma or a closing bracket"));
            }
        }
    }

    /// Finds the closing quote. What lies between is checked only if it is decoded.
    fn string(&mut self) -> Result<(), Error> {
        self.at += 1;
        loop {
            let rest = &self.bytes[self.at..];
            let quote = memchr::memchr(b'"', rest).ok_or_else(|| self.expected("a closing quote"))?;
            let mut unescaped = quote;
            while unescaped > 0 && rest[unescaped - 1] == b'\\' {
                unescaped -= 1;
            }
            self.at += quote + 1;
            if (quote - unescaped).is_multiple_of(2) {
                return Ok(());
            }
        }
    }

    fn scalar(&mut self) -> Result<(), Error> {
        let rest = &self.bytes[self.at..];
        let len = rest.iter().take_while(|b| b.is_ascii_alphanumeric() || matches!(b, b'-' | b'+' | b'.')).count();
        serde_json::from_slice::<serde::de::IgnoredAny>(&rest[..len]).map_err(|_| self.expected("a value"))?;
        self.at += len;
        Ok(())
    }
}
