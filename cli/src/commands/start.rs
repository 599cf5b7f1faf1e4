//! `start`: opening a run of a unit.

use super::route::{self, Unit};
use crate::prelude::*;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    unit: Unit,
    /// The expected cost [default: the mean of such units so far]
    #[arg(long, value_name = "USD", value_parser = input::dollars, allow_negative_numbers = true)]
    reserve: Option<f64>,
}

pub async fn run(Args { unit, reserve: reserve_usd }: Args, cx: &Cx) -> Result<ExitCode> {
    let Unit { kind, id, tags, model, effort, checked } = unit;
    let (scope, unit_type, unit_id, prompt_tokens) = (cx.scope(), kind, id.unwrap_or_default(), None);
    let request = StartRequest { scope, unit_type, unit_id, tags, model, effort, checked, reserve_usd, prompt_tokens };
    route::show(cx.routing().await?.start(request).await?.get_ref(), cx)
}
