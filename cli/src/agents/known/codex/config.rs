//! Codex's settings, layered as it layers them, and its catalog of models.

use std::path::PathBuf;
use std::process::{Output, Stdio};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::folder;
use crate::agents::Invocation;
use crate::agents::known::{MODEL, read};
use crate::agents::setup;

const FLAG: [&str; 2] = ["-c", "--config"];
pub const BUILT_IN: &str = "openai";
pub const MANAGED: &str = "/etc/codex/managed_config.toml";

/// The weakest layer first.
pub struct Config(Vec<Value>);

impl Config {
    /// The layers that can choose a provider. Codex lets no project file do that.
    pub fn load(line: &Invocation) -> Result<Self> {
        let mut paths = vec!["/etc/codex/config.toml".into()];
        paths.extend((!line.has(&["--ignore-user-config"])).then(|| folder(line).join("config.toml")));
        paths.extend(line.value(&["-p", "--profile"]).map(|name| folder(line).join(format!("{name}.config.toml"))));
        Ok(Self([Self::of_files(paths)?.0, Self::of_flags(line).0].concat()))
    }

    pub fn of_files(paths: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        let parse = |path: PathBuf| Some(setup::toml::parse(&read(&path)?).context(path.display().to_string()));
        paths.into_iter().filter_map(parse).collect::<Result<_>>().map(Self)
    }

    /// Each is `a.b=value`, where a value that is not TOML is a string.
    pub fn of_flags(line: &Invocation) -> Self {
        let layer = |(key, text): (&str, &str)| {
            let value =
                text.trim().parse().unwrap_or_else(|_| toml::Value::from(text.trim().trim_matches(['"', '\''])));
            key.trim().rsplit('.').fold(json!(value), |inner, name| json!({name: inner}))
        };
        Self(line.values(&FLAG).into_iter().filter_map(|flag| flag.split_once('=')).map(layer).collect())
    }

    pub fn get(&self, key: &[&str]) -> Option<&Value> {
        self.0.iter().rev().find_map(|layer| key.iter().try_fold(layer, |value, name| value.get(name)))
    }

    pub fn text(&self, key: &[&str]) -> Option<&str> {
        self.get(key)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn provider(&self) -> &str {
        self.text(&["model_provider"]).unwrap_or(BUILT_IN)
    }

    pub fn base_url_key(&self) -> Vec<&str> {
        let provider = self.provider();
        if provider == BUILT_IN { vec!["openai_base_url"] } else { vec!["model_providers", provider, "base_url"] }
    }
}

/// Whether a project's own file sets a key. Codex follows it only if the user trusts the project.
pub fn is_projects(line: &Invocation, key: &str) -> bool {
    let mut folders = line.dir.ancestors().map(|dir| dir.join(".codex")).filter(|dir| *dir != folder(line));
    folders.any(|dir| Config::of_files([dir.join("config.toml")]).is_ok_and(|config| config.get(&[key]).is_some()))
}

/// It goes after the user's own `-c` flags, since the last one wins.
pub fn set(line: &mut Invocation, key: &str, value: Value) {
    let value = toml::Value::try_from(value).expect("only null has no TOML");
    line.insert_after(&FLAG, ["-c".into(), format!("{key}={value}")]);
}

pub fn named_model(line: &Invocation) -> Option<String> {
    line.value(&MODEL).map(Into::into).or_else(|| Config::load(line).ok()?.text(&["model"]).map(Into::into))
}

/// The catalog's entry for the model that Codex will run on. Its `least_window` is that of any model on offer.
pub fn model(line: &Invocation) -> Option<Value> {
    let catalog: Value = serde_json::from_slice(&ask(line, &["debug", "models", "--bundled"])?.stdout).ok()?;
    let (named, all) = (named_model(line), catalog["models"].as_array()?);
    let is_listed = |model: &&Value| model["visibility"] == "list";
    let is_it = |model: &&Value| named.as_ref().map_or(is_listed(model), |slug| model["slug"] == *slug);
    let mut own = all.iter().filter(is_it).min_by_key(|model| model["priority"].as_i64())?.clone();
    let windows = all.iter().filter(is_listed).chain([&own]).filter_map(|model| model["context_window"].as_u64());
    own["least_window"] = windows.min().into();
    Some(own)
}

pub fn ask(line: &Invocation, args: &[&str]) -> Option<Output> {
    let output = line.with_args(args).command().into_std().stdin(Stdio::null()).output();
    output.ok().filter(|output| output.status.success())
}
