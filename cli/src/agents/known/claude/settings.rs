//! Claude Code's settings, layered as it layers them.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};
use serde_json::Value;

use super::folder;
use crate::agents::Invocation;
use crate::agents::known::{read, read_json};

const MANAGED: &str =
    if cfg!(target_os = "macos") { "/Library/Application Support/ClaudeCode" } else { "/etc/claude-code" };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    User,
    /// The file may have come with a clone.
    Project,
    /// An administrator, whose settings beat any flag.
    Managed,
}

pub struct Layer {
    pub owner: Owner,
    pub path: PathBuf,
    pub json: Value,
}

impl Layer {
    pub fn var(&self, name: &str) -> Option<String> {
        match &self.json["env"][name] {
            Value::Null => None,
            Value::String(text) => Some(text.trim().to_owned()),
            other => Some(other.to_string()),
        }
    }
}

pub struct Settings {
    pub line: Invocation,
    /// The weakest first.
    pub layers: Vec<Layer>,
}

impl Settings {
    pub fn load(line: &Invocation) -> Result<Self> {
        let file = |owner, path: PathBuf| read_json(&path).map(|json| Layer { owner, path, json });
        let wanted = |source: &str| {
            let listed = |list: &str| list.split(',').any(|name| name.trim() == source);
            !line.has(&["--restricted"]) && line.value(&["--setting-sources"]).is_none_or(listed)
        };
        let mut layers = Vec::from_iter(file(Owner::User, line.folder("CLAUDE_CONFIG_DIR", "").join(".claude.json")));
        let root = line.dir.ancestors().find(|dir| dir.join(".git").exists()).unwrap_or(&line.dir);
        let trusts = |state: &Layer, dir: &str| state.json["projects"][dir]["hasTrustDialogAccepted"] == true;
        let trusted =
            layers.iter().any(|state| [&line.dir, root].iter().any(|dir| trusts(state, &dir.to_string_lossy())));

        let (user, shared) = (folder(line).join("settings.json"), line.dir.join(".claude/settings.json"));
        let has_shared = wanted("project") && shared != user;
        layers.extend(file(Owner::User, user).filter(|_| wanted("user")));
        layers.extend(file(Owner::Project, shared).filter(|_| has_shared));
        for dir in [&line.dir, root].into_iter().filter(|_| wanted("local")) {
            let path = dir.join(".claude/settings.local.json");
            let own = trusted && path.exists() && !is_tracked(dir, &path);
            layers.extend(file(if own { Owner::User } else { Owner::Project }, path));
        }
        layers.extend(from_flag(line)?.map(|json| Layer { owner: Owner::User, path: "--settings".into(), json }));
        layers.extend(managed_files().into_iter().filter_map(|path| file(Owner::Managed, path)));
        Ok(Self { line: line.clone(), layers })
    }

    /// The strongest layer that sets a variable.
    pub fn source(&self, name: &str) -> Option<&Layer> {
        self.layers.iter().rfind(|layer| layer.var(name).is_some())
    }

    /// Settings beat the environment, and an empty value unsets.
    pub fn var(&self, name: &str) -> Option<String> {
        let set = self.source(name).and_then(|layer| layer.var(name));
        set.or_else(|| self.line.var(name).map(Into::into)).filter(|value| !value.is_empty())
    }

    /// The value that would hold without the project's files.
    pub fn own_var(&self, name: &str) -> Option<String> {
        let mut own = self.layers.iter().rev().filter(|layer| layer.owner != Owner::Project);
        own.find_map(|layer| layer.var(name)).or_else(|| self.line.var(name).map(Into::into))
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.var(name).is_some_and(|value| !["0", "false", "no", "off"].contains(&value.to_lowercase().as_str()))
    }

    /// The setting at a JSON pointer, or null.
    pub fn get(&self, pointer: &str) -> &Value {
        let mut set = self.layers.iter().rev().filter_map(|layer| layer.json.pointer(pointer));
        set.find(|value| !value.is_null()).unwrap_or(&Value::Null)
    }

    /// The setting or variable under which no plugin runs.
    pub fn stops_plugins(&self) -> Option<&'static str> {
        let switch = ["/disableAllHooks", "/allowManagedHooksOnly"].into_iter().find(|key| self.get(key) == true);
        let mode = ["CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"].into_iter().find(|name| self.is_on(name));
        switch.map(|key| &key[1..]).or(mode)
    }

    /// Then a plugin has only its command hooks.
    pub fn stops_mods(&self) -> bool {
        self.get("/pluginConfigs/cc-plugin-sec-default@builtin/options/allowManagedModsOnly") == true
    }

    /// The administrator's file that sets this.
    pub fn managed(&self, key: &str) -> Option<&Path> {
        let is_set = |layer: &&Layer| !matches!(layer.json[key], Value::Null | Value::Bool(false));
        self.layers.iter().filter(|layer| layer.owner == Owner::Managed).find(is_set).map(|layer| &*layer.path)
    }

    /// The file under which Claude Code would not start with `--plugin-dir`.
    pub fn forbids_lending(&self) -> Option<PathBuf> {
        let servers = Some(Path::new(MANAGED).join("managed-mcp.json")).filter(|path| path.exists());
        self.managed("disableSideloadFlags").map(Into::into).or(servers)
    }
}

/// What the last `--settings` holds, made fit to be stored in another folder.
pub fn from_flag(line: &Invocation) -> Result<Option<Value>> {
    let Some(flag) = line.value(&["--settings"]).map(str::trim) else { return Ok(None) };
    let (text, dir) = if flag.starts_with('{') {
        (flag.to_owned(), line.dir.clone())
    } else {
        let path = line.dir.join(flag).canonicalize().unwrap_or_default();
        let text = read(&path).with_context(|| format!("cannot read {flag}, which --settings names"))?;
        (text, path.parent().unwrap_or(&line.dir).to_owned())
    };
    let object: serde_json::Map<_, _> = serde_json::from_str(&text).context("--settings is not a JSON object")?;
    anyhow::ensure!(object.get("env").is_none_or(Value::is_object), "`env` in --settings is not a JSON object");

    // In a rule, `/path` starts at the settings' folder and `//path` at the root.
    let escape = |c: char| "\\*?[]()".contains(c).then_some('\\').into_iter().chain([c]);
    let (mut json, dir): (Value, String) = (object.into(), dir.to_string_lossy().chars().flat_map(escape).collect());
    for list in ["/permissions/allow", "/permissions/ask", "/permissions/deny"] {
        for rule in json.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some((tool @ ("Read" | "Edit" | "Write"), path)) = rule.as_str().and_then(|r| r.split_once("(/"))
                && !path.starts_with('/')
            {
                *rule = format!("{tool}(/{dir}/{path}").into();
            }
        }
    }
    Ok(Some(json))
}

fn managed_files() -> Vec<PathBuf> {
    let parts = std::fs::read_dir(Path::new(MANAGED).join("managed-settings.d")).into_iter().flatten().flatten();
    let mut files: Vec<_> = parts.map(|part| part.path()).filter(|p| p.extension() == Some("json".as_ref())).collect();
    files.sort();
    files.insert(0, Path::new(MANAGED).join("managed-settings.json"));
    files
}

fn is_tracked(dir: &Path, path: &Path) -> bool {
    let mut git = std::process::Command::new("git");
    git.args(["-c", "core.fsmonitor=false", "ls-files", "--error-unmatch", "--"]).arg(path).current_dir(dir);
    let linked = path.canonicalize().is_ok_and(|real| real != path);
    linked || git.stdin(Stdio::null()).output().is_ok_and(|output| output.status.success())
}
