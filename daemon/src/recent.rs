//! Large values in memory, within a count and a size.

use std::hash::Hash;

use lru::LruCache;

/// The least recently put go first. The size of the latest does not count, so it is always kept.
pub struct Recent<K, V> {
    values: LruCache<K, (V, usize)>,
    most: usize,
    most_bytes: usize,
}

impl<K: Hash + Eq, V> Recent<K, V> {
    pub fn new(most: usize, most_bytes: usize) -> Self {
        Self { values: LruCache::unbounded(), most, most_bytes }
    }

    pub fn put(&mut self, key: K, value: V, bytes: usize) {
        self.values.put(key, (value, bytes));
        let mut bytes: usize = self.values.iter().skip(1).map(|(_, (_, bytes))| bytes).sum();
        while self.values.len() > self.most || bytes > self.most_bytes {
            bytes -= self.values.pop_lru().map_or(0, |(_, (_, bytes))| bytes);
        }
    }

    pub fn pop(&mut self, key: &K) -> Option<V> {
        self.values.pop(key).map(|(value, _)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.values.iter().map(|(key, (value, _))| (key, value))
    }

    pub fn retain(&mut self, stays: impl Fn(&K, &V) -> bool) {
        let all = std::mem::replace(&mut self.values, LruCache::unbounded());
        for (key, held) in all.into_iter().filter(|(key, (value, _))| stays(key, value)) {
            self.values.put(key, held);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Recent;

    #[test]
    fn the_oldest_go_first_and_the_latest_stays_whatever_its_size() {
        let mut recent = Recent::new(3, 10);
        let keys = |recent: &Recent<u8, ()>| recent.iter().map(|(key, ())| *key).collect::<Vec<_>>();
        (0..4).for_each(|key| recent.put(key, (), 1));
        recent.retain(|key, ()| *key != 2);
        assert_eq!(keys(&recent), [3, 1]);
        recent.put(4, (), 99);
        assert_eq!(keys(&recent), [4, 3, 1]);
        recent.put(5, (), 1);
        assert_eq!(keys(&recent), [5]);
    }
}
