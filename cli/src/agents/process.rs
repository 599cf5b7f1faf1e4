//! Running a child as if this process were not there: it has the terminal, the signals and the last word.

use std::fs::File;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, getpgrp, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::siginfo::Origin;
use tokio::process::Command;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::say;

const ENDING: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
const OTHER: [i32; 2] = [SIGUSR1, SIGUSR2];

/// The shell's conventions.
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;
const SIGNALLED: i32 = 128;

#[derive(Clone, Copy)]
pub struct Exit {
    /// As a shell would give it.
    pub code: u8,
    pub has_run: bool,
}

fn code_of(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| SIGNALLED + signal)).map_or(u8::MAX, |code| code as u8)
}

/// From its creation on, signals no longer end this process, which lives to book and report what its child did.
pub struct Supervisor {
    signals: UnboundedReceiver<Origin>,
    /// The status for the last ending signal, or 0. The handler sets it, so it is there before a child's end is seen.
    interrupted: Arc<AtomicUsize>,
}

impl Supervisor {
    pub fn new() -> Result<Self> {
        let mut caught = SignalsInfo::<WithOrigin>::new(ENDING.iter().chain(&OTHER)).context("cannot catch signals")?;
        let (sender, signals) = unbounded_channel();
        std::thread::spawn(move || caught.forever().try_for_each(|origin| sender.send(origin)));
        let interrupted = Arc::default();
        for signal in ENDING {
            signal_hook::flag::register_usize(signal, Arc::clone(&interrupted), (SIGNALLED + signal).try_into()?)?;
        }
        Ok(Self { signals, interrupted })
    }

    /// The status to end with, once the user has asked for the work to end.
    pub fn interrupted(&self) -> Option<u8> {
        u8::try_from(self.interrupted.load(Ordering::SeqCst)).ok().filter(|code| *code != 0)
    }

    pub async fn run(&mut self, mut command: Command) -> Result<Exit> {
        if let Some(code) = self.interrupted() {
            return Ok(Exit { code, has_run: false });
        }
        let mut child = match command.spawn() {
            Ok(child) => child,
            Err(error) => return Ok(Exit { code: not_started(&command, &error), has_run: false }),
        };
        let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        loop {
            tokio::select! {
                status = child.wait() => return Ok(Exit { code: code_of(status?), has_run: true }),
                Some(origin) = self.signals.recv() => {
                    let typed = is_typed(origin.signal, origin.process.is_some(), cfg!(target_os = "macos") && has_terminal());
                    if let Some((pid, signal)) = pid.zip(Signal::from_named_raw(origin.signal)).filter(|_| !typed) {
                        // It fails only if the child has just ended.
                        let _ = kill_process(pid, signal);
                    }
                }
            }
        }
    }
}

/// Then the terminal has signalled the child itself, and a second Ctrl-C means more than the first. Linux names no
/// sender for a typed signal. macOS names one, so there any is taken as typed if it `may_be_named`.
fn is_typed(signal: i32, has_sender: bool, may_be_named: bool) -> bool {
    [SIGINT, SIGQUIT].contains(&signal) && (!has_sender || may_be_named)
}

/// Whether this process, and so its child, is in the terminal's foreground.
fn has_terminal() -> bool {
    File::open("/dev/tty").is_ok_and(|terminal| rustix::termios::tcgetpgrp(terminal) == Ok(getpgrp()))
}

/// Standard input that holds `text`. A file, so that a child which never reads it blocks nobody.
pub fn input(text: &str) -> io::Result<Stdio> {
    let file = tempfile::tempfile()?;
    std::os::unix::fs::FileExt::write_all_at(&file, text.as_bytes(), 0)?;
    Ok(file.into())
}

fn not_started(command: &Command, error: &io::Error) -> u8 {
    let program = command.as_std().get_program().display();
    if error.kind() == io::ErrorKind::NotFound {
        say(format_args!("cannot find {program}; install it, or give its path"));
        NOT_FOUND
    } else {
        say(format_args!("cannot start {program}: {error}"));
        CANNOT_EXECUTE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ctrl_c_that_names_a_sender_is_typed_only_where_the_terminal_names_one() {
        assert!(is_typed(SIGINT, false, false) && is_typed(SIGINT, true, true));
        assert!(!is_typed(SIGINT, true, false) && !is_typed(SIGTERM, true, true));
    }
}
