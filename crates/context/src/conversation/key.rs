//! Finding a conversation's state from its history alone.
//!
//! A state is filed under the history up to the end of the last reply, since some clients end each request with
//! text that the next one drops. Side calls share a history but not its system prompt or model, so a key that covers
//! those is tried first.

use std::fmt;

use forge_wire::Role;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::Conversation;

/// Where a [`State`](crate::State) is filed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub [u8; 16]);

impl Key {
    fn new(setting: u64, history: u64) -> Self {
        Self(xxh3_128(&(u128::from(setting) << 64 | u128::from(history)).to_le_bytes()).to_be_bytes())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl Conversation {
    /// Where to look for the prior state, best first. Take the first that is stored: it is usually the second.
    pub fn keys(&self, model_id: &str) -> impl Iterator<Item = Key> {
        let setting = self.setting(model_id);
        let exact = self.reply_ends().chain([self.opening()]).map(move |history| Key::new(setting, history));
        exact.chain(self.reply_ends().map(|history| Key::new(0, history)))
    }

    /// The key for this history whatever its model, tools and system prompt.
    pub(crate) fn loose_key(&self) -> Option<Key> {
        self.reply_ends().next().map(|history| Key::new(0, history))
    }

    /// The hash of the model, the tools and the system prompt.
    pub(crate) fn setting(&self, model_id: &str) -> u64 {
        xxh3_64(model_id.as_bytes()) ^ self.entries[..self.head].last().map_or(0, |last| last.prefix)
    }

    /// The hash of the messages before the first reply.
    pub(crate) fn opening(&self) -> u64 {
        self.entries.iter().take_while(|entry| entry.reply == 0).last().map_or(0, |last| last.history)
    }

    /// The history at the end of each reply, newest first.
    fn reply_ends(&self) -> impl Iterator<Item = u64> {
        let mut reply = None;
        let said = self.entries.iter().rev().filter(|entry| entry.facts.role == Role::Assistant);
        said.filter(move |entry| reply.replace(entry.reply) != Some(entry.reply)).map(|entry| entry.history)
    }
}
