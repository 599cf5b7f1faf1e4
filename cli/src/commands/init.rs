//! `init`: writing a project's first preferences.

use std::process::ExitCode;

use anyhow::Result;
use forge_api::v1::preferences_client::PreferencesClient;
use forge_api::v1::{InitReply, InitRequest};

use crate::Cx;
use crate::render::plain;

pub async fn run(cx: &Cx) -> Result<ExitCode> {
    let reply = PreferencesClient::new(cx.channel().await?).init(InitRequest { scope: cx.scope() }).await?;
    cx.show(reply.get_ref(), render_init)
}

fn render_init(reply: &InitReply) -> String {
    match reply.created {
        true => format!(
            "Wrote {}, with routing on.\nIts comments explain the settings, and `forgectl prefs` shows those in force.",
            plain(&reply.path)
        ),
        false => {
            format!("{} exists, and was left as it is. `forgectl prefs` shows what is in force.", plain(&reply.path))
        }
    }
}
