//! YAML as a tree of text that remembers its lines. Types are decided later, by the key.

use std::collections::HashMap;
use std::rc::Rc;

use serde_saphyr::granit_parser::{Event, Parser};

use crate::Problem;

const MAX_DEPTH: usize = 64;
/// How much text aliases may repeat, in bytes.
const MAX_ALIASED_SIZE: usize = 1 << 20;

#[derive(Debug)]
pub struct Node {
    pub line: usize,
    pub content: Content,
}

#[derive(Debug)]
pub enum Content {
    Text(String),
    List(Vec<Rc<Node>>),
    /// Keys and values in turn. Repeated keys are all kept.
    Map(Vec<Rc<Node>>),
}

impl Node {
    pub fn scalar(line: usize, text: &str) -> Rc<Self> {
        Rc::new(Self { line, content: Content::Text(text.to_owned()) })
    }

    pub fn text(&self) -> Option<&str> {
        match &self.content {
            // Word processors curl quotes, which YAML then keeps.
            Content::Text(text) => Some(text.trim().trim_matches(['“', '”', '‘', '’']).trim()),
            _ => None,
        }
    }

    /// Null, empty, or a template's placeholder.
    pub fn is_unset(&self) -> bool {
        match &self.content {
            Content::Text(_) => self
                .text()
                .is_some_and(|text| matches!(text, "" | "~" | "…" | "...") || text.eq_ignore_ascii_case("null")),
            Content::List(items) => items.iter().all(|item| item.is_unset()),
            Content::Map(items) => items.is_empty(),
        }
    }

    /// The keys and values of a map, or of the maps in a list.
    pub fn entries(&self) -> Vec<(&Node, &Rc<Node>)> {
        match &self.content {
            Content::Text(_) => Vec::new(),
            Content::List(items) => items.iter().flat_map(|item| item.entries()).collect(),
            Content::Map(items) => items.chunks_exact(2).map(|pair| (&*pair[0], &pair[1])).collect(),
        }
    }
}

/// How large a node is with its aliases written out.
#[derive(Clone, Copy, Default)]
struct Extent {
    size: usize,
    depth: usize,
}

struct Open {
    line: usize,
    anchor: usize,
    items: Vec<Rc<Node>>,
    extent: Extent,
}

/// The documents in `text`, whose first line is line `first_line` of the file.
pub fn parse(text: &str, first_line: usize) -> Result<Vec<Rc<Node>>, Problem> {
    // A parser notices an unclosed bracket or quote only at the end of the text.
    let last_line = first_line + text.lines().count().max(1) - 1;
    let line_of = |line: usize| (first_line + line.saturating_sub(1)).min(last_line);
    let mut documents = Vec::new();
    let mut open: Vec<Open> = Vec::new();
    let mut anchors: HashMap<usize, (Rc<Node>, Extent)> = HashMap::new();
    let mut aliased = 0;
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| {
            let why = error.info().replace(char::is_control, "\u{fffd}");
            Problem::new(line_of(error.marker().line()), format!("this is not valid YAML: {why}"))
        })?;
        let line = line_of(span.start.line());
        let (node, extent, anchor) = match event {
            Event::Scalar { value, anchor_id, .. } => {
                (Node::scalar(line, &value), Extent { size: value.len() + 1, depth: 0 }, anchor_id)
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                open.push(Open { line, anchor: anchor_id, items: Vec::new(), extent: Extent { size: 1, depth: 1 } });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Open { line, anchor, items, extent }) = open.pop() else { continue };
                let content =
                    if matches!(event, Event::MappingEnd { .. }) { Content::Map(items) } else { Content::List(items) };
                (Rc::new(Node { line, content }), extent, anchor)
            }
            Event::Alias { anchor_id, .. } => {
                let found = anchors.get(&anchor_id).cloned();
                let (node, extent) =
                    found.ok_or_else(|| Problem::new(line, "this alias refers to itself. Write the value out"))?;
                aliased += extent.size;
                if aliased > MAX_ALIASED_SIZE {
                    let message = "aliases repeat more than the limit of 1 MiB. Write the values out";
                    return Err(Problem::new(line, message));
                }
                (node, extent, 0)
            }
            _ => continue,
        };
        if extent.depth + open.len() > MAX_DEPTH {
            return Err(Problem::new(line, format!("this is nested past the limit of {MAX_DEPTH} levels. Flatten it")));
        }
        if anchor != 0 {
            anchors.insert(anchor, (node.clone(), extent));
        }
        match open.last_mut() {
            Some(parent) => {
                parent.extent.size += extent.size;
                parent.extent.depth = parent.extent.depth.max(extent.depth + 1);
                parent.items.push(node);
            }
            None => documents.push(node),
        }
    }
    Ok(documents)
}
