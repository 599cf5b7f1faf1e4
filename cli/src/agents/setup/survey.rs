//! Finds the user's agents, shells and editors, and what each needs to go through Forge.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::edit::Edit;
use super::json;
use super::launcher::{self, Bundled, FOLDER};
use crate::Cx;
use crate::agents::invocation::Invocation;
use crate::agents::wiring::KNOWN;

const MARK: &str = "# Forge; `forgectl setup --undo` removes this line";
/// VS Code and its forks: each one's program and the folder of its settings.
const VS_CODES: [(&str, &str); 4] =
    [("code", "Code"), ("code-insiders", "Code - Insiders"), ("codium", "VSCodium"), ("cursor", "Cursor")];
const WRAPPER: &str = "claudeCode.claudeProcessWrapper";
const INITIAL_MODE: &str = "claudeCode.initialPermissionMode";
/// The modes that [`INITIAL_MODE`] can name.
const MODES: [&str; 5] = ["default", "manual", "acceptEdits", "plan", "bypassPermissions"];
const CODEX_PROGRAM: &str = "chatgpt.cliExecutable";

pub struct Wanted {
    pub file: PathBuf,
    /// What it is for, to follow "for".
    pub purpose: &'static str,
    pub edit: Edit,
}

pub struct Survey<'a> {
    cx: &'a Cx,
    user: Invocation,
    pub folder: PathBuf,
    pub agents: Vec<&'static str>,
    /// Each one's path and script.
    pub launchers: Vec<(PathBuf, String)>,
    pub wanted: Vec<Wanted>,
    pub notes: Vec<String>,
}

impl<'a> Survey<'a> {
    pub fn take(cx: &'a Cx) -> Result<Self> {
        let user = Invocation::new("".into(), Vec::new(), cx.dir.clone().into());
        let folder = user.home().join(FOLDER);
        let mut survey = Self { cx, user, folder, agents: vec![], launchers: vec![], wanted: vec![], notes: vec![] };
        survey.agents = KNOWN.iter().map(|(name, ..)| *name).filter(|name| survey.has(name)).collect();
        for name in survey.agents.clone() {
            survey.launcher(&format!("bin/{name}"), name, Bundled::None)?;
        }
        if !survey.agents.is_empty() {
            survey.shells();
        }
        if survey.has("claude") {
            survey.status_line()?;
        }
        for settings in survey.vs_code_settings() {
            survey.vs_code(&settings)?;
        }
        survey.zed();
        Ok(survey)
    }

    fn program(&self, name: &str) -> Invocation {
        Invocation { program: name.into(), ..self.user.clone() }
    }

    fn has(&self, program: &str) -> bool {
        self.program(program).locate().is_some()
    }

    fn launcher(&mut self, file: &str, agent: &str, bundled: Bundled<'_>) -> Result<Value> {
        let (path, script) = (self.folder.join(file), launcher::script(self.cx, &self.program(agent), bundled)?);
        self.launchers.retain(|(known, _)| *known != path);
        self.launchers.push((path.clone(), script));
        Ok(path.to_string_lossy().into())
    }

    pub fn want(&mut self, file: &Path, purpose: &'static str, edit: Edit) {
        self.wanted.push(Wanted { file: file.to_owned(), purpose, edit });
    }

    fn shells(&mut self) {
        let (home, bin) = (self.user.home(), format!("$HOME/{FOLDER}/bin"));
        let (posix, fish) =
            (format!("export PATH=\"{bin}:$PATH\" {MARK}"), format!("set -gx PATH \"{bin}\" $PATH {MARK}"));
        // A login shell reads only the first of these, which often changes the PATH after it has read `.bashrc`.
        let login = [".bash_profile", ".bash_login"].map(|name| home.join(name)).into_iter().find(|file| file.exists());
        for (shell, file, line) in [
            ("bash", home.join(".bashrc"), &posix),
            ("bash", login.unwrap_or_else(|| home.join(".profile")), &posix),
            ("zsh", self.user.folder("ZDOTDIR", "").join(".zshrc"), &posix),
            ("fish", self.user.folder("XDG_CONFIG_HOME", ".config").join("fish/config.fish"), &fish),
        ] {
            if !(file.exists() || self.has(shell) || self.user.var("SHELL").is_some_and(|own| own.ends_with(shell))) {
                continue;
            }
            self.want(&file, shell, Edit::Line(line.clone()));
            let text = read(&file);
            let aliases = text.lines().filter_map(|line| line.trim().strip_prefix("alias ")?.split_once(['=', ' ']));
            for (name, command) in aliases.filter(|(name, _)| self.agents.contains(name)) {
                if command.split(' ').next().is_some_and(|program| program.contains('/')) {
                    let file = file.display();
                    self.notes
                        .push(format!("The alias `{name}` in {file} names a path, and so bypasses Forge. Remove it."));
                }
            }
        }
    }

