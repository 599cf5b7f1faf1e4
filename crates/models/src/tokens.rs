//! Token counts.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The tokenizer's pattern overflows its stack on a very long run of one character, so it sees this much at a time.
const CHUNK_BYTES: usize = 16 * 1024;
/// Hundredths of a token for each run of one kind of byte, and for each byte of it. They are a least-squares fit to
/// `o200k_base` on agents' conversations and on documents in several scripts.
const WEIGHTS: [(u8, u8); 256] = {
    let (mut weights, mut byte) = ([(0, 0); 256], 0);
    while byte < weights.len() {
        weights[byte] = match byte as u8 {
            b'a'..=b'z' => (70, 3),
            b'A'..=b'Z' => (0, 32),
            b'0'..=b'9' => (125, 25),
            b' ' | b'\t' => (11, 5),
            b'\n' | b'\r' => (90, 0),
            0x80..0xe0 => (55, 12),
            0xe0.. => (0, 0),
            _ => (58, 15),
        };
        byte += 1;
    }
    weights
};
/// Holds for long runs, which the weights undercount.
const MOST_BYTES_PER_TOKEN: u64 = 6;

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

/// What [`count_tokens`] would give, within about 4% on code, prose and tool output, in one pass and with no tokenizer.
pub fn approximate_tokens(text: &str) -> Tokens {
    let (mut hundredths, mut previous) = (0, (0, 0));
    for byte in text.bytes() {
        let weights @ (per_run, per_byte) = WEIGHTS[usize::from(byte)];
        hundredths += u64::from(per_byte) + u64::from(per_run) * u64::from(weights != previous);
        previous = weights;
    }
    Tokens(hundredths.div_ceil(100).max(text.len() as u64 / MOST_BYTES_PER_TOKEN))
}

impl fmt::Display for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

crate::arithmetic::saturating!(Tokens);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_words_wide_characters_and_a_megabyte_of_spaces() {
        assert_eq!(count_tokens("hello world"), Tokens(2));
        assert!(count_tokens(&"重构".repeat(4000)) >= Tokens(4000));
        assert!(count_tokens(&" ".repeat(1 << 20)) > Tokens(1000));
    }

    #[test]
    fn the_approximation_is_near_the_count_for_each_kind_of_text() {
        let log: String =
            (0..200).map(|n| format!("2026-03-01T10:{:02}:07Z GET /api/v2/items/{} 200\n", n % 60, n * 7919)).collect();
        let prose =
            "The cache is read on every call, so an edit has to pay for the rewrite that follows it. ".repeat(20);
        let chinese = "每次调用都会重新发送全部历史，所以缓存决定了账单。".repeat(20);
        for text in [include_str!("tokens.rs"), &log, &prose, &chinese, &"7".repeat(9000)] {
            let ratio = approximate_tokens(text).as_f64() / count_tokens(text).as_f64();
            assert!((0.75..1.35).contains(&ratio), "{ratio} for {}", &text[..text.floor_char_boundary(40)]);
        }
    }
}
