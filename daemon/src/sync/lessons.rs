//! One project's part in an exchange of what routing has learned.
//!
//! What differs from the history as it was last merged is sent. The database then gives the whole, which replaces it.

use forge_routing::History;
use serde::{Deserialize, Serialize};

use super::messages::{Ask, Row, Since, Taught};
use super::reading::Skipped;
use crate::learning::Learning;
use crate::ledger::shared;
use crate::store::{Batch, Key, StoreError};

/// A history as it was last merged.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Course {
    /// The project's name, and the last change that it holds.
    name: String,
    seq: i64,
    merged: History,
    /// The history that the exchange under way was made from, if that was not the merged one.
    #[serde(skip)]
    sent: Option<History>,
}

fn key(learning: &Learning) -> Key {
    shared::stored().with("history").with(learning.keys.project())
}

impl Course {
    pub fn add_to(&mut self, learning: &Learning, ask: &mut Ask, name: &str) -> Result<(), StoreError> {
        if self.name != name {
            let stored = learning.store.get::<Self>(&key(learning))?.filter(|stored| stored.name == name);
            *self = stored.unwrap_or(Self { name: name.into(), ..Self::default() });
        }
        let history = learning.lock()?;
        self.sent = (*history != self.merged).then(|| history.clone());
        drop(history);
        let history = self.sent.as_ref().unwrap_or(&self.merged);
        for (lesson, is_edit) in self.sent.iter().flat_map(|sent| sent.lessons_since(&self.merged)) {
            let rating = history.feedback.iter().find(|rating| rating.run == lesson.run);
            let rated = rating.map(|rating| rating.at.as_microsecond());
            // A run's id is the time that it began.
            let begun = i64::from_str_radix(&lesson.run, 16).ok().filter(|begun| *begun < 1 << 56).unwrap_or(0);
            let place = rated.filter(|_| lesson.pattern.is_empty()).unwrap_or(begun);
            let revision = if is_edit { -rated.unwrap_or(1).max(1) } else { rated.unwrap_or(0).max(0) };
            ask.lessons.push(Taught { lesson, project: name.into(), place, revision });
        }
        // What the database would not take must be put back as it has it.
        let since = if self.sent.is_some() { 0 } else { self.seq };
        ask.histories.push(Since { name: name.into(), since });
        Ok(())
    }

    /// Returns whether the history changed. One that changed meanwhile is merged by the next exchange.
    pub fn take(
        &mut self,
        learning: &Learning,
        rows: &[Row],
        seq: i64,
        skipped: &mut Skipped,
    ) -> Result<bool, StoreError> {
        let lessons = rows.iter().filter_map(|row| skipped.read("forge.lessons", row)).collect();
        let (mut history, mut batch) = (learning.lock_to_change()?, Batch::default());
        if *history != *self.sent.as_ref().unwrap_or(&self.merged) {
            return Ok(false);
        }
        (self.merged, self.seq) = (history.with_lessons(lessons), seq);
        let has_changed = *history != self.merged;
        if has_changed {
            learning.replace(&mut history, self.merged.clone(), &mut batch);
        }
        batch.put(key(learning), self);
        drop(learning.store.commit(batch));
        Ok(has_changed)
    }
}
