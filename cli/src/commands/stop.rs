//! `stop`: ending the daemon.

use std::process::ExitCode;

use anyhow::Result;
use forge_api::v1::daemon_client::DaemonClient;
use forge_api::v1::{StopReply, StopRequest};
use rustix::process::{Pid, Signal, kill_process};

use crate::Cx;

pub async fn run(cx: &Cx) -> Result<ExitCode> {
    cx.show(&stop(cx).await?, |reply| match reply.pid {
        Some(pid) if reply.running_agents > 0 => {
            format!("Stopped forged (pid {pid}). An agent is still running through Forge, and starts it again.")
        }
        Some(pid) => format!("Stopped forged (pid {pid})."),
        None => "forged is not running.".to_owned(),
    })
}

async fn stop(cx: &Cx) -> Result<StopReply> {
    let reply = match forge_api::connect_if_running(&cx.home).await? {
        Some(channel) => DaemonClient::new(channel).stop(StopRequest {}).await?.into_inner(),
        // Its socket is gone, or it is ending.
        None => {
            let pid = cx.home.running().map(|daemon| daemon.pid);
            let _ =
                pid.and_then(|pid| Pid::from_raw(pid.cast_signed().max(0))).map(|pid| kill_process(pid, Signal::TERM));
            StopReply { pid, ..StopReply::default() }
        }
    };
    if let Some(pid) = reply.pid {
        forge_api::wait_until_stopped(&cx.home, pid).await?;
    }
    Ok(reply)
}
