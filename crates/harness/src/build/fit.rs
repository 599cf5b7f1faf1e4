//! Sharing a budget among parts, and making each fit its share.

use std::sync::Arc;

use forge_config::{Compression, InlineLevel, Prompts, Selection};
use forge_models::{Tokens, count_tokens};

use super::part::{Part, Role, trimmed};
use super::shares::{share, share_among_summaries};
use crate::Query;
use crate::Step;
use crate::cache::{Cache, Text};
use crate::read::clip;
use crate::read::summary::Summary;
use crate::reduce::compact::{compact, forms};
use crate::reduce::compress::compress;
use crate::reduce::select::select;
use crate::reduce::truncate::{Truncated, truncate};

/// Smart selection leaves a file of this size whole.
pub const SMART_MIN_BYTES: usize = 3 * 1024;
/// What smart selection keeps at most of a root file, and of research.
pub const SMART_SHARE: f64 = 0.25;
const SMART_BACKGROUND_SHARE: f64 = 0.5;
/// This many summaries over their budget are distilled.
const DISTIL_FROM: usize = 3;
/// With less room than this, naming the file is more use than quoting it.
const MIN_TEXT_TOKENS: Tokens = Tokens(30);
/// Claims on a budget, against 1 for any other file.
const LEAD_WEIGHT: u64 = 8;
const SUMMARIES_WEIGHT: u64 = 3;

pub(crate) struct Fitter<'a> {
    pub cache: &'a Cache,
    pub prompts: Prompts,
    pub query: &'a Query,
}

impl Fitter<'_> {
    /// What the level and the selection ask for, whatever the budget.
    pub fn prepare(&self, part: &mut Part) {
        let size = part.text.body.len();
        if self.prompts.inline_level < InlineLevel::Full {
            self.compact(part);
        }
        if self.is_selected(part) && size > SMART_MIN_BYTES {
            let bytes = match part.role {
                Role::Background => SMART_MIN_BYTES.max((size as f64 * SMART_BACKGROUND_SHARE) as usize),
                _ => (size as f64 * SMART_SHARE) as usize,
            };
            let narrowed =
                self.cache.derive(&part.text, &self.recipe(part, "narrow", bytes as u64), || self.keep(part, bytes));
            part.apply(step_of(&narrowed), narrowed);
        }
    }

    /// Makes the parts fit `room`, with the summaries among them within `summary_room`. Returns those that had to go.
    pub fn fit(&self, parts: &mut Vec<Part>, room: Tokens, summary_room: Tokens) -> Vec<Part> {
        let is_summary = |part: &Part| part.role == Role::Summary;
        let summaries = |parts: &[Part]| self.cost(parts.iter().filter(|part| is_summary(part)));
        let others = |parts: &[Part]| self.cost(parts.iter().filter(|part| !is_summary(part)));
        if others(parts) + summaries(parts).min(summary_room) > room {
            parts.iter_mut().filter(|part| !is_summary(part)).for_each(|part| self.compress(part));
        }
        let shares_of = |parts: &[Part]| {
            let weight = |part: &Part| if matches!(part.role, Role::Plan | Role::Lead) { LEAD_WEIGHT } else { 1 };
            let claims =
                parts.iter().filter(|part| !is_summary(part)).map(|part| (part.cost(self.cache), weight(part)));
            share(room, claims.chain([(summaries(parts).min(summary_room), SUMMARIES_WEIGHT)]).collect())
        };
        let is_over = |parts: &[Part]| shares_of(parts).last().is_some_and(|share| summaries(parts) > *share);
        if parts.iter().filter(|part| is_summary(part)).count() >= DISTIL_FROM && is_over(parts) {
            parts.iter_mut().filter(|part| is_summary(part)).for_each(|part| self.distil(part));
        }
        if is_over(parts) {
            parts.iter_mut().filter(|part| is_summary(part)).for_each(|part| self.compress(part));
        }
        let mut other_shares = shares_of(parts);
        let summary_room = other_shares.pop().unwrap_or_default();
        let costs: Vec<_> = parts.iter().filter(|part| is_summary(part)).map(|part| part.cost(self.cache)).collect();
        let (mut other_shares, mut summary_shares) =
            (other_shares.into_iter(), share_among_summaries(summary_room, &costs).into_iter());
        let does_not_fit = |part: &mut Part| {
            let share = if is_summary(part) { summary_shares.next() } else { other_shares.next() };
            !self.cut(part, share.unwrap_or_default())
        };
        parts.extract_if(.., does_not_fit).collect()
    }

    pub fn cost<'p>(&self, parts: impl IntoIterator<Item = &'p Part>) -> Tokens {
        parts.into_iter().map(|part| part.cost(self.cache)).sum()
    }

    /// Whether what is kept of the part depends on the unit. A compact register keeps every id instead.
    pub fn is_selected(&self, part: &Part) -> bool {
        let is_large_file = part.role.is_narrowed() && part.source.body.len() > SMART_MIN_BYTES;
        self.prompts.selection == Selection::Smart && is_large_file && !part.steps.contains(&Step::Compact)
    }

    fn rewrite(&self, source: &Text, recipe: &str, make: impl FnOnce(&str) -> Option<String>) -> Option<Arc<Text>> {
        let text = self
            .cache
            .derive(source, recipe, || Text::new(make(&source.body).map(|text| trimmed(&text)).unwrap_or_default()));
        Some(text).filter(|text| !text.body.is_empty())
    }

    fn compact(&self, part: &mut Part) {
        if let Role::Register(register) = part.role
            && let Some(text) = self.rewrite(&part.source, register.file(), |text| compact(register, text))
        {
            part.apply(Step::Compact, text);
        }
    }

    fn compress(&self, part: &mut Part) {
        if self.prompts.compression == Compression::Compress
            && !matches!(part.role, Role::Plan | Role::Fixed)
            && part.text.dropped.is_empty()
            && let Some(text) = self.rewrite(&part.text, "compress", |text| Some(compress(text)))
        {
            part.apply(Step::Compressed, text);
        }
    }

    pub fn distil(&self, part: &mut Part) {
        if let Some(text) = self.rewrite(&part.source, "distil", |text| Summary::parse(text).distilled(usize::MAX)) {
            (part.text, part.steps) = (text, vec![Step::Distilled]);
        }
    }

    /// Cuts the part to `share`, and says whether anything useful is left.
    fn cut(&self, part: &mut Part, share: Tokens) -> bool {
        let limit = share - part.overhead(self.cache);
        if part.text.tokens() <= limit {
            return true;
        }
        if limit < MIN_TEXT_TOKENS {
            return false;
        }
        self.thin(part, limit);
        if part.text.tokens() > limit {
            let text =
                self.cache.derive(&part.text, &self.recipe(part, "cut", limit.0), || self.keep_tokens(part, limit));
            part.apply(step_of(&text), text);
        }
        !part.is_blank()
    }

    /// Says less of every entry of a register, or field of a distilled summary, before any is dropped.
    fn thin(&self, part: &mut Part, limit: Tokens) {
        const ITEMS_PER_FIELD: [usize; 10] = [100, 50, 30, 20, 12, 8, 5, 3, 2, 1];
        let (step, text) = match part.role {
            Role::Register(register) if !self.is_selected(part) => {
                let thinner = |text: &str| first_within(limit, forms(register, text));
                (Step::Compact, self.rewrite(&part.source, &format!("{} within {limit}", register.file()), thinner))
            }
            Role::Summary if part.steps.contains(&Step::Distilled) => {
                let thinner = |text: &str| {
                    let summary = Summary::parse(text);
                    first_within(limit, ITEMS_PER_FIELD.into_iter().filter_map(|items| summary.distilled(items)))
                };
                (Step::Truncated, self.rewrite(&part.source, &format!("distil within {limit}"), thinner))
            }
            _ => return,
        };
        text.into_iter().for_each(|text| part.apply(step, text));
    }

    fn recipe(&self, part: &Part, action: &str, size: u64) -> String {
        let query = self.is_selected(part).then(|| self.query.hash());
        format!("{action} {size} {query:?}")
    }

    /// Sizes are reckoned in bytes, and then checked, so that only what is kept is ever counted.
    fn keep_tokens(&self, part: &Part, limit: Tokens) -> Text {
        const ATTEMPTS: usize = 8;
        const MARGIN: f64 = 0.95;
        let (mut bytes, mut tokens) = (part.text.body.len(), part.text.tokens());
        for _ in 0..ATTEMPTS {
            bytes = (bytes as f64 * MARGIN * limit.as_f64() / tokens.as_f64()) as usize;
            let text = self.keep(part, bytes);
            tokens = text.tokens();
            if tokens <= limit {
                return text;
            }
        }
        Text::new(String::new())
    }

    /// The relevant chunks or, failing those, the first sections.
    fn keep(&self, part: &Part, bytes: usize) -> Text {
        match self.is_selected(part).then(|| select(&part.text.body, self.query, bytes)).flatten() {
            Some(text) => Text::new(trimmed(&text)),
            None => with_notice(&part.text.body, bytes),
        }
    }
}

