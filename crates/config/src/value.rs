//! Checking a key's value, and giving it one spelling.

use forge_models::{Effort, Usd};
use regex::regex;
use serde_json::Value;

use crate::keys::is_slip_for;
use crate::yaml::{Content, Node};

pub const MAX_NAME_BYTES: usize = 200;
const MAX_LIST_ITEMS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Switch,
    Word(&'static [&'static str]),
    /// From the first to the second.
    Count(u64, u64),
    /// Held in dollars.
    Money,
    /// Held as a number from this one to 100.
    Percent(u8),
    Model,
    Models,
    Names,
    Url,
    Command,
}

impl Kind {
    /// The value that `node` gives, or `None` if it is not of this kind.
    pub fn read(self, node: &Node) -> Option<Value> {
        if let Self::Models | Self::Names = self {
            let valid = if self == Self::Models { is_choice } else { is_name };
            let names = items(node)?;
            return (names.len() <= MAX_LIST_ITEMS && names.iter().all(|name| valid(name))).then(|| names.into());
        }
        let text = node.text()?;
        match self {
            Self::Switch => match text.to_ascii_lowercase().as_str() {
                "true" | "yes" | "on" | "enabled" => Some(true.into()),
                "false" | "no" | "off" | "disabled" => Some(false.into()),
                _ => None,
            },
            Self::Word(words) => words.iter().find(|word| word.eq_ignore_ascii_case(text)).map(|word| (*word).into()),
            Self::Count(min, max) => count(text).filter(|count| (min..=max).contains(count)).map(Value::from),
            Self::Money => dollars(text).map(|amount| amount.dollars().into()),
            Self::Percent(min) => {
                percent(text).filter(|percent| (f64::from(min)..=100.0).contains(percent)).map(number)
            }
            Self::Model => is_choice(text).then(|| text.into()),
            Self::Url => is_url(text).then(|| text.into()),
            Self::Command => Some(text.into()),
            Self::Models | Self::Names => None,
        }
    }

    /// A value that is held, as its field takes it: money in its own units, and a share from 0 to 1.
    pub fn in_units(self, value: &Value) -> Value {
        match (self, value.as_f64()) {
            (Self::Money, Some(dollars)) => Usd::from_dollars(dollars).nanos().into(),
            (Self::Percent(_), Some(percent)) => (percent / 100.0).into(),
            _ => value.clone(),
        }
    }

    /// For the manual's tables.
    pub fn in_brief(self) -> String {
        match self {
            Self::Switch => "switch".into(),
            Self::Word(words) => words.join(", "),
            Self::Count(min, max @ ..=100) => format!("{min}–{max}"),
            Self::Count(..) => "number".into(),
            Self::Money => "dollars".into(),
            Self::Percent(_) => "share".into(),
            Self::Model => "name".into(),
            Self::Models | Self::Names => "list".into(),
            Self::Command => "command".into(),
            Self::Url => "URL".into(),
        }
    }

    /// What to write, for a message.
    pub fn expected(self) -> String {
        match self {
            Self::Switch => "true or false".into(),
            Self::Word(words) => format!("one of {}", words.join(", ")),
            Self::Count(min, max) => format!("a whole number from {min} to {max}"),
            Self::Money => "an amount of dollars from 0 up, with no comma, such as 5 or 12.50".into(),
            Self::Percent(min) => format!("a share from {min}% to 100%, such as 70, 70% or 0.70"),
            Self::Model => "a model id, such as claude-sonnet-4-6 or, with an effort, claude-opus-5-6@high".into(),
            Self::Models => {
                format!("a list of up to {MAX_LIST_ITEMS} model ids, such as [claude-haiku-4-5, claude-opus-5-6@low]")
            }
            Self::Names => format!("a list of up to {MAX_LIST_ITEMS} names, such as [Read, Grep]"),
            Self::Command => "a shell command, as one piece of text".into(),
            Self::Url => "an http:// or https:// address with no user name, password or query".into(),
        }
    }
}

