//! Reaching the daemon, and starting it on demand.

use std::fs::{File, OpenOptions, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{env, io};

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tonic::transport::{Channel, Endpoint};

use crate::v1::StopRequest;
use crate::v1::daemon_client::DaemonClient;
use crate::{Home, HomeError, Instance, VERSION, WINDOW_BYTES};

/// The line that `forged --detach` prints once it listens. Any other line says why it could not start.
pub const READY: &str = "ready";

/// Long enough for a daemon before it to drain, and for a large store to be checked after a crash.
const PATIENCE: Duration = Duration::from_secs(120);
const LOCK_POLL: Duration = Duration::from_millis(5);

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(transparent)]
    Home(#[from] HomeError),
    #[error("cannot run {program}: {source}; install forged beside forgectl or on the PATH")]
    Spawn { program: PathBuf, source: io::Error },
    #[error("forged could not start: {0}")]
    Refused(String),
    #[error("forged does not answer; see {0}")]
    Silent(PathBuf),
    #[error(
        "forged {0} is older than this forgectl, {VERSION}, and could give wrong answers; install forged {VERSION} \
         beside forgectl and in any service file, and run `forgectl stop`"
    )]
    Older(String),
}

/// `forged` beside the running program, else on the `PATH`.
pub fn daemon_program() -> PathBuf {
    let beside = env::current_exe().map(|program| program.with_file_name("forged"));
    beside.ok().filter(|program| program.exists()).unwrap_or_else(|| "forged".into())
}

/// Connects to the daemon of this environment's [`Home`], starting it if none runs, or in place of an older release.
pub async fn connect(home: &Home) -> Result<Channel, ConnectError> {
    let older = || home.instance().filter(|daemon| is_older(&daemon.version));
    if let Some(channel) = connect_if_running(home).await?.filter(|_| older().is_none()) {
        return Ok(channel);
    }
    let started = tokio::time::timeout(PATIENCE, async {
        // Racing first calls queue here, so that only one of them starts a daemon.
        let _turn = lock(&home.data_dir().join("start.lock")).await?;
        match (connect_if_running(home).await?, older()) {
            (Some(channel), Some(daemon)) => retire(home, channel, daemon).await?,
            (Some(channel), None) => return Ok(Some(channel)),
            (None, _) => {}
        }
        let started = start(home).await;
        // A service manager may have won the race, in which case ours gave way.
        connect_if_running(home).await?.map_or(started.map(|()| None), |channel| Ok(Some(channel)))
    });
    let channel = started.await.unwrap_or(Ok(None))?.ok_or_else(|| ConnectError::Silent(home.log()))?;
    older().map_or(Ok(channel), |daemon| Err(ConnectError::Older(daemon.version)))
}

fn is_older(version: &str) -> bool {
    let numbers =
        |version: &str| version.trim().split(['.', '-']).map_while(|part| part.parse().ok()).collect::<Vec<u64>>();
    numbers(version) < numbers(VERSION)
}

/// Stops an older daemon, which first lets its calls end, unless its successor would be no better.
async fn retire(home: &Home, channel: Channel, daemon: Instance) -> Result<(), ConnectError> {
    let said = Command::new(daemon_program()).arg("--version").output().await.map(|output| output.stdout);
    let successor = String::from_utf8(said.unwrap_or_default()).unwrap_or_default();
    if is_older(successor.trim_start_matches("forged")) {
        return Err(ConnectError::Older(daemon.version));
    }
    // It may be gone before it answers.
    let _ = DaemonClient::new(channel).stop(StopRequest {}).await;
    wait_until_stopped(home, daemon.pid).await
}

/// Connects if a daemon listens.
pub async fn connect_if_running(home: &Home) -> Result<Option<Channel>, ConnectError> {
    home.prepare()?;
    let Ok(endpoint) = Endpoint::from_shared(format!("unix://{}", home.socket().display())) else { return Ok(None) };
    let endpoint = endpoint.initial_stream_window_size(WINDOW_BYTES).initial_connection_window_size(WINDOW_BYTES);
    Ok(endpoint.connect().await.ok())
}

/// Returns once the daemon with this pid has let go of its lock, which it does by exiting.
pub async fn wait_until_stopped(home: &Home, pid: u32) -> Result<(), ConnectError> {
    let stopped = tokio::time::timeout(PATIENCE, async {
        while home.running().is_some_and(|daemon| daemon.pid == pid) {
            tokio::time::sleep(LOCK_POLL).await;
        }
    });
    stopped.await.map_err(|_| ConnectError::Silent(home.log()))
}

async fn lock(path: &Path) -> Result<File, HomeError> {
    let unwritable = |source| HomeError::Unwritable { path: path.to_owned(), source };
    let file = OpenOptions::new().create(true).append(true).mode(0o600).open(path).map_err(unwritable)?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
            Err(TryLockError::Error(source)) => return Err(unwritable(source)),
        }
    }
}

async fn start(home: &Home) -> Result<(), ConnectError> {
    let program = daemon_program();
    let mut command = Command::new(&program);
    command.arg("--detach").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    // With an arena for each thread, glibc keeps more of the memory that requests have freed.
    command.env("MALLOC_ARENA_MAX", "1");
    let mut child = command.spawn().map_err(|source| ConnectError::Spawn { program, source })?;
    let word = match child.stdout.take() {
        Some(output) => BufReader::new(output).lines().next_line().await.unwrap_or_default(),
        None => None,
    };
    match word {
        Some(word) if word == READY => Ok(()),
        Some(why) => Err(ConnectError::Refused(why)),
        None => Err(ConnectError::Silent(home.log())),
    }
}
