//! The user's own words: which sentences get the room, and how they are shown.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::LazyLock;

use forge_context::text::pattern;
use forge_context::text::quoted;
use regex::Regex;

use super::prose::{QUESTION_CHARS, asked, is_prose, sentences};
use crate::history::{Kind, ToolCall};
use crate::{Reader, USERS_WORDS, inline};

/// A longer message holds something pasted, and what was typed is likely to be this near its ends.
const PASTED_BYTES: usize = 2_000;
const END_BYTES: usize = 700;
/// Sentences with a rule that are kept from between those ends.
const INNER_RULES: usize = 12;
/// A shorter message is shown whole or not at all.
const SHORT_BYTES: usize = 240;
const CALL_CHARS: usize = 100;
/// Sentences that are no rule fill the section up to the first size, and have the second however many rules there are.
const PLAIN_BYTES: (usize, usize) = (2_200, 600);
/// Of a message's tags and its reference, of a gap's mark, and of the heading and the last line.
const FRAME_BYTES: usize = 24;
const CUT_BYTES: usize = 26;
const GAP: &str = "[…]";
const SECTION_BYTES: usize = 180;

static RULE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)(?-u:\b)(?:never|always|must(?:n.?t)?|do not|don.?t|under no|from now on|remember|forbid\w*|not allowed|stop",
        r"|nie(?:mals)?|immer|jamais|toujours|nunca|siempre|sempre)(?-u:\b)|никогда|всегда|нельзя",
        r"|不要|不得|不能|不准|禁止|必须|务必|永远|始终|千万|记住|ないで|必ず|絶対|하지 ?마|말고|절대|반드시|항상",
    ))
});
static PREFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)(?-u:\b)(?:should(?:n.?t)?|only|instead|rather|(?:make|be) sure|ensure|keep|avoid|without|no|not|prefer\w*",
        r"|leave|use|unless|until|before|nicht|kein\w*|nur|pas|solo)(?-u:\b)|别|只|应该|避免|保持|改用|不用|だけ|대신",
    ))
});
/// It only moves the work on.
static NOD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\A(?:(?:y|yes|yep|ok|okay|sure|go|on|ahead|continue|proceed|please|let.?s|do|it|that|this|thanks|继续|好的?)[\s.,!。]*)+\z",
    )
});

/// What a sentence is worth, the most first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Rule,
    /// The request in hand, or the first one.
    Goal,
    Preference,
    Plain,
    /// It is probably not theirs.
    Pasted,
}

/// One prompt, answer, or reason for a refusal.
pub(crate) struct Words {
    pub entry: usize,
    /// What it answers.
    pub occasion: String,
    pub is_prompt: bool,
    /// Each with its place in the text. Most of a long paste is left out.
    sentences: Vec<(usize, String, Rank)>,
    bytes: usize,
    /// The text of one that is not a prompt, since its entry holds more.
    pub text: String,
}

impl Words {
    /// `reply` is the end of the reply before it.
    pub fn prompt(entry: usize, text: &str, reply: &str) -> Option<Self> {
        let occasion = asked(text, reply).map(|question| format!("Asked: {question}\n"));
        (occasion.is_some() || !NOD.is_match(text)).then(|| Self::new(entry, occasion.unwrap_or_default(), text, true))
    }

    pub fn answer(entry: usize, question: &str, answer: &str) -> Self {
        Self::new(entry, format!("Asked: {}\n", inline(question, QUESTION_CHARS)), answer, false)
    }

    pub fn refusal(entry: usize, call: &ToolCall, reason: &str) -> Option<Self> {
        let occasion = format!("Refusing {}:\n", inline(&format!("{} {}", call.tool, call.subject), CALL_CHARS));
        // A server's error could be worded as a refusal.
        (!reason.is_empty() && !call.tool.starts_with("mcp_")).then(|| Self::new(entry, occasion, reason, false))
    }

    fn new(entry: usize, occasion: String, text: &str, is_prompt: bool) -> Self {
        let (is_long, mut inner_rules) = (text.len() > PASTED_BYTES, 0);
        let ranked = sentences(text).filter_map(|(start, sentence)| {
            let (end, is_prose) = (start + sentence.len(), !is_long || is_prose(sentence));
            let rank = match () {
                () if is_long && start > END_BYTES && end + END_BYTES < text.len() => {
                    let is_rule = inner_rules < INNER_RULES && is_prose && RULE.is_match(sentence);
                    inner_rules += usize::from(is_rule);
                    is_rule.then_some(Rank::Preference)?
                }
                () if is_prose && (!is_prompt || RULE.is_match(sentence)) => Rank::Rule,
                () if is_prose && PREFERENCE.is_match(sentence) => Rank::Preference,
                () if is_prose || start == 0 => Rank::Plain,
                () => Rank::Pasted,
            };
            Some((start, sentence.to_owned(), rank))
        });
        let (mut sentences, kept): (Vec<_>, _) = (ranked.collect(), if is_prompt { "" } else { text });
        if let Some(rank) = sentences.iter().map(|(.., rank)| *rank).min().filter(|_| text.len() <= SHORT_BYTES) {
            sentences = vec![(0, text.to_owned(), rank)];
        }
        Self { entry, occasion, is_prompt, sentences, bytes: text.len(), text: kept.to_owned() }
    }
}

