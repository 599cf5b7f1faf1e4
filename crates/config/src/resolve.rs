//! Merging the layers key by key, under the rules of trust.

use std::collections::BTreeSet;

use forge_models::Tier;
use serde_json::Value;

use crate::keys::{CEILING, KEYS, Key, PROFILE, PROVIDER_SUFFIX, Preset, Trust, split_override};
use crate::settings::{ContextBudgets, Preferences, Profile};
use crate::{Budget, LIMIT, Layer, Limit, typed};

/// Where a value came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Default,
    Profile,
    User,
    Project,
}

impl Source {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Default => "default",
            Self::Profile => "profile",
            Self::User => "user",
            Self::Project => "project",
        }
    }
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
    Resolved::with_ceiling(user, project, &Layer::default())
}

impl Resolved {
    /// With the layer that holds the ceiling from `budget set`.
    pub fn with_ceiling(user: &Layer, project: &Layer, command: &Layer) -> Self {
        let written =
            [project, user].into_iter().find_map(|layer| Profile::parse(layer.settings.get(PROFILE)?.as_str()?));
        Self::of(user, project, Budget::of(user, project, command), written.unwrap_or(Profile::Balanced))
    }

    /// The settings under another profile. A value that a file gives still beats the profile's.
    pub fn with_profile(user: &Layer, project: &Layer, profile: Profile) -> Self {
        Self::of(user, project, Budget::of(user, project, &Layer::default()), profile)
    }

    fn of(user: &Layer, project: &Layer, budget: Budget, profile: Profile) -> Self {
        let mut merge =
            Merge { user, project, profile, warnings: [user.warnings.as_slice(), &project.warnings].concat() };
        let fixed =
            KEYS.keys.iter().filter(|key| !key.path.ends_with(PROVIDER_SUFFIX)).map(|key| (key.path.as_str(), key));
        let paths: BTreeSet<_> = user.settings.keys().chain(project.settings.keys()).collect();
        let overrides = paths.into_iter().filter_map(|path| Some((path.as_str(), split_override(path)?.1)));
        let mut entries: Vec<_> = fixed.chain(overrides).map(|(path, key)| merge.entry(path, key)).collect();
        entries.iter_mut().filter(|entry| entry.key == PROFILE).for_each(|entry| entry.value = profile.as_str().into());

        merge.show_lowest(&budget, &mut entries);
        let preferences = typed::preferences(&entries, budget, profile);
        merge.warn_of_shares(&preferences.context.budgets);
        Self { preferences, entries, warnings: merge.warnings }
    }
}

impl Default for Preferences {
    fn default() -> Self {
        resolve(&Layer::default(), &Layer::default()).preferences
    }
}

struct Merge<'a> {
    user: &'a Layer,
    project: &'a Layer,
    profile: Profile,
    warnings: Vec<String>,
}

impl Merge<'_> {
    fn entry(&mut self, path: &str, key: &Key) -> Entry {
        let (value, source) = match (self.user.settings.get(path), &key.preset) {
            (Some(value), _) => (value.clone(), Source::User),
            (None, Preset::Fixed(value)) => (value.clone(), Source::Default),
            (None, Preset::ByProfile(value)) => (value(self.profile), Source::Profile),
            (None, Preset::Class(phase)) => match self.profile.class(*phase) {
                Some(class) => (class_name(class).into(), Source::Profile),
                None => (Value::Null, Source::Default),
            },
        };
        let below = Entry { key: path.to_owned(), value, source };
        let Some(wanted) = self.project.settings.get(path) else { return below };

        if key.trust == Trust::Anyone {
            return Entry { value: wanted.clone(), source: Source::Project, ..below };
        }
        self.not_applied(path, "only your own preferences may set it");
        below
    }

    fn not_applied(&mut self, key: &str, why: &str) {
        self.warnings.push(format!("{}: `{key}` was not applied: {why}", self.project.file));
    }

    /// Ceilings are not merged, so their keys show the lowest.
    fn show_lowest(&mut self, budget: &Budget, entries: &mut [Entry]) {
        if budget.ceiling.is_none() {
            return;
        }
        let (layer, source) =
            if **budget == budget.file { (self.project, Source::Project) } else { (self.user, Source::User) };
        for (key, value) in LIMIT.into_iter().zip(budget.values()) {
            let Some(entry) = entries.iter_mut().find(|entry| entry.key == key) else { continue };
            let is_default = !layer.settings.contains_key(key) && Limit::default().values().contains(&value);
            (entry.value, entry.source) = (value, if is_default { Source::Default } else { source });
            if budget.file.ceiling.is_none() && self.project.settings.contains_key(key) {
                self.not_applied(key, &format!("it belongs to a `{CEILING}` in the same file, and there is none"));
            }
        }
        if [budget.user, budget.each].iter().any(|own| own.implies(&budget.file) && !budget.file.implies(own)) {
            self.not_applied(CEILING, "your own ceiling is tighter, and a project cannot loosen it");
        }
    }

    fn warn_of_shares(&mut self, budgets: &ContextBudgets) {
        let shares =
            [budgets.tool_outputs, budgets.message_history, budgets.retrieved_documents, budgets.reserved_buffer];
        let percent = (shares.iter().sum::<f64>() * 100.0).round();
        if percent > 100.0 {
            self.warnings
                .push(format!("the shares in `context_management.budgets` add up to {percent}%. Lower one of them"));
        }
    }
}

fn class_name(class: Tier) -> &'static str {
    match class {
        Tier::Light => "Haiku class",
        Tier::Standard => "Sonnet class",
        Tier::Heavy => "Opus class",
    }
}
