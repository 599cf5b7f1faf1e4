//! Reaching into nested objects, and reading numbers.

use forge_models::Tokens;

use super::Json;

/// No provider counts this many tokens in one call; a larger figure is a broken one.
const MAX_TOKENS: u64 = 1_000_000_000;

impl Json<'_> {
    /// The value at the end of keys that are joined by dots.
    pub fn at(self, path: &str) -> Option<Self> {
        path.split('.').try_fold(self, Self::get)
    }

    /// The items of the array at `path`.
    pub fn each(self, path: &str) -> impl Iterator<Item = Self> {
        self.at(path).into_iter().flat_map(Self::items)
    }

    pub fn as_f64(self) -> Option<f64> {
        self.raw().parse().ok()
    }

    /// The largest count at any of these paths.
    pub(crate) fn tokens(self, paths: &[&str]) -> Option<Tokens> {
        paths.iter().filter_map(|path| Some(Tokens((self.at(path)?.as_f64()? as u64).min(MAX_TOKENS)))).max()
    }
}
