//! What can go wrong in a call.

use forge_models::BadAmount;
use forge_sf::{FileError, LocateError, UnitError};

use crate::store::StoreError;

/// Each message is for the user, and says what to do next.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request itself is wrong.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// The request is sound, but the project or the machine is not in a state for it.
    #[error("{0}")]
    Unmet(String),
    #[error("{0}")]
    OverBudget(String),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("forged failed ({0}); `forgectl status` names its log")]
    Internal(String),
}

impl Error {
    pub fn invalid(cause: impl ToString) -> Self {
        Self::Invalid(cause.to_string())
    }

    pub fn unmet(cause: impl ToString) -> Self {
        Self::Unmet(cause.to_string())
    }
}

impl From<UnitError> for Error {
    fn from(error: UnitError) -> Self {
        Self::invalid(error)
    }
}

impl From<LocateError> for Error {
    fn from(error: LocateError) -> Self {
        Self::invalid(error)
    }
}

impl From<BadAmount> for Error {
    fn from(error: BadAmount) -> Self {
        Self::invalid(error)
    }
}

impl From<FileError> for Error {
    fn from(error: FileError) -> Self {
        Self::unmet(error)
    }
}

impl From<forge_harness::Error> for Error {
    fn from(error: forge_harness::Error) -> Self {
        use forge_harness::Error::*;
        match error {
            Invalid(_) | Unreadable(_) => Self::invalid(error),
            Missing(message) => Self::NotFound(message),
            OverBudget { .. } | OverWindow { .. } | File(_) | Unusable(_) => Self::unmet(error),
        }
    }
}

/// Runs slow work off the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, Error> + Send + 'static) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Internal(error.to_string()))?
}
