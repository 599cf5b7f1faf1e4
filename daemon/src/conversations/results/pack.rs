//! The file that holds one batch of results, so that the batch takes one sync.
//!
//! Each result is a line with its reference and length, and then its text. The file has no name of its own: each
//! reference is a hard link to it, and it is gone when its last result is. So that no result keeps the others
//! alive, the file is never renewed: a result that is used again is written again.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use forge_context::Reference;

use super::unless_missing;

/// File systems limit the links to one file.
pub(super) const MAX_RESULTS: usize = 1000;
const MAX_HEADER_BYTES: u64 = 64;
const WRITE_BYTES: usize = 128 << 10;

/// Returns the file's size. Its content is on the disk before any reference leads to it.
pub(super) fn write(folder: &Path, results: &[(Reference, &str)]) -> io::Result<u64> {
    let pack = tempfile::NamedTempFile::new_in(folder)?;
    let mut writer = BufWriter::with_capacity(WRITE_BYTES, pack.as_file());
    for (reference, text) in results {
        write!(writer, "{reference} {}\n{text}", text.len())?;
    }
    writer.flush()?;
    pack.as_file().sync_data()?;
    let link = pack.path().with_extension("link");
    for reference in results.iter().map(|(reference, _)| reference).collect::<HashSet<_>>() {
        fs::hard_link(pack.path(), &link)?;
        fs::rename(&link, folder.join(reference.to_string()))?;
    }
    Ok(pack.as_file().metadata()?.len())
}

#[derive(PartialEq)]
pub(super) enum Found {
    Text(String),
    Missing,
    /// The file no longer holds the text that the reference names.
    Damaged,
}

pub(super) fn read(folder: &Path, reference: Reference) -> io::Result<Found> {
    let Some(file) = unless_missing(File::open(folder.join(reference.to_string())))? else { return Ok(Found::Missing) };
    let mut pack = BufReader::new(file);
    while let Some((name, length)) = header(&mut pack)? {
        if name == reference {
            return Ok(text(&mut pack, name, length)?.map_or(Found::Damaged, Found::Text));
        }
        pack.seek_relative(length.into())?;
    }
    Ok(Found::Damaged)
}

/// The references of the results that the file holds unharmed.
pub(super) fn sound(path: &Path) -> io::Result<HashSet<Reference>> {
    let (mut pack, mut sound) = (BufReader::with_capacity(WRITE_BYTES, File::open(path)?), HashSet::new());
    while let Some((name, length)) = header(&mut pack)? {
        sound.extend(text(&mut pack, name, length)?.map(|_| name));
    }
    Ok(sound)
}

fn header(pack: &mut impl BufRead) -> io::Result<Option<(Reference, u32)>> {
    let mut header = Vec::new();
    pack.take(MAX_HEADER_BYTES).read_until(b'\n', &mut header)?;
    let fields = str::from_utf8(&header).ok().and_then(|header| header.trim_end().split_once(' '));
    Ok(fields.and_then(|(name, length)| Some((name.parse().ok()?, length.parse().ok()?))))
}

fn text(pack: &mut impl BufRead, name: Reference, length: u32) -> io::Result<Option<String>> {
    let mut text = Vec::new();
    pack.take(length.into()).read_to_end(&mut text)?;
    Ok(String::from_utf8(text).ok().filter(|text| Reference::of(text) == name))
}
