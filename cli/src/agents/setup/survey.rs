//! Finds the user's agents, and what each needs.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::draft::Draft;
use super::edit::Edit;
use super::files::{PRIVATE, PROGRAM, Record};
use super::{claude, codex};
use crate::Cx;
use crate::agents::invocation::Invocation;
use crate::agents::quote;
use crate::agents::wiring::scripts;

/// Below the user's home and apart from Forge's data, since the agents read it after Forge has been deleted.
pub const FOLDER: &str = ".local/share/forge-plugins";
/// Tells a file of Forge's in an agent's folder from one of the user's.
pub const MARK: &str = "Written by `forgectl setup`, which replaces it, and removes it with `--undo`.";

type Needs = fn(&mut Survey<'_>, &Path) -> Result<()>;

/// Each agent's program, the variable and default of its folder, and what it needs there.
const AGENTS: [(&str, &str, &str, Needs); 4] = [
    ("claude", "CLAUDE_CONFIG_DIR", ".claude", claude::needs),
    ("codex", "CODEX_HOME", ".codex", codex::needs),
    ("opencode", "XDG_CONFIG_HOME", ".config", opencode),
    ("pi", "PI_CODING_AGENT_DIR", ".pi/agent", pi),
];

#[derive(Default)]
pub struct Choices {
    /// A key for Forge's own preferences.
    pub preference: Option<(PathBuf, Edit)>,
    /// The daemon's settings for Codex's compaction. If it was not asked, those of an earlier `setup` stay.
    pub codex: Option<Threshold>,
}

pub struct Threshold {
    pub settings: Vec<(&'static str, toml::Value)>,
    /// The least size at which Codex then compacts.
    pub least_tokens: Option<u64>,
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
        survey.file(survey.folder.join("forgectl"), "finding Forge", script(cx, user)?, PROGRAM);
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

    fn plugin(&mut self, folder: &Path, files: &[(&str, &str)]) {
        for (name, source) in files {
            self.file(folder.join(name), claude::PLUGIN, format!("// {MARK}\n{source}"), PRIVATE);
        }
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

fn opencode(survey: &mut Survey<'_>, folder: &Path) -> Result<()> {
    survey.plugin(&folder.join("plugins"), scripts::OPENCODE);
    // Before it loads any plugin it waits for a package from npm. Offline, the retries would hold each start for a minute.
    // npm reads `.npmrc` only beside the nearest `node_modules`.
    for (taken, name, text) in [(".npmrc", ".npmrc", "fetch-retries=0\n"), ("node_modules", "node_modules/.forge", "")]
    {
        let (file, ours) = (folder.join(name), format!("# {MARK}\n{text}"));
        if !folder.join(taken).exists() || survey.draft.text(&file) == ours {
            survey.file(file, "a quick start when offline", ours, PRIVATE);
        }
    }
    Ok(())
}

fn pi(survey: &mut Survey<'_>, folder: &Path) -> Result<()> {
    survey.plugin(&folder.join("extensions"), scripts::PI);
    Ok(())
}
