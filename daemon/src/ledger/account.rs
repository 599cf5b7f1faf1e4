//! What is kept of a project beside its entries: its [`Account`].

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Entry;
use super::quota::Logins;
use super::totals::Totals;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    /// The project's folder in its main checkout.
    pub path: String,
    /// What the folder is known by if it moves.
    pub marks: Vec<String>,
    /// The keys of the projects whose repositories hold this one's.
    pub within: Vec<String>,
    pub first_seen: Timestamp,
    pub reset_at: Option<Timestamp>,
    pub resets: u32,
    /// The subscription that answered the latest call, if one did.
    pub subscription: Option<String>,
    pub logins: Logins,
    pub totals: Totals,
}

impl Account {
    /// Whether an entry that has been booked is in the count.
    pub fn counts(&self, entry: &Entry) -> bool {
        let since_reset = match entry.resets {
            Some(resets) => resets == self.resets,
            None => self.resets == 0 && self.reset_at.is_none_or(|reset| entry.at >= reset),
        };
        since_reset && !entry.earlier && !entry.written_off
    }

    /// Whether spend that is imported now is from before the last reset. A reset in the future says nothing.
    pub fn was_reset_since(&self, at: Timestamp, now: Timestamp) -> bool {
        self.reset_at.is_some_and(|reset| at < reset && reset <= now)
    }

    pub fn reset(&mut self, now: Timestamp) {
        (self.reset_at, self.resets) = (Some(now), self.resets + 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reset_parts_entries_by_their_order_and_not_by_their_time() {
        let mut account = Account::default();
        let at = |second| Timestamp::from_second(second).unwrap();
        account.reset(at(100));
        assert!(!account.counts(&Entry { at: at(200), resets: Some(0), ..Entry::default() }));
        assert!(account.counts(&Entry { at: at(50), resets: Some(1), ..Entry::default() }));
    }
}
