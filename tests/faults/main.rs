//! Crashes, failing disks and stores that cannot be opened.

mod crashes;
mod disk;
mod provider;
mod released_store;
