//! Whether a plain `claude`, typed in this shell, goes through Forge.

use std::fmt;
use std::path::PathBuf;

use super::launcher;
use super::survey::Survey;
use crate::Cx;
use crate::agents::invocation::Invocation;
use crate::agents::wiring::KNOWN;

/// Each is displayed with what to do about it.
pub enum Standing {
    NoAgent,
    NotSetUp(Vec<&'static str>),
    Damaged(PathBuf),
    /// The `PATH` leads to this agent before it leads to its launcher.
    Bypassed(&'static str),
    InPlace(Vec<&'static str>),
}

pub fn standing(cx: &Cx) -> Standing {
    let Ok(Survey { agents, launchers, folder, .. }) = Survey::take(cx) else { return Standing::NoAgent };
    if let Some((file, _)) = launchers.into_iter().find(|(file, _)| file.exists() && !launcher::is_whole(file)) {
        return Standing::Damaged(file);
    }
    let launcher = |agent: &str| folder.join("bin").join(agent).canonicalize().ok();
    let missing: Vec<_> = agents.iter().copied().filter(|agent| launcher(agent).is_none()).collect();
    let typed = |agent: &str| {
        let env = std::env::vars_os().collect();
        Invocation { program: agent.into(), args: Vec::new(), env, dir: cx.dir.clone().into() }
            .locate()?
            .canonicalize()
            .ok()
    };
    match agents.iter().find(|agent| typed(agent) != launcher(agent)) {
        _ if agents.is_empty() => Standing::NoAgent,
        _ if !missing.is_empty() => Standing::NotSetUp(missing),
        Some(agent) => Standing::Bypassed(agent),
        None => Standing::InPlace(agents),
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoAgent => {
                let names: Vec<_> = KNOWN.iter().map(|(name, ..)| *name).collect();
                write!(f, "none of {} is on the PATH; install one, and run `forgectl setup`", names.join(", "))
            }
            Self::NotSetUp(agents) => write!(f, "run `forgectl setup` to send {} through Forge", agents.join(", ")),
            Self::Damaged(file) => {
                write!(f, "{} is damaged or of another release; `forgectl setup` writes it anew", file.display())
            }
            Self::Bypassed(agent) => write!(
                f,
                "in this shell `{agent}` does not go through Forge; open a new terminal, and if that does not help, \
                 move Forge's line to the end of your shell's start-up file"
            ),
            Self::InPlace(agents) => write!(f, "these go through Forge: {}", agents.join(", ")),
        }
    }
}
