//! The file that holds one batch of results, so that the batch takes one sync.
//!
//! Each result is a line with its reference and length, and then its text. The file has no name of its own: each
//! reference is a hard link to it, and it is gone when its last result is.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use forge_context::{Original, Reference};

use super::unless_missing;

/// File systems limit the links to one file.
pub(super) const MAX_RESULTS: usize = 1000;
const MAX_HEADER_BYTES: u64 = 64;
const WRITE_BYTES: usize = 128 << 10;

/// Returns the file's size. Its content is on the disk before any reference leads to it.
pub(super) fn write(folder: &Path, results: &[&Original]) -> io::Result<u64> {
    let pack = tempfile::NamedTempFile::new_in(folder)?;
    let mut writer = BufWriter::with_capacity(WRITE_BYTES, pack.as_file());
    for Original { reference, text, .. } in results {
        write!(writer, "{reference} {}\n{text}", text.len())?;
    }
    writer.flush()?;
    pack.as_file().sync_data()?;
    for result in results {
        match fs::hard_link(pack.path(), folder.join(result.reference.to_string())) {
            // A repeat in this batch, or another call's copy.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            linked => linked?,
        }
    }
    Ok(pack.as_file().metadata()?.len())
}

pub(super) enum Found {
    Text(String),
    Missing,
    /// The file no longer holds the text that the reference names.
    Damaged,
}

pub(super) fn read(folder: &Path, reference: Reference) -> io::Result<Found> {
    let Some(file) = unless_missing(File::open(folder.join(reference.to_string())))? else { return Ok(Found::Missing) };
    let (mut pack, mut header) = (BufReader::new(file), Vec::new());
    loop {
        header.clear();
        pack.by_ref().take(MAX_HEADER_BYTES).read_until(b'\n', &mut header)?;
        let fields = str::from_utf8(&header).ok().and_then(|header| header.trim_end().split_once(' '));
        let fields =
            fields.and_then(|(name, length)| Some((name.parse::<Reference>().ok()?, length.parse::<u32>().ok()?)));
        let Some((name, length)) = fields else { return Ok(Found::Damaged) };
        if name == reference {
            let mut text = Vec::new();
            pack.take(length.into()).read_to_end(&mut text)?;
            let sound = String::from_utf8(text).ok().filter(|text| Reference::of(text) == reference);
            return Ok(sound.map_or(Found::Damaged, Found::Text));
        }
        pack.seek_relative(length.into())?;
    }
}
