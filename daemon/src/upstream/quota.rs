//! What a provider says of who pays for a login's calls: a [`QuotaReport`], from whichever way in heard it.

use forge_models::Vendor;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

const MAX_NAME_BYTES: usize = 48;
/// A larger share is no share.
const MAX_SHARE: f64 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Plan {
    Claude,
    ChatGpt,
}

#[derive(Clone, Debug, PartialEq)]
pub struct QuotaReport {
    /// The plan's name, and a digest of the login's account if that is known.
    pub subscription: String,
    pub windows: Vec<WindowReport>,
    /// The name of the window that limits the subscription now.
    pub binding: Option<String>,
    /// This call is beyond the plan, and billed.
    pub overage: bool,
    /// Nothing shows that the login has a plan. Unless something has before, it pays per token.
    pub silent: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WindowReport {
    /// Its length, as `5h`. One that limits only some models says which, as `7d_opus`.
    pub name: String,
    pub length: Option<SignedDuration>,
    pub used_share: f64,
    pub resets_at: Option<Timestamp>,
}

impl Plan {
    pub fn of(vendor: Vendor) -> Option<Self> {
        match vendor {
            Vendor::Anthropic => Some(Self::Claude),
            Vendor::OpenAi => Some(Self::ChatGpt),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "Claude",
            Self::ChatGpt => "ChatGPT",
        }
    }
}

impl QuotaReport {
    /// With no windows yet. `account` tells one login from another, and is empty if it is not known.
    pub fn of(plan: Plan, account: &str) -> Self {
        let subscription = match account {
            "" => plan.name().to_owned(),
            account => format!("{} {:.6}", plan.name(), blake3::hash(account.as_bytes()).to_hex()),
        };
        Self { subscription, windows: Vec::new(), binding: None, overage: false, silent: false }
    }

    pub fn plan(&self) -> Plan {
        if self.subscription.starts_with(Plan::Claude.name()) { Plan::Claude } else { Plan::ChatGpt }
    }
}

impl WindowReport {
    /// As Claude names them. `None` if that is no window.
    pub fn named(name: impl AsRef<str>, used_share: f64, resets_at: Option<Timestamp>) -> Option<Self> {
        let name = short_name(name.as_ref());
        let is_sound = name.len() <= MAX_NAME_BYTES && (0.0..=MAX_SHARE).contains(&used_share);
        is_sound.then(|| Self { length: length_in(&name), name, used_share, resets_at })
    }

    /// As ChatGPT gives them, with the name of a model's own limit. A plan that lacks a window reports it as empty.
    pub fn lasting(
        minutes: u32,
        own_limit: Option<&str>,
        used_share: f64,
        resets_at: Option<Timestamp>,
    ) -> Option<Self> {
        let length = match minutes {
            0 if used_share == 0.0 => return None,
            0 => "usage".to_owned(),
            _ if minutes.is_multiple_of(1440) => format!("{}d", minutes / 1440),
            _ if minutes.is_multiple_of(60) => format!("{}h", minutes / 60),
            _ => format!("{minutes}m"),
        };
        Self::named(own_limit.map_or(length.clone(), |limit| format!("{length}_{limit:.32}")), used_share, resets_at)
    }

    /// What its name says of the models that it limits. `None` for a window of the whole plan.
    pub fn own_limit(&self) -> Option<&str> {
        self.name.split_once('_').map(|(_, limit)| limit)
    }
}

pub(super) fn short_name(name: &str) -> String {
    name.replace("five_hour", "5h").replace("seven_day", "7d")
}

pub(super) fn length_in(name: &str) -> Option<SignedDuration> {
    let (count, unit) = name.split_at(name.find(|c: char| !c.is_ascii_digit())?);
    let minutes = [('m', 1), ('h', 60), ('d', 1440)].into_iter().find(|(letter, _)| unit.starts_with(*letter))?.1;
    Some(SignedDuration::from_mins(i64::from(count.parse::<u32>().ok()?) * minutes))
}
