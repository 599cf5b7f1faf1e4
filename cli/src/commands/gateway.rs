//! `gateway`: a lasting base URL, and revoking them all.

use crate::prelude::*;

#[derive(clap::Args)]
pub struct Args {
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
    #[arg(long, conflicts_with_all = ["anthropic", "openai", "gemini", "observe", "run"])]
    revoke: bool,
}

/// Standard output gets the URL alone, for `$(forgectl gateway)`.
pub async fn run(Args { anthropic, openai, gemini, observe, run, revoke }: Args, cx: &Cx) -> Result<ExitCode> {
    let mut client = cx.gateway().await?;
    if revoke {
        return cx.show(client.revoke_urls(RevokeUrlsRequest {}).await?.get_ref(), |_| {
            "No earlier gateway URL works any more. Start running agents again, or ask `forgectl gateway` for a new URL.".into()
        });
    }
    let authorities = crate::agents::authorities_in_environment();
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
        render::note(paint(DIM, hint));
    }
    Ok(code)
}
