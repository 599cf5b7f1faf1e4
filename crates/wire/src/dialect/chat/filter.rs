//! Hides the usage chunk of a Chat Completions stream.

use crate::Document;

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
        let (mut relayed, mut start) = (Vec::with_capacity(self.held.len()), 0);
        for line_end in memchr::memchr_iter(b'\n', &self.held) {
            let event = &self.held[start..=line_end];
            if event.ends_with(b"\n\n") || event.ends_with(b"\n\r\n") {
                relayed.extend_from_slice(if is_usage_chunk(event) { &[] } else { event });
                start = line_end + 1;
            }
        }
        self.held.drain(..start);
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
    let document = event.trim_ascii().strip_prefix(b"data:").and_then(|data| Document::parse(data).ok());
    let Some(chunk) = document.as_ref().map(Document::root) else { return false };
    chunk.get("usage").is_some() && chunk.get("error").is_none() && chunk.each("choices").next().is_none()
}
