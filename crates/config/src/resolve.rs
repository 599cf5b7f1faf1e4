//! Merging the layers key by key, under the rules of trust.

use std::collections::BTreeSet;

use forge_models::{ModelOverride, Overrides};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::declare::Key;
use crate::keys::{OVERRIDES, overridden_model};
use crate::settings::{ContextBudgets, PROFILE, Preferences};
use crate::value::Kind;
use crate::{Layer, Profile};

forge_models::choice! {
    /// Where a value came from.
    Source { Default = "default", Profile = "profile", User = "user", Project = "project" }
}

/// One key in force. Money is in dollars, a share is a percentage, and null is unset.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub key: String,
    pub value: Value,
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Resolved {
    pub preferences: Preferences,
    /// Every key, set or not.
    pub entries: Vec<Entry>,
    /// Those of both files, and what the project's was not allowed to do.
    pub warnings: Vec<String>,
}

/// The settings in force. A missing file is `Layer::default()`.
pub fn resolve(user: &Layer, project: &Layer) -> Resolved {
    Resolved::with_ceiling(user, project, &NO_FILE)
}

impl Resolved {
    /// With the layer that holds the ceiling from `budget set`.
    pub fn with_ceiling(user: &Layer, project: &Layer, command: &Layer) -> Self {
        let mut merge = Merge { user, project, command, ..Merge::default() };
        merge.warnings = [user.warnings.as_slice(), &project.warnings].concat();
        let preferences = Preferences::read(&mut merge);
        let ContextBudgets { tool_outputs, message_history, retrieved_documents, reserved_buffer, .. } =
            preferences.context.budgets;
        let sum = ((tool_outputs + message_history + retrieved_documents + reserved_buffer) * 100.0).round();
        let too_much = || format!("the shares in `context_management.budgets` add up to {sum}%. Lower one of them");
        merge.warnings.extend((sum > 100.0).then(too_much));
        Self { preferences, entries: merge.entries, warnings: merge.warnings }
    }

    /// The settings under another profile. A value that a file gives still beats the profile's.
    pub fn with_profile(user: &Layer, project: &Layer, profile: Profile) -> Self {
        let mut project = project.clone();
        project.settings.insert(PROFILE.to_owned(), profile.as_str().into());
        resolve(user, &project)
    }
}

static NO_FILE: Layer =
    Layer { file: String::new(), settings: std::collections::BTreeMap::new(), warnings: Vec::new() };

/// The layers, and what reading the declared keys from them has shown so far. The default has no files.
pub struct Merge<'a> {
    pub user: &'a Layer,
    pub project: &'a Layer,
    pub command: &'a Layer,
    /// What stands before each key's path.
    prefix: String,
    pub keys: Vec<Key>,
    pub entries: Vec<Entry>,
    warnings: Vec<String>,
}

impl Default for Merge<'_> {
    fn default() -> Self {
        let (prefix, keys, entries, warnings) = Default::default();
        Self { user: &NO_FILE, project: &NO_FILE, command: &NO_FILE, prefix, keys, entries, warnings }
    }
}

impl Merge<'_> {
    /// Declares a key, and returns its value in force.
    pub fn get<T: DeserializeOwned>(&mut self, key: Key, meaning: &'static str) -> T {
        let path = format!("{}{}", self.prefix, key.path);
        let mut of_project = self.project.settings.get(&path);
        if of_project.take_if(|_| key.is_user_only).is_some() {
            self.not_applied(&path, "only your own preferences may set it");
        }
        let default = &key.defaults[self.profile() as usize];
        let (value, source) = match (of_project, self.user.settings.get(&path)) {
            (Some(value), _) => (value, Source::Project),
            (None, Some(value)) => (value, Source::User),
            _ if key.depends_on_profile() && !default.is_null() => (default, Source::Profile),
            _ => (default, Source::Default),
        };
        // For a model, a profile has only the words for a class.
        let in_force = if (key.kind, source) == (Kind::Model, Source::Profile) { &Value::Null } else { value };
        let typed = |value| T::deserialize(key.kind.in_units(value));
        // A layer that another version has stored may hold what this one would have refused.
        let typed = typed(in_force).or_else(|_| typed(default)).expect("a default of the field's type");
        self.entries.push(Entry { key: path, value: value.clone(), source });
        self.keys.push(Key { meaning: meaning.trim(), ..key });
        typed
    }

    fn profile(&self) -> Profile {
        let written = |layer: &Layer| Profile::parse(layer.settings.get(PROFILE)?.as_str()?);
        written(self.project).or_else(|| written(self.user)).unwrap_or(Profile::Balanced)
    }

    /// Reads each model that a file overrides. Only the keys that a file names get an entry.
    pub fn each_override(&mut self, read: fn(&mut Merge<'_>) -> ModelOverride) -> Overrides {
        let (paths, mut all) = (self.user.settings.keys().chain(self.project.settings.keys()), Overrides::new());
        for model in paths.filter_map(|path| overridden_model(path)).collect::<BTreeSet<_>>() {
            let prefix = format!("{OVERRIDES}.{model}.");
            let mut own = Merge { user: self.user, project: self.project, prefix, ..Merge::default() };
            all.extend(Some((model.to_owned(), read(&mut own))).filter(|(_, it)| *it != ModelOverride::default()));
            let is_named = |entry: &Entry| !entry.value.is_null() || self.project.settings.contains_key(&entry.key);
            self.entries.extend(own.entries.into_iter().filter(is_named));
            self.warnings.extend(own.warnings);
        }
        all
    }

    pub fn not_applied(&mut self, key: &str, why: &str) {
        self.warnings.push(format!("{}: `{key}` was not applied: {why}", self.project.file));
    }
}
