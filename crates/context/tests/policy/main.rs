//! The masking policy, driven as the gateway drives it.

mod cache_care;
mod clearing;
mod identity;
mod masks;
mod properties;
mod schedule;
mod script;
mod session;
