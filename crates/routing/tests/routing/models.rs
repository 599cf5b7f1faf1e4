//! From a tier to a model.

use forge_models::Tier::{Heavy, Light, Standard};
use forge_models::Tokens;
use forge_routing::Choice;
use forge_routing::Rating;

use crate::{Case, HAIKU, OPUS, SONNET, assert_says};

fn model(case: &Case, kind: &str) -> String {
    case.route(kind).model.unwrap_or_default()
}

#[test]
fn classes_follow_the_sessions_provider_and_generation() {
    for (session, light, standard) in [
        (OPUS, HAIKU, SONNET),
        ("claude-fable-5-2", "claude-haiku-5-5", "claude-sonnet-5-6"),
        ("github-copilot/claude-opus-4.8", "github-copilot/claude-haiku-4.5", "github-copilot/claude-sonnet-4.6"),
    ] {
        assert_eq!(Case::on("").session(session).models(), [light, standard, session]);
    }
    assert_eq!(Case::on("").session("openai/gpt-6.3-astra").models()[0], "openai/gpt-6-luna");
}

#[test]
fn a_class_is_never_above_the_sessions_model() {
    assert_eq!(Case::on("").session(HAIKU).models(), [HAIKU; 3]);
    assert_eq!(Case::off("token_profile: budget").session(HAIKU).models(), [HAIKU; 3]);
    assert_eq!(Case::on("").session("claude-sonnet-5-5").models()[1], "claude-sonnet-5-5");
}

#[test]
fn the_phases_model_is_a_ceiling_and_serves_standard_when_written() {
    assert_eq!(Case::on("models: {execution: claude-opus-4-6}").session(HAIKU).models(), [HAIKU, OPUS, OPUS]);
    let capped = Case::on(
        "models: {execution: claude-sonnet-4-6}\ntier_models: {standard: claude-opus-4-6, heavy: claude-opus-4-6}",
    );
    assert_eq!(capped.models(), [HAIKU, SONNET, SONNET]);
    assert_says(&capped.task(Heavy), "above the ceiling");
    assert_eq!(Case::on("tier_models: {heavy: claude-opus-4-6}").session(SONNET).models()[2], SONNET);
}

#[test]
fn light_takes_execution_simple_then_its_tier_model_then_completion() {
    let light = |yaml| Case::on(yaml).session(OPUS).models()[0].clone();
    assert_eq!(light("models: {execution_simple: a, completion: c}\ntier_models: {light: b}"), "a");
    assert_eq!(light("models: {completion: c}\ntier_models: {light: b}"), "b");
    assert_eq!(light("models: {completion: c}"), "c");
    assert_eq!(model(&Case::on("models: {execution_simple: a}").session(OPUS), "complete-slice"), HAIKU);
}

#[test]
fn what_the_user_wrote_beats_the_profile() {
    let case = Case::on(
        "token_profile: budget\nmodels: {planning: claude-opus-4-6}\ntier_models: {light: own, heavy: claude-opus-4-6}",
    );
    assert_eq!(model(&case, "plan-milestone"), OPUS);
    assert_eq!(case.session(OPUS).models(), ["own", SONNET, OPUS]);
    assert_eq!(Case::on("token_profile: budget").session(OPUS).models(), [HAIKU, SONNET, SONNET]);
}

#[test]
fn a_higher_tier_never_gets_a_weaker_model() {
    let models = |yaml| Case::on(yaml).session(OPUS).models();
    assert_eq!(models("tier_models: {light: claude-sonnet-4-6, standard: claude-haiku-4-5}"), [SONNET, SONNET, OPUS]);
    assert_eq!(models("tier_models: {heavy: claude-haiku-4-5}"), [HAIKU; 3]);
    assert_eq!(models("models: {execution_simple: claude-opus-4-6}"), [OPUS; 3]);
}

#[test]
fn a_lowered_heavy_unit_takes_the_standard_class() {
    let yaml = "models: {execution: claude-opus-4-6}";
    assert_eq!(Case { budget_used: Some(0.95), ..Case::on(yaml) }.models()[2], SONNET);
    let mut rated = Case::on(yaml);
    rated.succeed_and_rate(Heavy, Rating::Over);
    assert_eq!(rated.models(), [HAIKU, OPUS, SONNET]);
}

#[test]
fn under_quality_only_a_written_model_goes_below_the_ceiling() {
    assert_eq!(Case::on("token_profile: quality").session(OPUS).models(), [OPUS; 3]);
    assert_eq!(
        Case::on("token_profile: quality\ntier_models: {light: claude-haiku-4-5}").session(OPUS).models(),
        [HAIKU, OPUS, OPUS]
    );
}

#[test]
fn an_unknown_model_is_kept_as_it_is() {
    for yaml in ["", "token_profile: budget", "tier_models: {light: claude-haiku-4-5}"] {
        let case = Case::on(&format!("models: {{planning: acme-9, execution: acme-9}}\n{yaml}")).session(OPUS);
        assert_eq!((case.models(), model(&case, "replan-slice")), (["acme-9"; 3].map(String::from), "acme-9".into()));
    }
    assert_eq!(Case::on("token_profile: budget").session("acme-9").models(), ["acme-9"; 3]);
}

#[test]
fn with_only_openai_models_set_no_claude_id_appears() {
    for written in ["openai/gpt-6.3-astra", "openai/gpt-5.4", "openai/unheard-of"] {
        for profile in ["budget", "balanced", "quality"] {
            let yaml = format!("token_profile: {profile}\nmodels: {{planning: {written}}}");
            for case in [Case::on(&yaml), Case::off(&yaml)] {
                let kinds = ["plan-slice", "complete-slice", "subagent", "other"].map(|kind| case.route(kind));
                for decision in kinds.into_iter().chain([case.task(Light), case.task(Heavy)]) {
                    assert!(!format!("{decision:?}").to_lowercase().contains("claude"), "{decision:?}");
                    assert!(decision.model.is_none_or(|model| model.starts_with("openai/")));
                }
            }
        }
    }
}

