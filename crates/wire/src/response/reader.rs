//! Reads a response as it passes: its framing cuts it up, and its dialect says what each piece means.

use super::Report;
use crate::dialect::Listener;
use crate::framing::{Frame, Framing};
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
        Self { framing: Framing::default(), listener: format.dialect().listener(), report: Report::default() }
    }

    /// Reads a response that is complete.
    pub fn read(format: Format, response: &[u8]) -> Report {
        let mut reader = Self::new(format);
        reader.feed(response);
        reader.finish()
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        self.framing.feed(chunk, |frame| hear(&frame, &mut *self.listener, &mut self.report));
    }

    /// Whether a stream has sent its last event. A client may hang up from here on without aborting anything.
    pub fn has_ended(&self) -> bool {
        self.report.ended
    }

    pub fn finish(self) -> Report {
        let Self { framing, mut listener, mut report } = self;
        framing.finish(|frame| hear(&frame, &mut *listener, &mut report));
        listener.finish(&mut report);
        report
    }
}

fn hear(frame: &Frame<'_>, listener: &mut dyn Listener, report: &mut Report) {
    let (Frame::Event(bytes) | Frame::Whole(bytes)) = frame;
    report.ended |= *bytes == b"[DONE]";
    let Ok(document) = Document::parse(bytes) else { return };
    let root = document.root();
    report.note_error(root);
    match frame {
        Frame::Event(_) => listener.event(root, report),
        // A stream can also be the items of one array.
        Frame::Whole(_) if root.is_array() => root.items().for_each(|event| {
            report.note_error(event);
            listener.event(event, report);
        }),
        Frame::Whole(_) => listener.whole(root, report),
    }
}
