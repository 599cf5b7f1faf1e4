//! Where list prices come from: the current models' rows, the bundled table and a downloaded one, the newest first.
//!
//! [`Prices`] looks a model up, and a [`PriceSource`] says which of them answered.

mod current;
mod published;
mod table;

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use genai_prices::Calculator;
use jiff::civil::{Date, date};
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};
pub use table::{BadTable, Table};

use crate::name::Name;
use crate::{Price, Tokens};

/// Where the current [`Table`] is published. The library knows only the version before, which stops being updated.
pub const PRICES_URL: &str =
    "https://raw.githubusercontent.com/pydantic/genai-prices/refs/heads/main/prices/new_data/v3/data.json";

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

    fn downloaded(&self) -> Option<Arc<Table>> {
        self.downloaded.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The day of the newest prices.
    pub fn date(&self) -> Date {
        self.downloaded().map_or(current::CHECKED, |table| table.date.max(current::CHECKED))
    }

    pub fn age_in_days(&self, now: Timestamp) -> u32 {
        u32::try_from((day_of(now) - self.date()).get_days()).unwrap_or_default()
    }

    /// The day to give a [`Table`] that is fetched now. It is after the built-in prices, whatever the clock.
    pub fn day_of_download(now: Timestamp) -> Date {
        day_of(now).max(current::CHECKED + 1.day())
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
        if name.is_free() {
            return Some((Listing { price: Price::per_million(0.0, 0.0, 0.0, 0.0, 0.0), window: None }, built_in));
        }
        let current = || current::listing(&name.bare, day_of(at)).map(|listing| (listing, built_in));
        let bundled = || Some((ANSWERS.listing(Calculator::bundled(), name, at)?, PriceSource::Bundled(BUNDLED)));
        let table = self.downloaded();
        let downloaded_after = |day: Date| {
            let table = table.as_ref().filter(|table| table.date > day)?;
            let Listing { price, window } = table.answers.listing(&table.calculator, name, at)?;
            let window = window.or_else(|| current().or_else(bundled)?.0.window);
            Some((Listing { price, window }, PriceSource::Downloaded(table.date)))
        };
        let older = || downloaded_after(BUNDLED).or_else(bundled).or_else(|| downloaded_after(Date::MIN));
        downloaded_after(current::CHECKED).or_else(current).or_else(older)
    }
}

/// Providers change prices at midnight UTC.
pub(crate) fn day_of(at: Timestamp) -> Date {
    Offset::UTC.to_datetime(at).date()
}

pub(crate) fn start_of(day: Date) -> Timestamp {
    Offset::UTC.to_timestamp(day.into()).unwrap_or_default()
}
