//! The list prices of current models, from the providers' pages and the `genai-prices` database.

use jiff::civil::{Date, date};

use super::Listing;
use crate::{LongContext, Price, Tokens, Usd};

/// When these prices were last checked.
pub(super) const CHECKED: Date = date(2027, 1, 1);

const ALWAYS: Date = Date::MIN;

/// What a line of models has in common.
#[derive(Clone, Copy)]
struct Terms {
    window: u64,
    /// The price of a write for the usual and for the extended lifetime, over that of input.
    writes: (f64, f64),
    long_context: Option<LongContext>,
    priority_factor: f64,
    search_dollars: f64,
}

const fn above(tokens: u64, input_factor: f64, output_factor: f64) -> Option<LongContext> {
    Some(LongContext { above: Tokens(tokens), input_factor, output_factor })
}

const PLAIN: Terms =
    Terms { window: 1_000_000, writes: (1.0, 1.0), long_context: None, priority_factor: 2.0, search_dollars: 0.01 };
const CLAUDE: Terms = Terms { writes: (1.25, 2.0), ..PLAIN };
const CLAUDE_4_5: Terms = Terms { window: 200_000, ..CLAUDE };
const HAIKU: Terms = Terms { long_context: above(100_000, 5.0, 5.0), ..CLAUDE };
const GPT: Terms = Terms { window: 1_050_000, long_context: above(272_000, 2.0, 1.5), ..CLAUDE };
const GEMINI: Terms = Terms { window: 1_048_576, priority_factor: 1.8, search_dollars: 0.014, ..PLAIN };
const GEMINI_2: Terms = Terms { search_dollars: 0.035, ..GEMINI };

/// Names, the first day of the price, and dollars per million tokens of input, output and cache reads. A model's
/// newest row comes first. Before its oldest, the bundled table applies.
const ROWS: &[(&[&str], Date, [f64; 3], Terms)] = &[
    (&["claude-fable-5-2", "claude-mythos-5-2"], ALWAYS, [8.0, 40.0, 0.20], CLAUDE),
    (&["claude-fable-5-1", "claude-mythos-5-1"], ALWAYS, [10.0, 50.0, 0.25], CLAUDE),
    (&["claude-fable-5", "claude-mythos-5"], ALWAYS, [10.0, 50.0, 1.0], CLAUDE),
    (&["claude-opus-5-6", "claude-opus-5-5"], ALWAYS, [4.0, 20.0, 0.20], CLAUDE),
    (&["claude-opus-5", "claude-opus-4-8", "claude-opus-4-7"], ALWAYS, [5.0, 25.0, 0.50], CLAUDE),
    (&["claude-opus-4-6"], date(2026, 3, 13), [5.0, 25.0, 0.50], CLAUDE),
    (&["claude-opus-4-5"], ALWAYS, [5.0, 25.0, 0.50], CLAUDE_4_5),
    (&["claude-sonnet-5-6", "claude-sonnet-5-5"], ALWAYS, [2.0, 10.0, 0.10], CLAUDE),
    (&["claude-sonnet-5"], ALWAYS, [2.0, 10.0, 0.20], CLAUDE),
    (&["claude-sonnet-4-6"], date(2026, 3, 13), [3.0, 15.0, 0.30], CLAUDE),
    (&["claude-haiku-5-5"], ALWAYS, [0.10, 0.50, 0.01], HAIKU),
    (&["claude-haiku-4-5"], ALWAYS, [1.0, 5.0, 0.10], CLAUDE_4_5),
    (&["gpt-6.3-astra", "gpt-6.2-astra"], ALWAYS, [8.0, 40.0, 0.40], GPT),
    (&["gpt-6-astra"], ALWAYS, [10.0, 50.0, 1.0], GPT),
    (&["gpt-6.2-sol", "gpt-6.1-sol"], ALWAYS, [2.0, 10.0, 0.10], GPT),
    (&["gpt-6-sol"], ALWAYS, [2.0, 10.0, 0.20], GPT),
    (&["gpt-6.1-terra"], ALWAYS, [1.0, 5.0, 0.05], GPT),
    (&["gpt-6-luna"], ALWAYS, [0.10, 0.50, 0.01], GPT),
    (&["gpt-6.2-cyber"], ALWAYS, [40.0, 200.0, 2.0], GPT),
    (&["gpt-6-cyber"], ALWAYS, [20.0, 100.0, 2.0], GPT),
    (&["gpt-5.6-sol"], date(2026, 12, 1), [5.0, 30.0, 0.50], GPT),
    (&["gpt-5.6-terra"], date(2026, 7, 30), [2.0, 12.0, 0.20], GPT),
    (&["gpt-5.6-luna"], date(2026, 7, 30), [0.20, 1.20, 0.02], GPT),
    (&["gemini-4-argon", "gemini-4-carbon"], date(2026, 12, 1), [4.0, 20.0, 0.20], GEMINI),
    (&["gemini-4-argon", "gemini-4-carbon"], ALWAYS, [2.0, 10.0, 0.10], GEMINI),
    (&["gemini-4-neon"], ALWAYS, [3.0, 15.0, 0.15], GEMINI),
    (&["gemini-4-hydrogen", "gemini-helium"], ALWAYS, [1.5, 7.5, 0.075], GEMINI),
    (&["gemini-2.5-pro"], date(2027, 1, 1), [1.5, 7.5, 0.15], GEMINI_2),
    (&["gemini-2.5-pro"], date(2026, 12, 1), [0.75, 3.75, 0.075], GEMINI_2),
    (
        &["deepseek-chat", "deepseek-reasoner"],
        date(2026, 4, 26),
        [0.14, 0.28, 0.0028],
        Terms { window: 64_000, ..PLAIN },
    ),
    (&["glm-5.4"], ALWAYS, [1.4, 4.4, 0.14], PLAIN),
    (&["kimi-k3.2-flash"], ALWAYS, [0.30, 1.20, 0.006], Terms { window: 1_048_576, writes: (1.0, 2.0), ..PLAIN }),
    (&["minimax-m4"], ALWAYS, [0.80, 3.10, 0.05], PLAIN),
    (&["minimax-m4-highspeed"], ALWAYS, [1.6, 6.2, 0.10], PLAIN),
    (&["mistral-large-4"], date(2026, 10, 29), [0.70, 2.10, 0.07], PLAIN),
    (&["mistral-5-flash"], ALWAYS, [0.21, 0.60, 0.025], PLAIN),
    (&["mistral-5-nano"], ALWAYS, [0.105, 0.30, 0.0125], PLAIN),
];

pub(super) fn listing(bare: &str, day: Date) -> Option<Listing> {
    let &(.., [input, output, read], terms) =
        ROWS.iter().find(|(names, since, ..)| names.contains(&bare) && *since <= day)?;
    let price = Price {
        long_context: terms.long_context,
        priority_factor: terms.priority_factor,
        search: Usd::from_dollars(terms.search_dollars),
        ..Price::per_million(input, output, read, input * terms.writes.0, input * terms.writes.1)
    };
    Some(Listing { price, window: Some(Tokens(terms.window)) })
}

/// A model with several rows is named once for each.
pub(super) fn names() -> impl Iterator<Item = &'static str> {
    ROWS.iter().flat_map(|(names, ..)| *names).copied()
}
