//! `prices` and `prices update`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Subcommand;
use forge_api::v1::prices_client::PricesClient;
use forge_api::v1::{ListPricesRequest, ModelPrice, PriceList, PriceUpdate, UpdatePricesRequest};

use crate::Cx;
use crate::render::{self, DIM, Table, count, paint};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    update: Option<Update>,
    /// A model's id in any spelling, or a part of one [default: the current models]
    model: Option<String>,
    /// List every model that has a price
    #[arg(long)]
    all: bool,
}

#[derive(Subcommand)]
pub enum Update {
    /// Fetch the current table; a bad one changes nothing
    Update {
        /// A table in the JSON format of genai-prices [default: that project's current one]
        #[arg(long, value_name = "URL|FILE")]
        from: Option<String>,
    },
}

pub async fn run(Args { update, model, all }: Args, cx: &Cx) -> Result<ExitCode> {
    let mut client = forge_api::roomy!(PricesClient::new(cx.channel().await?));
    let Some(Update::Update { from }) = update else {
        let request = ListPricesRequest { scope: cx.scope(), search: model.unwrap_or_default(), all };
        let list = client.list_prices(request).await?.into_inner();
        render::warn_all(&list.warnings);
        return cx.show(&list, render_list);
    };
    let mut request = UpdatePricesRequest { scope: cx.scope(), ..UpdatePricesRequest::default() };
    match from {
        Some(file) if !file.contains("://") => {
            request.table = Some(std::fs::read(&file).with_context(|| format!("cannot read {file}"))?);
        }
        url => request.url = url,
    }
    cx.show(&client.update_prices(request).await?.into_inner(), render_update)
}

fn render_list(list: &PriceList) -> String {
    let age = match list.age_days {
        0 => "today".to_owned(),
        1 => "1 day old".to_owned(),
        days => format!("{days} days old"),
    };
    let mut text = format!("{}\nDollars per million tokens, as of {} ({age}).\n", table(&list.models), list.date);
    if list.models.iter().any(|model| model.input_usd.is_none()) {
        let guess = &list.guess;
        text += &format!(
            "Against a ceiling, an unpriced model counts at {guess}. Give it a price in your own preferences.\n"
        );
    }
    let hint = format!(
        "Forge knows {} ids. `forgectl prices MODEL` finds one, and `forgectl prices update` fetches current prices.",
        list.known_models
    );
    text + &paint(DIM, hint)
}

fn render_update(update: &PriceUpdate) -> String {
    let reach = if update.is_older { " where Forge has no newer price of its own" } else { "" };
    let done = format!("The table of {}, with {} models, is in force{reach}.", update.date, update.models);
    match &update.changed[..] {
        [] => format!("{done} No current model's price has changed."),
        changed => format!("{done} These current models have new prices:\n\n{}", table(changed)),
    }
}

fn table(models: &[ModelPrice]) -> Table {
    let mut table = Table::new(["Model", ">Input", ">Output", ">Read", ">Write", ">Window", "Source"]);
    for model in models {
        let rates = [model.input_usd, model.output_usd, model.cache_read_usd, model.cache_write_usd].map(rate);
        let window = model.window.map_or("-".to_owned(), count);
        let source = [model.source.as_deref().or(Some("unpriced")), model.date.as_deref()];
        let source = source.into_iter().flatten().collect::<Vec<_>>().join(" ");
        table.row([&model.model].into_iter().chain(&rates).chain([&window, &source]));
    }
    table
}

/// With cents, and up to two more places if it needs them.
fn rate(dollars: Option<f64>) -> String {
    let Some(dollars) = dollars else { return "-".to_owned() };
    let text = format!("{dollars:.4}");
    text.strip_suffix("00").or(text.strip_suffix('0')).unwrap_or(&text).to_owned()
}
