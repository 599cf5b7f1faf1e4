//! `prices` and `prices update`.

use crate::prelude::*;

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

#[derive(clap::Subcommand)]
pub enum Update {
    /// Fetch the current table; a bad one changes nothing
    Update {
        /// A table in the JSON format of genai-prices [default: that project's current one]
        #[arg(long, value_name = "URL|FILE")]
        from: Option<String>,
    },
}

pub async fn run(Args { update, model, all }: Args, cx: &Cx) -> Result<ExitCode> {
    let mut client = cx.prices().await?;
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

fn render_list(PriceList { date, age_days, known_models: known, models, guess, .. }: &PriceList) -> String {
    let age = if *age_days == 0 { "today".to_owned() } else { plural(u64::from(*age_days), "day") + " old" };
    let mut text = format!("{}\nDollars per million tokens, as of {date} ({age}).\n", table(models));
    if models.iter().any(|model| model.input_usd.is_none()) {
        text += &format!(
            "Against a ceiling, an unpriced model counts at {guess}. Give it a price in your own preferences.\n"
        );
    }
    let hint = "`forgectl prices MODEL` finds one, and `forgectl prices update` fetches current prices.";
    text + &paint(DIM, format!("Forge knows {known} ids. {hint}"))
}

fn render_update(update: &PriceUpdate) -> String {
    let reach = if update.is_older { " where Forge has no newer price of its own" } else { "" };
    let done = format!("The table of {}, with {} models, is in force{reach}.", update.date, update.models);
    match &update.changed[..] {
        [] => format!("{done} No current model's price has changed."),
        changed => format!("{done} These current models have new prices:\n\n{}", table(changed)),
    }
}

fn table(models: &[ModelPrice]) -> String {
    let row = |it: &ModelPrice| {
        let [input, output, read, write] =
            [it.input_usd, it.output_usd, it.cache_read_usd, it.cache_write_usd].map(rate);
        let source = format!("{} {}", it.source.as_deref().unwrap_or("unpriced"), it.date());
        cells![it.model, input, output, read, write, or_dash(it.window.map(count)), source.trim_end()]
    };
    render::table(&["Model", ">Input", ">Output", ">Read", ">Write", ">Window", "Source"], models.iter().map(row))
}

/// With cents, and up to two more places if it needs them.
fn rate(dollars: Option<f64>) -> String {
    let Some(dollars) = dollars else { return "-".to_owned() };
    let text = format!("{dollars:.4}");
    text.strip_suffix("00").or(text.strip_suffix('0')).unwrap_or(&text).to_owned()
}
