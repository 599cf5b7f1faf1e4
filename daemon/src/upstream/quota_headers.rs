//! Reading a [`QuotaReport`] from a call's headers, which neither provider documents.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use forge_wire::Document;
use http::{HeaderMap, Response};
use jiff::Timestamp;
use serde_json::Value;

use super::quota::{length_in, short_name};
use super::{Plan, QuotaReport, WindowReport};

const CLAUDE: &str = "anthropic-ratelimit-unified-";
const CHATGPT: &str = "x-codex-";
const MAX_WINDOWS: usize = 8;

/// Those whose names have this beginning.
#[derive(Clone, Copy)]
struct Headers<'a>(&'a HeaderMap, &'a str);

impl<'a> Headers<'a> {
    fn text(self, name: &str) -> Option<&'a str> {
        self.0.get(format!("{}{name}", self.1))?.to_str().ok().map(str::trim)
    }

    fn is(self, name: &str, word: &str) -> bool {
        self.text(name).is_some_and(|text| text.eq_ignore_ascii_case(word))
    }

    fn number(self, name: &str) -> Option<f64> {
        self.text(name)?.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
    }

    fn time(self, name: &str) -> Option<Timestamp> {
        Timestamp::from_second(self.number(name).filter(|seconds| *seconds > 0.0)? as i64).ok()
    }
}

fn token(request: &HeaderMap) -> Option<&str> {
    Headers(request, "").text("authorization")?.strip_prefix("Bearer ")
}

/// A few bits of the token's digest, by which its next call is known before it is answered.
pub fn login_mark(request: &HeaderMap) -> Option<String> {
    token(request).map(|token| format!("{:.10}", blake3::hash(token.as_bytes()).to_hex()))
}

impl QuotaReport {
    /// `body` is the request's, decoded.
    pub fn read<B>(request: &HeaderMap, body: &[u8], response: &Response<B>) -> Option<Self> {
        let claude = of_claude(request, body, response.headers());
        // An error says nothing by its silence.
        let claude = claude.filter(|report| !report.silent || response.status().is_success());
        claude.or_else(|| of_chatgpt(request, response.headers()))
    }
}

fn of_claude(request: &HeaderMap, body: &[u8], response: &HeaderMap) -> Option<QuotaReport> {
    let said = Headers(response, CLAUDE);
    let names = response.keys().filter_map(|name| name.as_str().strip_prefix(CLAUDE)?.strip_suffix("-utilization"));
    let window = |name: &str| {
        let least = if said.is(&format!("{name}-status"), "rejected") { 1.0 } else { 0.0 };
        let used = said.number(&format!("{name}-utilization"))?.max(least);
        WindowReport::named(name, used, said.time(&format!("{name}-reset")))
    };
    let windows: Vec<_> = names.filter(|name| length_in(name).is_some()).filter_map(window).take(MAX_WINDOWS).collect();
    let binding = said.text("representative-claim").map(short_name);
    let is_spent =
        said.is("status", "rejected") || windows.iter().any(|it| said.is(&format!("{}-status", it.name), "rejected"));
    let overage = said.is("overage-in-use", "true")
        || said.is("representative-claim", "overage")
        || is_spent && said.text("overage-status").is_some_and(|status| status.starts_with("allowed"));
    let silent = windows.is_empty() && !overage && binding.as_deref().and_then(length_in).is_none();
    if silent && !token(request)?.starts_with("sk-ant-oat") {
        return None;
    }
    let organisation = Headers(response, "").text("anthropic-organization-id").unwrap_or_default();
    let mut account = organisation.to_owned() + &claude_seat(body).unwrap_or_default();
    if silent && account.is_empty() {
        account = login_mark(request)?;
    }
    Some(QuotaReport { windows, binding, overage, silent, ..QuotaReport::of(Plan::Claude, &account) })
}

/// Claude Code names the account in `metadata.user_id`: as JSON, or in older releases between underscores.
fn claude_seat(body: &[u8]) -> Option<String> {
    let body = Document::parse(body).ok()?;
    let user = body.root().get("metadata")?.str("user_id")?;
    match Document::parse(user.as_bytes()) {
        Ok(user) => user.root().str("account_uuid").map(Into::into),
        Err(_) => user.split_once("_account_")?.1.split('_').next().map(Into::into),
    }
}

fn of_chatgpt(request: &HeaderMap, response: &HeaderMap) -> Option<QuotaReport> {
    let said = Headers(response, CHATGPT);
    let own_limit = said.text("active-limit").and_then(|limit| limit.strip_prefix("codex_"));
    let own_limit = own_limit.map(|id| said.text(&format!("{}-limit-name", id.replace('_', "-"))).unwrap_or(id));
    let window = |rank: &str| {
        let (used, minutes) =
            (said.number(&format!("{rank}-used-percent"))?, said.number(&format!("{rank}-window-minutes")));
        WindowReport::lasting(
            minutes.unwrap_or(0.0) as u32,
            own_limit,
            used / 100.0,
            said.time(&format!("{rank}-reset-at")),
        )
    };
    let windows: Vec<_> = ["primary", "secondary"].into_iter().filter_map(window).collect();
    let has_credits = said.is("credits-has-credits", "true") || said.is("credits-unlimited", "true");
    let overage = has_credits && (windows.is_empty() || windows.iter().any(|window| window.used_share >= 1.0));
    let workspace = Headers(request, "").text("chatgpt-account-id").unwrap_or_default();
    let account = || workspace.to_owned() + &chatgpt_seat(request).unwrap_or_default();
    (overage || !windows.is_empty()).then(|| QuotaReport {
        windows,
        overage,
        ..QuotaReport::of(Plan::ChatGpt, &account())
    })
}

/// The seats of a workspace share its account id, and each one's token names its user.
fn chatgpt_seat(request: &HeaderMap) -> Option<String> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token(request)?.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    claims["https://api.openai.com/auth"]["chatgpt_user_id"].as_str().or(claims["sub"].as_str()).map(Into::into)
}
