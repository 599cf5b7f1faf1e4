//! What the agent's last replies say about how it is coping.

use std::collections::{HashMap, HashSet};

use forge_wire::{Kind, Role};

use super::{Part, Survey};
use crate::text::one_line;

/// How far back the agent's behaviour is judged.
const RECENT_REPLIES: u32 = 20;
/// Doing a thing this often, with the same outcome, is a loop.
const REPEATS: usize = 3;
/// A shorter reply, such as "Done.", is repeated innocently.
const REPLY_BYTES: usize = 40;
/// Words in the names of tools that are meant to be called again and again.
const POLLING_TOOLS: [&str; 5] = ["wait", "stdin", "poll", "sleep", "output"];
/// A result of this size is a fetch.
const FETCH_TOKENS: u64 = 500;
/// The agent has had no chance to use the results of this many replies.
const GRACE_REPLIES: u32 = 3;
/// Fetching is wasteful when at least this many fetches, and this share of them, went unused.
const UNUSED_FETCHES: (usize, f64) = (6, 0.8);

/// Says what was seen, if the agent is in a loop.
pub(super) fn repetition<'r>(survey: &Survey<'r>) -> Option<String> {
    let mut counts = HashMap::new();
    let repeated = survey.recent(RECENT_REPLIES).iter().filter_map(|part| {
        let call = &survey.call(part).facts;
        let key = if part.is(Role::Assistant, Kind::Text) && part.text.len() >= REPLY_BYTES {
            (part.facts.digest, Vec::new())
        } else if part.call.is_some() && !POLLING_TOOLS.iter().any(|word| call.tool.to_lowercase().contains(word)) {
            (call.signature, result_lines(part))
        } else {
            return None;
        };
        Some((*counts.entry(key).and_modify(|count| *count += 1).or_insert(1), part))
    });
    let (times, part) = repeated.max_by_key(|(times, _)| *times).filter(|(times, _)| *times >= REPEATS)?;
    Some(match part.call {
        Some(_) => format!("the agent repeats itself, {times} calls of `{}` with one result", survey.describe(part)),
        None => format!("the agent repeats itself, saying {:?} {times} times", one_line(&part.text, 2 * REPLY_BYTES)),
    })
}

/// A result's lines, but for those in which its runner times and numbers the call.
fn result_lines<'p>(result: &'p Part<'_>) -> Vec<&'p str> {
    result.text.lines().filter(|line| !["Chunk ID", "Wall time"].iter().any(|start| line.starts_with(start))).collect()
}

/// A fetch is used when a later reply quotes a line or a name of it, or comes back to its file.
pub(super) fn unused_fetches(survey: &Survey<'_>) -> Option<String> {
    let (mut terms, mut paths) = (HashSet::<u32>::new(), HashMap::new());
    let (mut fetches, mut unused, mut tokens) = (0, 0, 0);
    for part in survey.recent(RECENT_REPLIES).iter().rev() {
        let call = &survey.call(part).facts;
        let judged = part.call.is_some() && part.block.turn + GRACE_REPLIES <= survey.request.turns();
        if part.block.role == Role::Assistant {
            terms.extend(&part.facts.terms);
            paths.extend(part.facts.path.map(|path| (path, part.facts.tool.clone())));
        } else if judged && part.tokens >= FETCH_TOKENS && !part.failed() {
            let worked_on = call.path.and_then(|path| paths.get(&path)).is_some_and(|tool| *tool != call.tool);
            fetches += 1;
            if !worked_on && !part.facts.terms.iter().any(|term| terms.contains(term)) {
                (unused, tokens) = (unused + 1, tokens + part.tokens);
            }
        }
    }
    (unused >= UNUSED_FETCHES.0 && unused as f64 >= fetches as f64 * UNUSED_FETCHES.1)
        .then(|| format!("the agent has not used {unused} of its last {fetches} large results, {tokens} tokens"))
}
