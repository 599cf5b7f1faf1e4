//! Conversations as they have been read so far. Each use reads only the lines that were added since the last.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io::{BufRead, Read, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use forge_context::Reference;
use forge_notes::{History, Place, Reader};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::files::{Files, Input};
use crate::conversations::Conversations;
use crate::conversations::results::{Origin, Results};
use crate::recent::Recent;

/// Over all conversations. The latest is kept whatever its size.
const CACHED_BYTES: usize = 8 << 20;
const CACHED: usize = 64;
/// No provider accepts a request this large, so a longer line is damage. Its pieces say nothing.
const LINE_BYTES: u64 = 64 << 20;

/// A file of lines, or its start.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Source {
    pub path: PathBuf,
    pub end: Option<u64>,
}

/// How far a file has been read.
struct Progress {
    source: Source,
    end: u64,
    /// Where its last line starts, and that line's hash. If that has changed, the file was rewritten.
    last: (u64, blake3::Hash),
}

#[derive(Default)]
pub(super) struct Open {
    pub history: History,
    files: Vec<Progress>,
}

impl Open {
    /// Reads on in these files, or anew if they are not the ones that it has read.
    fn catch_up(&mut self, sources: &[Source], files: &Files) {
        let is_intact = |(at, read): (usize, &Progress)| {
            let last = files
                .open(&read.source.path)
                .and_then(|mut file| line(&mut *file, read.last.0, read.end - read.last.0));
            sources.get(at) == Some(&read.source) && blake3::hash(&last.unwrap_or_default()) == read.last.1
        };
        if !self.files.iter().enumerate().all(is_intact) {
            *self = Self::default();
        }
        (0..self.files.len()).for_each(|number| _ = self.read_on(number, files));
        sources[self.files.len()..].iter().for_each(|source| self.add(source, files));
    }

    pub fn add(&mut self, source: &Source, files: &Files) {
        self.files.push(Progress { source: source.clone(), end: 0, last: (0, blake3::hash(&[])) });
        self.read_on(self.files.len() - 1, files);
    }

    fn read_on(&mut self, file: usize, files: &Files) -> Option<()> {
        let read = &mut self.files[file];
        let (mut input, mut line, mut last) = (files.open(&read.source.path)?, Vec::new(), Vec::new());
        input.seek(SeekFrom::Start(read.end)).ok()?;
        // A line without its end is still being written.
        while read.source.end.is_none_or(|end| read.end < end)
            && let Ok(bytes) = input.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line)
            && (line.ends_with(b"\n") || bytes as u64 == LINE_BYTES)
        {
            self.history.add_line(Place::Line { file, start: read.end, bytes }, &line);
            read.end += bytes as u64;
            std::mem::swap(&mut line, &mut last);
            line.clear();
        }
        (!last.is_empty()).then(|| read.last = (read.end - last.len() as u64, blake3::hash(&last)))
    }

    /// `stored` are results of this project that the conversation may hold nowhere else.
    pub fn read<T>(
        &mut self,
        (files, results, project): (&Files, &Results, &str),
        stored: Vec<Origin>,
        work: impl FnOnce(&mut Reader<'_>) -> T,
    ) -> T {
        if !stored.is_empty() {
            let held: HashSet<(Reference, &str)> = self.history.results().collect();
            let new: Vec<_> =
                stored.into_iter().filter(|origin| !held.contains(&(origin.reference, &origin.call_id))).collect();
            new.into_iter().for_each(|origin| self.history.add_stored(origin.at, origin.with_text(String::new())));
        }
        // Texts are read in runs from one file.
        let current = RefCell::new(None::<(usize, Box<dyn Input>)>);
        let fetch = |place| match place {
            Place::Stored(reference) => results.text(project, reference).ok()?.map(String::into_bytes),
            Place::Line { file, start, bytes } => {
                let mut current = current.borrow_mut();
                if current.as_ref().is_none_or(|(number, _)| *number != file) {
                    *current = Some((file, files.open(&self.files[file].source.path)?));
                }
                line(&mut *current.as_mut()?.1, start, bytes as u64)
            }
        };
        work(&mut self.history.reader(&fetch))
    }
}

fn line(file: &mut dyn Input, start: u64, bytes: u64) -> Option<Vec<u8>> {
    let mut line = vec![0; bytes as usize];
    file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut line)).ok().map(|()| line)
}

/// By the path of its link, each conversation and when it was last used.
pub(super) type Cache = Recent<PathBuf, (Arc<Mutex<Open>>, Instant)>;

pub(super) fn new_cache() -> Cache {
    Recent::new(CACHED, CACHED_BYTES)
}

impl Conversations {
    /// Works on the conversation whose link is at `link`, as its sources now stand. It blocks.
    pub(super) fn read<T>(
        &self,
        link: &Path,
        sources: &[Source],
        stored: Vec<Origin>,
        work: impl FnOnce(&mut Reader<'_>) -> T,
    ) -> T {
        let (memory, project) = (&self.memory, link.parent().and_then(|folder| folder.file_name()?.to_str()));
        let mut cache = memory.cache.lock();
        let (shared, _) = cache.pop(&link.to_owned()).unzip();
        let shared = shared.unwrap_or_default();
        cache.put(link.to_owned(), (Arc::clone(&shared), Instant::now()), 0);
        drop(cache);
        let mut open = shared.lock();
        open.catch_up(sources, &memory.files);
        let done = open.read((&memory.files, &self.results, project.unwrap_or_default()), stored, work);
        memory.cache.lock().put(link.to_owned(), (Arc::clone(&shared), Instant::now()), open.history.bytes());
        done
    }
}
