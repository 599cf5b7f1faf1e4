//! Finds the user's agents, and what each needs.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::draft::Draft;
use super::edit::Edit;
use super::files::{PROGRAM, Record};
use super::{claude, codex};
use crate::Cx;
use crate::agents::invocation::Invocation;
use crate::agents::quote;

/// Below the user's home and apart from Forge's data, since the agents read it after Forge has been deleted.
pub const FOLDER: &str = ".local/share/forge-plugins";
/// Tells a file of Forge's in an agent's folder from one of the user's.
pub const MARK: &str = "Written by `forgectl setup`, which replaces it, and removes it with `--undo`.";

type Needs = fn(&mut Survey<'_>, &Path) -> Result<()>;

/// Each agent's program, the variable and default of its folder, and what it needs there.
const AGENTS: [(&str, &str, &str, Needs); 2] =
    [("claude", "CLAUDE_CONFIG_DIR", ".claude", claude::needs), ("codex", "CODEX_HOME", ".codex", codex::needs)];

#[derive(Default)]
pub struct Choices {
    /// A key for Forge's own preferences.
    pub preference: Option<(PathBuf, Edit)>,
    /// The daemon's settings for Codex's compaction. If it was not asked, those of an earlier `setup` stay.
    pub codex: Option<Vec<(&'static str, serde_json::Value)>>,
}

pub enum Need {
    Edit(Edit),
    /// A file of Forge's own, with its mode.
    File(String, u32),
}

pub struct Wanted {
    /// Empty if it serves them all.
    pub agent: &'static str,
    pub file: PathBuf,
    pub purpose: &'static str,
    pub need: Need,
}

pub struct Survey<'a> {
    pub draft: &'a Draft,
    pub record: &'a Record,
    pub choices: &'a Choices,
    pub folder: PathBuf,
    pub agents: Vec<&'static str>,
    pub wanted: Vec<Wanted>,
}

impl<'a> Survey<'a> {
    pub fn take(
        cx: &Cx,
        user: &Invocation,
        draft: &'a Draft,
        record: &'a Record,
        choices: &'a Choices,
    ) -> Result<Self> {
        let folder = user.home().join(FOLDER);
        let mut survey = Self { draft, record, choices, folder, agents: vec![], wanted: vec![] };
        survey.file(survey.folder.join("forgectl"), "the script that finds Forge", script(cx, user)?, PROGRAM);
        for (name, variable, default, needs) in AGENTS {
            let mut folder = user.folder(variable, default);
            folder.extend((name == "opencode").then_some(name));
            // A desktop app or an editor brings its own copy of the agent, which is not on the PATH.
            if folder.is_dir() || user.has_program(name) {
                survey.agents.push(name);
                needs(&mut survey, &folder)?;
            }
        }
        Ok(survey)
    }

    /// How a shell, on any of the user's machines, runs `forgectl`.
    pub fn forgectl() -> String {
        format!("~/{FOLDER}/forgectl")
    }

    fn want(&mut self, file: PathBuf, purpose: &'static str, need: Need) {
        self.wanted.push(Wanted { agent: self.agents.last().unwrap_or(&""), file, purpose, need });
    }

    pub fn edit(&mut self, file: &Path, purpose: &'static str, edit: Edit) {
        self.want(file.to_owned(), purpose, Need::Edit(edit));
    }

    pub fn file(&mut self, file: PathBuf, purpose: &'static str, content: String, mode: u32) {
        self.want(file, purpose, Need::File(content, mode));
    }
}

fn script(cx: &Cx, user: &Invocation) -> Result<String> {
    let word = |path: &Path| quote(&path.to_string_lossy());
    let mut script = format!("#!/bin/sh\n_forgectl={}\n", word(&std::env::current_exe()?));
    // An editor may lack the shell's variables.
    for name in ["FORGE_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"] {
        if let Some(value) = user.var(name) {
            let value = if name == "FORGE_HOME" { cx.home.data_dir() } else { value.as_ref() };
            script += &format!("[ -n \"${{{name}-}}\" ] || export {name}={}\n", word(value));
        }
    }
    Ok(script + include_str!("forgectl.sh"))
}
