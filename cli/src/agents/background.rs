//! A Claude Code session that has gone to the background still needs its launch's files and port. Claude Code may start
//! it again at any time, for as long as it keeps the job.

use std::fs;
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::Invocation;
use super::known::claude;
use super::link::Link;
use super::port::Port;
use crate::prelude::*;

const PATROL: Duration = Duration::from_secs(2);
/// A job that has not stirred for this long is given up.
const ABANDONED: Duration = Duration::from_secs(30 * 86_400);

#[derive(clap::Args)]
pub struct Left {
    /// The launch's files
    folder: PathBuf,
    /// Where Claude Code records each job, with the flags that it starts it with
    jobs: PathBuf,
}

/// Once the agent has exited: if a job needs them, hands the files and the port to a process that stays.
pub fn leave(line: &Invocation, link: Link<'_>, port: &Port<'_>) -> Result<()> {
    let left = Left { folder: link.scratch.path().into(), jobs: claude::folder(line).join("jobs") };
    if left.is_needed() {
        let mut keeper = Command::new(&link.forgectl);
        keeper.args(link.args("hook")).arg("keep").args([link.scratch.keep(), left.jobs]).process_group(0);
        keeper.stdin(OwnedFd::from(port.listener.try_clone()?)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    }
    Ok(())
}

impl Left {
    fn is_needed(&self) -> bool {
        let name = self.folder.file_name().unwrap_or_default().to_string_lossy();
        let states = fs::read_dir(&self.jobs).into_iter().flatten().flatten().map(|job| job.path().join("state.json"));
        let age = |state: &PathBuf| state.metadata().ok()?.modified().ok()?.elapsed().ok();
        let mut recent = states.filter(|state| age(state).is_none_or(|age| age < ABANDONED));
        recent.any(|state| fs::read_to_string(state).is_ok_and(|state| state.contains(&*name)))
    }

    /// The port comes as standard input.
    pub async fn keep(self, cx: &Cx) -> Result<ExitCode> {
        ensure!(self.is_needed(), "no job of Claude Code's uses {}", self.folder.display());
        let _hang_ups = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?;
        let listener = TcpListener::from(std::io::stdin().as_fd().try_clone_to_owned()?);
        let port = Port::new(cx, listener, &mut Invocation::in_dir(&cx.dir))?;
        let needed = async {
            // A job's record is missing for a moment when it is written anew.
            let mut misses = 0;
            while misses < 2 {
                tokio::time::sleep(PATROL).await;
                misses = if self.is_needed() { 0 } else { misses + 1 };
            }
        };
        tokio::select! {
            () = needed => fs::remove_dir_all(&self.folder)?,
            served = port.serve_when_called() => served?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
