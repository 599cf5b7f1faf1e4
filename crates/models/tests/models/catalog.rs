use forge_models::{
    Catalog, Effort, ModelOverride, Overrides, PriceOverride, PriceSource, Prices, Rate, Table, Tier, Tokens, Usage,
    Usd, Vendor,
};
use jiff::civil::date;

fn class(tier: Tier, like: Option<&str>) -> Vec<String> {
    Catalog::default().class(tier, like).into_iter().map(|model| model.id).collect()
}

fn cost(id: &str, input: u64, output: u64) -> Option<Usd> {
    let usage = Usage { input: Tokens(input), output: Tokens(output), ..Usage::default() };
    Catalog::default().model(id).price.map(|price| price.cost(&usage))
}

#[test]
fn prefixes_dates_and_suffixes_do_not_hide_a_model() {
    for (id, name) in [
        ("claude-haiku-4-5-20250414", "claude-haiku-4-5"),
        ("claude-opus-4-6[1m]", "claude-opus-4-6"),
        ("github-copilot/claude-opus-4.8", "claude-opus-4-8"),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5"),
        ("Claude-Sonnet-4-6@20260101", "claude-sonnet-4-6"),
        ("openai-codex/gpt-5.4", "gpt-5.4"),
        ("gpt-4o-2024-08-06", "gpt-4o"),
        ("anthropic/claude-sonnet-5.6:nitro", "claude-sonnet-5-6"),
        ("claude-opus-4-5-20251101-thinking-16k", "claude-opus-4-5"),
        ("anthropic/claude-4.6-sonnet-20260217", "claude-sonnet-4-6"),
        ("claude-4-sonnet-thinking", "claude-sonnet-4"),
        ("claude-3-5-sonnet-latest", "claude-3-5-sonnet"),
        ("anthropic/claude-opus-5-fast-20260723", "claude-opus-5"),
        ("gpt-6-2-sol-xhigh", "gpt-6.2-sol"),
        ("gpt-6.3-astra(high)", "gpt-6.3-astra"),
        ("gpt-5.1-codex-max-high", "gpt-5.1-codex-max"),
        ("models/gemini-4-neon", "gemini-4-neon"),
        ("GLM-4.6", "glm-4.6"),
        ("davinci-002", "davinci-002"),
        ("mistral-medium-latest", "mistral-medium"),
    ] {
        let model = Catalog::default().model(id);
        assert_eq!((model.id.as_str(), model.name.as_str()), (id, name));
        assert!(model.price.is_some() && (model.window.is_some() || model.vendor == Vendor::Other), "{id}");
    }
}

#[test]
fn each_bucket_is_billed_at_its_own_rate() {
    let [input, cache_read, cache_write_short, cache_write_long, output] = [Tokens(1_000_000); 5];
    let usage = Usage { input, cache_read, cache_write_short, cache_write_long, output };
    let price = |id| Catalog::default().model(id).price.unwrap().base_cost(&usage);
    assert_eq!(price("claude-sonnet-4-6"), Usd::from_dollars(3.0 + 0.3 + 3.75 + 6.0 + 15.0));
    assert_eq!(price("claude-opus-4-5"), Usd::from_dollars(5.0 + 0.5 + 6.25 + 10.0 + 25.0));
}

#[test]
fn a_long_prompt_pays_the_surcharge_on_the_whole_call() {
    assert_eq!(cost("claude-haiku-5-5", 100_000, 0), Some(Usd::from_dollars(0.01)));
    assert_eq!(cost("claude-haiku-5-5", 200_000, 0), Some(Usd::from_dollars(0.10)));
    assert_eq!(cost("gpt-6.2-sol", 300_000, 100_000), Some(Usd::from_dollars(1.2 + 1.5)));
    assert_eq!(cost("gpt-5.4", 300_000, 0), Some(Usd::from_dollars(1.5)));
}

#[test]
fn an_unknown_model_is_unpriced_until_the_user_prices_it() {
    let unknown = Catalog::default().model("acme-9");
    assert_eq!((unknown.price, unknown.class, unknown.vendor), (None, None, Vendor::Other));

    let rate = Some(Rate::per_million(2.0));
    let price = PriceOverride { input: rate, output: rate, ..PriceOverride::default() };
    let catalog = Catalog::new(Overrides::from([("acme-9".into(), ModelOverride { price, ..Default::default() })]));
    assert_eq!(catalog.model("router/acme-9").price.map(|price| price.cache_read), rate);
}

