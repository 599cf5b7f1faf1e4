//! Placing a path of names, as a file writes them, among the keys.

use crate::keys::{KEYS, OVERRIDE_KEYS, OVERRIDES, Table, squash};
use crate::value::is_model_id;

/// No spelling of a key is longer.
const MAX_KEY_BYTES: usize = 80;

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
