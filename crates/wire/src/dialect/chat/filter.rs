//! Hides the usage chunk of a Chat Completions stream.

use serde::Deserialize;
use serde::de::IgnoredAny;

/// A usage chunk is far smaller, so an event that grows past this is let through unfinished.
const MAX_HELD_BYTES: usize = 16 << 10;

/// Takes the last chunk, which has usage and no choices, out of a stream for which Forge asked for usage.
///
/// A client that did not ask may index `choices[0]` of every chunk. Each other event passes as soon as it is whole.
#[derive(Debug, Default)]
pub struct UsageChunkFilter {
    held: Vec<u8>,
}

impl UsageChunkFilter {
    /// Returns the bytes to relay now.
    pub fn feed(&mut self, chunk: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(chunk);
        let mut relayed = Vec::with_capacity(self.held.len());
        let mut event_start = 0;
        for line_end in memchr::memchr_iter(b'\n', &self.held) {
            let event = &self.held[event_start..=line_end];
            if event.ends_with(b"\n\n") || event.ends_with(b"\n\r\n") {
                if !is_usage_chunk(event) {
                    relayed.extend_from_slice(event);
                }
                event_start = line_end + 1;
            }
        }
        self.held.drain(..event_start);
        if self.held.len() > MAX_HELD_BYTES {
            relayed.append(&mut self.held);
        }
        relayed
    }

    /// Returns what is left when the stream ends or breaks.
    pub fn finish(self) -> Vec<u8> {
        self.held
    }
}

fn is_usage_chunk(event: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Chunk {
        choices: Option<Vec<IgnoredAny>>,
        usage: Option<IgnoredAny>,
        error: Option<IgnoredAny>,
    }
    let chunk = event.trim_ascii().strip_prefix(b"data:").and_then(|data| serde_json::from_slice::<Chunk>(data).ok());
    chunk.is_some_and(|chunk| {
        chunk.usage.is_some() && chunk.error.is_none() && chunk.choices.is_none_or(|choices| choices.is_empty())
    })
}
