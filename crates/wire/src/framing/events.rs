//! Splits a server-sent event stream into the data of its events.

use super::MAX_PAYLOAD_BYTES;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// An incremental parser. Lines may end in LF, CRLF or CR, and chunks may end anywhere.
#[derive(Debug, Default)]
pub(crate) struct Events {
    /// The event's data so far, and the unfinished line.
    data: Vec<u8>,
    line: Vec<u8>,
    after_carriage_return: bool,
    oversized: bool,
}

impl Events {
    pub(super) fn feed(&mut self, chunk: &[u8], mut on_data: impl FnMut(&[u8])) {
        for piece in chunk.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            if std::mem::replace(&mut self.after_carriage_return, piece.ends_with(b"\r")) && piece == b"\n" {
                continue;
            }
            self.oversized |= self.data.len() + self.line.len() + piece.len() > MAX_PAYLOAD_BYTES;
            self.line.extend_from_slice(piece);
            match self.line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.line) {
                [b'\n' | b'\r'] => {
                    if !std::mem::take(&mut self.oversized) && !self.data.is_empty() {
                        on_data(self.data.trim_ascii());
                    }
                    self.data = Vec::new();
                }
                [b'd', b'a', b't', b'a', b':', data @ .., b'\n' | b'\r'] if !self.oversized => {
                    self.data.extend(data.iter().chain(b"\n"));
                }
                [.., b'\n' | b'\r'] => {}
                // Of a line that is skipped, it only matters that it is not blank.
                _ => {
                    self.line.truncate(if self.oversized { 1 } else { usize::MAX });
                    continue;
                }
            }
            self.line = Vec::new();
        }
    }
}
