use std::time::Duration;

use forge_context::inspect::{CauseKind, CauseKind::*, Diagnosis, Observed, Survey, continues, diagnose, risks};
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
fn next(format: Format, observed: Observed, edit: impl FnOnce(&mut Value)) -> Diagnosis {
    let mut after = script().reads(1, 5).json(format);
    edit(&mut after);
    let before = serde_json::to_string_pretty(&script().json(format)).unwrap();
    with_surveys(&before, &after.to_string(), |before, after| diagnose(before, after, observed))
}

fn kinds(diagnosis: &Diagnosis) -> Vec<CauseKind> {
    diagnosis.miss.iter().flat_map(|miss| &miss.causes).map(|cause| cause.kind).collect()
}

fn causes(edit: impl FnOnce(&mut Value)) -> Vec<CauseKind> {
    kinds(&next(Format::Anthropic, Observed::default(), edit))
}

fn replace(from: &'static str, to: &'static str) -> impl FnOnce(&mut Value) {
    move |request| *request = serde_json::from_str(&request.to_string().replace(from, to)).unwrap()
}

#[test]
fn a_request_that_extends_the_last_hits_whatever_its_json_layout() {
    for format in Format::ALL {
        let diagnosis = next(format, Observed::default(), |_| {});
        assert!(diagnosis.miss.is_none() && diagnosis.read > diagnosis.prompt.times(0.9), "{format} {diagnosis:?}");
    }
}

#[test]
fn a_timestamp_is_named_and_priced_in_every_format() {
    for format in Format::ALL {
        let diagnosis = next(format, Observed::default(), replace("10:00:00", "10:00:09"));
        assert_eq!((kinds(&diagnosis), diagnosis.read), (vec![Timestamp], Tokens::ZERO), "{format}");
        assert!(diagnosis.miss.unwrap().causes[0].detail.contains("system prompt: \"2026-03-01T10:00:00Z\" became"));
    }
    let miss = next(Format::Anthropic, Observed::default(), replace("10:00:00", "10:00:09")).miss.unwrap();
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
    let after = |seconds| Observed { pause: Some(Duration::from_secs(seconds)), ..Observed::default() };
    assert_eq!(kinds(&next(Format::Anthropic, after(301), |_| {})), [Expired]);
    assert_eq!(kinds(&next(Format::Anthropic, after(299), |_| {})), []);
}

#[test]
fn reported_usage_overrules_what_was_expected() {
    let usage =
        |read, written| Usage { cache_read: Tokens(read), cache_write_short: Tokens(written), ..Usage::default() };
    let observe = |later, pause, masked| {
        let observed =
            Observed { usage: Some((usage(0, 5000), later)), pause: Some(Duration::from_secs(pause)), masked };
        kinds(&next(Format::Anthropic, observed, |_| {}))
    };
    assert_eq!(observe(usage(5000, 100), 900, false), []);
    assert_eq!(observe(usage(0, 5100), 900, false), [Expired]);
    assert_eq!(observe(usage(0, 5100), 1, false), [Unexplained]);
    assert_eq!(observe(usage(0, 3000), 1, true), [Masking]);
}

#[test]
fn the_lifetime_that_was_billed_counts_and_not_the_one_that_the_client_asked_for() {
    let written_long = Usage { cache_write_long: Tokens(5000), ..Usage::default() };
    let observed = Observed { usage: Some((written_long, written_long)), masked: false, pause: None };
    let after = |seconds| Observed { pause: Some(Duration::from_secs(seconds)), ..observed };
    assert_eq!(kinds(&next(Format::Anthropic, after(900), |_| {})), [Unexplained]);
    assert_eq!(kinds(&next(Format::Anthropic, after(4000), |_| {})), [Expired]);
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
