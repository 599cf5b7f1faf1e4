//! The manual's tables of keys. What a key holds, its default and who may set it come from [`KEYS`].

use forge_models::Tier;
use forge_sf::Phase;
use serde_json::Value;

use crate::keys::{KEYS, Key, OVERRIDE_KEYS, Preset, Trust};
use crate::settings::Profile;
use crate::value::Kind;

/// A line for each key, as the tables name it.
const MEANINGS: &str = include_str!("meanings.txt");

const PROFILES: [Profile; 3] = [Profile::Budget, Profile::Balanced, Profile::Quality];

/// In Markdown. An error names a key that has no meaning yet.
pub fn reference() -> Result<String, String> {
    let mut text = String::new();
    let mut sections: Vec<(String, Vec<String>)> = Vec::new();
    let overrides = OVERRIDE_KEYS.keys.iter().map(|key| ("model_overrides.MODEL".to_owned(), key.path.clone(), key));
    for (section, name, key) in KEYS.keys.iter().map(place).chain(overrides) {
        let path = format!("{section}.{name}");
        let meaning =
            MEANINGS.lines().find_map(|line| line.strip_prefix(path.trim_start_matches('.'))?.strip_prefix(": "));
        let meaning = meaning.ok_or_else(|| format!("meanings.txt has no line for {path}"))?;
        let mark = match key.trust {
            Trust::Anyone => "",
            Trust::UserOnly => " †",
        };
        let row = format!("| `{name}`{mark} | {} | {} | {meaning} |\n", values(key.kind), default(key));
        match sections.iter_mut().find(|(known, _)| *known == section) {
            Some((_, rows)) if rows.contains(&row) => {}
            Some((_, rows)) => rows.push(row),
            None => sections.push((section, vec![row])),
        }
    }
    for (section, rows) in sections {
        let heading = if section.is_empty() { "At the top level".to_owned() } else { format!("Under `{section}`") };
        text += &format!("\n## {heading}\n\n|Key|Value|Default|Meaning|\n|---|---|---|---|\n{}", rows.concat());
    }
    Ok(text.replace(" |", "|").replace("| ", "|"))
}

/// A key's section and its name there. The keys of each phase, and of each tier, share a name.
fn place(key: &Key) -> (String, String, &Key) {
    let (section, name) = key.path.split_once('.').unwrap_or(("", &key.path));
    let general = |part| match part {
        _ if section == "models" && Phase::ALL.iter().any(|phase| phase.to_string() == part) => "PHASE",
        _ if Tier::ALL.iter().any(|tier| tier.to_string() == part) => "TIER",
        _ => part,
    };
    (section.to_owned(), name.split('.').map(general).collect::<Vec<_>>().join("."), key)
}

fn values(kind: Kind) -> String {
    match kind {
        Kind::Switch => "switch".into(),
        Kind::Word(words) => words.join(", "),
        Kind::Count { min, max: max @ ..=100 } => format!("{min}–{max}"),
        Kind::Count { .. } => "number".into(),
        Kind::Money => "dollars".into(),
        Kind::Percent { .. } => "share".into(),
        Kind::Model => "name".into(),
        Kind::Models | Kind::Names => "list".into(),
        Kind::Command => "command".into(),
        Kind::Url => "URL".into(),
    }
}

fn default(key: &Key) -> String {
    let shown = |value: &Value| match value {
        Value::Null | Value::Array(_) => String::new(),
        Value::String(word) => word.clone(),
        other => other.to_string(),
    };
    match &key.preset {
        Preset::Fixed(value) => shown(value),
        Preset::ByProfile(value) => PROFILES.map(|profile| shown(&value(profile))).join(" / "),
        Preset::Class(_) => "by profile".into(),
    }
}
