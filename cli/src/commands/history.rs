//! `history`: what routing has learned.

use crate::prelude::*;

#[derive(clap::Args)]
pub struct Args {
    /// Forget it all; add what .sf/routing-history.json counts beyond it; or overwrite that file
    #[arg(value_parser = ["clear", "import", "replace"])]
    action: Option<String>,
}

pub async fn run(Args { action }: Args, cx: &Cx) -> Result<ExitCode> {
    let (mut client, scope) = (cx.routing().await?, cx.scope());
    let is_cleared = action.as_deref() == Some("clear");
    let reply = match action {
        Some(action) => client.change_history(ChangeHistoryRequest { scope, action }).await?,
        None => client.get_history(GetHistoryRequest { scope }).await?,
    };
    render::warn_all(&reply.get_ref().warnings);
    cx.show(reply.get_ref(), |history| match is_cleared {
        true => "Routing has forgotten what it learned in this project. The ledger is as it was.".into(),
        false => render::document(&history.document),
    })
}
