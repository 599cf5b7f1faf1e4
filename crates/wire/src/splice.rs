//! Byte-exact editing of a request.

use std::cmp::Reverse;
use std::ops::Range;

use crate::{
    Block, Error, Format, Json, Kind, Request, Ttl, quote,
    request::{CACHE_KEYS, text_parts},
};

const EXPLICIT: &str = r#"{"mode":"explicit"}"#;

/// Edits to one request. Whatever they do not touch is copied byte for byte.
///
/// An edit within a span that another one deletes has no effect. Any other overlap is an error.
#[derive(Debug)]
pub struct Splice<'r> {
    request: &'r Request<'r>,
    edits: Vec<(Range<usize>, String)>,
}

impl<'r> Splice<'r> {
    pub fn new(request: &'r Request<'r>) -> Self {
        Self { request, edits: Vec::new() }
    }

    pub fn request(&self) -> &'r Request<'r> {
        self.request
    }

    pub fn is_empty(&self) -> bool {
        self.edits.is_empty()
    }

    /// Puts `json` in the place of a span of the body. An empty span inserts.
    pub fn replace(&mut self, span: Range<usize>, json: impl Into<String>) {
        let json = json.into();
        if self.request.body()[span.clone()] != json {
            self.edits.push((span, json));
        }
    }

    /// Sets a member of an object, adding it at the end if it is new.
    pub fn set(&mut self, object: Json<'_>, key: &str, json: &str) {
        match object.members().find(|(name, _)| name.equals(key)) {
            Some((_, value)) => self.replace(value.span(), json),
            None if object.is_object() => {
                self.add(object, object.members().next().is_some(), &format!("{}:{json}", quote(key)));
            }
            None => {}
        }
    }

    /// Adds an item at the end of an array.
    pub fn append(&mut self, array: Json<'_>, json: &str) {
        if array.is_array() {
            self.add(array, array.items().next().is_some(), json);
        }
    }

    fn add(&mut self, parent: Json<'_>, has_children: bool, json: &str) {
        let end = parent.span().end - 1;
        let comma = has_children || self.edits.iter().any(|(span, _)| *span == (end..end));
        self.replace(end..end, format!("{}{json}", if comma { "," } else { "" }));
    }

    /// Removes a member of an object, with its comma.
    pub fn remove(&mut self, object: Json<'_>, key: &str) {
        let members: Vec<_> = object.members().collect();
        let Some(at) = members.iter().position(|(name, _)| name.equals(key)) else { return };
        let (name, value) = members[at];
        let span = match (members[..at].last(), members.get(at + 1)) {
            (Some((_, before)), _) => before.span().end..value.span().end,
            (None, Some((after, _))) => name.span().start..after.span().start,
            (None, None) => name.span().start..value.span().end,
        };
        self.replace(span, "");
    }

    /// Replaces the text of a result. The block, its images and its breakpoint stay.
    ///
    /// Of several text parts the one with a breakpoint, else the first, takes the text, and the others go.
    pub fn set_result_text(&mut self, block: &Block, text: &str) {
        let Some(content) = self.request.payload(block) else { return };
        if content.is_string() {
            return self.replace(content.span(), quote(text));
        }
        let Some((kept, string)) = lasting_part(content) else { return };
        self.replace(string.span(), quote(text));
        let mut dropped =
            text_parts(content).map(|(part, _)| part.span()).filter(|span| *span != kept.span()).peekable();
        let parts: Vec<_> = content.items().map(Json::span).collect();
        for (at, part) in parts.iter().enumerate() {
            if dropped.next_if_eq(part).is_some() {
                let leads = part.start < kept.span().start;
                self.replace(if leads { part.start..parts[at + 1].start } else { parts[at - 1].end..part.end }, "");
            }
        }
    }

