//! A transcript's messages as a tree, of which each request is one path.

use std::collections::{HashMap, VecDeque};

use forge_wire::Role;
use serde::{Deserialize, Serialize};

/// How much text stays in memory for branches to return to: several full context windows.
const RETAINED_BYTES: usize = 16 << 20;
/// What a node or an item weighs beyond its text.
const OVERHEAD_BYTES: usize = 128;

/// One block of a conversation, in no provider's format. A call's `input` is JSON.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum Item {
    Text(Role, String),
    Thinking(String),
    ToolCall { id: String, name: String, input: String },
    ToolResult { id: String, text: String, is_error: bool },
}

impl Item {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Text(_, text) | Self::Thinking(text) | Self::ToolResult { text, .. } => text.len(),
            Self::ToolCall { name, input, .. } => name.len() + input.len(),
        }
    }

    pub(crate) fn is_call(&self) -> bool {
        matches!(self, Self::ToolCall { .. })
    }

    pub(crate) fn is_result(&self) -> bool {
        matches!(self, Self::ToolResult { .. })
    }

    pub fn is_reply(&self) -> bool {
        matches!(self, Self::Text(Role::Assistant, _) | Self::Thinking(_) | Self::ToolCall { .. })
    }
}

/// Later nodes have higher ids, so a parent's is below its child's and no path loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(usize);

pub(crate) struct Node {
    pub parent: Option<NodeId>,
    pub items: Vec<Item>,
}

/// The most recent nodes. A path ends where its nodes have been dropped.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Tree {
    #[serde(skip)]
    nodes: VecDeque<Node>,
    dropped: usize,
    bytes: usize,
}

fn weight(items: &[Item]) -> usize {
    items.iter().map(|item| item.bytes() + OVERHEAD_BYTES).sum()
}

impl Tree {
    fn get(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(id.0.checked_sub(self.dropped)?)
    }

    /// The nodes from `tip` back to the start of its history.
    pub fn ancestry(&self, tip: Option<NodeId>) -> impl Iterator<Item = (NodeId, &Node)> {
        let with_node = |id: Option<NodeId>| id.and_then(|id| Some((id, self.get(id)?)));
        std::iter::successors(with_node(tip), move |(_, node)| with_node(node.parent))
    }

    pub fn items(&self, id: Option<NodeId>) -> &[Item] {
        id.and_then(|id| self.get(id)).map_or(&[], |node| &node.items)
    }

    /// The items on the path to `tip` that follow its ancestor `after`, in order.
    pub fn items_after(&self, after: Option<NodeId>, tip: Option<NodeId>) -> Vec<&Item> {
        let nodes = self.ancestry(tip).take_while(|(id, _)| Some(*id) > after);
        let mut items: Vec<_> = nodes.flat_map(|(_, node)| node.items.iter().rev()).collect();
        items.reverse();
        items
    }

    /// Drops every node.
    pub(super) fn forget(&mut self) {
        *self = Self { dropped: self.dropped + self.nodes.len(), ..Self::default() };
    }

    fn make_room(&mut self) {
        while self.bytes > RETAINED_BYTES
            && let Some(oldest) = self.nodes.pop_front()
        {
            self.bytes -= weight(&oldest.items) + OVERHEAD_BYTES;
            self.dropped += 1;
        }
    }

    pub(super) fn add(&mut self, parent: Option<NodeId>, items: Vec<Item>) -> NodeId {
        self.make_room();
        self.bytes += weight(&items) + OVERHEAD_BYTES;
        self.nodes.push_back(Node { parent, items });
        NodeId(self.dropped + self.nodes.len() - 1)
    }

    /// Adds to a node that no request has held yet, keeping a reply ahead of the answers to it.
    pub(super) fn extend(&mut self, id: NodeId, items: Vec<Item>) {
        self.make_room();
        let Some(node) = id.0.checked_sub(self.dropped).and_then(|index| self.nodes.get_mut(index)) else { return };
        self.bytes += weight(&items);
        for item in items {
            let at = if item.is_reply() { node.items.partition_point(Item::is_reply) } else { node.items.len() };
            node.items.insert(at, item);
        }
    }

    /// Copies the nodes from `first` to `tip` below `parent`, as an agent does when it rewrites its history.
    pub(super) fn graft(
        &mut self,
        (first, tip): (NodeId, Option<NodeId>),
        parent: Option<NodeId>,
        edit: impl Fn(&Item) -> Item,
    ) -> Option<NodeId> {
        let span = self.ancestry(tip).take_while(|(id, _)| *id >= first);
        let copies: Vec<Vec<Item>> = span.map(|(_, node)| node.items.iter().map(&edit).collect()).collect();
        copies.into_iter().rev().fold(parent, |parent, items| Some(self.add(parent, items)))
    }
}

/// What the ids of recent lines stand for.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Names<T> {
    recent: HashMap<u64, T>,
    older: HashMap<u64, T>,
}

impl<T: Clone> Names<T> {
    /// Far more lines than one context window holds.
    const GENERATION: usize = 50_000;

    pub fn get(&self, name: &str) -> Option<T> {
        let key = crate::fingerprint(name);
        self.recent.get(&key).or_else(|| self.older.get(&key)).cloned()
    }

    pub fn insert(&mut self, name: &str, value: T) {
        if self.recent.len() >= Self::GENERATION {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(crate::fingerprint(name), value);
    }
}
