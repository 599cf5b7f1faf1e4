//! Why a prompt or a partition could not be made.

use crate::anchor::AnchorError;
use forge_models::Tokens;
use forge_sf::{FileError, UnitError, UnitType};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{kind} needs the id of a {what}, as in {example}")]
    NeedsId { kind: UnitType, what: &'static str, example: &'static str },
    #[error("{path} is missing or empty. Check the id, or {remedy}")]
    Missing { path: String, remedy: &'static str },
    #[error(
        "the parts of the prompt that are never cut take {needed} tokens, over the budget of {budget}. \
         Raise the budget, or split the task"
    )]
    OverBudget { needed: Tokens, budget: Tokens },
    #[error(
        "the parts of the prompt that are never cut take {needed} tokens, too many for a context window of {window}. \
         Split the task, or use a model with a larger window"
    )]
    OverWindow { needed: Tokens, window: Tokens },
    #[error("{0}")]
    Subtasks(String),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Unit(#[from] UnitError),
    #[error(transparent)]
    Anchor(#[from] AnchorError),
}
