//! A transcript's bytes as lines: decompressed, decoded and bounded. An indented document counts as one line.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use super::json::{Damage, Result};

/// No provider accepts a request this large, so a longer line is damage.
const MAX_LINE_BYTES: u64 = 64 << 20;
/// A document holds a whole session.
const MAX_DOCUMENT_BYTES: u64 = 512 << 20;
const BUFFER_BYTES: usize = 128 << 10;
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const ZSTD_MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

/// A line, after its number.
type Numbered<'a> = (u64, Result<&'a [u8]>);

pub(super) struct Lines<'r> {
    input: BufReader<Box<dyn Read + 'r>>,
    line: Vec<u8>,
    /// How many have been read.
    count: u64,
}

impl<'r> Lines<'r> {
    pub fn new(input: impl Read + 'r) -> io::Result<Self> {
        let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
        let plain: Box<dyn Read> = match input.fill_buf()? {
            start if start.starts_with(GZIP_MAGIC) => Box::new(MultiGzDecoder::new(input)),
            start if start.starts_with(ZSTD_MAGIC) => Box::new(zstd::Decoder::with_buffer(input)?),
            _ => Box::new(input),
        };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(plain);
        Ok(Self { input: BufReader::with_capacity(BUFFER_BYTES, Box::new(text)), line: Vec::new(), count: 0 })
    }

    pub fn next(&mut self) -> io::Result<Option<Numbered<'_>>> {
        self.line.clear();
        self.line.shrink_to(BUFFER_BYTES * 8);
        let length = self.input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line)?;
        self.count += 1;
        let number = self.count;
        if length as u64 == MAX_LINE_BYTES && !self.line.ends_with(b"\n") {
            self.input.skip_until(b'\n')?;
            return Ok(Some((number, Err(Damage::TooLong))));
        }
        if self.line.trim_ascii() == b"{" {
            self.read_document()?;
        }
        Ok((length > 0).then_some((number, Ok(&self.line))))
    }

    /// Goes on to a closing brace in the first column, or to where the next object starts without one.
    fn read_document(&mut self) -> io::Result<()> {
        while let Some(&first) = self.input.fill_buf()?.first().filter(|first| **first != b'{') {
            let room = MAX_DOCUMENT_BYTES - self.line.len() as u64;
            let length = self.input.by_ref().take(room).read_until(b'\n', &mut self.line)?;
            self.count += 1;
            if first == b'}' || length == 0 {
                break;
            }
        }
        Ok(())
    }
}
