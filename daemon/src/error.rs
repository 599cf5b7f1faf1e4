//! What can go wrong in a call, and the gRPC code of each.

use forge_models::BadAmount;
use forge_sf::{FileError, LocateError, UnitError};
use tonic::{Code, Status};

use crate::books::Refusal;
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
    #[error(transparent)]
    OverBudget(#[from] Refusal),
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

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Invalid(_) => Code::InvalidArgument,
            Error::NotFound(_) => Code::NotFound,
            Error::Unmet(_) => Code::FailedPrecondition,
            Error::OverBudget(_) => Code::ResourceExhausted,
            Error::Store(_) => Code::Unavailable,
            Error::Internal(_) => Code::Internal,
        };
        Self::new(code, error.to_string())
    }
}

/// Runs slow work off the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, Error> + Send + 'static) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Internal(error.to_string()))?
}
