//! The record of one call. The ledger, `explain`, `inspect` and the session's figures all read this.

use forge_context::inspect::Miss;
use forge_context::{Abilities, Fetched, Levers, Purpose, Reference, Technique};
use forge_models::{Tokens, Usd};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::ledger::{Charge, Origin};
use crate::upstream::{Endpoint, Suspect};

/// One attempt at a request, filled in as it goes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Call {
    // What the way in knows.
    pub lane: Lane,
    pub endpoint: Endpoint,
    pub origin: Origin,
    pub hints: Hints,

    // Set as it begins.
    pub id: String,
    /// The project's key.
    pub project: String,
    /// The agent's own id for its session.
    pub agent_session: Option<String>,
    /// When the request is sent, as far as the provider's cache is concerned.
    pub time: Timestamp,
    /// The edits that earlier attempts at this request were refused with, in order.
    pub suspects: Vec<Suspect>,

    // What was decided.
    /// Empty if it is not known.
    pub model: String,
    /// It continues the session's own conversation, and is no title, summary or sub-agent's call.
    pub is_main: bool,
    /// `None` if the request could not be read.
    pub conversation: Option<String>,
    pub changes: Vec<Change>,
    pub reasons: Vec<String>,
    pub masked_results: u64,
    pub removed_tokens: Tokens,
    pub has_new_masks: bool,

    // How it ended.
    pub outcome: CallStatus,
    pub status: Option<u16>,
    /// Its usage includes what the provider billed beside the reply.
    pub charge: Option<Charge>,
    /// Until it is booked, a forecast.
    #[serde(rename = "net_saved")]
    pub saved: Option<Usd>,
    #[serde(rename = "net_saved_by")]
    pub saved_by: Levers,
    #[serde(rename = "conversation_net_saved")]
    pub conversation_saved: Option<Usd>,
    /// The reply asks for a tool, so the agent's turn goes on.
    pub calls_tool: bool,
    /// How long the provider is taken to keep its prompt.
    pub cached_for: Option<SignedDuration>,
    /// It goes on from an earlier call, whose prompt it could read from the cache.
    pub goes_on: bool,
    pub miss: Option<Miss>,
}

/// How a call reaches the provider.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lane {
    /// A harness sends it, and may report back.
    Harness,
    #[default]
    Gateway,
    /// The gateway sends it as it came.
    Observed,
    /// Forge makes it on its own account.
    Own,
    /// The agent sends it, and its plugin reports it.
    Plugin,
    /// The agent sent it, and its transcript tells of it.
    Transcript,
}

/// What the caller says of its request, or its headers do.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hints {
    /// For a request that names no model.
    pub model: Option<String>,
    /// The time that a recording gives the request.
    pub time: Option<Timestamp>,
    /// It asks for a summary to replace the history.
    pub compaction: bool,
    /// The provider is known to cache nothing.
    pub uncached: bool,
    /// The agent has a recall tool that its request does not list.
    pub recall_tool: bool,
    /// The id of the sub-agent that is calling.
    pub subagent: Option<String>,
    /// Such as `Explore`.
    pub subagent_kind: Option<String>,
    /// The agent's id for the user's prompt that this call works on.
    pub prompt: Option<String>,
    /// It is neither the agent's work nor its summary.
    pub aside: bool,
    /// With none, the call is no part of an agent's life.
    #[serde(skip)]
    pub abilities: Option<Abilities>,
    /// The results that it is the first to carry, as a plugin tells of them.
    #[serde(skip)]
    pub fetched: Vec<Fetched>,
    /// The agent keeps its own cache warm.
    pub warms_itself: bool,
    /// The agent knows the model to be local and free.
    pub local: bool,
    /// Forge repeats the last request, to renew the provider's cache.
    pub keep_alive: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallStatus {
    #[default]
    Pending,
    Ok,
    Aborted,
    Failed,
    Refused,
}

/// One new edit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub kind: String,
    pub detail: String,
    pub reference: Option<Reference>,
}

impl Hints {
    pub(super) fn purpose(&self) -> Purpose {
        match (self.compaction, self.aside) {
            (true, _) => Purpose::Summary,
            (_, true) => Purpose::Aside,
            _ => Purpose::Work,
        }
    }
}

impl CallStatus {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Ok => "ok",
            Self::Aborted => "aborted",
            Self::Failed => "failed",
            Self::Refused => "refused",
        }
    }
}

impl Call {
    /// Tells its session from all others, in all projects.
    pub fn session(&self) -> (&str, &str) {
        (&self.project, &self.origin.session)
    }

    pub(super) fn suspects(&self, edit: Technique) -> bool {
        self.suspects.iter().any(|suspect| suspect.edit == edit)
    }

    pub(super) fn changed(&mut self, kind: &str, detail: String, reference: Option<Reference>) {
        self.changes.push(Change { kind: kind.into(), detail, reference });
    }

    /// Names the place where an edit may be rejected.
    pub(super) fn place(&self) -> String {
        self.endpoint.upstream.as_ref().map_or_else(|| format!("harness {}", self.project), ToString::to_string)
    }

    /// Keeps conversations apart, so that trying `optimize` on a live request does not move the gateway's masks.
    pub(super) fn space(&self) -> String {
        let lane = match self.lane {
            Lane::Harness => "harness",
            Lane::Gateway | Lane::Own | Lane::Plugin | Lane::Transcript => "gateway",
            Lane::Observed => "observed",
        };
        format!("{} {lane} {}", self.project, self.endpoint.dialect)
    }
}
