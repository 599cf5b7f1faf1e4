//! Splits a server-sent event stream into the data of its events.

use super::MAX_PAYLOAD_BYTES;

/// What a buffer keeps allocated between events.
const RESTING_CAPACITY: usize = 16 << 10;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// An incremental parser. Lines may end in LF, CRLF or CR, and chunks may end anywhere.
#[derive(Debug, Default)]
pub(crate) struct Events {
    /// The event's data so far, followed by the unfinished line.
    buffer: Vec<u8>,
    line_start: usize,
    line_is_started: bool,
    after_carriage_return: bool,
    oversized: bool,
}

impl Events {
    pub(super) fn feed(&mut self, mut chunk: &[u8], mut on_data: impl FnMut(&[u8])) {
        while let Some(&first) = chunk.first() {
            if std::mem::take(&mut self.after_carriage_return) && first == b'\n' {
                chunk = &chunk[1..];
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', chunk) else { return self.push(chunk) };
            self.push(&chunk[..end]);
            self.after_carriage_return = chunk[end] == b'\r';
            self.end_line(&mut on_data);
            chunk = &chunk[end + 1..];
        }
    }

    /// Delivers a last event that lacks its blank line.
    pub(super) fn finish(&mut self, on_data: impl FnMut(&[u8])) {
        self.feed(b"\n\n\n", on_data);
    }

    fn push(&mut self, bytes: &[u8]) {
        self.line_is_started |= !bytes.is_empty();
        self.oversized |= self.buffer.len() + bytes.len() > MAX_PAYLOAD_BYTES;
        if !self.oversized {
            self.buffer.extend_from_slice(bytes);
        }
    }

    fn end_line(&mut self, on_data: &mut impl FnMut(&[u8])) {
        if std::mem::take(&mut self.line_is_started) {
            let line = &self.buffer[self.line_start..];
            match line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).strip_prefix(b"data:") {
                Some(data) => {
                    let data_start = self.buffer.len() - data.len();
                    self.buffer.drain(self.line_start..data_start);
                    self.buffer.push(b'\n');
                }
                None => self.buffer.truncate(self.line_start),
            }
        } else {
            if !std::mem::take(&mut self.oversized) && !self.buffer.is_empty() {
                on_data(self.buffer.trim_ascii());
            }
            self.buffer.clear();
            self.buffer.shrink_to(RESTING_CAPACITY);
        }
        self.line_start = self.buffer.len();
    }
}
