//! Forge's gRPC API: the generated types in [`v1`], where a user's daemon lives ([`Home`]), and how to reach it
//! ([`connect`], and a [`Loan`] of a port). [`view`] is what its replies say to people.

mod connect;
mod environment;
mod home;
mod port;
pub mod view;

pub use connect::{
    ConnectError, READY, connect, connect_if_running, daemon_program, installed_version, is_stuck, stop,
};
pub use environment::users_environment;
pub use home::{Home, HomeError, Instance};
pub use port::{Lender, Loan, Proxies};
pub use tonic::transport::Channel;

/// Generated from `proto/forge/v1`.
#[allow(clippy::large_enum_variant, clippy::doc_lazy_continuation, reason = "generated code")]
pub mod v1 {
    tonic::include_proto!("forge.v1");
}

/// The encoded `FileDescriptorSet` of [`v1`], for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What a user is told before joining a database.
pub const WHAT_IS_SENT: &str = "Forge sends amounts, counts, models, outcomes with their units' ids, and the names of \
    projects, branches and machines, earlier ones too. It sends no prompt, title, result, command, path or login.";

/// The largest model request that Forge takes.
pub const MAX_REQUEST_BYTES: usize = 64 << 20;

/// Room for two such requests and their envelope. tonic's default is 4 MiB.
pub const MAX_MESSAGE_BYTES: usize = 2 * MAX_REQUEST_BYTES + (1 << 20);

/// Lets a large request through without waiting on flow control.
pub const WINDOW_BYTES: u32 = 4 << 20;

/// Raises a generated client's or server's message limit to [`MAX_MESSAGE_BYTES`].
#[macro_export]
macro_rules! roomy {
    ($service:expr) => {
        $service.max_decoding_message_size($crate::MAX_MESSAGE_BYTES)
    };
}
