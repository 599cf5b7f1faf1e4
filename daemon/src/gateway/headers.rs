//! What the gateway reads from headers, and which of them it passes on.

use forge_context::{Abilities, Agent, CLAUDE_CODE_WINDOW, Login};
use forge_models::Usd;
use forge_wire::Document;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;

use crate::calls::{Call, Hints};
use crate::ledger::Origin;
use crate::upstream::login_mark;

const OWN_PREFIX: &str = "x-forge-";
const TIME: &str = "x-forge-time";
/// For an agent that sends no id of its own, from Forge's extension.
const SESSION: &str = "x-forge-agent-session";
const WARMS_ITSELF: &str = "x-forge-warms-itself";
const PURPOSE: &str = "x-forge-purpose";
/// The agent knows the model to be local and free.
const LOCAL: &str = "x-forge-local";
const BETA: &str = "anthropic-beta";
/// Headers about one connection, which a proxy must not pass on.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "expect",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];
/// The classes that Claude Code gives the requests of its conversations.
const WORK: [&str; 4] = ["main", "subagent", "workflow", "compaction"];
/// How the names that agents give themselves begin.
const AGENTS: [&str; 4] = ["claude", "codex", "opencode", "gemini"];
/// The longest id that is taken from a header.
const MAX_ID_BYTES: usize = 128;

/// What an agent's headers say about a call.
pub fn read_call(headers: &HeaderMap) -> Call {
    let id = |name| text(headers, name).filter(|id| !id.is_empty() && id.len() <= MAX_ID_BYTES);
    let (session, subagent) = if let Some(session) = id("x-claude-code-session-id") {
        (Some(session), id("x-claude-code-agent-id"))
    } else if let Some(parent) = id("x-parent-session-id") {
        (Some(parent), id("x-session-id"))
    } else if let Some(session) = id("session-id").or(id("session_id")) {
        (Some(session), id("thread-id").filter(|&thread| thread != session))
    } else {
        (id("x-session-id").or(id(SESSION)), None)
    };
    let says_compact = |name| text(headers, name).is_some_and(|class| class.contains("compact"));
    let codex_turn = headers.get("x-codex-turn-metadata").and_then(|json| Document::parse(json.as_bytes()).ok());
    let of_turn = |key| Some(codex_turn.as_ref()?.root().str(key)?.into_owned()).filter(|id| id.len() <= MAX_ID_BYTES);
    let codex_compacts = of_turn("request_kind").is_some_and(|kind| kind.contains("compact"));
    let is_subscription = headers.contains_key("chatgpt-account-id")
        || text(headers, "authorization").is_some_and(|value| value.starts_with("Bearer sk-ant-oat"));
    let bearer = || text(headers, "authorization")?.strip_prefix("Bearer ").filter(|key| key.starts_with("sk-"));
    let is_codex = text(headers, "originator").is_some_and(|agent| agent.starts_with("codex"));
    let has_beta = |name| list(headers, BETA).any(|beta| beta.starts_with(name));
    let names = || ["originator", "user-agent"].into_iter().filter_map(|name| text(headers, name));
    let is_named = |start: &str| names().any(|name| name.to_ascii_lowercase().starts_with(start));
    let agent = (AGENTS.into_iter().find(|agent| is_named(agent)))
        .or(headers.contains_key("x-claude-code-session-id").then_some("claude"));
    let kind = Agent::named(agent.unwrap_or_default());
    // Another kind of token may belong to a plan that counts requests.
    let login = match text(headers, "x-api-key").or_else(bearer) {
        _ if is_subscription => Login::Subscription,
        Some(key) if !key.starts_with("sk-ant-oat") => Login::Key,
        _ => Login::Unknown,
    };
    let compacts_at = (kind == Agent::ClaudeCode && has_beta("context-1m-")).then(|| kind.limit(CLAUDE_CODE_WINDOW));
    let says_compact = ["x-claude-code-request-class", "x-openai-subagent", PURPOSE].into_iter().any(says_compact);
    let hints = Hints {
        time: recorded_time(headers),
        aside: text(headers, "x-claude-code-request-class").is_some_and(|class| !WORK.contains(&class)),
        abilities: Some(Abilities { agent: kind, login, compacts_at, ..Abilities::default() }),
        subagent: subagent.map(str::to_owned),
        subagent_kind: id("x-claude-code-agent-type").or(id("x-openai-subagent")).map(str::to_owned),
        prompt: id("x-claude-code-prompt-id").map(str::to_owned).or_else(|| of_turn("turn_id")),
        compaction: says_compact || codex_compacts,
        local: headers.contains_key(LOCAL),
        warms_itself: headers.contains_key(WARMS_ITSELF),
        // Codex does not list its MCP tools in a request.
        recall_tool: is_codex,
        ..Hints::default()
    };
    let (agent, login) = (agent.map(Into::into), login_mark(headers));
    let origin = Origin { agent, login, subscription: is_subscription, ..Origin::default() };
    Call { origin, hints, agent_session: session.map(str::to_owned), ..Call::default() }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

fn list<'a>(headers: &'a HeaderMap, name: &str) -> impl Iterator<Item = &'a str> {
    headers.get_all(name).iter().filter_map(|value| value.to_str().ok()).flat_map(|all| all.split(',')).map(str::trim)
}

