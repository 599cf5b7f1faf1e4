//! Masking: the gateway, `optimize`, and getting at what was masked.

mod explain;
mod optimize;
mod stored;

use std::process::ExitCode;

use anyhow::Result;
use forge_api::Channel;
use forge_api::v1::gateway_client::GatewayClient;
use forge_api::v1::masking_client::MaskingClient;
use forge_api::v1::{OpenGatewayRequest, RevokeUrlsRequest};

use crate::{Cx, agents, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a base URL that masks and meters an agent's calls
    Gateway(Gateway),
    /// Mask a model request from standard input, and print the request to send
    Optimize(optimize::Arguments),
    /// Print a masked result
    Recall(stored::Recall),
    /// Delete this project's stored results and its record of recent calls
    Purge(stored::Purge),
    /// Show what was changed in a recent call, why, and what it saved or cost
    Explain(explain::Arguments),
}

#[derive(clap::Args)]
pub struct Gateway {
    /// Where Anthropic Messages go [default: https://api.anthropic.com]
    #[arg(long, value_name = "URL")]
    anthropic: Option<String>,
    /// Where Chat Completions and Responses go [default: https://api.openai.com]
    #[arg(long, value_name = "URL")]
    openai: Option<String>,
    /// Where Gemini's calls go [default: the one upstream named, else https://generativelanguage.googleapis.com]
    #[arg(long, value_name = "URL")]
    gemini: Option<String>,
    /// Meter calls and change nothing in them
    #[arg(long)]
    observe: bool,
    /// Book the calls to this run
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Make every URL of every project stop working, those of running agents too
    #[arg(long, conflicts_with_all = ["anthropic", "openai", "observe", "run"])]
    revoke: bool,
}

pub async fn run(command: Command, cx: &Cx) -> Result<ExitCode> {
    match command {
        Command::Gateway(arguments) => gateway(arguments, cx).await,
        Command::Optimize(arguments) => optimize::run(arguments, cx).await,
        Command::Recall(arguments) => stored::recall(arguments, cx).await,
        Command::Purge(arguments) => stored::purge(arguments, cx).await,
        Command::Explain(arguments) => explain::run(arguments, cx).await,
    }
}

/// Standard output gets the URL alone, for `$(forgectl gateway)`.
async fn gateway(Gateway { anthropic, openai, gemini, observe, run, revoke }: Gateway, cx: &Cx) -> Result<ExitCode> {
    let mut client = GatewayClient::new(cx.channel().await?);
    if revoke {
        return cx.show(client.revoke_urls(RevokeUrlsRequest {}).await?.get_ref(), |_| {
            "No earlier gateway URL works any more. Start running agents again, or ask `forgectl gateway` for a new URL.".into()
        });
    }
    let authorities = agents::authorities_in_environment();
    let request =
        OpenGatewayRequest { scope: cx.scope(), anthropic, openai, gemini, observe, run, authorities, lent_port: None };
    let reply = client.open_gateway(request).await?.into_inner();
    let code = cx.show(&reply, |reply| reply.url.clone())?;
    if !cx.json {
        let mode = if reply.observe { "metered only" } else { "masked and metered" };
        let (anthropic, openai, gemini) = (&reply.anthropic, &reply.openai, &reply.gemini);
        let hint = format!(
            "Calls are {mode}. As ANTHROPIC_BASE_URL it leads to {anthropic};\nwith /v1 added, as OPENAI_BASE_URL, to {openai};\nas GOOGLE_GEMINI_BASE_URL, metered only, to {gemini}."
        );
        output::note(output::paint(output::DIM, hint));
    }
    Ok(code)
}

async fn client(cx: &Cx) -> Result<MaskingClient<Channel>> {
    Ok(forge_api::roomy!(MaskingClient::new(cx.channel().await?)))
}
