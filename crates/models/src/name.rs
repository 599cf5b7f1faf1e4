//! Taking a model id apart. Real ids carry prefixes, dates and suffixes.

use crate::Effort;

crate::choice! {
    /// A line of models that keeps its place from one version to the next: Claude's, then OpenAI's.
    Family {
        Haiku = "haiku", Sonnet = "sonnet", Opus = "opus", Fable = "fable", Mythos = "mythos",
        Nano = "nano", Mini = "mini", Luna = "luna", Terra = "terra", Sol = "sol", Astra = "astra", Pro = "pro",
        /// A GPT with no size in its name, such as `gpt-5.4` or `gpt-5.3-codex`.
        Gpt = "gpt",
    }
}

impl Family {
    fn is_claude(self) -> bool {
        self <= Self::Mythos
    }
}

pub(crate) type Version = (u8, u8);

/// What OpenRouter appends to choose a host or a mode. `:free` is another price, and stays.
const VARIANTS: [&str; 6] = [":nitro", ":floor", ":online", ":exacto", ":thinking", ":beta"];
/// Put before its id, it says that a model runs on the user's own machine.
pub const LOCAL_PREFIX: &str = "local/";
/// The prefixes of models that an agent knows to be local.
const LOCAL: [&str; 4] = ["local", "ollama", "lmstudio", "llama.cpp"];
/// The makers whose ids proxies extend with a mode, and no id of whose own ends like one.
const MODED: [&str; 3] = ["claude-", "gpt-", "gemini-"];
/// What Bedrock puts before the id of a model that stays within one region.
const REGIONS: [&str; 7] = ["us.", "us-gov.", "eu.", "apac.", "jp.", "au.", "ca."];

#[derive(Debug)]
pub(crate) struct Name<'a> {
    /// Up to and including the last `/`.
    pub prefix: &'a str,
    /// In lower case, with no prefix and no suffix for a window, a host or a mode.
    pub spelt: String,
    /// The same with no date, and as its maker spells it.
    pub bare: String,
    pub family: Option<Family>,
    pub version: Option<Version>,
    /// The id spells a Claude version `4.6`, as some providers do.
    pub dotted: bool,
    /// A Bedrock or Vertex id, from which the id of another model cannot be derived.
    pub hosted: bool,
    /// A Bedrock id for one region.
    pub regional: bool,
    /// The id asks for Claude's fast mode.
    pub fast: bool,
}

impl<'a> Name<'a> {
    /// OpenRouter gives it away, or it runs on the user's own machine. Ollama also relays to models that it hosts.
    pub fn is_free(&self) -> bool {
        let is_local = LOCAL.iter().any(|runner| self.prefix.split('/').next() == Some(runner));
        self.spelt.ends_with(":free") || is_local && !self.spelt.ends_with("cloud")
    }

    pub fn parse(id: &'a str) -> Self {
        let id = id.trim();
        let (prefix, rest) = id.split_at(id.rfind('/').map_or(0, |slash| slash + 1));
        let rest = rest.to_ascii_lowercase();
        let hosted = rest.contains('@') || rest.contains("anthropic.");
        let regional = REGIONS.iter().any(|region| rest.starts_with(region));
        let rest = rest.split(['[', '@', '(']).next().unwrap_or_default().trim_end();
        let rest = match rest.split_once("anthropic.").or(rest.split_once("openai.")) {
            Some((_, model)) => model.rsplit_once("-v").map_or(model, |(model, _)| model),
            None => rest,
        };
        let spelt = without_modes(rest);
        let rest = without_date(spelt.strip_suffix("-latest").unwrap_or(spelt));
        let fast = rest.strip_suffix("-fast").filter(|model| model.starts_with("claude"));
        let (spelt, rest) = fast.map_or((spelt, rest), |model| (model, model));
        let words: Vec<&str> = rest.split(['-', '.', ':']).collect();
        let mut named = Family::ALL.into_iter().filter(|family| words.contains(&family.as_str()));
        let family = match words[..] {
            ["claude", ..] | [_] => named.find(|family| family.is_claude()),
            ["gpt", "oss", ..] => None,
            ["gpt", ..] => named.find(|family| !family.is_claude()),
            _ => None,
        };
        let mut numbers = words.iter().filter_map(|word| word.trim_end_matches('o').parse().ok());
        let version = numbers.next().map(|major| (major, numbers.next().unwrap_or(0)));
        let dotted = rest.starts_with("claude") && rest.contains('.');
        let is_digit = |word: &str| matches!(word.as_bytes(), [b'0'..=b'9']);
        let bare = match words[..] {
            // From version 4 on, the family comes first.
            ["claude", major, .., last] if is_digit(major) && major >= "4" && family.is_some() && !is_digit(last) => {
                format!("claude-{last}-{}", words[1..words.len() - 1].join("-"))
            }
            ["gpt", major, minor, ..] if is_digit(major) && is_digit(minor) => {
                format!("gpt-{major}.{}", &rest["gpt-0-".len()..])
            }
            _ if dotted => rest.replace('.', "-"),
            _ => rest.to_owned(),
        };
        Self { prefix, spelt: spelt.to_owned(), bare, family, version, dotted, hosted, regional, fast: fast.is_some() }
    }

    pub fn is_claude(&self) -> bool {
        self.bare.starts_with("claude") || self.family.is_some_and(Family::is_claude)
    }

    pub fn is_gpt(&self) -> bool {
        self.family.is_some() && !self.is_claude()
    }

    /// A name with no version, such as `opus`, stands for the newest.
    pub fn is_since(&self, first: Version) -> bool {
        self.version.is_none_or(|version| version >= first)
    }

    /// The id of `sibling` as this model's provider spells it.
    pub fn spell(&self, sibling: &str) -> String {
        match sibling.rsplit_once('-').filter(|_| self.dotted) {
            Some((major, minor)) => format!("{}{major}.{minor}", self.prefix),
            None => format!("{}{sibling}", self.prefix),
        }
    }
}

/// Strips suffixes such as `:nitro`, `-high`, `-thinking` and `-thinking-16k`.
fn without_modes(name: &str) -> &str {
    let mut name = name;
    while let Some(model) = VARIANTS.iter().find_map(|variant| name.strip_suffix(variant)) {
        name = model;
    }
    while let Some((model, mode)) = name.rsplit_once(['-', ':']).filter(|_| MODED.iter().any(|m| name.starts_with(m))) {
        let is_budget = model.ends_with("-thinking") && mode.starts_with(|c: char| c.is_ascii_digit());
        let is_mode = is_budget || matches!(mode, "thinking" | "nothinking") || mode.parse::<Effort>().is_ok();
        if !is_mode || name.ends_with("codex-max") {
            break;
        }
        name = model;
    }
    name
}

/// Strips `-20250414` or `-2025-04-14`.
fn without_date(name: &str) -> &str {
    let Some((model, date)) = name.rfind("-20").map(|at| name.split_at(at)) else { return name };
    let digits = date.bytes().filter(u8::is_ascii_digit).count();
    if digits == 8 && date.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') { model } else { name }
}
