//! Crashes, failing disks and stores that cannot be opened.

mod agent;
mod crashes;
mod disk;
#[cfg(target_os = "linux")]
mod limits;
mod released_store;
mod released_urls;
mod service;
mod stuck;