    /// Puts a breakpoint on a block, or gives the one that it has another lifetime. See [`Request::can_mark`].
    pub fn set_breakpoint(&mut self, block: &Block, ttl: Ttl) {
        let (request, node) = (self.request, self.request.json(block));
        let mut marks: Vec<_> = request.marks(block).map(|(_, mark)| mark).collect();
        if request.blocks().last().is_some_and(|last| last.node == block.node) {
            marks.extend(request.root().get(CACHE_KEYS[0]));
        }
        let (name, mark) = match ttl {
            Ttl::Short => (r#""5m""#, r#"{"type":"ephemeral"}"#),
            Ttl::Long => (r#""1h""#, r#"{"type":"ephemeral","ttl":"1h"}"#),
        };
        let (key, mark) =
            if request.marks_like_anthropic() { (CACHE_KEYS[0], mark) } else { (CACHE_KEYS[1], EXPLICIT) };
        if !marks.is_empty() {
            let differing = marks.into_iter().filter(|mark| mark.is("ttl", "1h") != (ttl == Ttl::Long));
            differing.for_each(|mark| self.set(mark, "ttl", name));
        } else if node.is_string() {
            self.replace(node.span(), format!(r#"[{{"type":"text","text":{},"{key}":{mark}}}]"#, node.raw()));
        } else if request.format() == Format::Anthropic || block.kind != Kind::ToolResult {
            self.set(node, key, mark);
        } else if let Some((part, _)) = request.payload(block).and_then(lasting_part) {
            self.set(part, key, mark);
        } else {
            self.wrap_result(block, &format!(r#","{key}":{mark}"#));
        }
    }

    /// Turns a result that is a string into one text part, as a breakpoint on it at OpenAI would.
    pub fn result_as_part(&mut self, block: &Block) {
        self.wrap_result(block, "");
    }

    fn wrap_result(&mut self, block: &Block, more_members: &str) {
        let Some(Range { start, end }) = self.request.payload(block).filter(|text| text.is_string()).map(Json::span)
        else {
            return;
        };
        let kind = self.request.format().dialect().text_part;
        self.replace(start..start, format!(r#"[{{"type":"{kind}","text":"#));
        self.replace(end..end, format!("{more_members}}}]"));
    }

    /// Takes the breakpoints off a block.
    pub fn remove_breakpoint(&mut self, block: &Block) {
        for (holder, _) in self.request.marks(block) {
            CACHE_KEYS.iter().for_each(|key| self.remove(holder, key));
        }
    }

    /// The edited body, or none if nothing changed.
    pub fn finish(mut self) -> Result<Option<Vec<u8>>, Error> {
        if self.edits.is_empty() {
            return Ok(None);
        }
        // At one place, insertions come first and in their order, then the longest span.
        self.edits.sort_by_key(|(span, _)| (span.start, !span.is_empty(), Reverse(span.end)));
        self.edits.dedup_by(|edit, earlier| edit == earlier && !edit.0.is_empty());
        let body = self.request.body().as_bytes();
        let added: usize = self.edits.iter().map(|(_, json)| json.len()).sum();
        let removed: usize = self.edits.iter().map(|(span, _)| span.len()).sum();
        // No more than it needs, since a masked body is much smaller and may be held for a keep-alive.
        let mut out = Vec::with_capacity(body.len().saturating_sub(removed) + added);
        let (mut at, mut deletes) = (0, false);
        for (span, json) in &self.edits {
            if span.start >= at {
                out.extend_from_slice(&body[at..span.start]);
                out.extend_from_slice(json.as_bytes());
                (at, deletes) = (span.end, json.is_empty());
            } else if !deletes || span.end > at {
                return Err(Error::Overlap(span.start));
            }
        }
        out.extend_from_slice(&body[at..]);
        Ok(Some(out))
    }
}

/// The text part that is left when a result's text is replaced, and its string.
fn lasting_part(content: Json<'_>) -> Option<(Json<'_>, Json<'_>)> {
    let marked = text_parts(content).filter(|(part, _)| CACHE_KEYS.iter().any(|key| part.get(key).is_some())).last();
    marked.or_else(|| text_parts(content).next())
}