impl Reader<'_> {
    /// The section, in at most `room` bytes.
    pub(super) fn words(&self, room: usize) -> String {
        let (entries, mut seen) = (&self.history.entries, HashSet::new());
        let standing = self.history.words.iter().rev().filter(|words| !entries[words.entry].undone);
        // Of a repeated message the latest counts.
        let mut all: Vec<_> =
            standing.filter(|words| seen.insert((entries[words.entry].reference, &words.occasion))).collect();
        all.reverse();
        let turn_end = self.last_turn_end();
        let chosen = choose(&all, turn_end, room - SECTION_BYTES);

        let is_led = all.iter().any(|words| entries[words.entry].kind == Kind::Brief);
        let heading = if is_led { "What the agent that leads this one asked" } else { "The user's words" };
        let (mut section, mut left_out) = (format!("\n## {heading}, oldest first\n"), 0);
        for (words, chosen) in all.iter().zip(chosen) {
            let (mut text, mut end) = (String::new(), 0);
            for ((start, sentence, _), _) in words.sentences.iter().zip(chosen).filter(|(_, chosen)| *chosen) {
                text.extend([if *start > end { GAP } else { "" }, if *start > end { " " } else { "" }, sentence]);
                end = start + sentence.len();
            }
            if text.is_empty() {
                left_out += 1;
                continue;
            }
            let is_whole = text.len() == words.bytes && end == words.bytes;
            let whole = if is_whole { String::new() } else { format!(" whole=\"{}\"", entries[words.entry].reference) };
            let (when, gap) =
                (if words.entry < turn_end { "past" } else { "current" }, if end < words.bytes { GAP } else { "" });
            let tag = entries[words.entry].kind.tag();
            section += &format!("{}<{tag} {when}{whole}>\n{}{gap}\n</{tag}>\n", words.occasion, quoted(&text));
        }
        if left_out > 0 {
            section += &format!("{left_out} more did not fit. For all of them, recall the reference {USERS_WORDS}.\n");
        }
        if all.is_empty() { String::new() } else { section }
    }

    /// The entry of the latest reply that called no tool.
    fn last_turn_end(&self) -> usize {
        let mut next = Kind::Prompt;
        let mut ends = self.history.standing().rev().filter(|(_, entry)| {
            !std::mem::replace(&mut next, entry.kind).is_the_models() && entry.kind == Kind::Reply
        });
        ends.next().map_or(0, |(number, _)| number)
    }
}

/// For each message, which of its sentences are shown.
fn choose(all: &[&Words], turn_end: usize, room: usize) -> Vec<Vec<bool>> {
    let mut ranked = Vec::new();
    for (message, words) in all.iter().enumerate() {
        let is_goal = message == 0 || words.entry >= turn_end;
        for (number, (_, sentence, rank)) in words.sentences.iter().enumerate() {
            let rank = if is_goal && *rank < Rank::Pasted { Rank::Goal.min(*rank) } else { *rank };
            ranked.push((rank, message > 0, Reverse(message), number, sentence));
        }
    }
    ranked.sort_unstable();
    let mut chosen: Vec<_> = all.iter().map(|words| vec![false; words.sentences.len()]).collect();
    let mut plain_end = PLAIN_BYTES.0;
    let (mut used, mut rules, mut full) = (0, HashSet::new(), HashSet::new());
    for (rank, _, Reverse(message), number, sentence) in ranked {
        let (words, own) = (all[message], &mut chosen[message]);
        let is_first = !own.contains(&true);
        // A line that many pastes repeat is shown once.
        if is_first && words.bytes > PASTED_BYTES && !rules.insert(sentence.trim()) {
            continue;
        }
        let cut = if words.sentences.len() > 1 { CUT_BYTES + GAP.len() } else { 0 };
        let follows = number > 0 && own[number - 1] && words.bytes <= PASTED_BYTES;
        let gap = if follows || number == 0 { 0 } else { GAP.len() + 1 };
        let bytes = quoted(sentence).len() + gap + if is_first { words.occasion.len() + FRAME_BYTES + cut } else { 0 };
        // The rest of a message comes whole, since scraps of it would mislead.
        let rest = words.sentences.iter().skip(number + 1).filter(|(.., its)| rank == Rank::Plain && *its == rank);
        let rest: usize = rest.map(|(_, sentence, _)| sentence.len()).sum();
        if rank < Rank::Plain {
            plain_end = plain_end.max(used + PLAIN_BYTES.1).min(room);
        }
        if rank >= Rank::Plain && (used + bytes + rest > plain_end || full.contains(&message)) {
            full.insert(message);
        } else if used + bytes <= room {
            (used, own[number]) = (used + bytes, true);
        }
    }
    chosen
}
