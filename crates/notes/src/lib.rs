//! What outlasts a compaction. All of it is deterministic, and it reads only the bytes that it is handed.
//!
//! A [`History`] takes a transcript line by line, and keeps where each text is and not the text. Its [`Reader`] fetches
//! texts again, to write the notes, to search, and to find one by its reference, path or command.

mod authors;
mod find;
mod history;
mod notes;
mod request;
mod search;

pub use find::USERS_WORDS;
pub use history::{History, Place, Reader};
pub use notes::NOTES_BYTES;
pub use request::transcribe;
pub use search::REPLY_BYTES;

use forge_context::text::one_line;
use forge_context::text::quoted;

/// Text from the model or a tool, on one line and unable to pass for anyone else's.
fn inline(text: &str, chars: usize) -> String {
    quoted(&one_line(text, chars))
}
