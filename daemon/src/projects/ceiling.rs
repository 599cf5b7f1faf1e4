//! Carrying out `budget set`: a [`NewCeiling`] changes one ceiling, and leaves each other as it was.

use std::iter;
use std::path::PathBuf;

use forge_config::{Change, Counts, EACH_PROJECT, Enforcement, LIMIT, Limit, Period, set_for_user, set_in_project};
use forge_models::Usd;
use serde_json::Value;

use super::Project;
use crate::error::Error;

forge_config::choice! {
    /// What a ceiling caps: this project, all of the user's together, or each of them.
    Whose { Project = "project", User = "user", EachProject = "each_project" }
}

/// A word that is absent stays as it is.
pub struct NewCeiling {
    pub whose: Whose,
    /// `None` removes it.
    pub amount: Option<Usd>,
    pub period: Option<Period>,
    pub enforcement: Option<Enforcement>,
    pub counts: Option<Counts>,
}

impl NewCeiling {
    pub fn over(&self, old: Limit) -> Limit {
        Limit {
            ceiling: self.amount,
            period: self.period.unwrap_or(old.period),
            enforcement: self.enforcement.unwrap_or(old.enforcement),
            counts: self.counts.unwrap_or(old.counts),
        }
    }
}

/// What to write under these keys so that they say `new`, if they say `old` now. A ceiling's words go with it.
fn changes(keys: [&'static str; 4], old: Limit, new: Limit) -> Vec<Change> {
    let values = iter::zip(keys, iter::zip(old.values(), new.values()));
    match new.ceiling {
        None if old.ceiling.is_some() => keys.map(|key| (key, Value::Null)).into(),
        _ => values.filter(|(_, (old, new))| old != new).map(|(key, (_, new))| (key, new)).collect(),
    }
}

impl Project {
    /// Returns the ceiling as it now is, and the file that holds it. It blocks.
    pub fn set_ceiling(&self, new: &NewCeiling) -> Result<(Limit, PathBuf), Error> {
        let set = self.write_ceiling(new);
        self.refresh();
        set.map_err(Error::unmet)
    }

    /// Removes what `budget set` gave it on this machine alone. It blocks.
    pub fn forget_ceiling(&self) -> Result<(), Error> {
        if self.budget().command.ceiling.is_some() {
            set_for_user(&self.ceiling_dir, &LIMIT.map(|key| (key, Value::Null))).map_err(Error::unmet)?;
            self.refresh();
        }
        Ok(())
    }

    fn write_ceiling(&self, new: &NewCeiling) -> Result<(Limit, PathBuf), forge_config::EditError> {
        let budget = self.budget();
        // With no ceiling of the user's, words in their file are defaults.
        let usual = if budget.user.ceiling.is_none() { budget.user } else { Limit::default() };
        let or_usual = |limit: Limit| if limit.ceiling.is_some() { limit } else { usual };
        let whole = |keys: [&'static str; 4], limit: Limit| -> Vec<Change> {
            iter::zip(keys, limit.values())
                .map(|(key, value)| (key, limit.ceiling.map_or(Value::Null, |_| value)))
                .collect()
        };
        match new.whose {
            Whose::User => {
                // The ceiling of each project may have been taking its words from this one.
                let kept = whole(EACH_PROJECT, budget.each).into_iter().filter(|_| budget.each.ceiling.is_some());
                let limit = new.over(budget.user);
                let all: Vec<_> = kept.chain(changes(LIMIT, budget.user, limit)).collect();
                Ok((limit, set_for_user(&self.config_dir, &all)?))
            }
            Whose::EachProject => {
                let limit = new.over(or_usual(budget.each));
                Ok((limit, set_for_user(&self.config_dir, &whole(EACH_PROJECT, limit))?))
            }
            Whose::Project => {
                let old = if budget.command.ceiling.is_some() { budget.command } else { or_usual(budget.file) };
                // One in the project's file is the same ceiling, unless it is for another period.
                let in_file = (budget.file.ceiling.is_some() && budget.file.period == old.period)
                    .then(|| set_in_project(&self.preferences_dir(), &changes(LIMIT, budget.file, new.over(old))))
                    .transpose()?;
                let own = set_for_user(&self.ceiling_dir, &whole(LIMIT, new.over(old)))?;
                Ok((new.over(old), in_file.unwrap_or(own)))
            }
        }
    }
}
