//! Finding the key that a path of names means, however a file spells it.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::declare::Key;
use crate::resolve::Merge;
use crate::settings::{Preferences, model_override};
use crate::value::is_model_id;

pub const OVERRIDES: &str = "model_overrides";
/// No spelling of a key is longer.
const MAX_KEY_BYTES: usize = 80;

/// The keys outside `model_overrides`, and those below `model_overrides.<id>`, in the order that they are declared.
pub static KEYS: LazyLock<Table> = LazyLock::new(|| Table::of(Preferences::read));
pub static OVERRIDE_KEYS: LazyLock<Table> = LazyLock::new(|| Table::of(model_override));

/// The model in a stored path such as `model_overrides.gpt-5.4.price.input`.
pub fn overridden_model(path: &str) -> Option<&str> {
    let rest = path.strip_prefix(OVERRIDES)?.strip_prefix('.')?;
    OVERRIDE_KEYS.keys.iter().find_map(|key| rest.strip_suffix(&key.path)?.strip_suffix('.'))
}

/// The table that `path` belongs to, the start of its stored path, and the names to look up there.
pub fn split<'a>(path: &'a [&'a str]) -> (&'static Table, String, &'a [&'a str]) {
    match path {
        [section, model, rest @ ..] if squash(section) == squash(OVERRIDES) && is_model_id(model) => {
            (&OVERRIDE_KEYS, format!("{OVERRIDES}.{model}."), rest)
        }
        _ => (&KEYS, String::new(), path),
    }
}

/// Whether `path` is one of our keys or sections.
pub fn is_known(path: &[&str]) -> bool {
    let (table, _, rest) = split(path);
    if rest.iter().map(|name| name.len()).sum::<usize>() > MAX_KEY_BYTES {
        return false;
    }
    let squashed = squash(&rest.concat());
    table.key(&squashed).is_some() || table.first_below(&squashed).is_some() || squashed == squash(OVERRIDES)
}

/// The section that a heading such as `Model settings` stands for.
pub fn section_of(label: &str) -> &str {
    if label.len() > MAX_KEY_BYTES {
        return label;
    }
    let squashed = squash(label);
    let endings = ["settings", "configuration", "config", "preferences", "selection"];
    match endings.iter().find_map(|ending| squashed.strip_suffix(ending)).unwrap_or(&squashed) {
        "model" | "models" => "models",
        "routing" | "dynamicrouting" | "modelrouting" => "dynamic_routing",
        "budget" | "budgetceiling" => "budget",
        _ => label,
    }
}

/// Whether SF keeps no keys of its own in a squashed section, so that any unknown name there is a mistake.
pub fn is_ours_alone(section: &str) -> bool {
    ["tiermodels", "budgets", "price", "scores", "gateway", "storedresults"].iter().any(|ours| section.ends_with(ours))
}

/// A name without its case and separators, so that `Budget ceiling`, `budgetCeiling` and `budget: ceiling:` agree.
pub fn squash(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Keys, found by their squashed path.
pub struct Table {
    pub keys: Vec<Key>,
    spellings: HashMap<String, usize>,
    /// The names directly below each section, squashed and as written. The top level is the section `""`.
    sections: HashMap<String, Vec<(String, String)>>,
}

impl Table {
    fn of<T>(read: fn(&mut Merge<'_>) -> T) -> Self {
        let mut merge = Merge::default();
        read(&mut merge);
        let (mut spellings, mut sections) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for (index, key) in merge.keys.iter().enumerate() {
            for spelling in [&key.path].into_iter().chain(&key.aliases) {
                let mut section = String::new();
                for name in spelling.split('.') {
                    let (names, entry) =
                        (sections.entry(section.clone()).or_default(), (squash(name), name.to_owned()));
                    section += &entry.0;
                    if !names.contains(&entry) {
                        names.push(entry);
                    }
                }
                spellings.insert(section, index);
            }
        }
        Self { keys: merge.keys, spellings, sections }
    }

    pub fn key(&self, squashed: &str) -> Option<&Key> {
        self.spellings.get(squashed).map(|index| &self.keys[*index])
    }

    /// The first name below a section, if `squashed` is one.
    pub fn first_below(&self, squashed: &str) -> Option<&str> {
        self.sections.get(squashed)?.first().map(|(_, name)| name.as_str())
    }

    /// The name in `section` that `name` is probably a slip for. Both are squashed.
    pub fn near_miss(&self, section: &str, name: &str) -> Option<&str> {
        let near = self.sections.get(section)?.iter().filter(|(known, _)| is_slip_for(known, name));
        near.min_by_key(|(known, _)| strsim::osa_distance(known, name)).map(|(_, written)| written.as_str())
    }
}

/// Whether `name` is `known`, give or take a letter, or two in a long name. Both are squashed.
pub fn is_slip_for(known: &str, name: &str) -> bool {
    const LONGEST_SHORT_NAME: usize = 7;
    let allowed = if known.len() <= LONGEST_SHORT_NAME { 1 } else { 2 };
    // The first two tests only spare the third, which is slow for a file of many keys.
    known.len().abs_diff(name.len()) <= allowed
        && name.chars().filter(|letter| !known.contains(*letter)).nth(allowed).is_none()
        && strsim::osa_distance(known, name) <= allowed
}
