use forge_context::Settings;
use forge_context::inspect::{Advice, Breakdown, Category, Pressure, Survey, advise};
use forge_models::Tokens;
use forge_wire::{Format, Request};
use serde_json::{Value, json};

use crate::script::{PLAIN, Script, lines, model};

/// With a window that the request fills to `fullness`.
fn survey<T>(request: &Value, fullness: f64, settings: &Settings, ask: impl FnOnce(&Survey<'_>, Breakdown) -> T) -> T {
    let (body, mut model) = (request.to_string(), model(PLAIN));
    let request = Request::parse(body.as_bytes(), None).unwrap();
    model.window = Some(Tokens(Survey::counted(&request, &model).tokens()).times(1.0 / fullness));
    let survey = Survey::counted(&request, &model);
    ask(&survey, Breakdown::new(&survey, settings))
}

fn inspect(request: &Value, fullness: f64, settings: &Settings) -> (Breakdown, Vec<Advice>) {
    survey(request, fullness, settings, |survey, breakdown| {
        (breakdown.clone(), advise(survey, &breakdown, None, false))
    })
}

fn advice(script: &Script, fullness: f64) -> Vec<Advice> {
    inspect(&script.json(Format::Anthropic), fullness, &Settings::default()).1
}

fn remedy(script: &Script, fullness: f64, finding: &str) -> Option<String> {
    let found = advice(script, fullness).into_iter().find(|advice| advice.finding == finding)?;
    Some(found.to_string().rsplit_once(": ").unwrap().1.to_owned())
}

fn documented() -> Script {
    Script::new(&format!("Which case matters? <document id=\"1\">{}</document>", lines("doc", 200)))
}

#[test]
fn every_format_gives_about_the_same_split() {
    let script = documented().reads(4, 50).writes(4, 50);
    for format in Format::EDITABLE {
        let (breakdown, _) = inspect(&script.json(format), 0.1, &Settings::default());
        for category in [Category::RetrievedDocuments, Category::MessageHistory, Category::ToolOutputs] {
            assert!((0.28..0.39).contains(&breakdown.share(category)), "{format} {category:?} {breakdown:?}");
        }
        assert!(breakdown.tokens(Category::SystemPrompt) > 0, "{format}");
    }
}

#[test]
fn budgets_divide_what_the_preamble_leaves() {
    let mut script = Script::new("Go.").reads(1, 10);
    script.system = lines("rules", 200);
    let (breakdown, _) = inspect(&script.json(Format::Anthropic), 0.5, &Settings::default());
    let left =
        breakdown.window - breakdown.tokens(Category::SystemPrompt) - breakdown.tokens(Category::ToolDefinitions);
    assert_eq!(breakdown.limit(Category::ToolOutputs), Some((left as f64 * 0.35).round() as u64));
    assert_eq!(breakdown.limit(Category::SystemPrompt), None);

    let mut capped = Settings::default();
    capped.budgets.system_prompt = Some(0.1);
    assert_eq!(inspect(&script.json(Format::Anthropic), 0.5, &capped).1[0].finding, "over_cap");
}

#[test]
fn the_part_that_dominates_decides_the_advice() {
    let go = || Script::new("Go.");
    assert_eq!(remedy(&go().reads(3, 100), 0.1, "tool_outputs").unwrap(), "mask; then compact");
    assert_eq!(remedy(&go().writes(3, 100), 0.1, "message_history").unwrap(), "compact; then partition new work");
    let documents = remedy(&documented(), 0.1, "retrieved_documents");
    assert_eq!(documents.unwrap(), "select and summarise; then partition, if independent");
    let mixed = documented().reads(4, 50).writes(4, 50);
    assert_eq!(remedy(&mixed, 0.1, "mixed").unwrap(), "fix the cache; then mask, compact");
    assert_eq!(advice(&go().reads(1, 3), 0.01), []);
}

#[test]
fn a_category_over_its_budget_is_named_though_it_does_not_dominate() {
    let mixed = documented().reads(4, 50).writes(4, 50);
    assert!(advice(&mixed, 0.68)[0].detail.contains("against a budget of"));
}

#[test]
fn compaction_is_advised_at_the_threshold_and_due_at_four_fifths() {
    let request = Script::new("Go.").writes(3, 100).json(Format::Chat);
    let pressure = |fullness| inspect(&request, fullness, &Settings::default()).0.pressure();
    assert_eq!([0.69, 0.71, 0.81].map(pressure), [Pressure::Low, Pressure::Advised, Pressure::Due]);
}

#[test]
fn near_the_limit_an_open_error_spares_everything_but_resolved_output() {
    let script = Script::new("Go.").reads(3, 100).call("Bash", json!({"command": "make"}), "Exit code 2\nboom");
    let findings =
        |script: &Script, fullness| advice(script, fullness).iter().map(|row| row.finding).collect::<Vec<_>>();
    assert_eq!(findings(&script, 0.75), ["debugging_near_limit"]);
    assert_eq!(findings(&script, 0.9), ["debugging_near_limit", "over_threshold"]);
    assert_eq!(findings(&script.reads(3, 1), 0.75), ["tool_outputs", "over_threshold"]);
}

#[test]
fn the_same_call_with_the_same_result_is_a_loop_and_a_changing_result_is_not() {
    let run = |outputs: [&str; 3]| {
        outputs
            .iter()
            .fold(Script::new("Go."), |script, output| script.call("Bash", json!({"command": "make"}), output))
    };
    assert_eq!(remedy(&run(["a"; 3]), 0.1, "repetition").unwrap(), "mask, compact; then narrow retrieval");
    assert_eq!(remedy(&run(["a", "b", "c"]), 0.1, "repetition"), None);
}

#[test]
fn results_that_no_reply_draws_on_are_unused() {
    let script = Script::new("Go.").reads(10, 60);
    assert!(remedy(&script, 0.1, "unused_fetches").is_some());
    let quotes: String = (1..6).map(|n| lines(&format!("r{n}"), 1)).collect();
    assert!(remedy(&script.say(&quotes).user("Go on."), 0.1, "unused_fetches").is_none());
}

#[test]
fn a_falling_success_rate_comes_before_any_cut() {
    let (request, decline) = (Script::new("Go.").reads(3, 100).json(Format::Sf), ("execute-task".into(), 0.5, 0.9));
    let rows = survey(&request, 0.1, &Settings::default(), |survey, it| advise(survey, &it, Some(decline), false));
    assert_eq!(
        rows[0].to_string(),
        "execute-task now succeeds 50% of the time, down from 90%: audit before cutting more"
    );
}

#[test]
fn masking_leaves_to_the_caller_only_what_it_cannot_bring_within_budget() {
    let left = |fullness, masked| {
        let advise = |survey: &Survey<'_>, it: Breakdown| advise(survey, &it.after_masking(masked), None, true);
        let rows = survey(&Script::new("Go.").reads(3, 100).json(Format::Sf), fullness, &Settings::default(), advise);
        rows.iter().map(|row| row.to_string()).collect::<String>()
    };
    assert!(left(0.5, 0).ends_with(": compact"));
    assert_eq!((left(0.5, 2000), left(0.1, 0)), (String::new(), String::new()));
}
