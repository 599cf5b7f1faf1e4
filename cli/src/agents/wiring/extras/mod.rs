//! What Forge's features add to an agent at launch, beyond the gateway and its plugin.
//!
//! Each feature has a file here with an `add` that takes the [`Kit`].

mod compaction;
mod kit;
mod turns;

use anyhow::Result;
use tokio::task::JoinSet;

pub use self::kit::Kit;
pub use self::turns::KEEPS_EFFORT;

/// The agent's line already leads to the gateway. Keep the result for as long as the agent runs.
pub async fn add(mut kit: Kit<'_>) -> Result<JoinSet<()>> {
    compaction::add(&mut kit).await?;
    turns::add(&mut kit).await?;
    Ok(kit.tasks)
}
