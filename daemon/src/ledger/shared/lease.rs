//! Leases, which let machines spend under one ceiling without asking for each call.
//!
//! With each exchange a machine states its [`Claim`] and learns the [`Others`]', in one step, so a later claim has seen
//! every earlier one. A call goes if all that the machine has under way or unsent fits both in its claim and beside the
//! others'. Only the call that goes is not yet covered, so a ceiling is passed by at most one call a machine.

use std::time::Duration;

use forge_config::Budget;
use forge_models::Usd;
use jiff::{SignedDuration, Timestamp};
use parking_lot::MappedMutexGuard;
use serde::{Deserialize, Serialize};

use super::Change;
use crate::clock;
use crate::ledger::pool::{Hold, Shares};
use crate::ledger::{Ledger, Ledgers, Standing, State, Sum};
use crate::store::{Key, StoreError};

/// The others honour a claim for 30 seconds.
const HOLDS_FOR: SignedDuration = SignedDuration::from_secs(20);
/// A machine that has made no call for this long claims nothing ahead.
const UNUSED_AFTER: SignedDuration = SignedDuration::from_secs(60);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(10);

#[derive(Serialize)]
pub struct Claim {
    scope: String,
    claim: Usd,
    /// The part that open runs hold, which lasts too long to wait for.
    runs: Usd,
}

/// The sum of the other machines' claims, that of their runs, and how many they are.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct Others {
    claims: Usd,
    pub runs: Usd,
    machines: u32,
}

#[derive(Default)]
pub(super) struct Lease {
    /// The ceilings that calls have been held to, each with its latest call's time.
    ceilings: Vec<(Standing, Timestamp)>,
    /// How much may be under way or unsent.
    granted: Usd,
    /// What that becomes when the exchange that is under way has ended.
    claimed: Usd,
    others: Others,
}

impl Lease {
    pub(super) fn renew(&mut self, others: Others) {
        (self.granted, self.others) = (self.claimed, others);
    }

    pub(super) fn lapse(&mut self) {
        self.others = Others::default();
    }
}

impl Shares {
    pub(in crate::ledger) fn others(&self, ceiling: &Standing) -> Others {
        let lease = self.shared.scope_of(ceiling).and_then(|scope| self.shared.leases.get(&scope));
        lease.map(|lease| lease.others).unwrap_or_default()
    }

    /// The most that this machine has under way or unsent, and the room beside that and the others' claims.
    fn using(&self, ceiling: &Standing, drawn_on: Option<&str>) -> (Usd, Usd) {
        let Others { claims, runs, .. } = self.others(ceiling);
        let held = self.reserved(ceiling, drawn_on, |call| call.worst) - runs;
        let unsent = self.under(ceiling).filter_map(|(key, _)| self.shared.unsent.get(key));
        let unsent = unsent.map(|count| count.total()).sum::<Sum>().counted(ceiling.limit.counts);
        (held + unsent, ceiling.left().unwrap_or_default() - held - claims)
    }
}

impl Ledger {
    /// Whether a call may go without an exchange. It asks for one when half of a lease is used.
    ///
    /// With `is_run`, the one call that needs no claim is not allowed, since a run may be of any size.
    pub(in crate::ledger) fn has_lease(&self, shares: &mut Shares, budget: &Budget, hold: &Hold, is_run: bool) -> bool {
        let Some(link) = shares.shared.link().filter(|link| !link.is_down()) else { return true };
        let now = clock::now();
        let is_fresh = link.has_tried && link.heard_at.is_some_and(|at| now.duration_since(at).abs() < HOLDS_FOR);
        let (mut may_go, mut is_low) = (true, false);
        for ceiling in shares.ceilings(&hold.project, budget, None) {
            let binds = ceiling.limit.refuses() && ceiling.applies_to(hold);
            let Some(scope) = shares.shared.scope_of(&ceiling).filter(|_| binds) else { continue };
            let (using, room) = shares.using(&ceiling, hold.run.as_deref());
            // Where runs and spend leave nothing, there is nothing to wait for: it will be refused.
            let is_full = ceiling.left() <= Some(shares.reserved(&ceiling, hold.run.as_deref(), |_| Usd::ZERO));
            let lease = shares.shared.leases.entry(scope).or_default();
            let is_covered = room > Usd::ZERO && using <= lease.granted && (!is_run || lease.granted > using);
            may_go &= is_fresh && (is_covered || is_full);
            is_low |= is_run || using + hold.worst >= lease.granted.times(0.5);
            lease.ceilings.retain(|(held, _)| (held.limit, &held.zone) != (ceiling.limit, &ceiling.zone));
            lease.ceilings.push((ceiling, now));
        }
        if is_low || !may_go {
            self.ask(shares);
        }
        may_go
    }

    /// As [`Self::lock_to_change`], once the machine has a lease for a run. It blocks.
    pub fn lock_to_admit(&self, budget: &Budget) -> Result<MappedMutexGuard<'_, State>, StoreError> {
        loop {
            let state = self.lock_to_change()?;
            if self.has_lease(&mut self.pool.lock(), budget, &state.run_hold(Usd::ZERO, ""), true) {
                return Ok(state);
            }
            drop(state);
            std::thread::sleep(LOOK_AGAIN_AFTER);
        }
    }
}

impl Ledgers {
    /// The claims for an exchange that sends these changes. What they give up is given up at once.
    ///
    /// Each is what is under way, and half of an even share of the room that nobody has claimed.
    pub fn claims(&self, sending: &[(String, Key, Change)], is_last: bool) -> Vec<Claim> {
        let (mut shares, now, mut claims) = (self.pool.lock(), clock::now(), Vec::new());
        for scope in shares.shared.leases.keys().cloned().collect::<Vec<_>>() {
            let mut ceilings = std::mem::take(&mut shares.shared.leases.entry(scope.clone()).or_default().ceilings);
            let (mut kept, mut runs, mut sent, mut ahead) = (Usd::ZERO, Usd::ZERO, None::<Usd>, None::<Usd>);
            ceilings.retain(|(ceiling, used)| {
                let ceiling = shares.counted(ceiling.clone());
                let keys: Vec<_> = shares.under(&ceiling).map(|(key, _)| key).collect();
                let its = sending.iter().filter(|(key, ..)| keys.contains(&key)).flat_map(|(.., it)| it.counted());
                let its = its.map(|(_, sum)| sum).sum::<Sum>().counted(ceiling.limit.counts);
                let ((using, room), others) = (shares.using(&ceiling, None), shares.others(&ceiling));
                (kept, sent) = (kept.max(using - its), Some(sent.map_or(its, |least| least.min(its))));
                runs = runs.max(shares.reserved(&ceiling, None, |_| Usd::ZERO) - others.runs);
                let is_used = !is_last && now.duration_since(*used).abs() < UNUSED_AFTER;
                if is_used {
                    let parts = 2 * (i64::from(others.machines) + 1);
                    let share = Usd::from_nanos(room.nanos().max(0).saturating_add(parts - 1) / parts);
                    ahead = Some(ahead.map_or(share, |least| least.min(share)));
                }
                is_used || using > its
            });
            let (claim, lease) =
                (kept + ahead.unwrap_or_default(), shares.shared.leases.entry(scope.clone()).or_default());
            (lease.ceilings, lease.claimed) = (ceilings, claim);
            lease.granted = lease.granted.min(sent.unwrap_or_default() + claim);
            claims.extend((claim > Usd::ZERO).then_some(Claim { scope, claim, runs }));
        }
        claims
    }
}
