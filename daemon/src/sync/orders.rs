//! `budget set` and `budget reset` on a machine that has joined. They need the database, and change nothing without it.

use std::sync::Arc;

use forge_config::Limit;

use super::Syncer;
use super::member::Occasion;
use super::messages::Order;
use crate::clock;
use crate::error::Error;
use crate::ledger::Ledger;
use crate::ledger::shared::{Known, Rule};
use crate::projects::{NewCeiling, Project, Whose};

impl Syncer {
    /// Returns the ceiling and the database, or `None` if it is this machine's alone to keep. It blocks.
    pub fn set_ceiling(&self, project: &Project, new: &NewCeiling) -> Result<Option<(Limit, String)>, Error> {
        let mut limit = Limit::default();
        let database = self.order(|known| {
            let scope = match new.whose {
                Whose::Project => known.scope(Some(project.key())),
                Whose::User => known.scope(None),
                Whose::EachProject => Some(known.each()),
            };
            let order = |scope: String| {
                let old = known.rules.get(&scope).filter(|old| old.amount.is_some()).cloned().unwrap_or_default();
                let zone = clock::zone().iana_name().unwrap_or("UTC").to_owned();
                limit = new.over(old.limit().0);
                let rule = Rule {
                    amount: new.amount,
                    period: Some(limit.period.to_string()),
                    zone: old.zone.or(Some(zone)),
                    enforcement: Some(limit.enforcement.to_string()),
                    counts: Some(limit.counts.to_string()),
                    ..Rule::default()
                };
                Order { scope, set: Some(rule), optional: false }
            };
            scope.map(order).into_iter().collect()
        })?;
        if database.is_some() && new.whose == Whose::Project {
            project.forget_ceiling()?;
        }
        Ok(database.map(|database| (limit, database)))
    }

    /// Starts a new shared count for a project and those within it, or with none for the person and all. It blocks.
    pub fn reset(&self, project: Option<&Ledger>) -> Result<(), Error> {
        let key = project.map(|project| project.keys.project());
        let is_under = |ledger: &&Arc<Ledger>| {
            key.is_none_or(|key| ledger.lock().is_ok_and(|state| state.account.within.iter().any(|outer| outer == key)))
        };
        let all = self.parts.projects.ledgers.all()?;
        let inner = all.iter().filter(is_under).map(|ledger| (Some(ledger.keys.project()), true));
        let scopes: Vec<_> = inner.chain([(key, false)]).collect();
        let order = |known: &Known, (key, optional)| Some(Order { scope: known.scope(key)?, set: None, optional });
        self.order(|known| scopes.iter().filter_map(|it| order(known, *it)).collect()).map(drop)
    }

    fn order(&self, orders: impl FnOnce(&Known) -> Vec<Order>) -> Result<Option<String>, Error> {
        let unchanged =
            |cause| Error::Unmet(format!("nothing was changed, since ceilings are kept in the database: {cause}"));
        let Some(state) = self.catch_up(None, drop).map_err(|error| unchanged(error.to_string()))? else {
            return Ok(None);
        };
        let orders = orders(&state.known);
        match self.member.lock().as_mut().filter(|_| !orders.is_empty()) {
            Some(member) => Ok(member.exchange(Occasion::Asked(&orders)).map(|_| Some(state.database))?),
            None => Ok(None),
        }
    }
}
