//! Reading bodies that have a `Content-Encoding`.

use std::io::{self, Write};

use bytes::Bytes;
use flate2::write::{MultiGzDecoder, ZlibDecoder};
use forge_wire::MAX_REQUEST_BYTES;
use http::header::{CONTENT_ENCODING, HeaderMap};

/// Decodes what is written to it into a sink.
pub enum Decoder<W: Write> {
    Identity(W),
    Gzip(Box<MultiGzDecoder<W>>),
    Deflate(Box<ZlibDecoder<W>>),
    Zstd(Box<zstd::stream::write::Decoder<'static, W>>),
}

impl<W: Write> Decoder<W> {
    /// `None` for a coding that Forge cannot read.
    pub fn new(headers: &HeaderMap, sink: W) -> Option<Self> {
        let coding = headers.get(CONTENT_ENCODING).map(|name| name.as_bytes().trim_ascii().to_ascii_lowercase());
        Some(match coding.as_deref() {
            None | Some(b"" | b"identity") => Self::Identity(sink),
            Some(b"gzip" | b"x-gzip") => Self::Gzip(Box::new(MultiGzDecoder::new(sink))),
            Some(b"deflate") => Self::Deflate(Box::new(ZlibDecoder::new(sink))),
            Some(b"zstd") => Self::Zstd(Box::new(zstd::stream::write::Decoder::new(sink).ok()?)),
            Some(_) => return None,
        })
    }

    /// Passes on all that `chunk` completes.
    pub fn feed(&mut self, chunk: &[u8]) -> io::Result<()> {
        let writer: &mut dyn Write = match self {
            Self::Identity(sink) => sink,
            Self::Gzip(decoder) => decoder,
            Self::Deflate(decoder) => decoder,
            Self::Zstd(decoder) => decoder,
        };
        writer.write_all(chunk)?;
        writer.flush()
    }

    pub fn sink(&mut self) -> &mut W {
        match self {
            Self::Identity(sink) => sink,
            Self::Gzip(decoder) => decoder.get_mut(),
            Self::Deflate(decoder) => decoder.get_mut(),
            Self::Zstd(decoder) => decoder.get_mut(),
        }
    }
}

/// A request body that expands past the size limit.
pub struct TooLarge;

/// A request's body as JSON text, or `None` if its coding is unknown or broken.
pub fn decode_request(headers: &HeaderMap, body: &Bytes) -> Result<Option<Bytes>, TooLarge> {
    match Decoder::new(headers, Capped(Vec::new())) {
        None => Ok(None),
        Some(Decoder::Identity(_)) => Ok(Some(body.clone())),
        Some(mut decoder) => match tokio::task::block_in_place(|| decoder.feed(body)) {
            Ok(()) => Ok(Some(std::mem::take(&mut decoder.sink().0).into())),
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => Err(TooLarge),
            Err(_) => Ok(None),
        },
    }
}

struct Capped(Vec<u8>);

impl Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_REQUEST_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
