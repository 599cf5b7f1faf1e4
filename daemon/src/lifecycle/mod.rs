//! Starting as the user's one daemon, and stopping at a moment that costs no session a call.

mod claim;

use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{self, Command, ExitCode};
use std::sync::Arc;
use std::time::Duration;
use std::{env, thread};

use claim::{Lock, Socket};
use clap::Parser;
use forge_api::{Home, HomeError, READY, VERSION};
use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;

use crate::forge::Forge;
use crate::{logging, rpc};

/// How long a stop waits for a quiet moment, and how long each call gets to end.
const DRAIN: Duration = Duration::from_secs(30);
/// How long work that ignores the shutdown gets after that.
const LAST_CHANCE: Duration = Duration::from_secs(2);
const LONGEST_STOP: Duration = DRAIN.saturating_add(LAST_CHANCE).saturating_mul(2);
const QUIET_POLL: Duration = Duration::from_millis(10);
/// One user's sessions need no more, and each thread keeps memory of its own.
const MAX_WORKERS: usize = 4;
/// Each streaming call holds two sockets, and macOS starts a process with room for 256.
const WANTED_FILES: u64 = 8192;

/// Forge's daemon. forgectl starts it on demand, so you need to run it only from a service manager.
#[derive(Parser)]
#[command(name = "forged", version)]
struct Arguments {
    /// Leave the terminal's session, and print one line when ready or unable to start
    #[arg(long)]
    detach: bool,
    /// What --detach becomes once it holds nothing of its caller's
    #[arg(long, hide = true)]
    detached: bool,
    /// Serve lasting gateway URLs on the listening socket that is standard input, which a service manager holds
    #[arg(long, conflicts_with = "detach")]
    port_on_stdin: bool,
}

#[derive(Debug, thiserror::Error)]
enum StartError {
    #[error(transparent)]
    Home(#[from] HomeError),
    #[error("another forged serves this home already; `forgectl stop` ends it")]
    Running,
    #[error("standard input is not a socket that listens on 127.0.0.1; see the service files")]
    NoPort,
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub fn main() -> ExitCode {
    let Arguments { detach, detached, port_on_stdin } = Arguments::parse();
    if detach && let Ok(program) = env::current_exe() {
        // A pipe or lock that the caller left open would stay open for as long as the daemon runs.
        close_fds::set_fds_cloexec(3, &[]);
        let _ = Command::new(program).arg("--detached").exec();
    }
    let detach = detach || detached;
    let Err(error) = run(detach, port_on_stdin) else { return ExitCode::SUCCESS };
    tracing::error!("{error}");
    let _ = if detach { writeln!(io::stdout(), "{error}") } else { writeln!(io::stderr(), "forged: {error}") };
    ExitCode::FAILURE
}

fn run(detach: bool, port_on_stdin: bool) -> Result<(), StartError> {
    let port = port_on_stdin.then(held_port).transpose()?;
    let home = Home::from_env()?;
    settle_in(detach)?;
    home.prepare()?;
    let mut lock = Lock::take(&home)?;
    logging::init(&home.log());

    let workers = thread::available_parallelism().map_or(1, usize::from).clamp(2, MAX_WORKERS);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build()?;
    let forge = Forge::open(home)?;
    let served = runtime.block_on(serve(&forge, &mut lock, detach, port));
    // Calls that were cut off book their estimates as they are dropped, so the store closes after them.
    runtime.shutdown_timeout(LAST_CHANCE);
    forge.store.close();
    tracing::info!("stopped");
    // The lock goes with the process, which is how `forgectl stop` knows that it has ended.
    std::mem::forget(lock);
    served
}

fn held_port() -> Result<TcpListener, StartError> {
    let port = TcpListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    let is_connected = rustix::net::getpeername(&port).is_ok();
    let is_loopback = port.local_addr().is_ok_and(|address| address.ip() == Ipv4Addr::LOCALHOST);
    if is_loopback && !is_connected { Ok(port) } else { Err(StartError::NoPort) }
}

fn settle_in(detach: bool) -> io::Result<()> {
    rustix::process::umask(Mode::RWXG | Mode::RWXO);
    let files = rustix::process::getrlimit(Resource::Nofile);
    if files.current.is_some_and(|current| current < WANTED_FILES) {
        let current = Some(files.maximum.map_or(WANTED_FILES, |maximum| maximum.min(WANTED_FILES)));
        let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current, ..files });
    }
    if detach {
        let _ = rustix::process::setsid();
    }
    env::set_current_dir("/")
}

async fn serve(forge: &Arc<Forge>, lock: &mut Lock, detach: bool, port: Option<TcpListener>) -> Result<(), StartError> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // A write past the limit on file size then fails like any other, instead of ending the process.
    let _file_too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
    let lenders = Socket::bind(&forge.home, forge.home.loan_socket())?;
    let plugins = Socket::bind(&forge.home, forge.home.plugin_socket())?;
    let clients = Socket::bind(&forge.home, forge.home.socket())?;

    if let Some(port) = port {
        forge.gateway.adopt(port).await?;
    }
    forge.start();
    forge.tasks.spawn(Arc::clone(&forge.gateway).take_loans(lenders.incoming(forge.shutdown.clone())));
    forge.tasks.spawn(rpc::serve(Arc::clone(forge), clients.incoming(forge.shutdown.clone())));
    forge.tasks.spawn(rpc::serve_json(Arc::clone(forge), plugins.incoming(forge.shutdown.clone())));
    tracing::info!(version = VERSION, pid = process::id(), "listening");
    if detach {
        let _ = writeln!(io::stdout(), "{READY}");
    }

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = forge.stopping.cancelled() => {}
        () = lock.lost() => tracing::warn!("the daemon's home is gone"),
    }
    tracing::info!("stopping");
    tokio::select! {
        () = drain(forge) => {}
        _ = interrupt.recv() => {}
    }
    Ok(())
}

/// Everything is served until no call is under way, so that one session's long call holds up no other.
async fn drain(forge: &Forge) {
    forge.plugins.let_go();
    let (asked, (mut begun, mut under_way)) = (Instant::now(), forge.sessions.calls());
    let mut deadline = asked + DRAIN;
    while under_way > 0 && asked.elapsed() < DRAIN {
        tokio::time::sleep(QUIET_POLL).await;
        let before = begun;
        (begun, under_way) = forge.sessions.calls();
        if begun != before {
            deadline = Instant::now() + DRAIN;
        }
    }
    forge.shutdown.cancel();
    forge.tasks.close();
    if tokio::time::timeout_at(deadline, forge.tasks.wait()).await.is_err() {
        tracing::warn!("calls were still under way after {DRAIN:?}");
    }
}
