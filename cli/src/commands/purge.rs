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
    cx.show(&reply, |reply| match reply.results {
        0 if all => "No project had stored results. Titles and the record of recent calls are deleted.".into(),
        0 => "This project had no stored results. Its titles and its record of recent calls are deleted; \
              `forgectl purge --all` reaches every project."
            .into(),
        results => format!(
            "Deleted {} stored results ({} KB), the titles and the record of recent calls. A conversation that goes \
             on stores its masked results again.",
            count(results),
            reply.bytes.div_ceil(1000)
        ),
    })
}
