//! Why a prompt, an anchor, a partition or a compaction could not be made.

use forge_models::Tokens;
use forge_sf::FileError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The caller asked for what cannot be.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Missing(String),
    /// A file that is there cannot be used.
    #[error("{0}")]
    Unusable(String),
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
    #[error("the compacted request could not be read back: {0}")]
    Unreadable(#[from] forge_wire::Error),
    #[error(transparent)]
    File(#[from] FileError),
}
