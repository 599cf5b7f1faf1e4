//! A price table as it is published: in version 2 an array of providers, and in version 3 an object that holds one.

use std::collections::BTreeSet;
use std::mem;

use genai_prices::Calculator;
use jiff::civil::Date;
use serde_json::Value;

use super::BadTable;

/// A table with more dates than this has a history, and so may have announcements.
const FEW_DATES: usize = 8;

pub(super) struct Published(Value);

impl Published {
    pub fn parse(json: &[u8]) -> Result<Self, BadTable> {
        let mut table: Value = serde_json::from_slice(json.strip_prefix(b"\xef\xbb\xbf").unwrap_or(json))?;
        let mut providers = table.get_mut("providers").map(Value::take).unwrap_or(table);
        // Forge reads usage itself, and a newer table's ways to do that name units that the library does not know.
        for provider in providers.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            provider.remove("extractors");
        }
        Ok(Self(providers))
    }

    /// A model that is priced in a way that is newer than the library is left out, and keeps the price that it had.
    pub fn calculator(mut self) -> Result<Calculator, BadTable> {
        let read = |providers: &Value| Calculator::from_json(providers.to_string());
        read(&self.0).or_else(|_| {
            for provider in self.0.as_array_mut().into_iter().flatten() {
                let Some(models) = provider.get_mut("models").and_then(Value::as_array_mut).map(mem::take) else {
                    continue;
                };
                let alone =
                    |model| serde_json::json!([{"id": "a", "name": "a", "api_pattern": "a", "models": [model]}]);
                provider["models"] = models.into_iter().filter(|model| read(&alone(model.clone())).is_ok()).collect();
            }
            Ok(read(&self.0)?)
        })
    }

    /// The day of its last change of price, since an address goes on serving a table that is no longer updated. One that
    /// gives no such day is as new as its download.
    ///
    /// A change for the first of a month is often announced months ahead, so it says nothing of a table's age.
    pub fn date(&self, fetched: Date) -> Date {
        fn each<'a>(value: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
            value[key].as_array().into_iter().flatten()
        }
        let models = self.0.as_array().into_iter().flatten().flat_map(|provider| each(provider, "models"));
        let starts = models.flat_map(|model| each(model, "prices")).map(|price| &price["constraint"]["start_date"]);
        let days: BTreeSet<Date> = starts.filter_map(|day| day.as_str()?.parse().ok()).collect();
        days.range(..=fetched).rfind(|day| day.day() != 1 || days.len() <= FEW_DATES).copied().unwrap_or(fetched)
    }
}
