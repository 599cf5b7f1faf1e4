//! Taking a model id apart. Real ids carry prefixes, dates and suffixes.

/// A line of models that keeps its place from one version to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Haiku,
    Sonnet,
    Opus,
    Fable,
    Mythos,
    Nano,
    Mini,
    Luna,
    Terra,
    Sol,
    /// A GPT with no size in its name, such as `gpt-5.4` or `gpt-5.3-codex`.
    Gpt,
    Astra,
    Pro,
}

pub(crate) type Version = (u8, u8);

const CLAUDE_FAMILIES: [(&str, Family); 5] = [
    ("haiku", Family::Haiku),
    ("sonnet", Family::Sonnet),
    ("opus", Family::Opus),
    ("fable", Family::Fable),
    ("mythos", Family::Mythos),
];

const GPT_FAMILIES: [(&str, Family); 7] = [
    ("nano", Family::Nano),
    ("mini", Family::Mini),
    ("luna", Family::Luna),
    ("terra", Family::Terra),
    ("sol", Family::Sol),
    ("astra", Family::Astra),
    ("pro", Family::Pro),
];

#[derive(Debug)]
pub(crate) struct Name<'a> {
    /// Up to and including the last `/`.
    pub prefix: &'a str,
    /// In lower case, with no prefix, date or window suffix; a Claude version is spelt with hyphens.
    pub bare: String,
    pub family: Option<Family>,
    pub version: Option<Version>,
    /// The id spells a Claude version `4.6`, as some providers do.
    pub dotted: bool,
    /// A Bedrock or Vertex id, from which the id of another model cannot be derived.
    pub hosted: bool,
}

impl<'a> Name<'a> {
    pub fn parse(id: &'a str) -> Self {
        let id = id.trim();
        let (prefix, rest) = id.split_at(id.rfind('/').map_or(0, |slash| slash + 1));
        let rest = rest.to_ascii_lowercase();
        let hosted = rest.contains('@') || rest.contains("anthropic.");
        let rest = rest.split(['[', '@']).next().unwrap_or_default();
        let rest = match rest.split_once("anthropic.") {
            Some((_, model)) => model.rsplit_once("-v").map_or(model, |(model, _)| model),
            None => rest,
        };
        let rest = without_date(rest.strip_suffix("-latest").unwrap_or(rest));
        let words: Vec<&str> = rest.split(['-', '.', ':']).collect();
        let among = |families: &[(&str, Family)]| {
            families.iter().find(|(word, _)| words.contains(word)).map(|(_, family)| *family)
        };
        let family = match words[..] {
            ["claude", ..] | [_] => among(&CLAUDE_FAMILIES),
            ["gpt", "oss", ..] => None,
            ["gpt", ..] => among(&GPT_FAMILIES).or(Some(Family::Gpt)),
            _ => None,
        };
        let mut numbers = words.iter().filter_map(|word| word.trim_end_matches('o').parse().ok());
        let version = numbers.next().map(|major| (major, numbers.next().unwrap_or(0)));
        let dotted = rest.starts_with("claude") && rest.contains('.');
        let bare = if dotted { rest.replace('.', "-") } else { rest.to_owned() };
        Self { prefix, bare, family, version, dotted, hosted }
    }

    pub fn is_claude(&self) -> bool {
        self.bare.starts_with("claude") || CLAUDE_FAMILIES.iter().any(|(_, family)| Some(*family) == self.family)
    }

    /// The id of `sibling` as this model's provider spells it.
    pub fn spell(&self, sibling: &str) -> String {
        match sibling.rsplit_once('-').filter(|_| self.dotted) {
            Some((major, minor)) => format!("{}{major}.{minor}", self.prefix),
            None => format!("{}{sibling}", self.prefix),
        }
    }
}

/// Strips `-20250414` or `-2025-04-14`.
fn without_date(name: &str) -> &str {
    let Some((model, date)) = name.rfind("-20").map(|at| name.split_at(at)) else { return name };
    let digits = date.bytes().filter(u8::is_ascii_digit).count();
    if digits == 8 && date.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') { model } else { name }
}
