//! The crate through its public interface.

mod files;
mod layouts;
mod locate;
mod plans;
mod properties;
mod records;
mod units;
