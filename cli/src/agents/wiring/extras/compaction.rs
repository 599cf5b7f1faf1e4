//! Gives Codex the sizes at which to compact, and tells the daemon while the agent runs.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use forge_api::v1::compactions_client::CompactionsClient;
use forge_api::v1::{AttendRequest, Attendance, Scope};
use forge_api::{Channel, Home};
use tonic::Streaming;

use super::Kit;
use crate::agents::say;
use crate::agents::wiring::{Kind, codex, threshold};

const RETURN_PAUSE: Duration = Duration::from_millis(250);

pub async fn add(kit: &mut Kit<'_>) -> Result<()> {
    if kit.link.observe || kit.agent == Kind::Gemini {
        return Ok(());
    }
    let mut request = match kit.agent {
        Kind::Codex => threshold::request(kit.line, false)?,
        _ => AttendRequest::default(),
    };
    request.scope = Some(Scope { dir: kit.link.dir.into(), session: kit.link.session.into() });
    request.program = Path::new(&kit.line.program).file_stem().unwrap_or_default().display().to_string();
    let mut stream = attend(kit.daemon.clone(), request.clone()).await?;
    let told = stream.message().await?.context("forged stopped as the agent was starting; start it again")?;
    told.notice.iter().for_each(say);
    if told.by_price && kit.agent == Kind::Codex {
        for (key, value) in threshold::settings(&told, request.window_tokens) {
            codex::set(kit.line, key, &value);
        }
    }
    kit.tasks.spawn(stay(stream, Home::from_env()?, AttendRequest { told: Some(told), ..request }));
    Ok(())
}

async fn attend(daemon: Channel, request: AttendRequest) -> Result<Streaming<Attendance>, tonic::Status> {
    Ok(CompactionsClient::new(daemon).attend(request).await?.into_inner())
}

/// Holds a stream open until the agent ends, with each daemon that runs meanwhile.
async fn stay(mut stream: Streaming<Attendance>, home: Home, request: AttendRequest) {
    loop {
        while let Ok(Some(_)) = stream.message().await {}
        tokio::time::sleep(RETURN_PAUSE).await;
        if let Ok(Some(daemon)) = forge_api::connect_if_running(&home).await
            && let Ok(next) = attend(daemon, request.clone()).await
        {
            stream = next;
        }
    }
}
