//! `init`: writing a project's first preferences.

use crate::prelude::*;

pub async fn run(cx: &Cx) -> Result<ExitCode> {
    let reply = cx.preferences().await?.init(InitRequest { scope: cx.scope() }).await?;
    cx.show(reply.get_ref(), |reply| match (plain(&reply.path), reply.created) {
        (path, true) => format!(
            "Wrote {path}, with routing on.\nIts comments explain the settings, and `forgectl prefs` shows those in force."
        ),
        (path, false) => format!("{path} exists, and was left as it is. `forgectl prefs` shows what is in force."),
    })
}
