//! The environment as the user gave it.
//!
//! An agent adds to its environment from the files of a repository, and hands that to its hooks and tools. The daemon
//! serves every project, so a repository must not choose its database, proxy, authorities, preferences or time zone.
//! The system still shows what the agent itself was started with, and that is the user's.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::{env, process};

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

/// Agents and their plugins set one of these for what they run.
const SIGNS: [&str; 7] = [
    "CLAUDECODE",
    "CLAUDE_CODE_SESSION_ID",
    "CODEX_THREAD_ID",
    "FORGE_AGENT_SESSION",
    "GEMINI_CLI",
    "OPENCODE",
    "PI_CODING_AGENT",
];
/// These say which daemon is meant, so they stay as they are.
const HOMES: [&str; 3] = ["FORGE_HOME", "XDG_DATA_HOME", "HOME"];

/// This process's variables. Under an agent, only those that the outermost agent was started with, as they were then.
pub fn users_environment() -> BTreeMap<OsString, OsString> {
    let own: BTreeMap<_, _> = env::vars_os().collect();
    let (mut given, mut next) = (own.clone(), Some(Pid::from_u32(process::id())));
    // One that cannot be read, as macOS's own shells cannot, vouches for nothing.
    let is_users =
        |it: &BTreeMap<OsString, _>| !it.is_empty() && !SIGNS.iter().any(|sign| it.contains_key(OsStr::new(sign)));
    while let Some(pid) = next.filter(|_| !is_users(&given)) {
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
        let mut system = System::new().ok();
        if let Some(system) = &mut system {
            system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
        }
        let found = system.as_ref().and_then(|system| system.process(pid));
        let pairs = found.iter().flat_map(|found| found.environ()).filter_map(|pair| pair.to_str()?.split_once('='));
        given = pairs.map(|(name, value)| (name.into(), value.into())).collect();
        next = found.and_then(|found| found.parent());
    }
    given.retain(|name, _| own.contains_key(name));
    given.extend(own.into_iter().filter(|(name, _)| HOMES.iter().any(|home| name == home)));
    given
}
