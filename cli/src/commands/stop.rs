//! `stop`: ending the daemon.

use crate::prelude::*;

pub async fn run(cx: &Cx) -> Result<ExitCode> {
    cx.show(&forge_api::stop(&cx.home).await?, |reply| match reply.pid {
        Some(pid) if reply.running_agents > 0 => {
            format!("Stopped forged (pid {pid}). An agent is still running through Forge, and starts it again.")
        }
        Some(pid) => format!("Stopped forged (pid {pid})."),
        None => "forged is not running.".to_owned(),
    })
}
