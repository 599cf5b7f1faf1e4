//! `mcp`: serving Forge's tools to an agent.

use crate::agents::mcp::{self, Offer};
use crate::prelude::*;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Tools to offer besides recall. Each definition costs tokens in every call
    #[arg(long, value_name = "TOOL", value_delimiter = ',', ignore_case = true)]
    tools: Vec<Offer>,
}

pub async fn run(Args { tools }: Args, cx: &Cx) -> Result<ExitCode> {
    mcp::serve(&tools, cx).await.map(|()| ExitCode::SUCCESS)
}
