//! `forge.v1.Prices`.

use forge_models::{Model, PRICES_URL, Price, PriceSource, Prices};

use super::prelude::*;
use crate::prices::download;

#[tonic::async_trait]
impl prices_server::Prices for Api {
    async fn list_prices(&self, request: Request<ListPricesRequest>) -> Reply<PriceList> {
        let ListPricesRequest { scope, search, all } = request.into_inner();
        self.in_project(scope, move |forge, project, _| {
            let (settings, prices, now) = (project.settings(), &forge.price_file.prices, clock::now());
            let models = match search.trim() {
                "" if !all => settings.catalog.current(now),
                search => settings.catalog.search(search, now),
            };
            Ok(PriceList {
                date: prices.date().to_string(),
                age_days: prices.age_in_days(now),
                known_models: prices.ids().len() as u32,
                models: models.into_iter().map(model_price).collect(),
                guess: Price::GUESS_IN_WORDS.into(),
                warnings: forge.price_file.fault().into_iter().collect(),
            })
        })
        .await
    }

    async fn update_prices(&self, request: Request<UpdatePricesRequest>) -> Reply<PriceUpdate> {
        let UpdatePricesRequest { scope, url, table } = request.into_inner();
        let table = match table {
            Some(table) => table,
            None => download(url.as_deref().unwrap_or(PRICES_URL)).await?.into(),
        };
        self.in_project(scope, move |forge, _, _| {
            let now = clock::now();
            let (date, models, changed) = forge.price_file.replace(&table, now)?;
            let changed = changed.into_iter().map(model_price).collect();
            let is_older = date <= Prices::default().date();
            Ok(PriceUpdate { date: date.to_string(), models: models as u32, changed, is_older })
        })
        .await
    }
}

fn model_price(model: Model) -> ModelPrice {
    let rates = model.price.map_or([None; 5], |price| price.rates().map(|rate| Some(rate.0.dollars())));
    let [input_usd, output_usd, cache_read_usd, cache_write_usd, cache_write_long_usd] = rates;
    let source = model.price_source.map(|source| match source {
        PriceSource::User => ("user", None),
        PriceSource::Downloaded(day) => ("downloaded", Some(day)),
        PriceSource::BuiltIn(day) => ("built-in", Some(day)),
        PriceSource::Bundled(day) => ("bundled", Some(day)),
    });
    ModelPrice {
        model: model.id,
        input_usd,
        output_usd,
        cache_read_usd,
        cache_write_usd,
        cache_write_long_usd,
        window: model.window.map(|window| window.0),
        long_prompt: model.price.and_then(|price| price.long_context).map(|long| LongPromptSurcharge {
            above_tokens: long.above.0,
            input_factor: long.input_factor,
            output_factor: long.output_factor,
        }),
        source: source.map(|(name, _)| name.into()),
        date: source.and_then(|(_, day)| day).map(|day| day.to_string()),
    }
}
