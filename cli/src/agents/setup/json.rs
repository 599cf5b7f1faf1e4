//! Adding one setting to JSON with comments, and taking it out again, with every other byte left in place.

use anyhow::{Context, Result, anyhow};
use jsonc_parser::common::Ranged;
use jsonc_parser::cst::{CstNode, CstObject, CstRootNode};
use jsonc_parser::{ParseOptions, ast};
use serde_json::{Value, json};

use super::edit::Splice;

/// Comments and trailing commas, as the editors allow.
fn options() -> ParseOptions {
    ParseOptions {
        allow_missing_commas: false,
        allow_loose_object_property_names: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    }
}

fn parse(text: &str) -> Result<Option<ast::Value<'_>>> {
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &options());
    Ok(parsed.map_err(|error| anyhow!("line {} is not valid JSON ({})", error.line_display(), error.kind()))?.value)
}

/// The value at a path, unless it is null or empty text, which mean no setting.
pub fn get(text: &str, path: &[impl AsRef<str>]) -> Result<Option<Value>> {
    let root = parse(text)?.map_or(Value::Null, Value::from);
    let value = path.iter().fold(&root, |value, key| &value[key.as_ref()]);
    Ok((!is_blank(value)).then(|| value.clone()))
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value == ""
}

/// Sets a path, or adds to the list that is there. Returns how many of its keys were there already.
pub fn add(text: &str, path: &[String], value: &Value) -> Result<(Splice, usize)> {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let nested = |depth: usize| path[depth..].iter().rfold(value.clone(), |inner, key| json!({key: inner}));
    let Some(root) = parse(text)? else {
        let gap = if text.trim_start_matches('\u{feff}').is_empty() || text.ends_with('\n') { "" } else { "\n" };
        return Ok((Splice::insert(text.len(), format!("{gap}{:#}\n", nested(0)).replace('\n', newline)), 0));
    };
    let mut object = root.as_object().context("it is not a JSON object")?;
    for (depth, key) in path.iter().enumerate() {
        let member = format!("{}: {}", json!(key), nested(depth + 1));
        let Some(known) = object.properties.iter().rfind(|property| property.name.as_str() == key) else {
            return Ok((first_member(text, object, depth, &member, newline), depth));
        };
        let is_last = depth + 1 == path.len();
        if let Some(list) = known.value.as_array().filter(|_| is_last) {
            // At the end, since Codex knows the hooks that it trusts by their places.
            let (at, comma) = list.elements.last().map_or((list.start() + 1, ""), |last| (last.end(), ", "));
            return Ok((Splice::insert(at, format!("{comma}{}", value[0])), path.len()));
        }
        if is_last || is_blank(&known.value.clone().into()) {
            let range = known.name.start()..known.value.end();
            return Ok((Splice { at: range.start, old: text[range].to_owned(), new: member }, depth));
        }
        object = known.value.as_object().with_context(|| format!("`{key}` is not a JSON object"))?;
    }
    Err(anyhow!("a setting has no name"))
}

/// At the front, since a member at the end would need a comma after the user's last one.
fn first_member(text: &str, object: &ast::Object<'_>, depth: usize, member: &str, newline: &str) -> Splice {
    let open = object.start() + 1;
    let Some(first) = object.properties.first().map(|property| property.name.start()) else {
        let (outer, is_open) = (format!("{newline}{}", "  ".repeat(depth)), text[open..object.end()].contains('\n'));
        return Splice::insert(open, format!("{outer}  {member}{}", if is_open { "" } else { &outer }));
    };
    let Some((_, line)) = text[open..first].rsplit_once('\n') else {
        return Splice::insert(first, format!("{member}, "));
    };
    let indent = &line[..line.len() - line.trim_start().len()];
    // A comment beside the brace stays there.
    let beside = text[open..first].lines().next().filter(|rest| !rest.contains("/*")).unwrap_or_default();
    Splice::insert(open + beside.len(), format!("{newline}{indent}{member},"))
}

/// Removes a path or that member of the list there, and then what holds it below the first `kept` keys, if empty.
pub fn remove(text: &str, path: &[String], member: Option<usize>, kept: usize) -> Result<String> {
    let root = CstRootNode::parse(text, &options())?;
    if let Some(object) = root.object_value() {
        prune(&object, path, member, kept);
    }
    Ok(root.to_string())
}

fn prune(object: &CstObject, path: &[String], member: Option<usize>, kept: usize) {
    let Some((key, rest)) = path.split_first() else { return };
    let Some(property) = object.properties().into_iter().rfind(|known| known.decoded_name().as_ref() == Some(key))
    else {
        return;
    };
    if let Some(inner) = property.object_value().filter(|_| !rest.is_empty()) {
        prune(&inner, rest, member, kept.saturating_sub(1));
        if kept > 0 || !inner.properties().is_empty() {
            return;
        }
    } else if let Some((list, at)) = property.array_value().zip(member) {
        list.elements().into_iter().skip(at).take(1).for_each(CstNode::remove);
        if kept > 0 || !list.elements().is_empty() {
            return;
        }
    }
    property.remove();
}
