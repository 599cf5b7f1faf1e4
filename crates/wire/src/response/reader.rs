//! Reads a response as it passes: its framing cuts it up, and its dialect says what each piece means.

use super::Report;
use crate::dialect::Listener;
use crate::framing::Framing;
use crate::{Document, Format};

/// Reads one response, streamed or whole, in bounded memory. What it cannot understand, it skips.
#[derive(Debug)]
pub struct Reader {
    framing: Framing,
    listener: Box<dyn Listener>,
    report: Report,
}

impl Reader {
    pub fn new(format: Format) -> Self {
        Self { framing: Framing::default(), listener: (format.dialect().listener)(), report: Report::default() }
    }

    /// Reads a response that is complete.
    pub fn read(format: Format, response: &[u8]) -> Report {
        let mut reader = Self::new(format);
        reader.feed(response);
        reader.finish()
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        self.framing.feed(chunk, |event| hear(event, false, &mut *self.listener, &mut self.report));
    }

    /// Whether a stream has sent its last event. A client may hang up from here on without aborting anything.
    pub fn has_ended(&self) -> bool {
        self.report.ended
    }

    pub fn finish(mut self) -> Report {
        match &self.framing {
            Framing::Whole(body) => hear(body, true, &mut *self.listener, &mut self.report),
            // The last event may lack its blank line.
            _ => self.feed(b"\n\n\n"),
        }
        self.listener.finish(&mut self.report);
        self.report
    }
}

fn hear(bytes: &[u8], is_whole: bool, listener: &mut dyn Listener, report: &mut Report) {
    report.ended |= bytes == b"[DONE]";
    let Ok(document) = Document::parse(bytes) else { return };
    let root = document.root();
    report.note_error(root);
    match is_whole {
        false => listener.event(root, report),
        // A stream can also be the items of one array.
        true if root.is_array() => root.items().for_each(|event| {
            report.note_error(event);
            listener.event(event, report);
        }),
        true => listener.whole(root, report),
    }
}
