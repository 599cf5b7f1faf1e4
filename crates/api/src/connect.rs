//! Reaching the daemon, and starting it on demand.

use std::error::Error;
use std::fs::{File, OpenOptions, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{env, io, iter};

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::Command;
use tonic::transport::{Channel, Endpoint};

use crate::v1::daemon_client::DaemonClient;
use crate::v1::{StopReply, StopRequest};
use crate::{Home, HomeError, VERSION, WINDOW_BYTES};

/// The line that `forged --detach` prints once it listens. Any other line says why it could not start.
pub const READY: &str = "ready";

/// Long enough for a daemon before it to drain, and for a large store to be checked after a crash.
const PATIENCE: Duration = Duration::from_secs(120);
/// A daemon that has been asked to stop has ended by then, whatever its calls do.
const LONGEST_STOP: Duration = Duration::from_secs(70);
/// A call may take any time, as long as the daemon answers each ping within this.
pub(crate) const SILENCE: Duration = Duration::from_secs(7);
const PING_EVERY: Duration = Duration::from_secs(1);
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
    #[error("forged is stuck and answers nothing; `forgectl stop` ends it, and the next command starts a new one")]
    Stuck,
    #[error(
        "forged {0} is older than this forgectl, {VERSION}, and could give wrong answers; install forged {VERSION} \
         beside forgectl and in any service file, and run `forgectl stop`"
    )]
    Older(String),
}

/// `forged` beside the running program, else on the `PATH`.
pub fn daemon_program() -> PathBuf {
    // macOS names the link that a program was started by.
    let beside = env::current_exe().map(|program| program.canonicalize().unwrap_or(program).with_file_name("forged"));
    beside.ok().filter(|program| program.exists()).unwrap_or_else(|| "forged".into())
}

/// That of [`daemon_program`].
pub async fn installed_version() -> io::Result<String> {
    let said = Command::new(daemon_program()).arg("--version").output().await?.stdout;
    Ok(String::from_utf8_lossy(&said).trim_start_matches("forged").trim().to_owned())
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
            // An older daemon stays if its successor would be no better.
            (Some(_), Some(_)) if !is_older(&installed_version().await.unwrap_or_default()) => drop(stop(home).await?),
            (Some(channel), _) => return Ok(Some(channel)),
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
    let numbers = |version: &str| version.split(['.', '-']).map_while(|part| part.parse().ok()).collect::<Vec<u64>>();
    numbers(version) < numbers(VERSION)
}

/// Connects if a daemon listens.
pub async fn connect_if_running(home: &Home) -> Result<Option<Channel>, ConnectError> {
    home.prepare()?;
    let Ok(endpoint) = Endpoint::from_shared(format!("unix://{}", home.socket().display())) else { return Ok(None) };
    let endpoint = endpoint.initial_stream_window_size(WINDOW_BYTES).initial_connection_window_size(WINDOW_BYTES);
    match endpoint.http2_keep_alive_interval(PING_EVERY).keep_alive_timeout(SILENCE).connect().await {
        Err(failure) if is_stuck(&failure) => Err(ConnectError::Stuck),
        connected => Ok(connected.ok()),
    }
}

/// Whether a call failed because the daemon answers nothing at all.
pub fn is_stuck(error: &(dyn Error + 'static)) -> bool {
    iter::successors(Some(error), |error| (*error).source()).any(|cause| {
        // A socket at which nobody accepts fills up.
        cause.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::WouldBlock)
            || cause.downcast_ref::<hyper::Error>().is_some_and(hyper::Error::is_timeout)
    })
}

/// Ends the daemon, and returns once it has gone. It lets its calls end first, unless it is stuck.
pub async fn stop(home: &Home) -> Result<StopReply, ConnectError> {
    let Some(daemon) = home.running() else { return Ok(StopReply::default()) };
    // In a container that shares the home, the lock's number is another process's.
    let peer = UnixStream::connect(home.socket()).await.and_then(|stream| stream.peer_cred());
    let pid = peer.map_or(Some(daemon.pid.cast_signed()), |peer| peer.pid()).and_then(|pid| Pid::from_raw(pid.max(0)));
    let signal = |signal| pid.map(|pid| kill_process(pid, signal));
    let (mut reply, mut patience) = (StopReply { pid: Some(daemon.pid), ..StopReply::default() }, LONGEST_STOP);
    match connect_if_running(home).await {
        Ok(Some(channel)) => match DaemonClient::new(channel).stop(StopRequest {}).await {
            Ok(answer) => reply = answer.into_inner(),
            Err(failure) if is_stuck(&failure) => patience = Duration::ZERO,
            // It was gone before it could answer.
            Err(_) => {}
        },
        // Its socket is gone, or it is ending.
        Ok(None) => drop(signal(Signal::TERM)),
        Err(ConnectError::Stuck) => patience = Duration::ZERO,
        Err(error) => return Err(error),
    }
    let gone = async || {
        while home.running().is_some_and(|running| running.pid == daemon.pid) {
            tokio::time::sleep(LOCK_POLL).await;
        }
    };
    if tokio::time::timeout(patience, gone()).await.is_err() {
        // What it has booked survives that.
        signal(Signal::KILL);
        tokio::time::timeout(SILENCE, gone()).await.map_err(|_| ConnectError::Silent(home.log()))?;
    }
    Ok(reply)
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
    command.env_clear().envs(crate::users_environment());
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
