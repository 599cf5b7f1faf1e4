//! What a provider's headers say of a subscription's quota: a [`QuotaReport`].

use http::HeaderMap;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

const CLAUDE: &str = "anthropic-ratelimit-unified";
const MAX_WINDOWS: usize = 8;
const MAX_NAME_BYTES: usize = 32;
/// A larger share is no share.
const MAX_SHARE: f64 = 10.0;

#[derive(Debug, PartialEq)]
pub struct QuotaReport {
    /// `Claude` or `ChatGPT`, and a digest of the account if the headers name one.
    pub subscription: String,
    pub windows: Vec<WindowReport>,
    /// The name of the window that limits the subscription now.
    pub binding: Option<String>,
    /// The plan is used up, and this call is billed.
    pub overage: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WindowReport {
    pub name: String,
    pub length: Option<SignedDuration>,
    pub used_share: f64,
    pub resets_at: Option<Timestamp>,
}

struct Headers<'a>(&'a HeaderMap);

impl Headers<'_> {
    fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.to_str().ok().map(str::trim)
    }

    fn is(&self, name: &str, word: &str) -> bool {
        self.text(name).is_some_and(|text| text.eq_ignore_ascii_case(word))
    }

    fn number(&self, name: &str) -> Option<f64> {
        self.text(name)?.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
    }

    fn time(&self, name: &str) -> Option<Timestamp> {
        Timestamp::from_second(self.number(name).filter(|seconds| *seconds > 0.0)? as i64).ok()
    }

    fn subscription(&self, provider: &str, account: &str) -> String {
        let digest = self.text(account).map(|id| format!(" {:.6}", blake3::hash(id.as_bytes()).to_hex()));
        format!("{provider}{}", digest.unwrap_or_default())
    }
}

impl QuotaReport {
    pub fn read(request: &HeaderMap, response: &HeaderMap) -> Option<Self> {
        let (request, response) = (Headers(request), Headers(response));
        Self::of_claude(&response).or_else(|| Self::of_chatgpt(&request, &response))
    }

    fn of_claude(response: &Headers<'_>) -> Option<Self> {
        let names = response
            .0
            .keys()
            .filter_map(|header| header.as_str().strip_prefix(CLAUDE)?.strip_prefix('-')?.strip_suffix("-utilization"));
        let window = |name: &str| {
            let used = response.number(&format!("{CLAUDE}-{name}-utilization")).filter(|used| *used <= MAX_SHARE)?;
            let is_spent = response.is(&format!("{CLAUDE}-{name}-status"), "rejected");
            Some(WindowReport {
                name: name.to_owned(),
                length: length_in(name),
                used_share: if is_spent { used.max(1.0) } else { used },
                resets_at: response.time(&format!("{CLAUDE}-{name}-reset")),
            })
        };
        let names = names.filter(|name| *name != "overage" && name.len() <= MAX_NAME_BYTES);
        let windows: Vec<_> = names.filter_map(window).take(MAX_WINDOWS).collect();
        if windows.is_empty() {
            return None;
        }
        let claim = response.text(&format!("{CLAUDE}-representative-claim"));
        Some(Self {
            subscription: response.subscription("Claude", "anthropic-organization-id"),
            windows,
            binding: claim.map(|claim| claim.replace("five_hour", "5h").replace("seven_day", "7d")),
            overage: response.is(&format!("{CLAUDE}-overage-in-use"), "true"),
        })
    }

    fn of_chatgpt(request: &Headers<'_>, response: &Headers<'_>) -> Option<Self> {
        let window = |(rank, used): (&str, &str)| {
            let used_share = Some(response.number(used)? / 100.0).filter(|used| *used <= MAX_SHARE)?;
            let minutes = response.number(&format!("x-codex-{rank}-window-minutes")).map(|minutes| minutes as u32);
            let name = match minutes {
                // A plan with one window reports the other as empty.
                Some(0) if used_share == 0.0 => return None,
                None | Some(0) => rank.to_owned(),
                Some(minutes) if minutes % 1440 == 0 => format!("{}d", minutes / 1440),
                Some(minutes) if minutes % 60 == 0 => format!("{}h", minutes / 60),
                Some(minutes) => format!("{minutes}m"),
            };
            let resets_at = response.time(&format!("x-codex-{rank}-reset-at"));
            Some(WindowReport { length: length_in(&name), name, used_share, resets_at })
        };
        let ranks = [("primary", "x-codex-primary-used-percent"), ("secondary", "x-codex-secondary-used-percent")];
        let windows: Vec<_> = ranks.into_iter().filter_map(window).collect();
        let is_spent = windows.iter().any(|window| window.used_share >= 1.0);
        (!windows.is_empty()).then(|| Self {
            subscription: request.subscription("ChatGPT", "chatgpt-account-id"),
            windows,
            binding: None,
            overage: is_spent && response.is("x-codex-credits-has-credits", "true"),
        })
    }
}

impl WindowReport {
    /// As an agent tells of it. `None` if that is no window.
    pub fn named(name: String, used_share: f64, resets_at: Option<Timestamp>) -> Option<Self> {
        let is_sound = name.len() <= MAX_NAME_BYTES && (0.0..=MAX_SHARE).contains(&used_share);
        is_sound.then(|| Self { length: length_in(&name), name, used_share, resets_at })
    }
}

/// Of a window that is named as `5h` or `7d_opus` are.
fn length_in(name: &str) -> Option<SignedDuration> {
    let (count, unit) = name.split_at(name.find(|c: char| !c.is_ascii_digit())?);
    let minutes = [('m', 1), ('h', 60), ('d', 1440)].into_iter().find(|(letter, _)| unit.starts_with(*letter))?.1;
    Some(SignedDuration::from_mins(i64::from(count.parse::<u32>().ok()?) * minutes))
}
