//! What Forge's features add to an agent at launch, beyond the gateway: flags, hooks, commands and scripts.
//!
//! Each feature has a file here with an `add` that takes the [`Kit`].

mod compaction;
mod kit;
mod turns;

use anyhow::Result;

pub use self::kit::Kit;
pub use self::turns::{KEEPS_EFFORT, KEEPS_MODEL};

/// The agent's line already leads to the gateway.
pub async fn add(mut kit: Kit<'_>) -> Result<()> {
    compaction::add(&mut kit).await?;
    turns::add(&mut kit).await?;
    kit.close()
}
