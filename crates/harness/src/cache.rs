//! Texts that were already counted or reduced, found by the hash of what they were made from.
//!
//! Files are read on every call and nothing is keyed by path or time, so an entry cannot be stale.

use std::sync::{Arc, OnceLock};

use forge_models::{Tokens, count_tokens};
use lru::LruCache;
use parking_lot::Mutex;

const CAPACITY_BYTES: usize = 16 << 20;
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

    pub fn tokens(&self) -> Tokens {
        *self.tokens.get_or_init(|| count_tokens(&self.body))
    }

    fn weight(&self) -> usize {
        ENTRY_BYTES + self.body.len() + self.dropped.iter().map(String::len).sum::<usize>()
    }
}

/// Makes a second prompt over the same files cheap. It holds a bounded number of bytes, for any number of projects.
#[derive(Debug)]
pub struct Cache(Mutex<(LruCache<blake3::Hash, Arc<Text>>, usize)>);

impl Default for Cache {
    fn default() -> Self {
        Self(Mutex::new((LruCache::unbounded(), 0)))
    }
}

impl Cache {
    pub(crate) fn text(&self, body: String) -> Arc<Text> {
        let text = Text::new(body);
        self.get_or_make(text.hash, || text)
    }

    /// What `make` gives for `source`. `recipe` must name everything else that the result depends on.
    pub(crate) fn derive(&self, source: &Text, recipe: &str, make: impl FnOnce() -> Text) -> Arc<Text> {
        self.get_or_make(blake3::keyed_hash(source.hash.as_bytes(), recipe.as_bytes()), make)
    }

    fn get_or_make(&self, key: blake3::Hash, make: impl FnOnce() -> Text) -> Arc<Text> {
        if let Some(text) = self.0.lock().0.get(&key) {
            return Arc::clone(text);
        }
        let text = Arc::new(make());
        let (texts, bytes) = &mut *self.0.lock();
        if text.weight() <= CAPACITY_BYTES / 2 && texts.put(key, Arc::clone(&text)).is_none() {
            *bytes += text.weight();
        }
        while *bytes > CAPACITY_BYTES {
            *bytes -= texts.pop_lru().map_or(*bytes, |(_, oldest)| oldest.weight());
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_is_in_use_and_stays_within_its_capacity() {
        let cache = Cache::default();
        let busy = cache.text("in use".into());
        for number in 0..1000 {
            cache.text(format!("{number:>50000}"));
            assert!(Arc::ptr_eq(&busy, &cache.text("in use".into())));
        }
        let held: usize = cache.0.lock().0.iter().map(|(_, text)| text.weight()).sum();
        assert!(held <= CAPACITY_BYTES, "{held}");
    }
}
