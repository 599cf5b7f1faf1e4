//! Texts that were already counted or reduced, found by the hash of what they were made from.
//!
//! Files are read on every call and nothing is keyed by path or time, so an entry cannot be stale.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use forge_models::{Tokens, count_tokens};

const DEFAULT_CAPACITY_BYTES: usize = 16 << 20;
/// What an entry takes besides its text.
const ENTRY_BYTES: usize = 256;

/// A piece of a prompt, counted on first use.
#[derive(Debug)]
pub(crate) struct Text {
    pub body: String,
    /// The headings that truncation removed.
    pub dropped: Vec<String>,
    pub hash: blake3::Hash,
    tokens: OnceLock<Tokens>,
}

impl Text {
    pub fn new(body: String) -> Self {
        Self { hash: blake3::hash(body.as_bytes()), body, dropped: Vec::new(), tokens: OnceLock::new() }
    }

    pub fn with_dropped(self, dropped: Vec<String>) -> Self {
        Self { dropped, ..self }
    }

    pub fn tokens(&self) -> Tokens {
        *self.tokens.get_or_init(|| count_tokens(&self.body))
    }

    fn weight(&self) -> usize {
        ENTRY_BYTES + self.body.len() + self.dropped.iter().map(String::len).sum::<usize>()
    }
}

/// Makes a second prompt over the same files cheap. It holds a bounded number of bytes, for any number of projects.
#[derive(Debug)]
pub struct Cache {
    generation_bytes: usize,
    generations: Mutex<Generations>,
}

/// When `young` is full it replaces `old`, so whatever went unused for a whole generation is freed.
#[derive(Debug, Default)]
struct Generations {
    young: HashMap<blake3::Hash, Arc<Text>>,
    young_bytes: usize,
    old: HashMap<blake3::Hash, Arc<Text>>,
}

impl Default for Cache {
    fn default() -> Self {
        Self::with_capacity(DEFAULT_CAPACITY_BYTES)
    }
}

impl Cache {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { generation_bytes: bytes / 2, generations: Mutex::default() }
    }

    pub(crate) fn text(&self, body: String) -> Arc<Text> {
        let text = Text::new(body);
        self.get_or_make(text.hash, || text)
    }

    /// What `make` gives for `source`. `recipe` must name everything else that the result depends on.
    pub(crate) fn derive(&self, source: &Text, recipe: &str, make: impl FnOnce() -> Text) -> Arc<Text> {
        self.get_or_make(blake3::keyed_hash(source.hash.as_bytes(), recipe.as_bytes()), make)
    }

    fn get_or_make(&self, key: blake3::Hash, make: impl FnOnce() -> Text) -> Arc<Text> {
        let lock = || self.generations.lock().unwrap_or_else(PoisonError::into_inner);
        let aged = {
            let mut generations = lock();
            if let Some(text) = generations.young.get(&key) {
                return Arc::clone(text);
            }
            generations.old.remove(&key)
        };
        let text = aged.unwrap_or_else(|| Arc::new(make()));
        if text.weight() <= self.generation_bytes {
            let mut generations = lock();
            if generations.young_bytes + text.weight() > self.generation_bytes {
                generations.old = std::mem::take(&mut generations.young);
                generations.young_bytes = 0;
            }
            generations.young_bytes += text.weight();
            generations.young.insert(key, Arc::clone(&text));
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_is_in_use_and_stays_within_its_capacity() {
        let cache = Cache::with_capacity(20_000);
        let busy = cache.text("in use".into());
        for number in 0..1000 {
            cache.text(format!("{number:>500}"));
            assert!(Arc::ptr_eq(&busy, &cache.text("in use".into())));
        }
        let generations = cache.generations.lock().unwrap();
        let held: usize = generations.young.values().chain(generations.old.values()).map(|text| text.weight()).sum();
        assert!(held <= 20_000, "{held}");
    }
}
