//! The masking policy, driven as the gateway drives it.

mod binding;
mod cache_care;
mod clearing;
mod compacting;
mod handover;
mod identity;
mod masks;
mod pauses;
mod properties;
mod saving;
mod schedule;
mod script;
mod session;
