//! Sharing a budget among parts, and making each fit its share.

use forge_config::{Compression, InlineLevel, Prompts, Selection};
use forge_models::{Tokens, count_tokens};
use itertools::Itertools;

use super::part::{Part, Role, cost, trimmed};
use super::shares::{share, share_among_summaries};
use crate::cache::Text;
use crate::read::clip;
use crate::read::summary::Summary;
use crate::reduce::compact::forms;
use crate::settings::MAX_BYTES_PER_TOKEN;
use crate::{Query, Step, Truncated, compact, compress, select, truncate};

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
    pub prompts: Prompts,
    pub query: &'a Query,
}

impl Fitter<'_> {
    /// What the level and the selection ask for, whatever the budget.
    pub fn prepare(&self, part: &mut Part) {
        let size = part.text.body.len() as f64;
        if let (Role::Register(register), true) = (part.role, self.prompts.inline_level < InlineLevel::Full) {
            part.apply(Step::Compact, part.rewritten(register.file(), |text| compact(register, text)));
        }
        if self.is_selected(part) && size > SMART_MIN_BYTES as f64 {
            let bytes = match part.role {
                Role::Background => SMART_MIN_BYTES.max((size * SMART_BACKGROUND_SHARE) as usize),
                _ => (size * SMART_SHARE) as usize,
            };
            self.shorten(part, &format!("narrow {bytes}"), |part| self.keep(part, bytes));
        }
    }

    /// Makes the parts fit `room`, with the summaries among them within `summary_room`. Returns those that had to go.
    pub fn fit<'a>(&self, parts: &mut Vec<Part<'a>>, room: Tokens, summary_room: Tokens) -> Vec<Part<'a>> {
        let (mut summaries, mut others): (Vec<_>, Vec<_>) = parts.iter_mut().partition(|it| it.role == Role::Summary);
        if cost(&others) + cost(&summaries).min(summary_room) > room {
            others.iter_mut().for_each(|part| self.compress(part));
        }
        let weight = |part: &Part| if matches!(part.role, Role::Plan | Role::Lead) { LEAD_WEIGHT } else { 1 };
        let claims: Vec<_> = others.iter().map(|part| (part.cost(), weight(part))).collect();
        // The summaries make one claim together, which is the last.
        let shares =
            |wanted: Tokens| share(room, [&claims[..], &[(wanted.min(summary_room), SUMMARIES_WEIGHT)]].concat());
        let is_over = |wanted: Tokens| wanted > shares(wanted)[claims.len()];
        if summaries.len() >= DISTIL_FROM && is_over(cost(&summaries)) {
            summaries.iter_mut().for_each(|part| distil(part));
        }
        if is_over(cost(&summaries)) {
            summaries.iter_mut().for_each(|part| self.compress(part));
        }
        let (mut shares, costs) = (shares(cost(&summaries)), Vec::from_iter(summaries.iter().map(|part| part.cost())));
        let summary_shares = share_among_summaries(shares.pop().unwrap_or_default(), &costs);
        for (part, share) in others.into_iter().zip(shares).chain(summaries.into_iter().zip(summary_shares)) {
            self.cut(part, share - part.overhead());
        }
        parts.extract_if(.., |part| part.text.body.is_empty()).collect()
    }

    /// Whether what is kept of the part depends on the unit. A compact register keeps every id instead.
    pub fn is_selected(&self, part: &Part) -> bool {
        let is_large_file = part.role.is_narrowed() && part.source.body.len() > SMART_MIN_BYTES;
        self.prompts.selection == Selection::Smart && is_large_file && !part.steps.contains(&Step::Compact)
    }

    fn compress(&self, part: &mut Part) {
        let may_change = !matches!(part.role, Role::Plan | Role::Fixed) && part.text.dropped.is_empty();
        if self.prompts.compression == Compression::Compress && may_change {
            let compressed = || Text::new(trimmed(&compress(&part.text.body)));
            part.apply(Step::Compressed, part.cache.derive(&part.text, "compress", compressed));
        }
    }

    /// Cuts the part's text to `limit`, or to nothing if nothing useful would be left.
    fn cut(&self, part: &mut Part, limit: Tokens) {
        if part.text.tokens() > limit && limit >= MIN_TEXT_TOKENS {
            self.thin(part, limit);
        }
        if part.text.tokens() > limit {
            self.shorten(part, &format!("cut {limit}"), |part| self.keep_tokens(part, limit));
        }
    }

    /// Says less of every entry of a register, or field of a distilled summary, before any is dropped.
    fn thin(&self, part: &mut Part, limit: Tokens) {
        const ITEMS_PER_FIELD: [usize; 10] = [100, 50, 30, 20, 12, 8, 5, 3, 2, 1];
        if let (Role::Register(register), false) = (part.role, self.is_selected(part)) {
            let thinner = |text: &str| first_within(limit, forms(register, text));
            part.apply(Step::Compact, part.rewritten(&format!("{} within {limit}", register.file()), thinner));
        } else if part.steps.contains(&Step::Distilled) {
            let thinner = |text: &str| {
                let summary = Summary::parse(text);
                first_within(limit, ITEMS_PER_FIELD.into_iter().filter_map(|items| summary.distilled(items)))
            };
            part.apply(Step::Truncated, part.rewritten(&format!("distil within {limit}"), thinner));
        }
    }

    fn shorten(&self, part: &mut Part, recipe: &str, make: impl FnOnce(&Part) -> Text) {
        let query = self.is_selected(part).then(|| self.query.hash());
        let text = part.cache.derive(&part.text, &format!("{recipe} {query:?}"), || make(part));
        part.apply(if text.dropped.is_empty() { Step::Selected } else { Step::Truncated }, text);
    }

    /// Sizes are reckoned in bytes, and then checked, so that only what is kept is ever counted.
    fn keep_tokens(&self, part: &Part, limit: Tokens) -> Text {
        const ATTEMPTS: usize = 8;
        const MARGIN: f64 = 0.95;
        let (mut bytes, mut tokens) = (part.text.body.len(), part.text.tokens());
        for _ in (0..ATTEMPTS).filter(|_| limit >= MIN_TEXT_TOKENS) {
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
        let selected = self.is_selected(part).then(|| select(&part.text.body, self.query, bytes)).flatten();
        selected.map_or_else(|| with_notice(&part.text.body, bytes), |text| Text::new(trimmed(&text)))
    }
}

pub(crate) fn distil(part: &mut Part) {
    if let Some(text) = part.rewritten("distil", |text| Summary::parse(text).distilled(usize::MAX)) {
        (part.text, part.steps) = (text, vec![Step::Distilled]);
    }
}

/// The first form that fits, else the last.
fn first_within(limit: Tokens, forms: impl Iterator<Item = String>) -> Option<String> {
    // Text with too many bytes is not worth counting.
    forms.find_or_last(|form| form.len() <= limit.0 as usize * MAX_BYTES_PER_TOKEN && count_tokens(form) <= limit)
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
    let more = dropped.len() - titles.len();
    let more = if more > 0 { format!("; and {more} more sections") } else { String::new() };
    let mut text = Text::new(format!("{}\n[Dropped: {}{more}]\n", trimmed(&text), titles.join("; ")));
    text.dropped = dropped;
    text
}
