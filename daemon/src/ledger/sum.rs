//! [`Sum`]: the one type for what calls came to, be they an entry's, a session's, a ceiling's or a report's.

use std::ops::{Add, AddAssign, Neg, Sub};
use std::{array, iter};

use forge_config::Counts;
use forge_context::Levers;
use forge_models::{Price, Tokens, Usage, Usd};
use serde::{Deserialize, Serialize};

use super::is_default;

/// A sum as numbers alone. Their order is part of the format of the totals.
pub type Parts = [i64; 22];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sum {
    #[serde(skip_serializing_if = "is_default")]
    pub calls: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Usage,
    #[serde(rename = "cost_nano_usd")]
    pub cost: Usd,
    /// The part of `cost` that subscriptions covered, at list prices.
    #[serde(rename = "subscription_nano_usd", skip_serializing_if = "is_default")]
    pub subscription: Usd,
    /// The part of `cost` that no provider reported.
    #[serde(rename = "estimated_nano_usd", skip_serializing_if = "is_default")]
    pub estimated: Usd,
    /// The part of `cost` that was spent before Forge first saw the project.
    #[serde(rename = "earlier_nano_usd", skip_serializing_if = "is_default")]
    pub earlier: Usd,
    #[serde(rename = "net_saved_nano_usd", skip_serializing_if = "is_default")]
    pub saved: Usd,
    /// The part of `saved` that was on subscriptions.
    #[serde(rename = "subscription_saved_nano_usd", skip_serializing_if = "is_default")]
    pub subscription_saved: Usd,
    /// What earned `saved`.
    #[serde(rename = "net_saved_by", skip_serializing_if = "is_default")]
    pub saved_by: Levers,
    /// What format 1 booked as saved, against a later compaction than agents' own. It is no part of `saved`.
    ///
    /// It takes over that format's name, so a record of that format is marked by being read, and none is rewritten.
    #[serde(rename = "overstated_nano_usd", alias = "saved_nano_usd", skip_serializing_if = "is_default")]
    pub overstated: Usd,
    /// Against the user's own model and effort, retries charged. It is no part of `saved`.
    #[serde(rename = "net_routing_saved_nano_usd", skip_serializing_if = "is_default")]
    pub routing_saved: Usd,
    /// The tokens that `cost` leaves out, and the part of them that was on subscriptions.
    #[serde(skip_serializing_if = "is_default")]
    pub unpriced: Tokens,
    #[serde(skip_serializing_if = "is_default")]
    pub subscription_unpriced: Tokens,
    /// What those two count at against a ceiling.
    #[serde(rename = "guessed_nano_usd", skip_serializing_if = "is_default")]
    pub guessed: Usd,
    #[serde(rename = "subscription_guessed_nano_usd", skip_serializing_if = "is_default")]
    pub subscription_guessed: Usd,
}

impl Sum {
    /// One call or unit. With no cost, its tokens are unpriced.
    pub fn single(usage: Usage, cost: Option<Usd>) -> Self {
        let sum = Self { calls: 1, usage, ..Self::default() };
        let sum = match cost {
            Some(cost) => Self { cost, ..sum },
            None => Self { unpriced: usage.total(), guessed: Price::guess().cost(&usage), ..sum },
        };
        sum.bounded()
    }

    /// With all of it covered by a subscription, or none.
    #[must_use]
    pub fn covered(self, is_covered: bool) -> Self {
        let Self { cost, saved, unpriced, guessed, .. } = if is_covered { self } else { Self::default() };
        Self {
            subscription: cost,
            subscription_saved: saved,
            subscription_unpriced: unpriced,
            subscription_guessed: guessed,
            ..self
        }
    }

    pub fn billed(&self) -> Usd {
        self.cost - self.subscription
    }

    /// All that counts against a ceiling, with the guess for what has no price.
    pub fn counted(&self, counts: Counts) -> Usd {
        match counts {
            Counts::All => self.cost + self.guessed,
            Counts::Billed => self.billed() + self.guessed - self.subscription_guessed,
        }
    }

    /// `None` when nothing in it has a price.
    pub fn priced_cost(&self) -> Option<Usd> {
        (self.cost != Usd::ZERO || self.unpriced == Tokens::ZERO).then_some(self.cost)
    }

    pub fn is_zero(&self) -> bool {
        *self == Self::default()
    }

    /// A count is negative in a difference, as when an entry is taken back, and is then held in two's complement.
    pub fn parts(mut self) -> Parts {
        let (counts, money) = self.fields();
        let mut all = counts.into_iter().map(|count| count.cast_signed()).chain(money.map(|amount| amount.nanos()));
        array::from_fn(|_| all.next().unwrap_or_default())
    }

    pub fn of_parts(parts: Parts) -> Self {
        let mut sum = Self::default();
        let (counts, money) = sum.fields();
        iter::zip(money, &parts[counts.len()..]).for_each(|(amount, part)| *amount = Usd::from_nanos(*part));
        iter::zip(counts, parts).for_each(|(count, part)| *count = part.cast_unsigned());
        sum
    }

    /// With no count so large that it would pass for a negative one.
    #[must_use]
    pub fn bounded(mut self) -> Self {
        self.fields().0.into_iter().for_each(|count| *count = (*count).min(i64::MAX.cast_unsigned()));
        self
    }

    fn fields(&mut self) -> ([&mut u64; 8], [&mut Usd; 14]) {
        let Usage { input, cache_read, cache_write_short, cache_write_long, output } = &mut self.usage;
        let Levers { masking, compaction, cache, keep_alive } = &mut self.saved_by;
        let counts = [
            &mut self.calls,
            &mut input.0,
            &mut cache_read.0,
            &mut cache_write_short.0,
            &mut cache_write_long.0,
            &mut output.0,
            &mut self.unpriced.0,
            &mut self.subscription_unpriced.0,
        ];
        let money = [
            &mut self.cost,
            &mut self.subscription,
            &mut self.estimated,
            &mut self.earlier,
            &mut self.saved,
            &mut self.subscription_saved,
            masking,
            compaction,
            cache,
            keep_alive,
            &mut self.routing_saved,
            &mut self.guessed,
            &mut self.subscription_guessed,
            &mut self.overstated,
        ];
        (counts, money)
    }
}

impl AddAssign for Sum {
    fn add_assign(&mut self, mut other: Self) {
        let ((counts, money), (more_counts, more_money)) = (self.fields(), other.fields());
        iter::zip(counts, more_counts).for_each(|(a, b)| *a = a.cast_signed().saturating_add(b.cast_signed()) as u64);
        iter::zip(money, more_money).for_each(|(a, b)| *a = Usd::from_nanos(a.nanos().saturating_add(b.nanos())));
    }
}

impl Add for Sum {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self += other;
        self
    }
}

impl Neg for Sum {
    type Output = Self;

    fn neg(self) -> Self {
        Self::of_parts(self.parts().map(i64::saturating_neg))
    }
}

impl Sub for Sum {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.add(other.neg())
    }
}

impl iter::Sum for Sum {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_is_stored_added_and_taken_back() {
        let sum = Sum::of_parts(array::from_fn(|index| index as i64 + 1));
        assert_eq!(serde_json::from_value::<Sum>(serde_json::to_value(sum).unwrap()).unwrap(), sum);
        assert_eq!((sum + sum).parts(), array::from_fn(|index| 2 * (index as i64 + 1)));
        assert!((Sum::of_parts((-sum).parts()) + sum).is_zero());
    }
}
