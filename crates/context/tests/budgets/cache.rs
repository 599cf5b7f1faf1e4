use std::time::Duration;

use forge_context::inspect::{
    Cause, CauseKind, CauseKind::*, Diagnosis, Earlier, Miss, Survey, classify, continues, diagnose, risks,
};
use forge_models::{Tokens, Usage};
use forge_wire::{Format, Request};
use serde_json::{Value, json};

use crate::script::{PLAIN, Script, model};

fn with_surveys<T>(before: &str, after: &str, ask: impl FnOnce(&Survey<'_>, &Survey<'_>) -> T) -> T {
    let requests = [before, after].map(|body| Request::parse(body.as_bytes(), None).unwrap());
    let models = requests.each_ref().map(|request| model(request.model().as_deref().unwrap_or(PLAIN)));
    ask(&Survey::counted(&requests[0], &models[0]), &Survey::counted(&requests[1], &models[1]))
}

fn script() -> Script {
    let mut script = Script::new("Fix the parser.").reads(4, 100);
    script.system = "Be brief. The time is 2026-03-01T10:00:00Z.".into();
    script
}

/// The next request of the conversation, after `edit`.
fn next(format: Format, pause: u64, edit: impl FnOnce(&mut Value)) -> Diagnosis {
    let mut after = script().reads(1, 5).json(format);
    edit(&mut after);
    let before = serde_json::to_string_pretty(&script().json(format)).unwrap();
    with_surveys(&before, &after.to_string(), |before, after| diagnose(before, after, Duration::from_secs(pause)))
}

fn kinds(diagnosis: &Diagnosis) -> Vec<CauseKind> {
    diagnosis.miss.iter().flat_map(|miss| &miss.causes).map(|cause| cause.kind).collect()
}

fn causes(edit: impl FnOnce(&mut Value)) -> Vec<CauseKind> {
    kinds(&next(Format::Anthropic, 0, edit))
}

fn replace(from: &'static str, to: &'static str) -> impl FnOnce(&mut Value) {
    move |request| *request = serde_json::from_str(&request.to_string().replace(from, to)).unwrap()
}

#[test]
fn a_request_that_extends_the_last_hits_whatever_its_json_layout() {
    for format in Format::EDITABLE {
        let diagnosis = next(format, 0, |_| {});
        assert!(diagnosis.miss.is_none() && diagnosis.usage.cache_hit_rate() > Some(0.9), "{format} {diagnosis:?}");
    }
}

#[test]
fn a_timestamp_is_named_and_priced_in_every_format() {
    for format in Format::EDITABLE {
        let diagnosis = next(format, 0, replace("10:00:00", "10:00:09"));
        assert_eq!((kinds(&diagnosis), diagnosis.usage.cache_read), (vec![Timestamp], Tokens::ZERO), "{format}");
        assert!(diagnosis.miss.unwrap().causes[0].detail.contains("system prompt: \"2026-03-01T10:00:00Z\" became"));
    }
    let miss = next(Format::Anthropic, 0, replace("10:00:00", "10:00:09")).miss.unwrap();
    assert!((miss.cost.unwrap().dollars() - miss.tokens.as_f64() * (3.75 - 0.30) / 1e6).abs() < 1e-6);
    assert!(miss.tokens > Tokens(4000));
}

#[test]
fn each_kind_of_change_has_its_name() {
    assert_eq!(causes(|r| r["tools"].as_array_mut().unwrap().reverse()), [ReorderedTools]);
    assert_eq!(causes(|r| r["tools"].as_array_mut().unwrap().push(json!({"name": "Grep"}))), [ToolsChanged]);
    assert_eq!(causes(|r| r["tools"][0]["description"] = json!("Reads.")), [ToolsChanged]);
    assert_eq!(causes(replace("Be brief.", "Be  brief.")), [Whitespace]);
    assert_eq!(causes(replace("Be brief.", "Be bold.")), [SystemPromptChanged]);
    assert_eq!(causes(replace("Fix the parser", "Fix the lexer")), [EditedMessage]);
    assert_eq!(causes(|r| r["model"] = json!("claude-opus-4-6")), [ModelSwitch]);
    assert_eq!(causes(|r| r["tool_choice"] = json!({"type": "any"})), [SettingChanged]);
}

