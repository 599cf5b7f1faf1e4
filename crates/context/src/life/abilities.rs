//! What an agent, its endpoint and its way in can do. The way in says it once, as [`Abilities`].

use forge_models::{Model, Tokens, Vendor};
use serde::{Deserialize, Serialize};

/// An agent compacts this far below its window, or at five sixths of a small one.
const HEADROOM: u64 = 33_000;
/// Claude Code's default window: from Claude 4.7 on or with `[1m]`, and otherwise.
pub const CLAUDE_CODE_WINDOW: Tokens = Tokens(400_000);
const CLAUDE_CODE_SMALL_WINDOW: Tokens = Tokens(200_000);
/// Codex's: on the sol and terra models from GPT-6.1 on, and otherwise.
const CODEX_LARGE_WINDOW: Tokens = Tokens(500_000);
const CODEX_WINDOW: Tokens = Tokens(272_000);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Abilities {
    pub agent: Agent,
    pub login: Login,
    /// The prompt at which the agent compacts without Forge, where it has told or the user has set it.
    pub compacts_at: Option<Tokens>,
    pub steering: Steering,
    /// Its request for a summary cannot read the conversation's cache.
    pub summarises_apart: bool,
    /// The way in can repeat the last request with no output.
    pub keeps_warm: bool,
    /// It can ask for another cache lifetime, and the user has set none.
    pub sets_lifetime: bool,
    pub subagent: bool,
}

/// The agents whose own compaction is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Agent {
    ClaudeCode,
    Codex,
    #[default]
    Other,
}

/// How a call is paid for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Login {
    /// By the token, so that Forge may lengthen the cache's lifetime and keep it warm.
    Key,
    /// By a plan. The agent's lifetime stays, and Forge sends no request of its own.
    Subscription,
    #[default]
    Unknown,
}

/// How the moment of the agent's compaction can be chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Steering {
    /// It cannot, or the user has a setting of their own.
    #[default]
    Own,
    /// It asks before its calls.
    Asks,
    /// It also compacts when it is told to in a pause.
    Obeys,
    /// It was given sizes when it started, of which this is the least.
    Threshold(Tokens),
}

impl Steering {
    /// Whether each moment is weighed as it comes.
    pub(super) fn is_live(self) -> bool {
        matches!(self, Self::Asks | Self::Obeys)
    }
}

impl Agent {
    /// The prompt at which it compacts, if it takes this for its window.
    pub fn limit(self, window: Tokens) -> Tokens {
        if self == Self::Codex { window.times(0.9) } else { window - Tokens(HEADROOM.min(window.0 / 6)) }
    }

    /// By the name of its program or of its transcripts.
    pub fn named(name: &str) -> Self {
        match name {
            "claude" | "claude-code" => Self::ClaudeCode,
            "codex" => Self::Codex,
            _ => Self::Other,
        }
    }
}

impl Abilities {
    /// The prompt at which the agent compacts without Forge.
    pub fn limit(&self, model: &Model) -> Tokens {
        let is_large = match self.agent {
            Agent::Codex => model.version >= Some((6, 1)) && matches!(model.family, Some("sol" | "terra")),
            _ => model.vendor == Vendor::Anthropic && model.version >= Some((4, 7)) || model.id.ends_with("[1m]"),
        };
        let default = match (self.agent, is_large) {
            (Agent::ClaudeCode, true) => CLAUDE_CODE_WINDOW,
            (Agent::ClaudeCode, false) => CLAUDE_CODE_SMALL_WINDOW,
            (Agent::Codex, true) => CODEX_LARGE_WINDOW,
            (Agent::Codex, false) => CODEX_WINDOW,
            (Agent::Other, _) => model.window_or_assumed(),
        };
        let most = self.agent.limit(model.window.unwrap_or(Tokens(u64::MAX)));
        self.compacts_at.unwrap_or(self.agent.limit(default)).min(most)
    }
}
