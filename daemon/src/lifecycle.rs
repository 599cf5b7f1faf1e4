//! Starting as the user's one daemon, and stopping cleanly.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::process::{self, ExitCode};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, thread};

use clap::Parser;
use forge_api::{Home, HomeError, Instance, READY, VERSION};
use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit};
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::forge::Forge;
use crate::{logging, rpc};

/// How long calls under way get to end.
const DRAIN: Duration = Duration::from_secs(30);
/// How long work that ignores the shutdown gets after that.
const LAST_CHANCE: Duration = Duration::from_secs(2);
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
}

#[derive(Debug, thiserror::Error)]
enum StartError {
    #[error(transparent)]
    Home(#[from] HomeError),
    #[error("another forged serves this home already; `forgectl stop` ends it")]
    Running,
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub fn main() -> ExitCode {
    let Arguments { detach } = Arguments::parse();
    let Err(error) = run(detach) else { return ExitCode::SUCCESS };
    tracing::error!("{error}");
    let _ = if detach { writeln!(io::stdout(), "{error}") } else { writeln!(io::stderr(), "forged: {error}") };
    ExitCode::FAILURE
}

fn run(detach: bool) -> Result<(), StartError> {
    let home = Home::from_env()?;
    settle_in(detach)?;
    home.prepare()?;
    let lock = claim(&home)?;
    logging::init(&home.log());

    let workers = thread::available_parallelism().map_or(1, usize::from).clamp(2, MAX_WORKERS);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build()?;
    let forge = Forge::open(home)?;
    let served = runtime.block_on(serve(&forge, detach));
    // Calls that were cut off book their estimates as they are dropped, so the store closes after them.
    runtime.shutdown_timeout(LAST_CHANCE);
    forge.store.close();
    tracing::info!("stopped");
    // The lock goes with the process, which is how `forgectl stop` knows that it has ended.
    std::mem::forget(lock);
    served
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

/// Takes the lock that makes this the only daemon, waiting for one that is starting or draining.
fn claim(home: &Home) -> Result<File, StartError> {
    let unwritable = |source| HomeError::Unwritable { path: home.lock(), source };
    let mut file = OpenOptions::new().create(true).write(true).truncate(false).open(home.lock()).map_err(unwritable)?;
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => break,
            Err(TryLockError::Error(source)) => return Err(unwritable(source).into()),
            Err(_) if UnixStream::connect(home.socket()).is_ok() || started.elapsed() > DRAIN + 2 * LAST_CHANCE => {
                return Err(StartError::Running);
            }
            Err(_) => thread::sleep(Duration::from_millis(10)),
        }
    }
    // Overwriting in place needs no new block, and a full disk is no reason not to forward requests.
    let line = format!("{}\n", Instance { pid: process::id(), version: VERSION.into() });
    let _ = file.write_all(line.as_bytes()).and_then(|()| file.set_len(line.len() as u64));
    Ok(file)
}

async fn serve(forge: &Arc<Forge>, detach: bool) -> Result<(), StartError> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // A write past the limit on file size then fails like any other, instead of ending the process.
    let _file_too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
    let socket = forge.home.socket();
    // Whoever holds the lock knows that a socket left here is stale.
    let _ = fs::remove_file(&socket);
    let listener =
        UnixListener::bind(&socket).map_err(|source| HomeError::Unwritable { path: socket.clone(), source })?;

    forge.start().await;
    forge.tasks.spawn(rpc::serve(Arc::clone(forge), listener));
    tracing::info!(version = VERSION, pid = process::id(), "listening");
    if detach {
        let _ = writeln!(io::stdout(), "{READY}");
    }

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = forge.shutdown.cancelled() => {}
    }
    let _ = fs::remove_file(&socket);
    forge.shutdown.cancel();
    forge.tasks.close();
    tokio::select! {
        () = forge.tasks.wait() => {}
        () = tokio::time::sleep(DRAIN) => tracing::warn!("calls were still under way after {DRAIN:?}"),
        _ = interrupt.recv() => {}
    }
    Ok(())
}
