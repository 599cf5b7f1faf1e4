//! The ceilings on launches, from `run --budget`. A launch stays under the [`Cap`] of each launch around it, whatever its
//! session or project.

use forge_models::Usd;
use jiff::{SignedDuration, Timestamp};
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};

use super::{Entry, Launch, Sum};
use crate::store::{Batch, Key};

/// An agent may outlive its launcher, so a cap goes only once it has also been idle for this long.
const IDLE_FOR: SignedDuration = SignedDuration::from_hours(24);

/// A project's key, and a session's name there. A name that Forge made is unique, and has no key: it holds in any project.
pub type Member = (String, String);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cap {
    pub amount: Usd,
    pub spent: Sum,
    /// The process that asked for it. While that lives, no other launch lifts it.
    pub owner: u32,
    pub members: Vec<Member>,
    /// It may share its session with a launch that goes on, so it ends with its owner.
    pub is_nested: bool,
    pub used_at: Timestamp,
}

/// The outermost first.
#[derive(Default, Serialize, Deserialize)]
pub struct Caps(pub Vec<Cap>);

impl Cap {
    pub fn holds(&self, project: &str, session: &str) -> bool {
        self.members.iter().any(|(key, name)| (key.is_empty() || key == project) && name == session)
    }

    pub fn has_owner(&self) -> bool {
        Pid::from_raw(self.owner.try_into().unwrap_or(0)).is_some_and(|pid| test_kill_process(pid).is_ok())
    }
}

impl Caps {
    pub fn key() -> Key {
        Key::new("caps")
    }

    /// The innermost first.
    pub fn on(&self, project: &str, session: &str) -> impl Iterator<Item = &Cap> {
        self.0.iter().rev().filter(move |cap| cap.holds(project, session) && (!cap.is_nested || cap.has_owner()))
    }

    pub fn post(&mut self, batch: &mut Batch, project: &str, call: &Entry) {
        let mut is_capped = false;
        for cap in self.0.iter_mut().filter(|cap| cap.holds(project, &call.label.session)) {
            (cap.spent, cap.used_at, is_capped) = (cap.spent + call.against_ceilings(), call.at, true);
        }
        if is_capped {
            batch.put(Self::key(), self);
        }
    }

    /// A process that launches again, as for a retry, goes on under the cap that it had.
    pub fn launch(&mut self, batch: &mut Batch, member: Member, launch: &Launch, now: Timestamp) {
        self.0.retain_mut(|cap| {
            let is_around = launch.outer_pids.contains(&cap.owner);
            if is_around && !cap.members.contains(&member) {
                cap.members.push(member.clone());
            }
            is_around || cap.has_owner() || {
                cap.members.retain(|other| *other != member);
                !cap.members.is_empty() && now.duration_since(cap.used_at) < IDLE_FOR
            }
        });
        let is_nested = !launch.outer_pids.is_empty() || self.0.iter().any(|cap| cap.members.contains(&member));
        let own = self.0.iter_mut().find(|cap| cap.owner == launch.pid && cap.members.contains(&member));
        match (launch.cap, own) {
            (Some(amount), Some(own)) => own.amount = amount,
            (Some(amount), None) => {
                let (spent, owner, members) = (Sum::default(), launch.pid, vec![member]);
                self.0.push(Cap { amount, spent, owner, members, is_nested, used_at: now });
            }
            (None, _) => {}
        }
        batch.put(Self::key(), self);
    }
}
