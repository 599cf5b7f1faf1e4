//! `purge`: deleting stored results.

use crate::prelude::*;

#[derive(clap::Args)]
pub struct Args {
    /// Of every project, also those whose folder is gone
    #[arg(long)]
    all: bool,
}

pub async fn run(Args { all }: Args, cx: &Cx) -> Result<ExitCode> {
    let reply = cx.masking().await?.purge(PurgeRequest { scope: cx.scope(), all }).await?.into_inner();
    cx.show(&reply, |PurgeReply { results, bytes }| {
        let (results, size) = (plural(*results, "stored result"), bytes.div_ceil(1000));
        let (whose, reach) = match all {
            true => ("every project's", ""),
            false => ("this project's", " `forgectl purge --all` reaches every project."),
        };
        format!(
            "Deleted {results} ({size} KB), and {whose} notes, search index, titles and record of recent calls.\n\
             A conversation that goes on stores what it needs again.{reach}"
        )
    })
}
