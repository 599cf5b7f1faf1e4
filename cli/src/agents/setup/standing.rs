//! By which way each of the user's agents reaches Forge, as far as its files tell, and what it lacks.

use anyhow::Result;

use super::survey::Choices;
use super::{claude, codex, plan};
use crate::Cx;
use crate::agents::invocation::Invocation;

pub const NO_AGENT: &str = "found none of claude, codex, opencode and pi; install one, and run `forgectl setup`";

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Plugin,
    Hooks,
    /// Nothing of Forge's runs in the agent.
    Transcripts,
    /// `setup` has something to install or bring up to date.
    NotSetUp,
    Run,
}

pub struct Standing {
    pub agent: &'static str,
    pub way: Way,
    /// Each says what is missing and why.
    pub missing: Vec<String>,
}

pub fn standing(cx: &Cx) -> Result<Vec<Standing>> {
    let (user, mut plan) = (Invocation::of_user(cx), plan::set_up(cx, &Choices::default(), false)?);
    let shared = plan.lacks.remove("").unwrap_or_default();
    let mut all = Vec::new();
    for agent in plan.agents {
        let (way, mut missing) = match agent {
            "claude" => claude::way(&user)?,
            "codex" => codex::way(&user),
            _ => (Way::Plugin, Vec::new()),
        };
        let mut lacks = plan.lacks.remove(agent).unwrap_or_default();
        lacks.extend(shared.clone());
        lacks.dedup();
        let is_due = lacks.iter().any(|lack| lack.1.is_none());
        if is_due {
            missing.clear();
        }
        let way = match lacks.iter().any(|lack| lack.0 == claude::PLUGIN || lack.0 == codex::HOOKS) {
            _ if is_due => Way::NotSetUp,
            true => Way::Transcripts,
            false => way,
        };
        missing.extend(lacks.into_iter().filter_map(|(what, why)| Some(format!("it lacks {what}: {}", why?))));
        all.push(Standing { agent, way, missing });
    }
    all.extend(user.has_program("gemini").then(|| Standing { agent: "gemini", way: Way::Run, missing: Vec::new() }));
    Ok(all)
}
