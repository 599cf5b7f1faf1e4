//! What entries add up to: a [`Sum`] to read, and the same as [`Figures`] to store and to add.

use std::ops::{AddAssign, Neg};

use forge_context::Levers;
use forge_models::{Tokens, Usage, Usd};
use serde::{Deserialize, Serialize};

use super::Entry;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sum {
    pub calls: u64,
    pub usage: Usage,
    pub cost: Usd,
    /// The part of `cost` that subscriptions covered, at list prices.
    pub subscription: Usd,
    /// The part of `cost` that no provider reported.
    pub estimated: Usd,
    /// The part of `cost` that was spent before Forge first saw the project.
    pub earlier: Usd,
    pub saved: Usd,
    /// The part of `saved` that was on subscriptions.
    pub subscription_saved: Usd,
    pub saved_by: Levers,
    /// No part of `saved`.
    pub routing_saved: Usd,
    /// The tokens that `cost` leaves out.
    pub unpriced: Tokens,
    /// What those count at against a ceiling.
    pub guessed: Usd,
}

impl Sum {
    pub fn billed(&self) -> Usd {
        self.cost - self.subscription
    }

    /// `None` when nothing in it has a price.
    pub fn priced_cost(&self) -> Option<Usd> {
        (self.cost != Usd::ZERO || self.unpriced == Tokens::ZERO).then_some(self.cost)
    }
}

/// Signed, so that an entry is taken back by adding its negative. Their order is part of the format of the totals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Figures {
    counts: [i64; 7],
    money: [i64; 12],
}

impl Figures {
    pub fn of(entry: &Entry) -> Self {
        let Entry { usage, cost, saved, saved_by, .. } = *entry;
        let only_if = |holds: bool, amount| if holds { amount } else { Usd::ZERO };
        let counts = [
            Tokens(entry.calls),
            usage.input,
            usage.cache_read,
            usage.cache_write_short,
            usage.cache_write_long,
            usage.output,
            entry.unpriced,
        ];
        let money = [
            cost,
            only_if(entry.label.subscription, cost),
            entry.estimated,
            only_if(entry.earlier, cost),
            saved,
            only_if(entry.label.subscription, saved),
            saved - saved_by.compaction - saved_by.cache - saved_by.keep_alive,
            saved_by.compaction,
            saved_by.cache,
            saved_by.keep_alive,
            entry.routing_saved,
            entry.guessed,
        ];
        Self { counts: counts.map(|count| count.0.try_into().unwrap_or(i64::MAX)), money: money.map(Usd::nanos) }
    }

    pub fn sum(&self) -> Sum {
        let [Tokens(calls), input, cache_read, cache_write_short, cache_write_long, output, unpriced] =
            self.counts.map(|count| Tokens(count.try_into().unwrap_or(0)));
        let [cost, subscription, estimated, earlier, saved, subscription_saved, rest @ ..] =
            self.money.map(Usd::from_nanos);
        let [masking, compaction, cache, keep_alive, routing_saved, guessed] = rest;
        Sum {
            calls,
            usage: Usage { input, cache_read, cache_write_short, cache_write_long, output },
            cost,
            subscription,
            estimated,
            earlier,
            saved,
            subscription_saved,
            saved_by: Levers { masking, compaction, cache, keep_alive },
            routing_saved,
            unpriced,
            guessed,
        }
    }

    pub fn cost(&self) -> Usd {
        Usd::from_nanos(self.money[0])
    }

    pub fn is_zero(&self) -> bool {
        *self == Self::default()
    }
}

impl AddAssign<&Self> for Figures {
    fn add_assign(&mut self, other: &Self) {
        let add = |(own, other): (&mut i64, &i64)| *own = own.saturating_add(*other);
        self.counts.iter_mut().zip(&other.counts).for_each(add);
        self.money.iter_mut().zip(&other.money).for_each(add);
    }
}

impl Neg for Figures {
    type Output = Self;

    fn neg(self) -> Self {
        Self { counts: self.counts.map(i64::saturating_neg), money: self.money.map(i64::saturating_neg) }
    }
}
