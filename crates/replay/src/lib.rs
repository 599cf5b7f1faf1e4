//! What Forge would have saved on conversations that have already happened. All of it is deterministic, and it reads
//! only the bytes that it is handed.
//!
//! The two main types are [`Player`], which sends each call of a transcript through the gateway's policy, and [`Tally`],
//! which adds the played calls up into a [`Summary`]. A [`Bookmark`] reads on in a transcript that is still growing,
//! and a [`Survey`] finds what is paid for and never used.

mod advice;
mod play;
mod tally;
mod transcript;
mod unused;

use std::hash::{DefaultHasher, Hash, Hasher};

pub use advice::Advice;
pub use play::{Allowed, Breakdown, Played, Player, RECORDING_MODEL};
pub use tally::{AboveCap, Conversation, EFFORT_CAP, Logins, Size, Summary, Tally, Totals};
pub use transcript::{
    Bookmark, Item, Limits, Mark, Quota, Reading, Record, Recorded, Said, Thread, Total, distinctive, identity,
};
pub use unused::{Part, Survey, Unused};

/// Stands for a value within one run.
fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
