//! Cuts a response's bytes into messages, whatever they say: server-sent events, or one body.

mod events;

use events::Events;

/// An event or a whole response past this size is skipped, so a reader's memory has a bound.
pub const MAX_PAYLOAD_BYTES: usize = 16 << 20;

/// The body decides, because some upstreams send streams with no content type.
#[derive(Debug, Default)]
pub(crate) enum Framing {
    #[default]
    Unknown,
    Events(Events),
    Whole(Vec<u8>),
    Oversized,
}

impl Framing {
    pub fn feed(&mut self, chunk: &[u8], on_event: impl FnMut(&[u8])) {
        match self {
            Self::Unknown => {
                *self = match chunk.trim_ascii_start().first() {
                    None => return,
                    Some(b'{' | b'[') => Self::Whole(Vec::new()),
                    Some(_) => Self::Events(Events::default()),
                };
                self.feed(chunk.trim_ascii_start(), on_event);
            }
            Self::Events(events) => events.feed(chunk, on_event),
            Self::Whole(body) if body.len() + chunk.len() > MAX_PAYLOAD_BYTES => *self = Self::Oversized,
            Self::Whole(body) => body.extend_from_slice(chunk),
            Self::Oversized => {}
        }
    }
}
