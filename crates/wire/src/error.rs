//! Why a request could not be read, and the limits behind that.

/// The largest request that is read.
pub const MAX_REQUEST_BYTES: usize = 64 << 20;
/// The deepest nesting of arrays and objects that is read.
pub const MAX_DEPTH: usize = 128;
/// The most JSON keys and values in one request, which bounds the memory that reading it takes.
pub const MAX_VALUES: usize = 4_000_000;

/// A request that Forge cannot read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the request is larger than the limit of {} MiB; compact the conversation", MAX_REQUEST_BYTES >> 20)]
    TooLarge,
    #[error("the request is nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("the request holds more JSON values than the limit of {MAX_VALUES}")]
    TooManyValues,
    #[error("the request is not UTF-8 (byte {0}); save it as UTF-8")]
    NotUtf8(usize),
    #[error("the request is not valid JSON: expected {expected} at byte {at}")]
    Syntax { at: usize, expected: &'static str },
    #[error("this is not a model request: it needs a `messages` array, or `input` for OpenAI Responses")]
    NoHistory,
    #[error("unknown request format `{0}`; use anthropic, chat, responses or sf")]
    UnknownFormat(String),
    #[error("two of Forge's edits overlap at byte {0} of the request, which is a fault in Forge; please report it")]
    Overlap(usize),
}
