//! Writing a [`NewCeiling`] into the preferences.

use std::path::PathBuf;

use forge_config::{CEILING, COUNTS, Counts, ENFORCEMENT, Enforcement, PERIOD, PROJECT_CEILING, Period};
use forge_models::Usd;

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

impl Project {
    /// Returns the file that holds it. It blocks.
    pub fn set_ceiling(&self, new: &NewCeiling) -> Result<PathBuf, Error> {
        let key = if new.whose == Whose::EachProject { PROJECT_CEILING } else { CEILING };
        let words = [
            (PERIOD, new.period.map(Period::as_str)),
            (ENFORCEMENT, new.enforcement.map(Enforcement::as_str)),
            (COUNTS, new.counts.map(Counts::as_str)),
        ];
        let words = words.into_iter().filter_map(|(key, word)| Some((key, word?.into())));
        let changes: Vec<_> = [(key, new.amount.map(Usd::dollars).into())].into_iter().chain(words).collect();
        let file = match new.whose {
            Whose::Project => forge_config::set_in_project(&self.preferences_dir(), &changes),
            Whose::User | Whose::EachProject => forge_config::set_for_user(&self.config_dir, &changes),
        };
        self.refresh();
        file.map_err(Error::unmet)
    }
}
