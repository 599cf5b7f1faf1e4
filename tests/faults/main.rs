//! Crashes, failing disks and stores that cannot be opened.

mod crashes;
mod disk;
#[cfg(target_os = "linux")]
mod limits;
mod provider;
mod released_store;
