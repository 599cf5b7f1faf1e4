//! Finding the transcripts that one was forked from.
//!
//! Claude Code begins a fork with a copy of the last compaction's line, and does not say whose it was. The original is
//! in a transcript in the same folder.

use std::cmp::Reverse;
use std::fs;
use std::path::Path;

use forge_replay::{Mark, Said};

use super::files::{Files, list};
use super::open::Source;

/// Of the latest transcripts.
const SEARCHED_BYTES: u64 = 512 << 20;
const GENERATIONS: usize = 16;

/// The oldest first, each up to where the next one begins.
pub(super) fn ancestors(transcript: &Path, files: &Files) -> Vec<Source> {
    let own = Source { path: transcript.to_owned(), end: None };
    let mut line: Vec<_> =
        std::iter::successors(Some(own), |child| parent(&child.path, files)).take(GENERATIONS).skip(1).collect();
    line.reverse();
    line
}

fn parent(child: &Path, files: &Files) -> Option<Source> {
    let compaction = begins_with(child, files)?;
    let mut others: Vec<_> = list(child.parent()?).filter(|path| path.extension() == child.extension()).collect();
    others.sort_by_cached_key(|path| Reverse(fs::metadata(path).and_then(|file| file.modified()).ok()));
    let mut searched = 0;
    let within_reach = others.into_iter().take_while(|path| {
        searched += files.size(path);
        searched <= SEARCHED_BYTES
    });
    within_reach.filter(|path| begins_with(path, files) != Some(compaction)).find_map(|path| {
        let mut end = 0;
        files.lines(&path).find(|line| {
            end += line.len() as u64 + 1;
            let may_be = str::from_utf8(line).is_ok_and(|line| line.contains("compact_boundary"));
            may_be && Said::read(line).mark == Some(Mark::Compacted(Some(compaction)))
        })?;
        Some(Source { path, end: Some(end) })
    })
}

/// The compaction that comes before any message.
fn begins_with(path: &Path, files: &Files) -> Option<u64> {
    match files
        .lines(path)
        .map(|line| Said::read(&line))
        .find(|said| said.mark.is_some() || !said.items.is_empty())?
        .mark
    {
        Some(Mark::Compacted(number)) => number,
        _ => None,
    }
}
