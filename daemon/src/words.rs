//! Wording that several parts share.

pub use forge_api::view::figures::plural;

pub fn host_name() -> String {
    whoami::hostname().unwrap_or_default()
}