#[test]
fn the_provider_changes_only_with_cross_provider() {
    let yaml = "tier_models: {light: openai/gpt-6-luna}";
    let kept = Case::on(yaml).session(OPUS).task(Light);
    assert_eq!(kept.model.as_deref(), Some(HAIKU));
    assert_says(&kept, "`cross_provider` is off");
    assert_eq!(Case::on(&format!("{yaml}\ncross_provider: true")).session(OPUS).models()[0], "openai/gpt-6-luna");
}

#[test]
fn the_prompt_must_fit_the_window() {
    let large = |case: Case, tokens| Case { prompt_tokens: Some(Tokens(tokens)), ..case.session(OPUS) };
    for case in [Case::on(""), Case::on("tier_models: {light: claude-haiku-4-5}"), Case::off("token_profile: budget")] {
        assert_eq!(large(case, 300_000).models()[0], SONNET);
    }
    assert_eq!(large(Case::on(""), 200_000).models()[0], HAIKU);
    assert_says(&large(Case::on(""), 2_000_000).task(Light), "no larger one is allowed");
}

#[test]
fn research_validation_and_discuss_fall_back_to_planning() {
    let case = Case::off("models: {planning: {model: p, fallbacks: [f]}, validation: v}").session(OPUS);
    let models = ["research-slice", "discuss-milestone", "reassess-roadmap", "complete-slice", "other"]
        .map(|kind| model(&case, kind));
    assert_eq!(models, ["p", "p", "v", OPUS, OPUS]);
    assert_eq!(case.route("research-slice").fallbacks, ["f"].map(Choice::parse));
    assert_eq!(case.route("reassess-roadmap").fallbacks, [""; 0].map(Choice::parse));
}

#[test]
fn a_lower_model_falls_back_to_the_phases_and_then_to_its_fallbacks() {
    let case = Case::on("models: {execution: {model: claude-opus-4-6, fallbacks: [a/b, claude-haiku-4-5]}}");
    assert_eq!(case.task(Light).fallbacks, [OPUS, "a/b"].map(Choice::parse));
    assert_eq!(case.task(Heavy).fallbacks, ["a/b", HAIKU].map(Choice::parse));
}

#[test]
fn with_routing_off_a_unit_gets_its_phases_model_and_a_light_task_execution_simple() {
    assert_eq!(
        Case::off("models: {execution: e, execution_simple: s}\ntier_models: {light: l}").models(),
        ["s", "e", "e"]
    );
    assert_eq!(Case::off("").session(OPUS).models(), [OPUS; 3]);
    assert_eq!(model(&Case::off("").session(OPUS), "subagent"), SONNET);
    assert_eq!(model(&Case::off("token_profile: quality").session(OPUS), "subagent"), OPUS);
}

#[test]
fn with_routing_off_a_light_task_stays_with_the_provider_of_the_written_model() {
    let light = |model| {
        Case::off(&format!("token_profile: budget\nmodels: {{execution: {model}}}")).session(OPUS).models()[0].clone()
    };
    assert_eq!([light("openai/gpt-6.2-sol"), light("acme-9")], ["openai/gpt-6-luna", "acme-9"]);
}

#[test]
fn a_profiles_class_is_claudes_newest_when_no_provider_is_known() {
    assert_eq!(
        Case::off("token_profile: budget").models(),
        ["claude-haiku-5-5", "claude-sonnet-5-6", "claude-sonnet-5-6"]
    );
}

#[test]
fn with_no_model_known_the_sessions_stays() {
    for decision in [Case::off("").task(Standard), Case::on("").task(Light), Case::on("").task(Heavy)] {
        assert_eq!(decision.model, None);
        assert_says(&decision, "the session's model stays");
    }
}

fn scored(model: &str, price: u8, scores: &str) -> String {
    format!("  {model}: {{price: {{input: {price}, output: {price}}}, scores: {{{scores}}}}}\n")
}

#[test]
fn scoring_weighs_what_the_type_and_its_tags_need() {
    let (coder, thinker) = (scored("coder", 1, "coding: 90"), scored("thinker", 1, "research: 99, debugging: 99"));
    let mut case =
        Case::on(&format!("tier_models: {{standard: [thinker, coder]}}\nmodel_overrides:\n{coder}{thinker}"));
    assert_eq!((model(&case, "execute-task"), model(&case, "research-slice")), ("coder".into(), "thinker".into()));
    assert_eq!(case.route("execute-task").fallbacks, ["thinker"].map(Choice::parse));
    assert_says(&case.route("execute-task"), "capability scores are");
    assert_eq!(model(case.tag(&["debug"]), "execute-task"), "thinker");
    case.yaml += "capability_routing: false";
    assert_eq!(model(case.tag(&[]), "execute-task"), "thinker");
}

#[test]
fn within_two_points_the_cheaper_model_wins() {
    let winner = |lead: u8| {
        let names = ["coding", "debugging", "research", "reasoning", "speed", "long_context", "instruction"];
        let dear = scored("dear", 9, &names.map(|name| format!("{name}: {}", 50 + lead)).join(", "));
        model(
            &Case::on(&format!(
                "tier_models: {{standard: [dear, cheap]}}\nmodel_overrides:\n{dear}{}",
                scored("cheap", 1, "")
            )),
            "plan-slice",
        )
    };
    assert_eq!([winner(2), winner(3)], ["cheap", "dear"]);
}
