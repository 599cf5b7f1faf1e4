//! Claude Code's settings, layered as it layers them.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Invocation, read, read_json};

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
        let user = line.folder("CLAUDE_CONFIG_DIR", ".claude").join("settings.json");
        let state = file(Owner::User, line.folder("CLAUDE_CONFIG_DIR", "").join(".claude.json"));
        let root = line.dir.ancestors().find(|dir| dir.join(".git").exists()).unwrap_or(&line.dir);
        let trusted = |dir: &Path| {
            let project = state.as_ref().zip(dir.to_str()).map(|(state, dir)| &state.json["projects"][dir]);
            project.is_some_and(|project| project["hasTrustDialogAccepted"] == true)
        };
        let trusted = trusted(&line.dir) || trusted(root);

        let mut files = Vec::new();
        let shared = line.dir.join(".claude/settings.json");
        if wanted("user") {
            files.extend(file(Owner::User, user.clone()));
        }
        if wanted("project") && shared != user {
            files.extend(file(Owner::Project, shared));
        }
        if wanted("local") {
            for dir in [&line.dir, root] {
                let path = dir.join(".claude/settings.local.json");
                let own = trusted && path.exists() && !is_tracked(dir, &path);
                files.extend(file(if own { Owner::User } else { Owner::Project }, path));
            }
        }
        files.extend(from_flag(line)?.map(|(json, _)| Layer { owner: Owner::User, path: "--settings".into(), json }));
        files.extend(managed_files().into_iter().filter_map(|path| file(Owner::Managed, path)));
        Ok(Self { layers: state.into_iter().chain(files).collect() })
    }

    /// The strongest layer that sets a variable.
    pub fn source(&self, name: &str) -> Option<&Layer> {
        self.layers.iter().rfind(|layer| layer.var(name).is_some())
    }

    /// Settings beat the environment, and an empty value unsets.
    pub fn var(&self, line: &Invocation, name: &str) -> Option<String> {
        let set = self.source(name).and_then(|layer| layer.var(name));
        set.or_else(|| line.var(name).map(Into::into)).filter(|value| !value.is_empty())
    }

    /// A top-level setting.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.layers.iter().rev().find_map(|layer| layer.json.get(key).filter(|value| !value.is_null()))
    }

    pub fn is_on(&self, line: &Invocation, name: &str) -> bool {
        let is_off = |value: &str| ["0", "false", "no", "off"].iter().any(|off| value.eq_ignore_ascii_case(off));
        self.var(line, name).is_some_and(|value| !is_off(&value))
    }

    /// Whether the mod of the plugin that `run` lends will load.
    pub fn runs_mods(&self, line: &Invocation) -> bool {
        let switches = ["disableAllHooks", "allowManagedHooksOnly"];
        let guard = self.get("pluginConfigs").map(|configs| &configs["cc-plugin-sec-default@builtin"]["options"]);
        !line.has(&["--bare", "--safe-mode", "--restricted"])
            && ["CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"].iter().all(|name| self.var(line, name).is_none())
            && switches.iter().all(|key| self.get(key) != Some(&Value::Bool(true)))
            && guard.is_none_or(|options| options["allowManagedModsOnly"] != true)
            && self.forbids_plugins().is_none()
    }

    /// The administrator's file that sets this.
    pub fn managed(&self, key: &str) -> Option<&Path> {
        let is_set = |layer: &&Layer| !matches!(layer.json[key], Value::Null | Value::Bool(false));
        self.layers.iter().filter(|layer| layer.owner == Owner::Managed).find(is_set).map(|layer| &*layer.path)
    }

    /// The file under which Claude Code would not start with `--plugin-dir`.
    pub fn forbids_plugins(&self) -> Option<PathBuf> {
        let servers = Some(Path::new(MANAGED).join("managed-mcp.json")).filter(|path| path.exists());
        self.managed("disableSideloadFlags").map(Into::into).or(servers)
    }

    pub fn text(&self, pointer: &str) -> Option<&str> {
        self.layers.iter().rev().find_map(|layer| layer.json.pointer(pointer)?.as_str())
    }
}

/// The user's `--settings`, made fit to be stored in another folder. Only the last such flag counts.
pub fn movable(line: &Invocation) -> Result<Value> {
    let Some((mut json, dir)) = from_flag(line)? else { return Ok(Value::Object(Default::default())) };
    // In a rule, `/path` starts at the settings' folder and `//path` at the root.
    for list in ["allow", "ask", "deny"] {
        let rules = json.pointer_mut(&format!("/permissions/{list}")).and_then(Value::as_array_mut);
        for rule in rules.into_iter().flatten() {
            if let Some((tool @ ("Read" | "Edit" | "Write"), path)) = rule.as_str().and_then(|r| r.split_once("(/"))
                && !path.starts_with('/')
            {
                *rule = format!("{tool}(/{}/{path}", escape_pattern(&dir.to_string_lossy())).into();
            }
        }
    }
    Ok(json)
}

fn escape_pattern(path: &str) -> String {
    path.chars().flat_map(|c| "\\*?[]()".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// What `--settings` holds, and the folder that its paths start at.
fn from_flag(line: &Invocation) -> Result<Option<(Value, PathBuf)>> {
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
    Ok(Some((object.into(), dir)))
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
