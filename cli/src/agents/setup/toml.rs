//! Adding one setting to TOML, and taking it out again, with every other byte left in place.

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item};

use super::edit::Splice;

const BOM: &str = "\u{feff}";

pub fn parse(text: &str) -> Result<Value> {
    // The parser's own display quotes the line, which may hold a key.
    toml::from_str(text.trim_start_matches(BOM)).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        anyhow!("line {} is not valid TOML ({})", before.split('\n').count(), error.message())
    })
}

pub fn get(text: &str, path: &[String]) -> Result<Option<Value>> {
    Ok(path.iter().try_fold(&parse(text)?, |value, key| value.get(key)).cloned())
}

/// A table goes to the end. A key goes to the front, since anywhere else it might fall into a table.
pub fn add(text: &str, path: &[String], value: &Value) -> Result<Splice> {
    let lines = toml::to_string(&path.iter().rfold(value.clone(), |inner, key| json!({key: inner})))?;
    let (at, new) = if path.len() > 1 {
        (text.len(), format!("{}\n{lines}", if text.is_empty() || text.ends_with('\n') { "" } else { "\n" }))
    } else {
        // An editor reads `#:schema` only at the top.
        let body = text.trim_start_matches(BOM);
        let body = body.strip_prefix("#:").and_then(|rest| rest.split_once('\n')).map_or(body, |(_, rest)| rest);
        (text.len() - body.len(), format!("{} # from `forgectl setup`\n", lines.trim_end()))
    };
    let splice = Splice::insert(at, if text.contains("\r\n") { new.replace('\n', "\r\n") } else { new });
    ensure!(parse(&splice.on(text)).is_ok(), "it has a layout of your own");
    Ok(splice)
}

/// Removes a path, or that member of the list there.
pub fn remove(text: &str, path: &[String], member: Option<usize>) -> Result<String> {
    let mut document: DocumentMut = text.trim_start_matches(BOM).parse()?;
    let item = path.iter().fold(document.as_item_mut(), |item, key| &mut item[key]);
    match (member, &mut *item) {
        (Some(at), Item::ArrayOfTables(tables)) => drop(tables.remove(at)),
        (Some(at), Item::Value(toml_edit::Value::Array(values))) => drop(values.remove(at)),
        _ => *item = Item::None,
    }
    Ok(document.to_string())
}