pub fn wants_websocket(headers: &HeaderMap) -> bool {
    list(headers, "upgrade").any(|protocol| protocol.eq_ignore_ascii_case("websocket"))
}

/// The time that a recording gives its request, in Unix seconds.
fn recorded_time(headers: &HeaderMap) -> Option<Timestamp> {
    let seconds: f64 = text(headers, TIME)?.parse().ok().filter(|seconds: &f64| seconds.is_finite())?;
    Timestamp::from_millisecond((seconds * 1000.0) as i64).ok()
}

/// What a LiteLLM proxy charges for a response. It says 0 if it does not know, and a stream's head comes too early.
pub fn stated_cost(headers: &HeaderMap) -> Option<Usd> {
    let is_stream = text(headers, "content-type").is_some_and(|kind| kind.contains("event-stream"));
    text(headers, "x-litellm-response-cost")?.parse().ok().filter(|cost| *cost > Usd::ZERO && !is_stream)
}

/// Removes what is meant for this hop alone, in either direction.
pub fn strip_hop(headers: &mut HeaderMap) {
    let named = list(headers, "connection").filter_map(|name| HeaderName::try_from(name).ok());
    let own = headers.keys().filter(|name| name.as_str().starts_with(OWN_PREFIX)).cloned();
    for name in named.chain(own).collect::<Vec<_>>() {
        headers.remove(name);
    }
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
    headers.remove(header::HOST);
}

/// Adds a beta after those that the client asked for.
pub fn add_beta(headers: &mut HeaderMap, beta: &str) {
    if list(headers, BETA).all(|asked| asked != beta) {
        let all: Vec<_> = list(headers, BETA).filter(|asked| !asked.is_empty()).chain([beta]).collect();
        if let Ok(value) = HeaderValue::try_from(all.join(",")) {
            headers.insert(BETA, value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &'static str)]) -> HeaderMap {
        pairs.iter().map(|&(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))).collect()
    }

    #[test]
    fn each_agents_sub_agents_are_told_from_its_main_conversation() {
        let ids = |pairs| {
            let call = read_call(&headers(pairs));
            (call.agent_session.unwrap(), call.hints.subagent)
        };
        let (main, sub) = (("s".to_owned(), None), ("s".to_owned(), Some("a".to_owned())));
        assert_eq!(ids(&[("x-claude-code-session-id", "s")]), main);
        assert_eq!(ids(&[("x-claude-code-session-id", "s"), ("x-claude-code-agent-id", "a")]), sub);
        assert_eq!(ids(&[("session-id", "s"), ("thread-id", "s")]), main);
        assert_eq!(ids(&[("session-id", "s"), ("thread-id", "a")]), sub);
        assert_eq!(ids(&[("x-session-id", "s")]), main);
        assert_eq!(ids(&[("x-session-id", "a"), ("x-parent-session-id", "s")]), sub);
    }

    #[test]
    fn a_beta_is_added_once_after_the_clients() {
        let mut all = headers(&[("anthropic-beta", "a, b"), ("anthropic-beta", "c")]);
        add_beta(&mut all, "b");
        assert_eq!(all.get_all(BETA).iter().count(), 2);
        add_beta(&mut all, "d");
        assert_eq!(all, headers(&[("anthropic-beta", "a,b,c,d")]));
    }
}
