//! Compares what the provider reported with what was expected, and gives up the edits that do not work there.

use forge_models::{Tokens, Usage};

use crate::{Forecast, Technique, settle::Bills, sizes::Scale, state::Observed};

/// This many surprises in a row are no accident.
pub(crate) const PATIENCE: u32 = 3;
/// A read below this share of what was expected is a miss.
pub(crate) const SHORTFALL: f64 = 0.5;
/// A read this many tokens above what was expected shows that the cache lived longer than assumed.
const SURPLUS_TOKENS: f64 = 2048.0;

/// How the cache behaved.
pub(crate) enum Found {
    AsExpected,
    StillWarm(Bills),
    /// It missed for a reason that would have held without Forge.
    Missed,
    BrokenByForge,
    /// More of the prompt outlasted an edit than was counted on.
    ResumedLater,
}

impl Observed {
    pub fn check_cache(
        &mut self,
        forecast: &Forecast,
        scale: Scale,
        usage: &Usage,
        notices: &mut Vec<String>,
    ) -> Found {
        let (read, expected) = (usage.cache_read.as_f64(), forecast.bills.sent.usage(scale).cache_read.as_f64());
        let short = fell_short(forecast, scale, usage);
        if expected > 0.0 || read > 0.0 {
            self.misses = if read == 0.0 { self.misses + 1 } else { 0 };
            self.shortfalls = if short { self.shortfalls + 1 } else { 0 };
        }
        if self.is_uncached() && forecast.added_caching && usage.cache_write() > Tokens::ZERO {
            notices.extend(Technique::Breakpoints.stand_down(&mut self.stood_down, "what they write is never read"));
        }
        self.cache_works |= expected > 0.0 && !short && forecast.clearing.is_none();
        let counted_on = expected.max(scale.prefix(forecast.head));
        match forecast.if_warm {
            _ if short && self.is_forges_miss(forecast, notices) => Found::BrokenByForge,
            _ if short || usage.cache_read + usage.cache_write() == Tokens::ZERO => Found::Missed,
            Some(bills) if read > counted_on + SURPLUS_TOKENS => {
                self.lifetime = self.lifetime.max(2 * forecast.gap);
                Found::StillWarm(bills)
            }
            _ if forecast.seen.edited && read * SHORTFALL > counted_on => Found::ResumedLater,
            _ => Found::AsExpected,
        }
    }

    /// Whether one of Forge's edits explains a short read. If it does, that edit is made less or no more.
    fn is_forges_miss(&mut self, forecast: &Forecast, notices: &mut Vec<String>) -> bool {
        if std::mem::take(&mut self.lifetime) > 0 || !self.cache_works {
            return false;
        }
        let after_batch = forecast.seen.edited && self.shortfalls == 1;
        self.failed_resumes += u32::from(after_batch);
        // Stubs are the same bytes every time, but the provider's clearing could break its cache unseen.
        let by_clearing = forecast.clearing.is_some() && self.shortfalls > 1;
        if self.shortfalls >= PATIENCE && by_clearing {
            notices
                .extend(Technique::Clearing.stand_down(&mut self.stood_down, "the cache keeps missing while it is on"));
        } else if self.shortfalls >= PATIENCE && forecast.added_key {
            notices.extend(Technique::CacheKey.stand_down(&mut self.stood_down, "the cache keeps missing with it"));
        }
        after_batch || by_clearing
    }

    /// The provider has read nothing for several calls.
    pub fn is_uncached(&self) -> bool {
        self.misses >= PATIENCE
    }
}

/// Whether a call read far less from the cache than it should have.
pub(crate) fn fell_short(forecast: &Forecast, scale: Scale, usage: &Usage) -> bool {
    usage.cache_read.as_f64() < forecast.bills.sent.usage(scale).cache_read.as_f64() * SHORTFALL
}

impl Technique {
    /// Adds it to those that have `stood_down`, and gives the notice for the user if that is news.
    pub(crate) fn stand_down(self, stood_down: &mut Vec<Self>, why: &str) -> Option<String> {
        (!stood_down.contains(&self)).then(|| {
            stood_down.push(self);
            format!("Stopped using {} in this conversation: {why}.", self.describe())
        })
    }
}
