//! The downloaded price table. [`PriceFile`] keeps it in a plain file: the day of its download, then its JSON.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use forge_api::Home;
use forge_models::{Catalog, Model, Prices, Table};
use http::{HeaderMap, Method};
use http_body_util::{BodyExt, Limited};
use jiff::Timestamp;
use jiff::civil::Date;
use parking_lot::Mutex;
use reqwest::Url;

use crate::error::Error;
use crate::store::files;
use crate::upstream::Target;

const MAX_TABLE_BYTES: usize = 32 << 20;
const DOWNLOAD_PATIENCE: Duration = Duration::from_secs(60);

pub struct PriceFile {
    /// Every project's catalog shares these.
    pub prices: Prices,
    path: PathBuf,
    /// Why the file is not in use. Its lock keeps the file and the prices in step.
    fault: Mutex<Option<String>>,
}

impl PriceFile {
    pub fn open(home: &Home) -> Self {
        let (prices, path) = (Prices::default(), home.data_dir().join("prices"));
        let text = files::unless_missing(fs::read_to_string(&path)).map_err(|error| error.to_string());
        let read = text.and_then(|text| text.map_or(Ok(()), |text| parse(&text).map(|table| prices.install(table))));
        let advice = "so the built-in prices apply; run `forgectl prices update`, or delete it";
        let fault = read.err().map(|cause| format!("{} is damaged, {advice}: {cause}", path.display()));
        Self { prices, path, fault: Mutex::new(fault) }
    }

    pub fn fault(&self) -> Option<String> {
        self.fault.lock().clone().filter(|_| self.path.exists())
    }

    /// Puts a table in force, and returns its date, its size and the current models whose price it changed. It blocks.
    pub fn replace(&self, json: &[u8], now: Timestamp) -> Result<(Date, usize, Vec<Model>), Error> {
        let day = Prices::day_of_download(now);
        let table = Table::parse(json, day).map_err(|error| kept(format!("the new table is refused: {error}")))?;
        let (date, size, mut fault) = (table.date, table.size(), self.fault.lock());
        let written = files::replace(&self.path, &[format!("{day}\n").as_bytes(), json].concat());
        written.map_err(|error| kept(format!("cannot write {}: {error}", self.path.display())))?;
        *fault = None;

        let (catalog, ids) = (Catalog::default().with_prices(self.prices.clone()), Prices::current_ids());
        let current = || ids.iter().map(|id| catalog.model_at(id, now)).collect::<Vec<_>>();
        let before = current();
        self.prices.install(table);
        let rates = |model: &Model| model.price.map(|price| price.rates());
        let changed = current().into_iter().zip(before).filter(|(new, old)| rates(new) != rates(old));
        Ok((date, size, changed.map(|(new, _)| new).collect()))
    }
}

fn parse(text: &str) -> Result<Table, String> {
    let (day, json) = text.split_once('\n').unwrap_or_default();
    let day: Date = day.trim().parse().map_err(|_| "it does not start with a date")?;
    Table::parse(json.as_bytes(), day).map_err(|error| error.to_string())
}

pub async fn download(url: &str) -> Result<Bytes, Error> {
    let target = Url::parse(url.trim()).ok().and_then(|url| {
        let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
        Target::new(url.origin().ascii_serialization().parse().ok()?, Method::GET, &format!("{}{query}", url.path()))
    });
    let target = target.ok_or_else(|| Error::invalid("the price table's address is not an http or https URL"))?;
    let host = &target.upstream;
    let fetch = async {
        let response = target.send(HeaderMap::new(), Bytes::new().into()).await.map_err(|failed| failed.message)?;
        if !response.status().is_success() {
            return Err(format!("{host} answered {}", response.status()));
        }
        let body = Limited::new(response.into_body(), MAX_TABLE_BYTES).collect().await;
        Ok(body.map_err(|error| format!("the download from {host} failed: {error}"))?.to_bytes())
    };
    let fetched = tokio::time::timeout(DOWNLOAD_PATIENCE, fetch).await;
    fetched.unwrap_or_else(|_| Err(format!("{host} did not send the table in time"))).map_err(kept)
}

fn kept(cause: String) -> Error {
    Error::Unmet(format!(
        "{cause}. The prices stay as they were; try again later, or give a table with `forgectl prices update --from`"
    ))
}
