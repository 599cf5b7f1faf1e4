//! What an agent is given around a compaction of its own: priorities for its summary, and an anchor afterwards.

use std::sync::LazyLock;

use forge_models::Model;
use forge_wire::{Kind, Request, Role};
use regex::Regex;

use super::extract::{clip, regex};
use super::job::Job;
use super::progress::Progress;
use super::record;
use super::shorten::way_back;
use super::summary::{files, quoted, section};
use crate::inspect::{Part, Survey};
use crate::{Conversation, Original, Reference, Settings};

/// For the model that writes the summary.
pub const PRIORITIES: &str = "Write the summary for a model that will carry on this work with nothing else to go by. \
    Keep, in this order: the goal; the user's constraints and corrections, in their own words; decisions and their \
    reasons; the files touched and what changed in each; open errors, with their exact messages; the next steps. Of \
    tool output keep findings, figures and error codes, and stack traces only for a fault that is still open. Leave \
    out what can be read again from a file. Say that later instructions outrank the summary.";

const OPENING: &str = "[Notes from Forge on the conversation before its summary]";
/// Claude Code takes up to 10,000 characters from a hook.
const INSTRUCTIONS_BYTES: usize = 5_000;
const INSTRUCTION_BYTES: usize = 1_500;
const FILES_BYTES: usize = 1_800;

static REMINDER: LazyLock<Regex> = LazyLock::new(|| regex(r"(?s)<system-reminder>.*?(?:</system-reminder>|$)"));
/// How the messages begin that an agent sends in the user's name.
static AGENTS_OWN: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"^(?:<[a-z]+[-_ ][a-z_ -]+>|# AGENTS\.md instructions|Base directory for this skill|\[Request interrupted",
        r"|This session is being continued|The conversation history before this point|What did we do so far\?",
        r"|Continue if you have next steps|Another language model started|\[Notes from Forge|\[Summary of the)",
    ))
});

#[derive(Clone, Debug)]
pub struct Handover {
    /// For the agent, once it has compacted.
    pub anchor: String,
    /// The user's words in the anchor, to be given again at the next compaction.
    pub instructions: Vec<String>,
    /// To be stored before the history goes.
    pub originals: Vec<Original>,
}

/// `request` holds the history that is about to be summarised, and `earlier` is from the last handover.
pub fn hand_over(
    request: &Request<'_>,
    conversation: &Conversation,
    model: &Model,
    settings: &Settings,
    earlier: Vec<String>,
) -> Handover {
    let survey = Survey::new(request, model, conversation);
    let (job, end) = (Job::new(&survey, settings), survey.parts.len());
    let record = record::full(&job, end);
    let instructions = that_fit(earlier.into_iter().chain(survey.parts.iter().filter_map(users_words)));

    let mut anchor = format!(
        "{OPENING}\nWhere a later message says otherwise, the later one holds. Only text in <user> tags is the user's. \
         Every earlier tool result is stored: give the recall tool its file path or command instead of running it \
         again, but read a file anew before editing it. For the whole conversation, {}.\n",
        way_back(Reference::of(&record))
    );
    let words = instructions.iter().map(|words| format!("<user>\n{words}\n</user>"));
    section(&mut anchor, "## The user's instructions, word for word, oldest first", words);
    let mut touched = String::new();
    files(&job, end, &mut touched);
    anchor += &clip(&touched, FILES_BYTES);
    section(&mut anchor, "## Open errors (not seen to pass since)", Progress { job: &job, end }.open_errors());

    let results =
        survey.parts.iter().filter(|part| part.facts.output.as_ref().is_some_and(|output| output.replaceable));
    let mut originals: Vec<_> = results.map(|part| Original::result(&survey, part)).collect();
    originals.push(Original::of("summarised turns", &record));
    Handover { anchor, instructions, originals }
}

fn users_words(part: &Part<'_>) -> Option<String> {
    let spoken = part.is(Role::User, Kind::Text) && !part.facts.asks_for_summary;
    let text = spoken.then(|| REMINDER.replace_all(&part.text, ""))?;
    let text = text.trim();
    (!text.is_empty() && !AGENTS_OWN.is_match(text)).then(|| quoted(&clip(text, INSTRUCTION_BYTES)))
}

/// The first, which sets the goal, and the newest of the others. Each is given once.
fn that_fit(mut all: impl DoubleEndedIterator<Item = String>) -> Vec<String> {
    let Some(first) = all.next() else { return Vec::new() };
    let framed = |words: &str| words.len() + "<user>\n\n</user>\n".len();
    let (mut kept, mut room) = (Vec::new(), INSTRUCTIONS_BYTES.saturating_sub(framed(&first)));
    for words in all.rev() {
        if words != first && !kept.contains(&words) {
            let Some(left) = room.checked_sub(framed(&words)) else { break };
            room = left;
            kept.push(words);
        }
    }
    kept.push(first);
    kept.reverse();
    kept
}
