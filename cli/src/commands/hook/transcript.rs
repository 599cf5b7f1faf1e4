//! The size of Claude Code's context, from the end of its transcript. The hook goes by this while the daemon is down.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use serde_json::Value;

/// How much of the end is read at first, and at most.
const TAILS: [u64; 2] = [256 << 10, 16 << 20];
const COUNTS: [&str; 4] = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"];
const BYTES_PER_TOKEN: u64 = 3;
const SMALL_WINDOW: u64 = 200_000;
/// The first Claude that gets the large window unasked.
const LARGE_FROM: (u32, u32) = (4, 7);
/// Where each window is nearly full: below Claude Code's own limit by the results that the transcript may not show yet.
const SMALL_LIMIT: u64 = 157_000;
const LARGE_LIMIT: u64 = 900_000;

pub struct Size {
    /// The last prompt and its reply.
    pub tokens: u64,
    /// An estimate of what has come since.
    added: u64,
    model: String,
}

impl Size {
    /// None if no reply has been recorded since the last compaction. Only a sub-agent's own file counts its replies.
    pub fn read(path: &Path, of_subagent: bool) -> Option<Self> {
        let mut file = path.is_file().then(|| File::open(path))?.ok()?;
        let length = file.metadata().ok()?.len();
        let (last, added) = TAILS.into_iter().find_map(|tail| {
            let (mut bytes, mut added) = (Vec::new(), 0);
            file.seek(SeekFrom::Start(length.saturating_sub(tail))).ok()?;
            (&file).take(tail).read_to_end(&mut bytes).ok()?;
            let lines =
                bytes.rsplit(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Value>(line).ok());
            for line in lines.filter(|line| of_subagent || line["isSidechain"] != true) {
                if line["subtype"] == "compact_boundary" || reported(&line) > 0 {
                    return Some((line, added));
                }
                added += text_bytes(&line["message"]["content"]) / BYTES_PER_TOKEN;
            }
            None
        })?;
        let (tokens, model) = (reported(&last), last["message"]["model"].as_str().unwrap_or_default().to_owned());
        (tokens > 0).then_some(Self { tokens, added, model })
    }

    pub fn is_near_the_limit(&self) -> bool {
        let mut version =
            self.model.split(|c: char| !c.is_ascii_digit()).filter(|n| n.len() <= 2).filter_map(|n| n.parse().ok());
        let version = (version.next().unwrap_or(0), version.next().unwrap_or(0));
        let is_large = self.tokens > SMALL_WINDOW || self.model.contains("claude") && version >= LARGE_FROM;
        self.tokens.saturating_add(self.added) >= if is_large { LARGE_LIMIT } else { SMALL_LIMIT }
    }
}

fn reported(line: &Value) -> u64 {
    COUNTS.iter().filter_map(|count| line["message"]["usage"][count].as_u64()).fold(0, u64::saturating_add)
}

fn text_bytes(content: &Value) -> u64 {
    match content {
        Value::String(text) => text.len() as u64,
        Value::Array(blocks) => blocks.iter().map(|b| text_bytes(&b["text"]) + text_bytes(&b["content"])).sum(),
        _ => 0,
    }
}
