//! What a user's agents put into every call, or call for on the side, and the user never uses.
//!
//! A [`Survey`] reads transcripts and gives each such [`Part`] as [`Unused`], with what it has cost.

mod part;
mod signs;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::{io::Read, ops::ControlFlow};

use forge_context::cost_of_first;
use forge_models::{Catalog, Served, Tokens, Usage, Usd, approximate_tokens};
use jiff::Timestamp;
use regex::Regex;

pub use self::part::{Kind, Part};
use self::signs::Sign;
use crate::transcript::{Bookmark, Field, Found, Record, Recorded};

/// Listings lie about this far into a history's first prompt, behind the tools and the system prompt.
const PLACE: f64 = 0.9;
const SAMPLE: Tokens = Tokens(1000);
/// What a side call writes.
const SIDE_OUTPUT: Tokens = Tokens(40);
/// If a session's total leaves room for fewer of its turns' suggestions than this, it made none.
const LEAST_SUGGESTED: f64 = 0.25;

#[derive(Clone, Debug, PartialEq)]
pub struct Unused {
    pub part: Part,
    /// In each call. A side call has none.
    pub tokens: Tokens,
    pub sessions: u64,
    pub cost: Usd,
    /// A transcript cannot show whether it is of use.
    pub is_unknown: bool,
}

#[derive(Default)]
struct Spend {
    cost: Usd,
    sessions: HashSet<String>,
    folders: BTreeSet<String>,
    /// When the latest conversation that had it began, and its size there.
    latest: (Timestamp, Tokens),
    /// The words by which its use shows.
    signs: BTreeSet<String>,
    is_used: bool,
    /// For an instruction file, the commands and paths that it names.
    terms: Option<Regex>,
}

/// What shows how many suggestions Claude Code made in a session, since they have no line.
#[derive(Default)]
struct Suggestions {
    /// Tokens read from the cache: by its own total, and by the calls that are known.
    total: Tokens,
    known: Tokens,
    /// Had there been one after each turn.
    most: (Tokens, Usd),
}