#[test]
fn new_and_unknown_claude_models_bind_thinking() {
    let binds = |id| Catalog::default().model(id).binds_thinking;
    assert!(
        ["claude-opus-5-5", "claude-haiku-5-5", "claude-fable-5-1", "claude-poem-1", "opus"].into_iter().all(binds)
    );
    assert!(!["claude-opus-5", "claude-fable-5", "claude-3-5-sonnet", "gpt-6-luna", "acme-9"].into_iter().any(binds));
}

#[test]
fn a_class_keeps_the_provider_its_spelling_and_the_generation() {
    assert_eq!(class(Tier::Light, Some("claude-opus-4-6[1m]")), ["claude-haiku-4-5"]);
    assert_eq!(class(Tier::Standard, Some("claude-fable-5-2")), ["claude-sonnet-5-6"]);
    assert_eq!(class(Tier::Standard, Some("github-copilot/claude-opus-4.8")), ["github-copilot/claude-sonnet-4.6"]);
    assert_eq!(class(Tier::Standard, Some("openai/gpt-6.3-astra")), ["openai/gpt-6.1-terra", "openai/gpt-6.2-sol"]);
    assert_eq!(class(Tier::Light, None), ["claude-haiku-5-5"]);
    assert!(class(Tier::Light, Some("acme-9")).is_empty());
}

#[test]
fn each_generation_has_its_efforts() {
    use Effort::{High, Low, Max, Medium, XHigh};
    for (id, efforts, keeps_cache) in [
        ("claude-haiku-4-5", &[][..], false),
        ("claude-sonnet-4-5", &[], false),
        ("claude-opus-4-6", &[Low, Medium, High, Max], false),
        ("claude-sonnet-5", &[Low, Medium, High, XHigh, Max], false),
        ("claude-opus-5", &[Low, Medium, High, XHigh, Max], true),
        ("claude-haiku-5-5", &[Low, Medium, High, XHigh, Max], true),
        ("gpt-4.1", &[], false),
        ("gpt-5.4", &[Low, Medium, High, XHigh], false),
        ("gpt-6-luna", &[Low, Medium, High, XHigh, Max], true),
        ("acme-9", &[], false),
    ] {
        let model = Catalog::default().model(id);
        assert_eq!((model.efforts, model.effort_keeps_cache), (efforts, keeps_cache), "{id}");
    }
}

#[test]
fn gpt_drops_reasoning_behind_an_edit_from_6_2() {
    let drops = |id| Catalog::default().model(id).drops_reasoning;
    assert!(["gpt-6.2-sol", "openai/gpt-6.3-astra-high", "gpt-7"].into_iter().all(drops));
    assert!(!["gpt-6.1-terra", "gpt-6-luna", "claude-opus-5-6", "acme-9"].into_iter().any(drops));
}

#[test]
fn gpt_6_takes_less_input_than_its_window() {
    assert_eq!(Catalog::default().model("gpt-6.2-sol").window, Some(Tokens(922_000)));
}

const TABLE: &str = r#"[{"id":"anthropic","name":"A","api_pattern":"x","model_match":{"contains":"claude"},"models":[
    {"id":"claude-opus-5-6","match":{"equals":"claude-opus-5-6"},"prices":{"input_mtok":3,"output_mtok":9}}]}]"#;

#[test]
fn a_downloaded_table_wins_unless_it_is_older_than_the_built_in_prices() {
    let prices = Prices::default();
    let catalog = Catalog::default().with_prices(prices.clone());
    let input = |id| catalog.model(id).price.unwrap().input;
    prices.install(Table::parse(TABLE.as_bytes(), date(2026, 1, 1)).unwrap());
    assert_eq!(input("claude-opus-5-6"), Rate::per_million(4.0));
    prices.install(Table::parse(TABLE.as_bytes(), date(2040, 1, 1)).unwrap());
    assert_eq!([input("claude-opus-5-6[1m]"), input("claude-sonnet-5-6")], [3.0, 2.0].map(Rate::per_million));
    assert_eq!(catalog.model("claude-opus-5-6").window, Some(Tokens(1_000_000)));
    assert_eq!(catalog.model("claude-opus-5-6").price_source, Some(PriceSource::Downloaded(date(2040, 1, 1))));
}

#[test]
fn a_table_without_sound_prices_is_refused() {
    let (negative, unpriced) = (TABLE.replace(":3,", ":-3,"), TABLE.replace(r#""input_mtok":3,"output_mtok":9"#, ""));
    for bad in ["", "[]", "{}", "<html>", &TABLE[..90], &negative, &unpriced] {
        assert!(Table::parse(bad.as_bytes(), date(2040, 1, 1)).is_err(), "{bad}");
    }
}
