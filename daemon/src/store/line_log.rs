//! A [`LineLog`]: a private file of JSON lines, the oldest first, for records that hold the user's own words.
//!
//! Each line starts with its line break, so that a torn one spoils no other. One that cannot be read is passed over.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::files::{replace, unless_missing};

/// Held while any log changes.
static WRITING: Mutex<()> = Mutex::new(());

/// Every method blocks.
pub struct LineLog {
    pub path: PathBuf,
    /// Past this size the file takes the place of this one, its predecessor.
    pub rotation: Option<(u64, PathBuf)>,
}

impl LineLog {
    /// Returns the bytes that it added, which are not synced.
    pub fn append(&self, lines: &[impl Serialize]) -> io::Result<u64> {
        let (text, _alone) = (encode(lines)?, WRITING.lock());
        let mut file = File::options().append(true).create(true).mode(0o600).open(&self.path)?;
        file.write_all(&text)?;
        match &self.rotation {
            Some((most, earlier)) if file.metadata()?.len() > *most => fs::rename(&self.path, earlier)?,
            _ => {}
        }
        Ok(text.len() as u64)
    }

    /// Only the lines whose text is `wanted` are parsed.
    pub fn read<T: DeserializeOwned>(&self, wanted: impl Fn(&str) -> bool) -> io::Result<Vec<T>> {
        let mut all = Vec::new();
        for path in self.files() {
            all.extend(
                unless_missing(File::open(path))?.into_iter().flat_map(|it| decode(BufReader::new(it), &wanted)),
            );
        }
        Ok(all)
    }

    /// Lets `change` edit each file's lines, given when that was last written. Returns the bytes that this freed.
    ///
    /// Those who append wait only while a file that has changed is replaced.
    pub fn rewrite<T: Serialize + DeserializeOwned>(&self, change: impl Fn(&mut Vec<T>, Timestamp)) -> io::Result<u64> {
        let mut freed = 0;
        // In this order, a rotation meanwhile hides no line.
        for path in self.files().rev() {
            let Some(found) = unless_missing(fs::metadata(path))? else { continue };
            let old = unless_missing(fs::read(path))?.unwrap_or_default();
            let mut lines = decode(&old[..], |_| true).collect();
            change(&mut lines, found.modified()?.try_into().unwrap_or_default());
            let kept = encode(&lines)?;
            if kept != old {
                let _alone = WRITING.lock();
                if let Some(added) = unless_missing(fs::read(path))?.unwrap_or_default().strip_prefix(&old[..]) {
                    replace(path, &[&kept, added].concat())?;
                    freed += old.len().saturating_sub(kept.len()) as u64;
                }
            }
        }
        Ok(freed)
    }

    fn files(&self) -> impl DoubleEndedIterator<Item = &PathBuf> {
        self.rotation.iter().map(|(_, earlier)| earlier).chain([&self.path])
    }
}

fn encode(lines: &[impl Serialize]) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    for line in lines {
        text.push(b'\n');
        serde_json::to_writer(&mut text, line)?;
    }
    Ok(text)
}

fn decode<T: DeserializeOwned>(text: impl BufRead, wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = T> {
    let lines = text.split(b'\n').map_while(Result::ok).filter_map(|line| String::from_utf8(line).ok());
    lines.filter(move |line| wanted(line)).filter_map(|line| serde_json::from_str(&line).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log(folder: &tempfile::TempDir, bytes: u64) -> LineLog {
        LineLog { path: folder.path().join("now"), rotation: Some((bytes, folder.path().join("before"))) }
    }

    #[test]
    fn it_keeps_two_files_and_a_torn_line_spoils_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let log = log(&folder, 7);
        (0..9).for_each(|number| _ = log.append(&[number]).unwrap());
        File::options().append(true).open(&log.path).unwrap().write_all(b"\n[\xff").unwrap();
        assert_eq!(log.read::<u8>(|_| true).unwrap(), [4, 5, 6, 7, 8]);
        log.append(&[10]).unwrap();
        assert_eq!(log.read::<u8>(|_| true).unwrap(), [8, 10]);
    }

    #[test]
    fn a_rewrite_loses_no_line_that_is_added_meanwhile_and_misses_none_that_rotates() {
        for bytes in [5, 100] {
            let folder = tempfile::tempdir().unwrap();
            let (log, once) = (log(&folder, bytes), std::sync::Once::new());
            log.append(&[1, 2]).unwrap();
            let without_one = |lines: &mut Vec<u8>, _| {
                once.call_once(|| _ = log.append(&[3]).unwrap());
                lines.retain(|line| *line != 1);
            };
            assert_eq!((log.rewrite(without_one).unwrap(), log.read(|_| true).unwrap()), (2, vec![2, 3]));
        }
    }
}
