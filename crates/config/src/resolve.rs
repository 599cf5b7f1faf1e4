//! Merging the layers key by key, under the rules of trust.

use std::collections::BTreeSet;

use forge_models::Tier;
use serde_json::Value;

use crate::keys::{
    CEILING, KEYS, Key, PERIOD, PROFILE, PROJECT_CEILING, PROVIDER_SUFFIX, Preset, Trust, split_override,
};
use crate::settings::{ContextBudgets, Preferences, Profile};
use crate::value::Kind;
use crate::{Layer, typed};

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
    let written = [project, user].into_iter().find_map(|layer| Profile::parse(layer.settings.get(PROFILE)?.as_str()?));
    Resolved::with_profile(user, project, written.unwrap_or(Profile::Balanced))
}

impl Resolved {
    /// The settings under another profile. A value that a file gives still beats the profile's.
    pub fn with_profile(user: &Layer, project: &Layer, profile: Profile) -> Self {
        let mut merge =
            Merge { user, project, profile, warnings: [user.warnings.as_slice(), &project.warnings].concat() };
        let fixed =
            KEYS.keys.iter().filter(|key| !key.path.ends_with(PROVIDER_SUFFIX)).map(|key| (key.path.as_str(), key));
        let paths: BTreeSet<_> = user.settings.keys().chain(project.settings.keys()).collect();
        let overrides = paths.into_iter().filter_map(|path| Some((path.as_str(), split_override(path)?.1)));
        let mut entries: Vec<_> = fixed.chain(overrides).map(|(path, key)| merge.entry(path, key)).collect();
        entries.iter_mut().filter(|entry| entry.key == PROFILE).for_each(|entry| entry.value = profile.as_str().into());

        let preferences = typed::preferences(&entries, user, profile);
        merge.warn_of_mixed_limit(&entries);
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
        // A project is held to the lower of the user's two ceilings.
        let ceilings = [CEILING, PROJECT_CEILING].into_iter().filter_map(|key| self.user.settings.get(key));
        let ceiling = ceilings.reduce(|a, b| if is_looser(Kind::Money, a, b) { b } else { a });
        let users = if path == CEILING { ceiling } else { self.user.settings.get(path) };
        let (value, source) = match (users, &key.preset) {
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

        // The defaults for period and enforcement are part of a ceiling that the user set.
        let is_the_users = source == Source::User || ceiling.is_some();
        let why = match key.trust {
            Trust::UserOnly => "only your own preferences may set it".to_owned(),
            Trust::TightenOnly if is_the_users && is_looser(key.kind, wanted, &below.value) => {
                format!("a project may only tighten yours, and {wanted} is looser than {}", below.value)
            }
            _ => return Entry { value: wanted.clone(), source: Source::Project, ..below },
        };
        self.warnings.push(format!("{}: `{path}` was not applied: {why}", self.project.file));
        below
    }

    /// $10 a day and $50 in total give $10 in total, which neither file asked for.
    fn warn_of_mixed_limit(&mut self, entries: &[Entry]) {
        let entry = |key| entries.iter().find(|entry| entry.key == key);
        if let (Some(ceiling), Some(period)) = (entry(CEILING), entry(PERIOD))
            && (ceiling.source, period.source) == (Source::User, Source::Project)
            && self.user.settings.get(PERIOD).is_some_and(|own| *own != period.value)
        {
            let file = &self.project.file;
            self.warnings.push(format!(
                "{file}: its `{PERIOD}` of {} applies to your own `{CEILING}` of {}",
                period.value, ceiling.value
            ));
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

/// A higher amount is looser. The words for period and enforcement are listed from the loosest.
fn is_looser(kind: Kind, value: &Value, than: &Value) -> bool {
    match kind {
        Kind::Word(words) => {
            let rank = |value: &Value| words.iter().position(|word| value == word);
            rank(value) < rank(than)
        }
        _ => value.as_f64().zip(than.as_f64()).is_some_and(|(value, than)| value > than),
    }
}

fn class_name(class: Tier) -> &'static str {
    match class {
        Tier::Light => "Haiku class",
        Tier::Standard => "Sonnet class",
        Tier::Heavy => "Opus class",
    }
}
