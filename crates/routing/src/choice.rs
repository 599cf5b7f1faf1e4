//! What routing chooses: a model and an effort.

use std::fmt;

use forge_models::{Effort, Model};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Choice {
    pub model: String,
    /// `None` leaves the agent's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
}

impl Choice {
    /// Reads a model id of the preferences, which may end in an effort: `claude-opus-5-6@high`.
    pub fn parse(written: &str) -> Self {
        match written.rsplit_once('@').and_then(|(model, effort)| Some((model, effort.parse().ok()?))) {
            Some((model, effort)) => Self { model: model.to_owned(), effort: Some(effort) },
            None => Self { model: written.to_owned(), effort: None },
        }
    }

    /// `model` at the most effort that it takes, up to `effort`. Nothing is assumed of a model of no known family.
    pub(crate) fn of(model: &Model, effort: Option<Effort>) -> Self {
        let taken = |effort| match model.efforts {
            [] => model.family.is_none().then_some(effort),
            levels => Some(levels.iter().copied().rfind(|level| *level <= effort).unwrap_or(effort)),
        };
        Self { model: model.id.clone(), effort: effort.and_then(taken) }
    }

    /// In words that follow `other`, without repeating its model.
    pub(crate) fn beside(&self, other: &Self) -> String {
        self.effort.filter(|_| self.model == other.model).map_or_else(|| self.to_string(), |effort| effort.to_string())
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.model)?;
        self.effort.map_or(Ok(()), |effort| write!(f, " at {effort} effort"))
    }
}
