//! The tokens of one or more calls, by how they are billed.

use serde::{Deserialize, Serialize};

use crate::Tokens;

/// Disjoint buckets: each token is in exactly one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, derive_more::Add)]
#[serde(default)]
pub struct Usage {
    /// Input that was neither read from the cache nor written to it.
    pub input: Tokens,
    pub cache_read: Tokens,
    /// Written for the provider's usual lifetime.
    pub cache_write_short: Tokens,
    /// Written for the provider's extended lifetime.
    pub cache_write_long: Tokens,
    /// Reasoning included.
    pub output: Tokens,
}

impl Usage {
    pub fn cache_write(&self) -> Tokens {
        self.cache_write_short + self.cache_write_long
    }

    /// Everything that the model read.
    pub fn prompt(&self) -> Tokens {
        self.input + self.cache_read + self.cache_write()
    }

    pub fn total(&self) -> Tokens {
        self.prompt() + self.output
    }

    /// The share of the prompt that was read from the cache, if there was a prompt.
    pub fn cache_hit_rate(&self) -> Option<f64> {
        let prompt = self.prompt();
        (prompt > Tokens::ZERO).then(|| self.cache_read.as_f64() / prompt.as_f64())
    }
}

crate::sums!(Usage);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_count_against_the_hit_rate_and_output_does_not() {
        let [input, cache_read, cache_write_short, cache_write_long, output] = [10, 60, 20, 10, 999].map(Tokens);
        let usage = Usage { input, cache_read, cache_write_short, cache_write_long, output };
        assert_eq!(usage.cache_hit_rate(), Some(0.6));
        assert_eq!(Usage::default().cache_hit_rate(), None);
    }
}
