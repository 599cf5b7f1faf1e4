//! Which ceilings there are, and the [`Standing`] of each: a project's, those of the repositories around it, the user's
//! and those of a session's launches.

use forge_config::{Budget, Limit, Setter};

use super::pool::Shares;
use super::{Holder, Ledgers, Standing, State};
use crate::clock;

impl Shares {
    /// The ceilings on a project, the lowest first, or with none on the user: those of the files, and the shared ones.
    pub fn set_on(&self, project: Option<&str>, budget: Option<&Budget>) -> Vec<Standing> {
        let in_files = budget.into_iter().flat_map(|budget| match project {
            Some(_) => budget.own().into_iter().map(|(setter, limit)| (Holder::Project(setter), limit)).collect(),
            None => Vec::from_iter(budget.user.ceiling.map(|_| (Holder::User, budget.user))),
        });
        let mut all: Vec<_> = self.shared.ceilings(project).collect();
        all.extend(in_files.map(|(holder, limit)| Standing::new(holder, limit, project)));
        all.sort_by_key(|ceiling| ceiling.limit.ceiling);
        all.dedup_by_key(|ceiling| ceiling.limit);
        all.into_iter().map(|ceiling| self.counted(ceiling)).collect()
    }

    /// Every ceiling that holds a session of the project with this key. The project's own come first.
    pub fn ceilings(&self, key: &str, budget: &Budget, session: Option<&str>) -> Vec<Standing> {
        let mut all = self.set_on(Some(key), Some(budget));
        let outers = self.by_project.get(key).into_iter().flat_map(|share| &share.within);
        for (key, outer) in outers.filter_map(|key| self.by_project.get_key_value(key)) {
            all.extend(self.set_on(Some(key), outer.budget.as_ref()).into_iter().map(|ceiling| match ceiling.holder {
                Holder::Project(setter) => Standing { holder: Holder::Outer(outer.path.clone(), setter), ..ceiling },
                _ => ceiling,
            }));
        }
        all.extend(self.set_on(None, Some(budget)));
        for (depth, cap) in session.into_iter().flat_map(|name| self.caps.on(key, name)).enumerate() {
            let holder = if depth == 0 { Holder::Session } else { Holder::OuterSession(cap.owner) };
            let limit = Limit { ceiling: Some(cap.amount), ..Limit::default() };
            all.push(self.counted(Standing { cap: Some(cap.clone()), ..Standing::new(holder, limit, None) }));
        }
        all
    }

    /// The user's ceilings, and those of the projects that have been opened since the daemon started.
    pub fn all_ceilings(&self) -> Vec<Standing> {
        let opened = || self.by_project.iter().filter_map(|(key, share)| Some((key, share.budget.as_ref()?)));
        let users = self.set_on(None, opened().next().map(|(_, budget)| budget));
        users.into_iter().chain(opened().flat_map(|(key, budget)| self.set_on(Some(key), Some(budget)))).collect()
    }

    /// With its spend as it is now, nothing reserved, and no pace.
    pub fn counted(&self, mut ceiling: Standing) -> Standing {
        let counts = self.counts(&ceiling).into_iter();
        let sum = match (&ceiling.cap, self.calendar.term(&ceiling)) {
            (Some(cap), _) => cap.spent,
            (_, Some(term)) => {
                counts.flat_map(|count| term.spans().flat_map(|span| count.during(span))).map(|at| at.1).sum()
            }
            _ => counts.map(|count| count.total()).sum(),
        };
        ceiling.set_spend(sum);
        let reset_at = ceiling.project.as_ref().and_then(|project| self.by_project.get(project)?.reset_at);
        ceiling.reset_at = self.shared.rule(ceiling.project.as_deref()).map_or(reset_at, |rule| rule.reset_at);
        ceiling.refusing = ceiling.limit.refuses() && (self.refusals.hold(&ceiling) || ceiling.used() >= Some(1.0));
        ceiling
    }

    /// With what is reserved and the pace, for a reader.
    fn complete(&self, ceiling: &Standing) -> Standing {
        let mut standing = Standing { reserved: self.reserved(ceiling, None, |call| call.expected), ..ceiling.clone() };
        if ceiling.cap.is_none() {
            let now = clock::now().to_zoned_datetime(ceiling.zone.clone().unwrap_or_else(clock::zone));
            let during = |span| self.counts(ceiling).into_iter().flat_map(|count| count.during(&span)).collect();
            standing.set_pace(during, self.calendar.term(ceiling).map(|term| term.present), &now);
        }
        standing
    }
}

impl State {
    /// The spend under each ceiling that can stop work.
    pub fn spends(&self, budget: &Budget, session: Option<&str>) -> Vec<Standing> {
        self.pool.lock().ceilings(self.keys.project(), budget, session)
    }

    /// The project's lowest comes first. If it has none of its own, that is its spend beside the user's ceiling, or none.
    pub fn standings(&self, budget: &Budget, session: Option<&str>) -> Vec<Standing> {
        let (mut all, shares) = (self.spends(budget, session), self.pool.lock());
        if !all.first().is_some_and(|ceiling| matches!(ceiling.holder, Holder::Project(_))) {
            let users = all.iter().find(|ceiling| ceiling.is_users());
            let (limit, zone) = users.map_or((**budget, None), |users| (users.limit, users.zone.clone()));
            let own = Standing::new(Holder::Project(Setter::Command), limit, Some(self.keys.project()));
            all.insert(0, shares.counted(Standing { zone, ..own }));
        }
        all.iter().map(|ceiling| shares.complete(ceiling)).collect()
    }
}

impl Ledgers {
    /// The user's ceilings, with no folder, and then those of the open projects, each with its folder.
    pub fn standings(&self) -> Vec<(String, Standing)> {
        let shares = self.pool.lock();
        let path =
            |it: &Standing| it.project.as_ref().map(|key| shares.by_project[key].path.clone()).unwrap_or_default();
        let mut all: Vec<_> = shares.all_ceilings().iter().map(|it| (path(it), shares.complete(it))).collect();
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all
    }
}
