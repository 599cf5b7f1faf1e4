//! The manual's tables of keys.

use forge_models::{Skill, Tier};
use forge_sf::Phase;
use serde_json::Value;

use crate::declare::Key;
use crate::keys::{KEYS, OVERRIDE_KEYS, OVERRIDES};

/// In Markdown.
pub fn reference() -> String {
    let mut sections: Vec<(String, String)> = Vec::new();
    let fixed = KEYS.keys.iter().map(|key| (key.path.split_once('.').unwrap_or(("", &key.path)), key));
    let overrides = format!("{OVERRIDES}.MODEL");
    for ((section, name), key) in fixed.chain(OVERRIDE_KEYS.keys.iter().map(|key| ((&*overrides, &*key.path), key))) {
        let (name, mark) = (general(section, name), if key.is_user_only { " †" } else { "" });
        let default = if name == "PHASE" { "by profile".to_owned() } else { default(key) };
        let row = format!("|`{name}`{mark}|{}|{default}|{}|\n", key.kind.in_brief(), key.meaning);
        let heading = if section.is_empty() { "At the top level".to_owned() } else { format!("Under `{section}`") };
        match sections.iter_mut().find(|(known, _)| *known == heading) {
            Some((_, rows)) if rows.contains(&format!("|`{name}`")) => {}
            Some((_, rows)) => *rows += &row,
            None => sections.push((heading, row)),
        }
    }
    let table = |(heading, rows)| format!("\n## {heading}\n\n|Key|Value|Default|Meaning|\n|---|---|---|---|\n{rows}");
    sections.into_iter().map(table).collect()
}

/// The keys of all phases share a name, as do those of the tiers and of the skills.
fn general(section: &str, name: &str) -> String {
    let general = |part| match part {
        _ if section == "models" && Phase::WORDS.contains(&part) => "PHASE",
        _ if Tier::WORDS.contains(&part) => "TIER",
        _ if Skill::WORDS.contains(&part) => "SKILL",
        _ => part,
    };
    name.split('.').map(general).collect::<Vec<_>>().join(".")
}

fn default(key: &Key) -> String {
    let shown = key.defaults.each_ref().map(|value| match value {
        Value::Null | Value::Array(_) => String::new(),
        other => other.to_string().replace('"', ""),
    });
    if key.depends_on_profile() { shown.join(" / ") } else { shown[0].clone() }
}
