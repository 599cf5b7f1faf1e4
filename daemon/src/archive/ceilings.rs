//! The [`Ceilings`] that `budget set` keeps outside projects' folders, so that a move to another machine loses none.

use std::path::Path;

use forge_config::{EACH_PROJECT, LIMIT, Layer, Limit, read_user, resolve, set_for_user};
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::ledger::shared::Rule;

/// Those of one folder's preferences: a project's or the user's, and the user's for each project.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ceilings {
    own: Option<Rule>,
    each_project: Option<Rule>,
}

fn limits_in(folder: &Path) -> [Option<Limit>; 2] {
    let layer = read_user(folder).unwrap_or_else(|error| Some(error.readable())).unwrap_or_default();
    let budget = resolve(&layer, &Layer::default()).preferences.budget;
    [budget.user, budget.each].map(|limit| limit.ceiling.map(|_| limit))
}

impl Ceilings {
    /// `None` if it has none.
    pub fn of(folder: &Path) -> Option<Self> {
        let [own, each_project] = limits_in(folder).map(|limit| limit.map(Rule::of));
        Some(Self { own, each_project }).filter(|found| *found != Self::default())
    }

    pub fn is_negative(&self) -> bool {
        self.own.iter().chain(&self.each_project).any(|rule| rule.amount.is_some_and(|amount| amount.nanos() < 0))
    }

    /// Sets those that the folder lacks. Returns a warning for each that it has otherwise.
    pub fn add_to(self, folder: &Path, whose: &str) -> Result<Vec<String>, Error> {
        let theirs = [self.own, self.each_project].map(|rule| rule.map(|rule| rule.limit().0));
        let (mut changes, mut warnings, mut is_new) = (Vec::new(), Vec::new(), false);
        for ((keys, here), theirs) in [LIMIT, EACH_PROJECT].into_iter().zip(limits_in(folder)).zip(theirs) {
            // One that stays is written out too, since it may have been taking its words from the other.
            changes.extend(here.or(theirs).iter().flat_map(|limit| keys.into_iter().zip(limit.values())));
            is_new |= here.is_none() && theirs.is_some();
            if let Some(amount) = theirs.filter(|_| here.is_some() && here != theirs).and_then(|limit| limit.ceiling) {
                warnings.push(format!("the {} of {whose} stays as it is here; the export has {amount}", keys[0]));
            }
        }
        is_new.then(|| set_for_user(folder, &changes)).transpose().map_err(Error::unmet)?;
        Ok(warnings)
    }
}
