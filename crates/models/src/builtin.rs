//! Built-in facts about Anthropic's and OpenAI's current models, as of December 2026.

use crate::name::{Family, Name, Version};
use crate::{LongContext, Price, Scores, Tier, Tokens};

const SMALL_WINDOW: Tokens = Tokens(200_000);
const LARGE_WINDOW: Tokens = Tokens(1_000_000);
const GPT_6_WINDOW: Tokens = Tokens(1_050_000);

/// List prices and context windows. Older and other models are in the long tail.
pub(crate) fn listing(bare: &str) -> Option<(Price, Tokens)> {
    let above = |tokens, input_factor, output_factor, price| Price {
        long_context: Some(LongContext { above: Tokens(tokens), input_factor, output_factor }),
        ..price
    };
    let gpt = |price| (above(272_000, 2.0, 1.5, price), GPT_6_WINDOW);
    let price = Price::per_million;
    Some(match bare {
        "claude-fable-5-2" => (price(8.0, 40.0, 0.20, 10.0, 16.0), LARGE_WINDOW),
        "claude-opus-5-6" | "claude-opus-5-5" => (price(4.0, 20.0, 0.20, 5.0, 8.0), LARGE_WINDOW),
        "claude-sonnet-5-6" | "claude-sonnet-5-5" => (price(2.0, 10.0, 0.10, 2.5, 4.0), LARGE_WINDOW),
        "claude-haiku-5-5" => (above(100_000, 5.0, 5.0, price(0.10, 0.50, 0.01, 0.125, 0.20)), LARGE_WINDOW),
        "claude-opus-5" | "claude-opus-4-8" | "claude-opus-4-7" | "claude-opus-4-6" => {
            (price(5.0, 25.0, 0.50, 6.25, 10.0), LARGE_WINDOW)
        }
        "claude-sonnet-4-6" => (price(3.0, 15.0, 0.30, 3.75, 6.0), LARGE_WINDOW),
        "claude-haiku-4-5" => (price(1.0, 5.0, 0.10, 1.25, 2.0), SMALL_WINDOW),
        "gpt-6.3-astra" => gpt(price(8.0, 40.0, 0.40, 10.0, 20.0)),
        "gpt-6.2-sol" => gpt(price(2.0, 10.0, 0.10, 2.5, 5.0)),
        "gpt-6.1-terra" => gpt(price(1.0, 5.0, 0.05, 1.25, 2.5)),
        "gpt-6-luna" => gpt(price(0.10, 0.50, 0.01, 0.125, 0.25)),
        _ => return None,
    })
}

/// The newest models of a class among those that take the same requests as `like`.
pub(crate) fn class_members(like: &Name<'_>, tier: Tier) -> &'static [&'static str] {
    let classes: [&[&str]; 3] = match (like.is_claude(), like.family, like.version) {
        _ if like.hosted => return &[],
        (true, ..) if binds_thinking(like) => [&["claude-haiku-5-5"], &["claude-sonnet-5-6"], &["claude-opus-5-6"]],
        (true, ..) => [&["claude-haiku-4-5"], &["claude-sonnet-4-6"], &["claude-opus-4-6"]],
        (false, Some(_), Some(version)) if version >= GPT_BREAKPOINTS_SINCE => {
            [&["gpt-6-luna"], &["gpt-6.1-terra", "gpt-6.2-sol"], &["gpt-6.3-astra"]]
        }
        (false, Some(_), Some((5, _))) => [&["gpt-5.4-mini"], &["gpt-5.4"], &[]],
        (false, Some(_), Some((4, _))) => [&["gpt-4.1-mini"], &["gpt-4.1"], &[]],
        _ => return &[],
    };
    classes[tier as usize]
}

/// GPT models from this version on charge for cache writes and match at breakpoints.
pub(crate) const GPT_BREAKPOINTS_SINCE: Version = (5, 6);

/// An unknown Claude model is taken to bind thinking, since editing its history could break the conversation.
pub(crate) fn binds_thinking(name: &Name<'_>) -> bool {
    name.is_claude()
        && match (name.family, name.version) {
            (Some(Family::Fable | Family::Mythos), Some(version)) => version >= (5, 1),
            (Some(_), Some(version)) => version >= (5, 5),
            _ => true,
        }
}

/// The middle of the measured range of a model's token count over `o200k_base`'s.
pub(crate) fn token_ratio(name: &Name<'_>) -> f64 {
    match name.version {
        _ if !name.is_claude() => 1.0,
        Some(version) if version <= (4, 6) => 1.25,
        _ => 1.55,
    }
}

pub(crate) fn min_cacheable(name: &Name<'_>) -> Tokens {
    Tokens(match (name.family, name.version) {
        (Some(Family::Haiku), Some((4, 5))) | (Some(Family::Opus), Some((4, 5 | 6))) => 4096,
        (Some(Family::Haiku), Some((3, _))) => 2048,
        _ => 1024,
    })
}

/// A family's class, its strength among families, and its scores.
pub(crate) fn standing(family: Family) -> (Tier, u8, Scores) {
    let (class, strength, scores) = match family {
        Family::Nano => (Tier::Light, 5, [45, 40, 40, 42, 97, 55, 62]),
        Family::Haiku => (Tier::Light, 10, [68, 60, 55, 58, 95, 62, 78]),
        Family::Mini | Family::Luna => (Tier::Light, 10, [64, 57, 55, 58, 95, 66, 74]),
        Family::Terra => (Tier::Standard, 20, [81, 76, 75, 77, 80, 80, 83]),
        Family::Sonnet => (Tier::Standard, 30, [88, 84, 80, 83, 65, 84, 88]),
        Family::Sol | Family::Gpt => (Tier::Standard, 30, [87, 84, 83, 86, 62, 84, 86]),
        Family::Opus => (Tier::Heavy, 40, [95, 92, 89, 94, 40, 90, 92]),
        Family::Astra | Family::Pro => (Tier::Heavy, 40, [93, 92, 92, 96, 32, 90, 90]),
        Family::Fable | Family::Mythos => (Tier::Heavy, 50, [97, 96, 94, 97, 28, 93, 94]),
    };
    (class, strength, Scores::new(scores))
}
