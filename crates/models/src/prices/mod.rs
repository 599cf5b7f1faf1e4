//! Where list prices come from: a downloaded table, then the current models' rows, then the bundled table.
//!
//! [`Prices`] looks a model up, and a [`PriceSource`] says which of them answered.

mod current;
mod table;

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use genai_prices::Calculator;
use jiff::Timestamp;
use jiff::civil::{Date, date};
use jiff::tz::Offset;
pub use table::{BadTable, Table};

use crate::name::Name;
use crate::{Price, Tokens};

/// Where the current [`Table`] is published.
pub const PRICES_URL: &str = genai_prices::REMOTE_DATA_URL;

/// The day of the last change in the table that `genai-prices` bundles.
const BUNDLED: Date = date(2026, 10, 20);

/// Who says what a model costs, and since when.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PriceSource {
    User,
    Downloaded(Date),
    /// Forge's own list of current models.
    BuiltIn(Date),
    /// The table of all other models that comes with Forge.
    Bundled(Date),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Listing {
    pub price: Price,
    pub window: Option<Tokens>,
}

/// The list prices. Clones share the downloaded table, so a new one reaches every [`Catalog`](crate::Catalog) at once.
#[derive(Clone, Debug, Default)]
pub struct Prices {
    downloaded: Arc<RwLock<Option<Arc<Table>>>>,
}

impl Prices {
    pub fn install(&self, table: Table) {
        *self.downloaded.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(table));
    }

    /// A table from before this release's own prices would hide them.
    fn downloaded(&self) -> Option<Arc<Table>> {
        let table = self.downloaded.read().unwrap_or_else(PoisonError::into_inner).clone();
        table.filter(|table| table.fetched >= current::CHECKED)
    }

    /// The day of the newest prices.
    pub fn date(&self) -> Date {
        self.downloaded().map_or(current::CHECKED, |table| table.fetched)
    }

    pub fn age_in_days(&self, now: Timestamp) -> u32 {
        u32::try_from((day_of(now) - self.date()).get_days()).unwrap_or_default()
    }

    /// The day to give a [`Table`] that is fetched now. It is no earlier than the built-in prices, whatever the clock.
    pub fn day_of_download(now: Timestamp) -> Date {
        day_of(now).max(current::CHECKED)
    }

    /// The ids of the models that are on sale at the large providers.
    pub fn current_ids() -> BTreeSet<String> {
        current::names().map(str::to_owned).collect()
    }

    /// Those, and as `provider/model` the ids in the downloaded and the bundled table.
    pub fn ids(&self) -> BTreeSet<String> {
        let table = self.downloaded();
        let calculators = table.iter().map(|table| &table.calculator).chain([Calculator::bundled()]);
        let listed = calculators.flat_map(table::models).map(|(provider, model)| format!("{provider}/{model}"));
        listed.chain(Self::current_ids()).collect()
    }

    /// The first id that reaches the bundled table loads it, which takes tens of milliseconds.
    pub(crate) fn listing(&self, name: &Name<'_>, at: Timestamp) -> Option<(Listing, PriceSource)> {
        static ANSWERS: LazyLock<table::Answers> = LazyLock::new(table::Answers::default);
        let built_in = PriceSource::BuiltIn(current::CHECKED);
        if name.spelt.ends_with(":free") {
            return Some((Listing { price: Price::per_million(0.0, 0.0, 0.0, 0.0, 0.0), window: None }, built_in));
        }
        let own = || {
            let current = current::listing(&name.bare, day_of(at)).map(|listing| (listing, built_in));
            current.or_else(|| Some((ANSWERS.listing(Calculator::bundled(), name, at)?, PriceSource::Bundled(BUNDLED))))
        };
        let downloaded = self.downloaded().and_then(|table| {
            let Listing { price, window } = table.answers.listing(&table.calculator, name, at)?;
            let window = window.or_else(|| own()?.0.window);
            Some((Listing { price, window }, PriceSource::Downloaded(table.fetched)))
        });
        downloaded.or_else(own)
    }
}

/// Providers change prices at midnight UTC.
pub(crate) fn day_of(at: Timestamp) -> Date {
    Offset::UTC.to_datetime(at).date()
}

pub(crate) fn start_of(day: Date) -> Timestamp {
    Offset::UTC.to_timestamp(day.into()).unwrap_or_default()
}
