//! Holding spend under every ceiling that applies: the project's, those of the repositories around it, the user's and
//! those of the session's launches.
//!
//! A call goes at once if it fits even when all those under way cost the most that they can. Else it waits for them. So
//! only the last call to go can pass a ceiling.

use forge_config::{Budget, Limit, Setter};
use forge_models::Usd;
use jiff::Timestamp;

use super::pool::{Ceiling, Hold, Shares};
use super::{Holder, Origin, Standing, State};
use crate::error::Error;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Go,
    Wait,
    /// With the reason.
    Warn(String),
    Refuse(String, Holder),
}

impl State {
    /// Every ceiling that holds a session of this project, each with its spend. The project's own come first.
    pub(super) fn ceilings<'a>(
        &'a self,
        shares: &Shares,
        budget: &Budget,
        session: Option<&str>,
    ) -> Vec<(Ceiling<'a>, Standing)> {
        let key = self.keys.project();
        let (own, user) = (shares.set_on(Some(key), Some(budget)), shares.set_on(None, Some(budget)));
        let outers = self.account.within.iter().filter_map(|key| Some((key, shares.by_project.get(key)?)));
        let outers = outers.flat_map(|(key, outer)| {
            shares.set_on(Some(key), outer.budget.as_ref()).into_iter().map(|ceiling| match ceiling.holder {
                Holder::Project(setter) => Ceiling { holder: Holder::Outer(outer.path.clone(), setter), ..ceiling },
                _ => ceiling,
            })
        });
        let caps = session.into_iter().flat_map(|name| shares.caps.on(key, name)).enumerate().map(|(depth, cap)| {
            let holder = if depth == 0 { Holder::Session } else { Holder::OuterSession(cap.owner) };
            let limit = Limit { ceiling: Some(cap.amount), ..Limit::default() };
            Ceiling { cap: Some(cap.clone()), ..Ceiling::new(holder, limit, None) }
        });
        let all = own.into_iter().chain(outers).chain(user).chain(caps);
        all.map(|ceiling| (shares.spend(&ceiling), ceiling)).map(|(spend, ceiling)| (ceiling, spend)).collect()
    }

    /// The project's lowest comes first. If it has none of its own, that is its spend beside the user's ceiling, or none.
    pub fn standings(&self, budget: &Budget, session: Option<&str>) -> Vec<Standing> {
        let shares = self.pool.lock();
        let mut all = self.ceilings(&shares, budget, session);
        if !all.first().is_some_and(|(ceiling, _)| matches!(ceiling.holder, Holder::Project(_))) {
            let lowest = shares.set_on(None, Some(budget)).into_iter().next();
            let users = lowest.unwrap_or_else(|| Ceiling::new(Holder::User, **budget, None));
            let inherited =
                Ceiling { holder: Holder::Project(Setter::Command), project: Some(self.keys.project()), ..users };
            all.insert(0, (inherited.clone(), shares.spend(&inherited)));
        }
        all.into_iter().map(|(ceiling, spend)| shares.complete(&ceiling, spend)).collect()
    }

    /// The spend under each ceiling that can stop work.
    pub fn spends(&self, budget: &Budget, session: Option<&str>) -> Vec<Standing> {
        self.ceilings(&self.pool.lock(), budget, session).into_iter().map(|(_, spend)| spend).collect()
    }

    /// Lets a run in, or refuses it. Under a ceiling that only warns, it returns the warning.
    ///
    /// No other project can take the money before the run is saved.
    pub fn admit(&self, budget: &Budget, wanted: Usd, session: Option<&str>) -> Result<Option<String>, Error> {
        let (mut shares, hold) = (self.pool.lock(), self.run_hold(wanted, session.unwrap_or_default()));
        let warning = match self.judge(&shares, budget, &hold, false) {
            Verdict::Refuse(why, _) => return Err(Error::OverBudget(why)),
            Verdict::Warn(why) => Some(why),
            Verdict::Go | Verdict::Wait => None,
        };
        shares.of(self.keys.project()).runs.push((hold, Timestamp::MAX));
        Ok(warning)
    }

    /// Whether a run of this cost fits, and if not, why.
    pub fn check(&self, budget: &Budget, wanted: Usd, session: Option<&str>) -> Result<(), String> {
        match self.judge(&self.pool.lock(), budget, &self.run_hold(wanted, session.unwrap_or_default()), false) {
            Verdict::Refuse(why, _) | Verdict::Warn(why) => Err(why),
            Verdict::Go | Verdict::Wait => Ok(()),
        }
    }

    /// A run is taken to be paid for as the project's latest call was.
    pub(super) fn run_hold(&self, expected: Usd, session: &str) -> Hold {
        let origin = Origin {
            session: session.to_owned(),
            subscription: self.account.subscription.is_some(),
            ..Origin::default()
        };
        let subscription = self.is_covered(&origin, None);
        Hold {
            expected,
            worst: expected,
            run: None,
            project: self.keys.project().to_owned(),
            session: session.to_owned(),
            subscription,
        }
    }

    /// A call that belongs to a run draws on that run's reservation first.
    pub(super) fn judge(&self, shares: &Shares, budget: &Budget, hold: &Hold, can_wait: bool) -> Verdict {
        let mut verdict = Verdict::Go;
        let ceilings = self.ceilings(shares, budget, Some(&hold.session));
        for (ceiling, spend) in ceilings.into_iter().filter(|(ceiling, _)| ceiling.applies_to(hold)) {
            let with = |amount: fn(&Hold) -> Usd| Standing {
                reserved: shares.reserved(&ceiling, hold.run.as_deref(), amount),
                ..spend.clone()
            };
            let fits =
                |standing: &Standing| standing.left().is_none_or(|left| left > Usd::ZERO && hold.expected <= left);
            let refuses = ceiling.limit.enforcement.refuses();
            let standing = with(if can_wait && refuses { |_| Usd::ZERO } else { |call| call.expected });
            match (fits(&standing), refuses) {
                (false, true) => return Verdict::Refuse(standing.refusal(hold.expected), ceiling.holder),
                (false, false) if verdict == Verdict::Go => verdict = Verdict::Warn(standing.refusal(hold.expected)),
                (true, true) if can_wait && !fits(&with(|call| call.worst)) => verdict = Verdict::Wait,
                _ => {}
            }
        }
        verdict
    }
}
