//! `budget set` and `budget reset` on a machine that has joined. They need the database, and change nothing without it.

use forge_config::{Limit, Setter};

use super::Syncer;
use super::member::Occasion;
use super::messages::Order;
use crate::clock;
use crate::error::Error;
use crate::ledger::shared::{Known, Rule};
use crate::ledger::{Holder, Ledger, Standing};
use crate::projects::{NewCeiling, Project, Whose};

impl Syncer {
    /// Returns the ceiling and the database, or `None` if it is this machine's alone to keep. It blocks.
    pub fn set_ceiling(&self, project: &Project, new: &NewCeiling) -> Result<Option<(Limit, String)>, Error> {
        let (budget, mut limit) = (project.budget(), Limit::default());
        let local = match new.whose {
            Whose::Project => budget.command,
            Whose::User => budget.user,
            Whose::EachProject => budget.each,
        };
        let local = local.ceiling.map(|_| local);
        let database = self.order(|known| {
            let scope = match new.whose {
                Whose::Project => known.scope(Some(project.key())),
                Whose::User => known.scope(None),
                Whose::EachProject => Some(known.each()),
            };
            let order = |scope: String| {
                let old = known.rules.get(&scope).filter(|old| old.amount.is_some());
                limit = new.over(old.map(|old| old.limit().0).or(local).unwrap_or_default());
                let here = clock::zone().iana_name().unwrap_or("UTC").to_owned();
                let zone = old.and_then(|old| old.zone.clone()).or(Some(here));
                Order { scope, set: Some(Rule { zone, ..Rule::of(limit) }), optional: false }
            };
            scope.map(order).into_iter().collect()
        })?;
        // The same ceiling in this machine's files must not hold it to the old amount.
        match new.whose {
            _ if database.is_none() || local.is_none() => {}
            Whose::Project => project.forget_ceiling()?,
            _ => _ = project.set_ceiling(new)?,
        }
        Ok(database.map(|database| (limit, database)))
    }

    /// A warning for each ceiling that `budget set` would share, and that only this machine has.
    pub(super) fn unshared_ceilings(&self, known: &Known) -> Vec<String> {
        let ledgers = &self.projects.ledgers;
        let warning = |(path, ceiling): (String, Standing)| {
            let (flag, scope) = match ceiling.holder {
                Holder::User => (" --user", known.scope(None)),
                Holder::Project(Setter::Command) => ("", known.scope(Some(ledgers.of(path.as_ref()).keys.project()))),
                _ => return None,
            };
            let (amount, place) = (ceiling.limit.ceiling?, if path.is_empty() { path } else { format!(" in {path}") });
            let command = format!("`forgectl budget set {}{flag}`{place}", amount.dollars());
            scope.map(|_| format!("the ceiling of {amount} binds only this machine; {command} shares it"))
        };
        ledgers.standings().into_iter().filter_map(warning).collect()
    }

    /// Starts a new shared count for a project and those within it, or with none for the person and all. It blocks.
    pub fn reset(&self, project: Option<&Ledger>) -> Result<(), Error> {
        let key = project.map(|project| project.keys.project());
        let all = self.projects.ledgers.under(project)?;
        let others = all.iter().map(|ledger| Some(ledger.keys.project())).filter(|other| *other != key);
        let scopes: Vec<_> = others.map(|other| (other, true)).chain([(key, false)]).collect();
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
            Some(member) => Ok(self.exchange(member, Occasion::Asked(&orders)).map(|_| Some(state.database))?),
            None => Ok(None),
        }
    }
}