/// The first form that fits, else the last.
fn first_within(limit: Tokens, forms: impl Iterator<Item = String>) -> Option<String> {
    /// Text with more bytes than this for each token allowed is not worth counting.
    const MAX_BYTES_PER_TOKEN: u64 = 10;
    let mut last = None;
    for form in forms {
        let form = last.insert(form);
        if form.len() as u64 <= limit.0 * MAX_BYTES_PER_TOKEN && count_tokens(form) <= limit {
            break;
        }
    }
    last
}

fn step_of(text: &Text) -> Step {
    if text.dropped.is_empty() { Step::Selected } else { Step::Truncated }
}

/// Truncates, and ends with a line that says what went.
fn with_notice(text: &str, bytes: usize) -> Text {
    const MAX_NOTICE_BYTES: usize = 400;
    const MAX_TITLE_BYTES: usize = 50;
    let notice_bytes = MAX_NOTICE_BYTES.min(bytes / 4);
    let Truncated { text, dropped } = truncate(text, bytes - notice_bytes);
    if text.trim().is_empty() {
        return Text::new(String::new());
    }
    let mut length = 0;
    let titles = dropped.iter().map(|title| clip(title, MAX_TITLE_BYTES)).take_while(|title| {
        let has_room = length == 0 || length + title.len() <= notice_bytes;
        length += title.len() + 2;
        has_room
    });
    let titles: Vec<_> = titles.collect();
    let more =
        Some(dropped.len() - titles.len()).filter(|more| *more > 0).map(|more| format!("; and {more} more sections"));
    Text::new(format!("{}\n[Dropped: {}{}]\n", trimmed(&text), titles.join("; "), more.unwrap_or_default()))
        .with_dropped(dropped)
}
