//! What each generation of Anthropic's and OpenAI's models can do, as of December 2026.

use crate::name::{Family, Name, Version};
use crate::{Effort, Scores, Tier, Tokens};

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

/// An unknown GPT is taken to drop reasoning, since editing its history would lose work without a sign.
pub(crate) fn drops_reasoning(name: &Name<'_>) -> bool {
    name.is_gpt() && name.is_since((6, 2))
}

pub(crate) fn efforts(name: &Name<'_>) -> &'static [Effort] {
    use Effort::{High, Low, Max, Medium, XHigh};
    const FIVE: &[Effort] = &[Low, Medium, High, XHigh, Max];
    match name.family {
        Some(Family::Haiku) if !name.is_since((5, 0)) => &[],
        _ if name.is_claude() && name.is_since((4, 7)) => FIVE,
        _ if name.is_claude() && name.is_since((4, 6)) => &[Low, Medium, High, Max],
        Some(Family::Opus) if name.is_since((4, 5)) => &FIVE[..3],
        _ if !name.is_gpt() || name.bare.ends_with("-chat") => &[],
        Some(Family::Pro) => &[],
        _ if name.is_since((5, 6)) => FIVE,
        _ if name.is_since((5, 2)) => &FIVE[..4],
        _ if name.is_since((5, 0)) => &FIVE[..3],
        _ => &[],
    }
}

pub(crate) fn effort_keeps_cache(name: &Name<'_>) -> bool {
    binds_thinking(name)
        || (name.family == Some(Family::Opus) && name.is_since((5, 0)))
        || (name.is_gpt() && name.is_since((6, 0)))
}

/// OpenAI's largest window holds the output too.
pub(crate) fn input_limit(name: &Name<'_>, window: Tokens) -> Tokens {
    if name.is_gpt() && window == Tokens(1_050_000) { Tokens(922_000) } else { window }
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
    match family {
        Family::Nano => (Tier::Light, 5, [45, 40, 40, 42, 97, 55, 62]),
        Family::Haiku => (Tier::Light, 10, [68, 60, 55, 58, 95, 62, 78]),
        Family::Mini | Family::Luna => (Tier::Light, 10, [64, 57, 55, 58, 95, 66, 74]),
        Family::Terra => (Tier::Standard, 20, [81, 76, 75, 77, 80, 80, 83]),
        Family::Sonnet => (Tier::Standard, 30, [88, 84, 80, 83, 65, 84, 88]),
        Family::Sol | Family::Gpt => (Tier::Standard, 30, [87, 84, 83, 86, 62, 84, 86]),
        Family::Opus => (Tier::Heavy, 40, [95, 92, 89, 94, 40, 90, 92]),
        Family::Astra | Family::Pro => (Tier::Heavy, 40, [93, 92, 92, 96, 32, 90, 90]),
        Family::Fable | Family::Mythos => (Tier::Heavy, 50, [97, 96, 94, 97, 28, 93, 94]),
    }
}
