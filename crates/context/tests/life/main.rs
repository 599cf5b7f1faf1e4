//! An agent's life, driven by usage alone as a plugin drives it.

mod agent;
mod compacting;
mod pauses;
mod saving;
