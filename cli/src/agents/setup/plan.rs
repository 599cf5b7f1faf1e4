//! Drafting what `setup` does or undoes for the user's agents. What it would do tells their [`Standing`].

use super::draft::{Content, Lack, is_ours};
use super::edit::Made;
use super::{Choices, Draft, Edit, Need, PLUGIN, Plan};
use crate::agents::known::{claude, codex, opencode, pi};
use crate::agents::{Invocation, quote};
use crate::prelude::*;

pub const NO_AGENT: &str = "found none of claude, codex, opencode and pi; install one, and run `forgectl setup`";
pub const HOOKS: &str = "ceilings and notes";
const ROUTING: &str = "dynamic_routing: {enabled: true, strategy: measured}";

/// An agent's program, its folder, and what it needs there.
type Installable = (&'static str, fn(&Invocation) -> PathBuf, fn(&Draft) -> Vec<Need>);
const AGENTS: [Installable; 4] = [
    ("claude", claude::folder, claude::install::needs),
    ("codex", codex::folder, codex::install::needs),
    ("opencode", opencode::folder, opencode::needs),
    ("pi", pi::folder, pi::needs),
];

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

/// By which way an agent reaches Forge, as far as its files tell.
pub struct Standing {
    pub agent: &'static str,
    pub way: Way,
    /// Each says what is missing and why.
    pub missing: Vec<String>,
}

/// A desktop app or an editor brings its own copy of the agent, which is not on the PATH.
fn found(user: &Invocation) -> Vec<Installable> {
    AGENTS.into_iter().filter(|(name, folder, _)| folder(user).is_dir() || user.has_program(name)).collect()
}

/// Nothing is written until the draft is committed. It comes with what each of its agents lacked.
pub fn set_up(cx: &Cx, choices: &Choices) -> Result<(Draft, Vec<Vec<Lack>>)> {
    let (mut draft, mut lacks) = (Draft::new(Invocation::in_dir(&cx.dir), choices.clone()), Vec::new());
    let agents = found(&draft.user);
    let shared = if agents.is_empty() { Vec::new() } else { draft.provide(&[script(cx, &draft)?]) };
    for (agent, _, needs) in agents {
        let own = draft.provide(&needs(&draft));
        if agent == "codex" {
            let is_new = own.contains(&(HOOKS, None));
            let untrusted =
                if is_new { vec![codex::install::TRUST.into()] } else { codex::install::way(&draft.user).1 };
            draft.plan.notes.extend(untrusted);
        }
        draft.plan.agents.push(agent);
        lacks.push([own, shared.clone()].concat());
    }
    if choices.routing {
        draft.provide(&[routing(cx)]);
    }
    Ok((draft, lacks))
}

fn routing(cx: &Cx) -> Need {
    Need::edit(&cx.home.config_dir().join("PREFERENCES.md"), "routing", Edit::Preference(ROUTING.into()))
}

/// Not where the user has made a choice already.
pub fn can_route(cx: &Cx) -> bool {
    matches!(Draft::default().provide(&[routing(cx)])[..], [(_, None)])
}

/// The one file that knows where Forge is installed.
fn script(cx: &Cx, draft: &Draft) -> Result<Need> {
    let mut script = format!("#!/bin/sh\n_forgectl={}\n", quote(std::env::current_exe()?.display()));
    // An editor may lack the shell's variables.
    for name in ["FORGE_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"] {
        if let Some(value) = draft.user.var(name) {
            let value = if name == "FORGE_HOME" { cx.home.data_dir() } else { Path::new(value) };
            script += &format!("[ -n \"${{{name}-}}\" ] || export {name}={}\n", quote(value.display()));
        }
    }
    Ok(Need::file(draft.folder.join("forgectl"), "finding Forge", script + include_str!("forgectl.sh")))
}

pub fn undo(cx: &Cx) -> Result<Plan> {
    let mut draft = Draft::new(Invocation::in_dir(&cx.dir), Choices::default());
    let needs: Vec<_> = found(&draft.user).iter().flat_map(|(.., needs)| needs(&draft)).collect();
    draft.record.edits.clone().iter().rev().for_each(|(file, edit, made)| draft.undo(file, edit, made));
    // The record may be lost, or the rest may have come with the dotfiles of another machine.
    for Need { file, content, .. } in needs.iter().rev() {
        if let Content::Edit(edit) = content
            && draft.read(file).is_ok_and(|file| edit.is_in(&file))
        {
            draft.undo(file, edit, &Made::default());
        }
    }
    let files = draft.record.created.clone().into_iter().chain(needs.into_iter().map(|need| need.file));
    files.filter(|file| is_ours(file)).for_each(|file| draft.remove(&file, "Forge's file"));
    // A setting that is left may still name a plugin.
    let applied = draft.plan.notes.is_empty();
    if applied {
        draft.remove(&draft.folder.clone(), "Forge's plugins");
    }
    Ok(Plan { applied, ..draft.commit()? })
}

pub fn standing(cx: &Cx) -> Result<Vec<Standing>> {
    let ((Draft { user, plan, .. }, lacks), mut all) = (set_up(cx, &Choices::default())?, Vec::new());
    for (agent, mut lacks) in plan.agents.into_iter().zip(lacks) {
        let is_due = lacks.iter().any(|(_, why)| why.is_none());
        let (mut way, mut missing) = match agent {
            _ if is_due => (Way::NotSetUp, Vec::new()),
            "claude" => claude::install::way(&user)?,
            "codex" => codex::install::way(&user),
            _ => (Way::Plugin, Vec::new()),
        };
        if !is_due && lacks.iter().any(|(what, _)| [PLUGIN, HOOKS].contains(what)) {
            way = Way::Transcripts;
        }
        lacks.dedup();
        missing.extend(lacks.into_iter().filter_map(|(what, why)| Some(format!("it lacks {what}: {}", why?))));
        all.push(Standing { agent, way, missing });
    }
    all.extend(user.has_program("gemini").then(|| Standing { agent: "gemini", way: Way::Run, missing: Vec::new() }));
    Ok(all)
}
