//! The masking policy, driven as the gateway drives it.

mod binding;
mod cache_care;
mod clearing;
mod identity;
mod lifetime;
mod masks;
mod properties;
mod saving;
mod schedule;
mod script;
mod session;