#[test]
fn one_cause_does_not_hide_the_next() {
    let both = causes(|request| {
        request["tools"].as_array_mut().unwrap().reverse();
        replace("10:00:00", "11:00:00")(request);
    });
    assert_eq!(both, [ReorderedTools, Timestamp]);
}

#[test]
fn a_pause_longer_than_the_lifetime_is_expiry() {
    assert_eq!(kinds(&next(Format::Anthropic, 301, |_| {})), [Expired]);
    assert_eq!(kinds(&next(Format::Anthropic, 299, |_| {})), []);
}

fn usage(read: u64, short: u64, long: u64) -> Usage {
    let [cache_read, cache_write_short, cache_write_long] = [read, short, long].map(Tokens);
    Usage { cache_read, cache_write_short, cache_write_long, ..Usage::default() }
}

fn missed(before: Usage, gap: u64, (id, after): (&str, Usage), changes: Option<Vec<Cause>>) -> Option<Miss> {
    let earlier = Earlier { model: &model(PLAIN), usage: before, gap: Duration::from_secs(gap), lifetime: None };
    classify(&earlier, &model(id), &after, || changes)
}

#[test]
fn usage_alone_gives_the_miss_its_cause_and_its_cost() {
    let kind = |before, gap, after| missed(before, gap, after, None).map(|miss| miss.causes[0].kind);
    let (short, long) = (usage(0, 100_000, 0), usage(0, 0, 100_000));
    assert_eq!(kind(short, 900, (PLAIN, usage(99_800, 900, 0))), None);
    assert_eq!(kind(short, 900, (PLAIN, short)), Some(Expired));
    assert_eq!([900, 4000].map(|gap| kind(long, gap, (PLAIN, long))), [Some(Unexplained), Some(Expired)]);
    assert_eq!(kind(short, 1, ("claude-opus-4-6", short)), Some(ModelSwitch));
    assert_eq!(kind(short, 1, (PLAIN, usage(5000, 20_000, 0))), None, "its history was replaced");

    let partly = missed(short, 900, (PLAIN, usage(60_000, 41_000, 0)), None).unwrap();
    assert_eq!((partly.causes[0].kind, partly.tokens), (Expired, Tokens(40_000)));
    assert!((partly.cost.unwrap().dollars() - 0.04 * (3.75 - 0.30)).abs() < 1e-6);
}

#[test]
fn what_changed_in_the_request_says_more() {
    let masked = Some(vec![Cause::new(Masking, "")]);
    let after = |gap| missed(usage(0, 100_000, 0), gap, (PLAIN, usage(5000, 60_000, 0)), masked.clone()).unwrap();
    assert_eq!([1, 900].map(|gap| after(gap).has(Masking)), [true, false]);
}

#[test]
fn a_model_with_no_cache_never_misses_and_one_that_is_not_asked_to_cache_does() {
    let plain = Usage { input: Tokens(50_000), ..Usage::default() };
    assert_eq!(missed(plain, 1, ("acme-local", plain), None), None);
    assert!(missed(plain, 1, (PLAIN, plain), None).unwrap().has(NoBreakpoints));
}

#[test]
fn a_conversation_is_known_across_an_edit_and_told_from_another() {
    let before = script().json(Format::Chat).to_string();
    let edited = script().reads(1, 5).json(Format::Chat).to_string().replace("10:00", "10:01").replace("parser", "x");
    assert!(
        with_surveys(&before, &edited, |before, after| continues(before, after) && risks(before)[0].kind == Timestamp)
    );
    let other = Script::new("Fix the parser.").writes(5, 1).json(Format::Chat).to_string();
    assert!(!with_surveys(&before, &other, continues));
}
