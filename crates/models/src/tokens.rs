//! Token counts.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub, SubAssign};

use serde::{Deserialize, Serialize};

/// The tokenizer's pattern overflows its stack on a very long run of one character, so it sees this much at a time.
const CHUNK_BYTES: usize = 16 * 1024;

/// A number of tokens. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Tokens(pub u64);

impl Tokens {
    pub const ZERO: Self = Self(0);

    pub fn as_f64(self) -> f64 {
        self.0 as f64
    }

    #[must_use]
    pub fn times(self, factor: f64) -> Self {
        Self((self.as_f64() * factor).round() as u64)
    }
}

/// Counts with tiktoken's `o200k_base`. Multiply by [`Model::token_ratio`](crate::Model) for another tokenizer.
///
/// The first call that has text to count loads the tables (about 0.1 s and 47 MB), and counting runs at about
/// 25 MB/s: keep it off async threads.
pub fn count_tokens(text: &str) -> Tokens {
    let (mut rest, mut count) = (text, 0);
    while !rest.is_empty() {
        let (chunk, tail) = rest.split_at(rest.floor_char_boundary(CHUNK_BYTES));
        count += tiktoken_rs::o200k_base_singleton().count_ordinary(chunk) as u64;
        rest = tail;
    }
    Tokens(count)
}

impl fmt::Display for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Add for Tokens {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Tokens {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Tokens {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Tokens {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::ZERO, Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_words_wide_characters_and_a_megabyte_of_spaces() {
        assert_eq!(count_tokens("hello world"), Tokens(2));
        assert!(count_tokens(&"重构".repeat(4000)) >= Tokens(4000));
        assert!(count_tokens(&" ".repeat(1 << 20)) > Tokens(1000));
    }
}
