//! The one record of a run or a turn, and whose it is.

use forge_models::{Effort, Tier};
use forge_sf::{Tag, Unit};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Basis, Choice, Decision};

/// One attempt at a unit, and what it was given: a harness's run, an agent's turn or a sub-agent's run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub id: String,
    pub unit: Unit,
    /// For a sub-agent's run, its kind.
    pub tags: Vec<Tag>,
    pub tier: Tier,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    #[serde(deserialize_with = "session_or_name")]
    pub session: SessionId,
    #[serde(default)]
    pub basis: Basis,
}

impl Work {
    pub fn new(id: String, unit: Unit, session: SessionId, decision: Decision) -> Self {
        let Decision { tags, tier, model, effort, basis, .. } = decision;
        Self { id, unit, tags, tier, model, effort, session, basis }
    }

    pub fn choice(&self) -> Option<Choice> {
        Some(Choice { model: self.model.clone()?, effort: self.effort })
    }
}

/// A run of store 1 has only its session's name.
fn session_or_name<'de, D: Deserializer<'de>>(stored: D) -> Result<SessionId, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Name(String),
        Whole(SessionId),
    }
    Ok(match Stored::deserialize(stored)? {
        Stored::Name(name) => SessionId::named(&name),
        Stored::Whole(session) => session,
    })
}

/// An agent's session. Resuming it may change its name, and clearing its history changes the agent's id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionId {
    /// Forge's name for it. It may be empty.
    pub name: String,
    /// The agent's own id for it.
    pub agent: Option<String>,
}

impl SessionId {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), agent: None }
    }

    /// Its name in the ledger. One that has none goes by its agent's id.
    pub fn booked_as(&self) -> &str {
        self.agent.as_deref().filter(|_| self.name.is_empty()).unwrap_or(&self.name)
    }

    pub fn is_known(&self) -> bool {
        !self.name.is_empty() || self.agent.is_some()
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self == other
            || (!self.name.is_empty() && self.name == other.name)
            || (self.agent.is_some() && self.agent == other.agent)
    }
}
