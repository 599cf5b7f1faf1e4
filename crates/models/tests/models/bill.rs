use forge_models::{
    Bill, Catalog, Extras, ModelOverride, Overrides, Pass, PriceOverride, Rate, Served, Service, Tokens, Usage, Usd,
};

const DAY: &str = "2027-01-15T12:00:00Z";

fn input(tokens: u64) -> Usage {
    Usage { input: Tokens(tokens), ..Usage::default() }
}

/// Of a call with 10,000 input tokens.
fn bill(requested: &str, answered: Option<&str>, extras: &Extras, at: &str) -> Bill {
    Catalog::default().bill(&Served { requested, answered, usage: input(10_000), extras, at: at.parse().unwrap() })
}

fn cents(bill: &Bill) -> Option<f64> {
    bill.cost().map(|cost| (cost.dollars() * 1e6).round() / 1e4)
}

#[test]
fn the_answering_model_is_priced_unless_it_has_no_price() {
    for (requested, answered, booked, cost) in [
        ("claude-opus-5-6", "claude-haiku-4-5", "claude-haiku-4-5", Some(1.0)),
        ("team-default", "claude-opus-5-6", "claude-opus-5-6", Some(4.0)),
        ("claude-opus-5-6", "acme-9", "claude-opus-5-6", Some(4.0)),
        ("claude-haiku-4-5", "claude-haiku-4-5-20251001", "claude-haiku-4-5", Some(1.0)),
        ("", "acme-9", "acme-9", None),
    ] {
        let bill = bill(requested, Some(answered), &Extras::default(), DAY);
        assert_eq!((bill.model.id.as_str(), cents(&bill)), (booked, cost));
    }
}

#[test]
fn the_users_price_for_a_host_or_an_alias_holds_when_the_reply_names_the_model() {
    let free = Some(Rate::per_million(0.0));
    let price = PriceOverride { input: free, output: free, ..PriceOverride::default() };
    for id in ["flat/claude-opus-5", "team-default"] {
        let catalog = Catalog::new(Overrides::from([(id.into(), ModelOverride { price, ..ModelOverride::default() })]));
        let call = Served::plain(id, input(10_000), DAY.parse().unwrap());
        assert_eq!(catalog.bill(&Served { answered: Some("claude-opus-5"), ..call }).cost(), Some(Usd::ZERO));
    }
}

#[test]
fn the_providers_own_figure_wins_for_any_model() {
    let extras = Extras { cost: Some(Usd::from_dollars(0.09)), searches: 3, ..Extras::default() };
    for model in ["acme-9", "claude-opus-5-6"] {
        assert_eq!(cents(&bill(model, None, &extras, DAY)), Some(9.0));
    }
}

#[test]
fn a_call_is_priced_on_its_own_day_and_hour() {
    let on = |model, at| cents(&bill(model, None, &Extras::default(), at)).unwrap();
    let days = ["2026-08-20T23:59:59Z", "2026-08-21T00:00:00Z", "2026-12-01T00:00:00Z"];
    assert_eq!(days.map(|day| on("gpt-5.6-sol", day)), [5.0, 4.0, 5.0]);
    assert!(on("deepseek-v4-pro", "2026-10-01T02:00:00Z") > on("deepseek-v4-pro", "2026-10-01T20:00:00Z"));
}

#[test]
fn speed_and_region_multiply_every_rate() {
    for (model, service, regional, at, cost) in [
        ("claude-opus-5", Service::Fast, false, DAY, 10.0),
        ("claude-opus-5", Service::Fast, true, DAY, 11.0),
        ("claude-opus-4-6", Service::Fast, false, DAY, 30.0),
        ("anthropic/claude-opus-5-fast", Service::Fast, false, DAY, 10.0),
        ("anthropic/claude-opus-5-fast", Service::Standard, false, DAY, 10.0),
        ("eu.anthropic.claude-haiku-4-5-20251001-v1:0", Service::Standard, false, DAY, 1.1),
        ("global.anthropic.claude-haiku-4-5-20251001-v1:0", Service::Standard, false, DAY, 1.0),
        ("claude-sonnet-4@20250514", Service::Standard, true, DAY, 3.0),
        ("gpt-6.1-terra", Service::Slow, false, DAY, 0.5),
        ("gpt-6.1-terra", Service::Fast, false, DAY, 2.0),
        ("gpt-5.5", Service::Fast, false, DAY, 12.5),
        ("gpt-6.2-sol", Service::Ultrafast, false, DAY, 6.0),
        ("gpt-6.2-sol", Service::Ultrafast, false, "2027-03-01T00:00:00Z", 12.0),
    ] {
        let extras = Extras { service, regional, ..Extras::default() };
        assert_eq!(cents(&bill(model, None, &extras, at)), Some(cost), "{model} {service:?}");
    }
}

#[test]
fn a_search_costs_its_fee_whatever_the_speed() {
    let extras = Extras { searches: 5, service: Service::Slow, ..Extras::default() };
    assert_eq!(cents(&bill("claude-haiku-4-5", None, &extras, DAY)), Some(5.5));
}

#[test]
fn each_pass_is_billed_at_its_own_model_and_size() {
    let pass = |model: Option<&str>, tokens, free| Pass { model: model.map(Into::into), usage: input(tokens), free };
    let passes = vec![
        pass(Some("claude-fable-5-2"), 10_000, true),
        pass(None, 60_000, false),
        pass(Some("claude-opus-5-6"), 10_000, false),
        pass(Some("claude-haiku-5-5-20261001"), 60_000, false),
    ];
    let bill = bill("claude-haiku-5-5", None, &Extras { passes, ..Extras::default() }, DAY);
    let lines: Vec<_> = bill.lines.iter().map(|line| (line.model.as_str(), line.cost.unwrap().dollars())).collect();
    assert_eq!(lines, [("claude-haiku-5-5", 0.012), ("claude-fable-5-2", 0.0), ("claude-opus-5-6", 0.04)]);
    assert_eq!((bill.usage(), cents(&bill)), (input(140_000), Some(5.2)));
}

#[test]
fn openais_extended_lifetime_costs_twice_the_input() {
    for (model, at) in [("gpt-6.2-sol", DAY), ("gpt-5.6-sol", "2026-09-01T00:00:00Z")] {
        let price = Catalog::default().model_at(model, at.parse().unwrap()).price.unwrap();
        assert_eq!(price.cache_write_long.0, price.input.0.times(2.0));
    }
}