/// Reads `5`, `$5`, `5.00 USD` and `$1,000`. Refuses `5,00` and `1,000`, whose comma could be a decimal point.
pub fn dollars(text: &str) -> Option<Usd> {
    let marks = regex!(r"(?i)^(usd|us\$|\$)\s*|\s*(usd|\$|dollars?)$");
    let digits = marks.replace_all(text, "");
    let grouped = (text.starts_with('$') || digits.contains('.')).then(|| ungrouped(&digits)).flatten();
    grouped.unwrap_or_else(|| digits.replace('_', "")).parse().ok()
}

/// Reads `8000`, `8,000`, `8_000` and `8k`.
fn count(text: &str) -> Option<u64> {
    let text = ungrouped(text).unwrap_or_else(|| text.replace('_', "").to_ascii_lowercase());
    let scaled = |suffix, scale| text.strip_suffix(suffix).map(|digits| (digits, scale));
    let (digits, scale) = scaled('k', 1e3).or_else(|| scaled('m', 1e6)).unwrap_or((&text, 1.0));
    // `8.000` is eight in one country and eight thousand in the next.
    if scale == 1.0 && digits.split_once('.').is_some_and(|(_, fraction)| fraction.len() == 3) {
        return None;
    }
    let count = digits.trim().parse::<f64>().ok()? * scale;
    (count >= 0.0 && (count - count.round()).abs() < 1e-6).then_some(count.round() as u64)
}

fn ungrouped(text: &str) -> Option<String> {
    let grouped = regex!(r"^[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?$");
    grouped.is_match(text).then(|| text.replace(',', ""))
}

/// A bare number up to 1 is a fraction.
fn percent(text: &str) -> Option<f64> {
    let value: f64 = text.trim_end_matches('%').trim().parse().ok()?;
    let percent = if value <= 1.0 && !text.ends_with('%') { value * 100.0 } else { value };
    Some((percent * 1e6).round() / 1e6)
}

fn number(value: f64) -> Value {
    if value.fract() == 0.0 { (value as u64).into() } else { value.into() }
}

/// A list, or one line with commas.
fn items(node: &Node) -> Option<Vec<String>> {
    match &node.content {
        Content::List(items) => items.iter().filter(|item| !item.is_unset()).map(|item| item_text(item)).collect(),
        Content::Map(_) => Some(vec![item_text(node)?]),
        Content::Text(_) => {
            Some(node.text()?.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect())
        }
    }
}

/// `{model: a, effort: high}` is `a@high`.
fn item_text(node: &Node) -> Option<String> {
    let entries = node.entries();
    let field = |name| entries.iter().find(|(key, _)| key.text() == Some(name)).and_then(|(_, value)| value.text());
    match (entries.len(), field("model"), field("effort").map(str::to_lowercase)) {
        (1, Some(model), _) => Some(model.to_owned()),
        (2, Some(model), Some(effort)) if Effort::WORDS.contains(&effort.as_str()) => Some(format!("{model}@{effort}")),
        _ => node.text().map(str::to_owned),
    }
}

/// A model id. What follows an `@` is an effort or a provider's version, so a slip for an effort is refused.
fn is_choice(text: &str) -> bool {
    let suffix = text.rsplit_once('@').map(|(_, suffix)| suffix.to_lowercase()).unwrap_or_default();
    let is_slip =
        !Effort::WORDS.contains(&suffix.as_str()) && Effort::WORDS.iter().any(|effort| is_slip_for(effort, &suffix));
    is_model_id(text) && !is_slip
}

fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME_BYTES && !text.contains(char::is_control)
}

/// An id goes on an agent's command line and into requests, so it cannot look like a flag or hold quotes.
pub fn is_model_id(text: &str) -> bool {
    let allowed = |c: char| c.is_alphanumeric() || "-_./:@[]+~=".contains(c);
    let is_word = text.contains(char::is_alphabetic) && !matches!(text, "true" | "false");
    is_name(text) && is_word && !text.starts_with('-') && text.chars().all(allowed)
}

fn is_url(text: &str) -> bool {
    let Some((scheme, rest)) = text.split_once("://") else { return false };
    let host = rest.split('/').next().unwrap_or_default();
    matches!(scheme.to_ascii_lowercase().as_str(), "http" | "https")
        && !host.is_empty()
        && !host.contains('@')
        && rest.chars().all(|c| c.is_ascii_graphic() && c != '?' && c != '#')
}