pub struct Survey<'a> {
    catalog: &'a Catalog,
    since: Timestamp,
    seen: HashSet<u64>,
    parts: BTreeMap<Part, Spend>,
    /// With the agent's name.
    signs: HashSet<(&'static str, String)>,
    suggestions: HashMap<String, Suggestions>,
    /// By agent and folder, when the latest conversation there began.
    latest: HashMap<(&'static str, String), Timestamp>,
    pub calls: u64,
    pub cost: Usd,
}

/// One file's conversation, as far as it has been read.
#[derive(Default)]
struct Conversation {
    /// By its part and its own name, each listing in the prompt: its size, and `paid` when it came.
    standing: BTreeMap<(Part, String), (Tokens, f64)>,
    /// What one token in that place has cost so far, in dollars.
    paid: f64,
    session: String,
    first_prompt: Option<Tokens>,
    /// The last call's prompt, and what a side call on it costs. `None` if that call does not count.
    last: Option<(Tokens, Usd)>,
    /// Of its first call that counts: the session, the folder and the time, and whether it is a sub-agent's.
    began: Option<(String, String, Timestamp, bool)>,
}

impl<'a> Survey<'a> {
    /// Calls before `since` cost nothing, though what they use counts as used.
    pub fn new(catalog: &'a Catalog, since: Timestamp) -> Self {
        let (seen, parts, signs, suggestions, latest) = Default::default();
        Self { catalog, since, seen, parts, signs, suggestions, latest, calls: 0, cost: Usd::ZERO }
    }

    pub fn read(&mut self, input: impl Read) {
        let mut conversation = Conversation::default();
        Bookmark::default().read(input, |found| {
            match found {
                Found::Call(_, call) => self.call(&mut conversation, &call),
                Found::Line(line) => {
                    signs::read(line).into_iter().for_each(|sign| self.note(&mut conversation, line, sign))
                }
            }
            ControlFlow::Continue(())
        });
        if let Some((_, folder, at, false)) = &conversation.began {
            for agent in conversation.standing.keys().map(|(part, _)| part.agent) {
                let latest = self.latest.entry((agent, folder.clone())).or_default();
                *latest = *at.max(latest);
            }
        }
        self.retire(&mut conversation, |_| true);
    }

    fn note(&mut self, conversation: &mut Conversation, line: Field<'_>, sign: Sign) {
        let session = conversation.session.clone();
        match sign {
            Sign::AnswersTo(part, word) => drop(self.parts.entry(part).or_default().signs.insert(word)),
            Sign::Lists(part, name, text) => {
                let spend = self.parts.entry(part.clone()).or_default();
                if part.kind == Kind::InstructionFile && spend.terms.is_none() {
                    spend.terms = signs::terms(&text);
                }
                conversation.standing.entry((part, name)).or_insert((approximate_tokens(&text), conversation.paid));
            }
            Sign::Shows(agent, word) => drop(self.signs.insert((agent, word))),
            Sign::Acts => {
                for (part, _) in conversation.standing.keys().filter(|(part, _)| part.kind == Kind::InstructionFile) {
                    let Some(spend) = self.parts.get_mut(part).filter(|spend| !spend.is_used) else { continue };
                    spend.is_used =
                        spend.terms.as_ref().zip(line.raw()).is_some_and(|(terms, line)| terms.is_match(line));
                }
            }
            Sign::Compacts => {
                self.suggestions.entry(session).or_default().known += conversation.last.unwrap_or_default().0;
                self.retire(conversation, |(_, name)| !name.starts_with(signs::DEFINED));
                conversation.first_prompt = None;
            }
            Sign::Rests => {
                let ((prompt, cost), most) =
                    (conversation.last.unwrap_or_default(), &mut self.suggestions.entry(session).or_default().most);
                *most = (most.0 + prompt, most.1 + cost);
            }
            Sign::Recaps => {
                let Some((prompt, cost)) = conversation.last else { return };
                self.suggestions.entry(session.clone()).or_default().known += prompt;
                self.side_call(part::RECAPS, session, cost);
            }
            Sign::Totals(session, read) => self.suggestions.entry(session).or_default().total = read,
        }
    }

    fn call(&mut self, conversation: &mut Conversation, call: &Recorded) {
        let Recorded { usage, ref thread, left_out: None, .. } = *call else { return };
        self.suggestions.entry(thread.session.clone()).or_default().known += usage.cache_read;
        let end = conversation.first_prompt.get_or_insert(usage.prompt()).times(PLACE);
        (conversation.last, conversation.session) = (None, thread.session.clone());
        if call.record != Record::Own || call.at < self.since || !self.seen.insert(call.identity) {
            return;
        }
        let bill = self.catalog.bill(&Served { extras: &call.extras, ..Served::plain(&call.model, usage, call.at) });
        (self.calls, self.cost) = (self.calls + 1, self.cost + bill.cost().unwrap_or_default());
        conversation
            .began
            .get_or_insert_with(|| (thread.session.clone(), thread.folder.clone(), call.at, thread.subagent));
        let Some(price) = bill.model.price else { return };
        let sample = cost_of_first(end, &price, &usage) - cost_of_first(end - SAMPLE, &price, &usage);
        conversation.paid += sample.dollars() / SAMPLE.as_f64() * bill.model.token_ratio;
        let aside = Usage { cache_read: usage.prompt(), output: SIDE_OUTPUT, ..Usage::default() };
        conversation.last = Some((usage.prompt(), price.cost(&aside)));
    }

    /// Charges the listings that leave the prompt.
    fn retire(&mut self, conversation: &mut Conversation, leaves: impl Fn(&(Part, String)) -> bool) {
        let mut sizes = BTreeMap::<Part, (Tokens, f64)>::new();
        for ((part, _), (tokens, paid)) in conversation.standing.extract_if(.., |key, _| leaves(key)) {
            let size = sizes.entry(part).or_default();
            *size = (size.0 + tokens, size.1 + tokens.as_f64() * (conversation.paid - paid));
        }
        let Some((session, folder, at, _)) = &conversation.began else { return };
        for (part, (tokens, dollars)) in sizes {
            let spend = self.parts.entry(part).or_default();
            (spend.cost, spend.latest) = (spend.cost + Usd::from_dollars(dollars), spend.latest.max((*at, tokens)));
            spend.sessions.insert(session.clone());
            spend.folders.insert(folder.clone());
        }
    }

    fn side_call(&mut self, name: &str, session: String, cost: Usd) -> &mut Spend {
        let spend = self.parts.entry(Part::new(part::CLAUDE, Kind::SideCall, name)).or_default();
        spend.cost += cost;
        spend.sessions.insert(session);
        spend
    }

    /// The dearest first. What a later conversation in one of its folders lacked has been turned off, and is left out.
    pub fn finish(mut self) -> Vec<Unused> {
        for (session, Suggestions { total, known, most: (tokens, cost) }) in std::mem::take(&mut self.suggestions) {
            let share = ((total - known).as_f64() / tokens.as_f64().max(1.0)).min(1.0);
            if share >= LEAST_SUGGESTED && cost > Usd::ZERO {
                self.side_call(part::SUGGESTIONS, session, cost.times(share)).signs.insert(signs::ACCEPTED.into());
            }
        }
        let unused = self.parts.into_iter().filter_map(|(part, spend)| {
            let is_used =
                spend.is_used || spend.signs.iter().any(|sign| self.signs.contains(&(part.agent, sign.clone())));
            let is_gone =
                spend.folders.into_iter().any(|folder| self.latest.get(&(part.agent, folder)) > Some(&spend.latest.0));
            (!is_used && !is_gone && !part.is_forges() && spend.cost > Usd::ZERO).then(|| Unused {
                part,
                tokens: spend.latest.1,
                sessions: spend.sessions.len() as u64,
                cost: spend.cost,
                is_unknown: spend.signs.is_empty() && spend.terms.is_none(),
            })
        });
        let mut unused: Vec<_> = unused.collect();
        unused.sort_by_key(|unused| Reverse(unused.cost));
        unused
    }
}
