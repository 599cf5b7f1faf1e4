//! The size of Claude Code's context, from the end of its transcript. The hook goes by this while the daemon is down.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use serde_json::Value;

/// How much of the end is read at first, and at most.
const TAILS: [u64; 2] = [256 << 10, 16 << 20];
const COUNTS: [&str; 4] = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"];
const SMALL_WINDOW: u64 = 200_000;
/// The first Claude that gets the large window unasked.
const LARGE_FROM: (u32, u32) = (4, 7);
/// Where each window is nearly full: below Claude Code's own limit by the results that the transcript may not show yet.
const SMALL_LIMIT: u64 = 157_000;
const LARGE_LIMIT: u64 = 900_000;

pub struct Size {
    /// The last prompt and its reply.
    pub tokens: u64,
    model: String,
}

impl Size {
    /// None if no reply has been recorded since the last compaction.
    pub fn read(path: &Path) -> Option<Self> {
        let mut file = path.is_file().then(|| File::open(path))?.ok()?;
        let length = file.metadata().ok()?.len();
        let last = TAILS.into_iter().find_map(|tail| {
            let mut bytes = Vec::new();
            file.seek(SeekFrom::Start(length.saturating_sub(tail))).ok()?;
            (&file).take(tail).read_to_end(&mut bytes).ok()?;
            let lines =
                bytes.rsplit(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Value>(line).ok());
            lines.into_iter().find(|line| line["subtype"] == "compact_boundary" || Self::of(line).is_some())
        });
        Self::of(&last?)
    }

    fn of(line: &Value) -> Option<Self> {
        let tokens =
            COUNTS.iter().filter_map(|count| line["message"]["usage"][count].as_u64()).fold(0, u64::saturating_add);
        (tokens > 0).then(|| Self { tokens, model: line["message"]["model"].as_str().unwrap_or_default().to_owned() })
    }

    pub fn is_near_the_limit(&self) -> bool {
        let mut version =
            self.model.split(|c: char| !c.is_ascii_digit()).filter(|n| n.len() <= 2).filter_map(|n| n.parse().ok());
        let version = (version.next().unwrap_or(0), version.next().unwrap_or(0));
        let is_large = self.tokens > SMALL_WINDOW || self.model.contains("claude") && version >= LARGE_FROM;
        self.tokens >= if is_large { LARGE_LIMIT } else { SMALL_LIMIT }
    }
}
