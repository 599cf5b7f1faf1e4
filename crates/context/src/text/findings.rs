//! Choosing the lines of a tool's output that are worth their room.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::{Regex, regex};

use super::{CUT, best_first, pattern};

/// A longer line is minified code or data, and its start says enough.
const LINE_BYTES: usize = 240;

static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?-u)^[ >*\[-]*(?i:error|fatal|panic|fail(?:ed|ure)?)\b|\b(?:ERROR|FAIL(?:ED)?|FATAL)\b|\w(?:Error|Exception)\b:",
        r"|\b(?:E\d{3,4}|TS\d{4}|ERR_[A-Z_]+|ENOENT|EACCES|EPERM|ECONN[A-Z]+|ETIMEDOUT|EADDRINUSE|HTTP [45]\d\d)\b",
        r"|(?i:exit(?:ed with)? (?:code|status):? [1-9]|panicked at|no such file|permission denied|not found|: error\b)",
        r"|^[\w./-]+\.\w+:\d+:\d+: |<returncode>[1-9]"
    ))
});
static FRAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"^\s+at \S.*:\d+|^\s*File ".*", line \d+|^\s+\S+\.go:\d+(?: \+0x\w+)?$|^goroutine \d+|^\s+\d+: +\S+::"#,
        r"|^Traceback \(most|^stack backtrace"
    ))
});
static FIGURE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?-u)(?i)\d ?(?:%|(?:ms|ns/op|[kmg]i?b|passed|failed|skipped|tests?|errors?|warnings?|files?|matches|rows)\b)",
        r"|^(?:ok|pass|total|found|warning|result|summary)\b"
    ))
});

/// `text`, or as much of its start as fits in `bytes` with a mark.
pub fn clip(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{}{CUT}", text[..text.floor_char_boundary(bytes.saturating_sub(CUT.len()))].trim_end())
}

/// The lines of a tool's output that matter most, within `room` bytes: errors, then figures, then its outline.
pub fn findings(output: &str, room: usize, with_stack_traces: bool) -> String {
    let outline = regex!(
        r"^(?:\s*[0-9]+[→\t:|] ?)?(?:#{1,3} |diff --git|(?:pub |export |async )*(?:fn|func|def|class|struct|enum|trait|type|interface|function) )"
    );
    // What a tool runner says about itself.
    let chatter = regex!(
        r"^(?:Chunk ID|Wall time|Original token count|Output:$|Total output lines|Process exited with code 0|</?(?:output|system-reminder)>|<returncode>0)"
    );
    let lines: Vec<&str> = output.lines().filter(|line| !line.trim().is_empty() && !chatter.is_match(line)).collect();
    // In a short excerpt, a brace or a bare line number only fills the cracks.
    let tight = room < output.len() / 2 && output.chars().any(char::is_alphabetic);
    let mut after_failure = false;
    let scored = lines.iter().enumerate().map(|(index, line)| {
        let line = &line[..line.floor_char_boundary(LINE_BYTES + 1)];
        let (frame, failure) = (FRAME.is_match(line), FAILURE.is_match(line));
        let score = match () {
            _ if frame => with_stack_traces.then_some(4.0),
            _ if failure => Some(6.0),
            _ if FIGURE.is_match(line) => Some(5.0),
            _ if tight && !line.chars().any(char::is_alphabetic) => None,
            _ if after_failure => Some(3.0),
            _ if index == 0 || index + 1 == lines.len() => Some(2.0),
            _ if outline.is_match(line) => Some(1.5),
            _ => Some(1.0),
        };
        after_failure = failure;
        (clip(line.trim_end(), LINE_BYTES), score)
    });
    best(scored.collect(), room)
}

/// The best pieces that fit, each once, in their own order and with the gaps marked. `None` rules a piece out.
pub fn best(pieces: Vec<(String, Option<f64>)>, mut room: usize) -> String {
    let scores: Vec<_> = pieces.iter().map(|(_, score)| score.unwrap_or(f64::NEG_INFINITY)).collect();
    let (mut seen, mut chosen) = (HashSet::new(), vec![false; pieces.len()]);
    for at in best_first(&scores, f64::NEG_INFINITY) {
        let text = pieces[at].0.as_str();
        let opens_a_gap = at == 0 || !chosen[at - 1];
        let size = text.len() + 1 + if opens_a_gap { CUT.len() + 1 } else { 0 };
        if size <= room && seen.insert(text.trim()) {
            (room, chosen[at]) = (room - size, true);
        }
    }
    let mut kept: Vec<&str> = Vec::new();
    for (piece, chosen) in pieces.iter().zip(chosen) {
        if chosen {
            kept.push(&piece.0);
        } else if kept.last().is_some_and(|last| *last != CUT) {
            kept.push(CUT);
        }
    }
    kept.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log() -> String {
        let noise: String = (0..200).map(|n| format!("compiling module number {n} of the workspace\n")).collect();
        format!("{noise}KeyError: 'user'\n  File \"app/db.py\", line 41, in load\n{noise}3 failed, 118 passed\n{noise}")
    }

    #[test]
    fn errors_and_figures_outlast_the_noise_around_them() {
        let kept = findings(&log(), 200, false);
        assert!(kept.contains("KeyError: 'user'") && kept.contains("3 failed, 118 passed"), "{kept}");
        assert!(kept.len() <= 200);
    }

    #[test]
    fn a_stack_trace_is_kept_only_while_debugging() {
        assert!(findings(&log(), 200, true).contains("line 41"));
        assert!(!findings(&log(), 5000, false).contains("line 41"));
    }

    #[test]
    fn clipping_respects_characters() {
        assert_eq!(clip("数据库迁移", 10), "数据…");
    }
}