    fn claude_settings(&self) -> PathBuf {
        self.user.folder("CLAUDE_CONFIG_DIR", ".claude").join("settings.json")
    }

    fn status_line(&mut self) -> Result<()> {
        let program = match self.has("forgectl") {
            true => "forgectl".into(),
            false => launcher::quote(&std::env::current_exe()?.to_string_lossy()),
        };
        let command = json!({"type": "command", "command": format!("{program} statusline")});
        self.want(&self.claude_settings(), "Claude Code's status line", Edit::setting(&["statusLine"], command));
        Ok(())
    }

    fn vs_code_settings(&self) -> Vec<PathBuf> {
        let config = match cfg!(target_os = "macos") {
            true => self.user.home().join("Library/Application Support"),
            false => self.user.folder("XDG_CONFIG_HOME", ".config"),
        };
        let installed = VS_CODES.iter().filter(|(program, name)| self.has(program) || config.join(name).is_dir());
        let mut folders: Vec<_> = installed.map(|(_, name)| config.join(name).join("User")).collect();
        let profiles = folders.iter().flat_map(|user| entries(&user.join("profiles")));
        folders.extend(profiles.filter(|profile| profile.join("settings.json").exists()).collect::<Vec<_>>());
        folders.extend(Some(self.user.home().join(".vscode-server/data/Machine")).filter(|remote| remote.is_dir()));
        folders.into_iter().map(|folder| folder.join("settings.json")).collect()
    }

    fn vs_code(&mut self, settings: &Path) -> Result<()> {
        let wrapper = self.launcher("vscode-claude", "claude", Bundled::Argument)?;
        if setting(settings, &[WRAPPER]).is_none() && setting(settings, &[INITIAL_MODE]).is_none() {
            // Behind a wrapper the panel no longer takes its mode from Claude Code's settings.
            match setting(&self.claude_settings(), &["permissions", "defaultMode"]) {
                Some(Value::String(mode)) if MODES.contains(&mode.as_str()) => {
                    self.want(settings, "keeping your permission mode", Edit::setting(&[INITIAL_MODE], mode));
                }
                _ => self.notes.push(
                    "Claude Code's panel in VS Code starts in Manual mode until you pick another, such as Auto, once. \
                     No setting can do that for you."
                        .into(),
                ),
            }
        }
        self.want(settings, "Claude Code's panel", Edit::setting(&[WRAPPER], wrapper));

        let is_codex = |extension: &PathBuf| extension.to_string_lossy().contains("/openai.chatgpt-");
        if entries(&self.user.home().join(".vscode/extensions")).iter().any(is_codex) {
            let bundled = Bundled::Newest(".vscode/extensions/openai.chatgpt-*/bin/*/codex");
            let launcher = self.launcher("vscode-codex", "codex", bundled)?;
            self.want(settings, "Codex's panel", Edit::setting(&[CODEX_PROGRAM], launcher));
            let unsynced = Edit::setting(&["settingsSync.ignoredSettings"], json!([CODEX_PROGRAM]));
            self.want(settings, "keeping that path from your other machines", unsynced);
        }
        Ok(())
    }

    fn zed(&mut self) {
        let folder = self.user.folder("XDG_CONFIG_HOME", ".config").join("zed");
        let (is_installed, settings) = (folder.is_dir() || self.has("zed"), folder.join("settings.json"));
        for (agent, server, variable, purpose) in [
            ("claude", "claude-acp", "CLAUDE_CODE_EXECUTABLE", "Claude Code's panel"),
            ("codex", "codex-acp", "CODEX_PATH", "Codex's panel"),
        ] {
            if !is_installed || !self.has(agent) {
                continue;
            }
            if setting(&settings, &["agent_servers", server]).is_none() {
                self.want(&settings, purpose, Edit::setting(&["agent_servers", server, "type"], "registry"));
            }
            let launcher = self.folder.join("bin").join(agent).to_string_lossy().into_owned();
            self.want(&settings, purpose, Edit::setting(&["agent_servers", server, "env", variable], launcher));
        }
    }
}

fn read(file: &Path) -> String {
    let bytes = file.is_file().then(|| fs::read(file).ok()).flatten().unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}

fn setting(file: &Path, path: &[&str]) -> Option<Value> {
    json::get(&read(file), path).ok()?
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
