//! `strategy: measured`, and effort under both strategies.

use forge_models::Effort::{High, Max, Medium, XHigh};
use forge_models::Tier::{Heavy, Light, Standard};
use forge_models::Usd;
use forge_routing::Rating::{Over, Under};
use forge_routing::{Attempts, Choice, Decision};

use crate::{Case, assert_says, written};

const OPUS: &str = "claude-opus-5-6";
const TASK: &str = "execute-task";

fn checked(model: &'static str) -> Case {
    Case { checked: true, ..Case::measured(model, Max) }
}

/// Plays units whose tries `world` answers with a success and a cost, and returns the next decision.
fn after_units(case: &mut Case, units: usize, world: impl Fn(&str) -> (bool, f64)) -> Decision {
    for _ in 0..units {
        for _ in 0..3 {
            let decision = case.task(Standard);
            let (success, dollars) = world(&written(&decision));
            case.ran(TASK, &decision, success, dollars);
            if success {
                break;
            }
        }
        case.attempts = Attempts::default();
    }
    case.task(Standard)
}

#[test]
fn a_checked_unit_starts_at_a_lower_effort_and_says_what_it_expects() {
    let decision = checked(OPUS).task(Standard);
    assert!(decision.model.as_deref() == Some(OPUS) && decision.effort <= Some(High), "{decision:?}");
    let expected = decision.expected.clone().unwrap();
    assert!(expected.cost > Usd::ZERO && (0.5..0.9).contains(&expected.chance), "{expected:?}");
    assert_says(&decision, &format!("about {}", expected.cost));
    assert_says(&decision, &format!("the next try is {}", expected.next.unwrap()));
    assert_eq!(decision, checked(OPUS).task(Standard));
}

#[test]
fn each_retry_is_stronger_until_the_ceiling_and_a_success_starts_afresh() {
    let (mut case, mut efforts) = (checked(OPUS), Vec::new());
    for _ in 0..5 {
        let decision = case.task(Standard);
        efforts.push(decision.effort.unwrap());
        case.ran(TASK, &decision, false, 1.0);
    }
    assert!(efforts.is_sorted_by(|a, b| a < b || *b == Max) && efforts[3] == Max, "{efforts:?}");
    let last = case.task(Standard);
    case.ran(TASK, &last, true, 1.0);
    assert_eq!(case.attempts.failed, []);
}

#[test]
fn with_no_check_silence_is_no_success() {
    let mut case = Case::measured(OPUS, Max);
    assert_eq!(written(&after_units(&mut case, 60, |_| (true, 1.0))), "claude-opus-5-6@high");
    assert_says(&case.task(Standard), "nothing checks this unit");
    assert_eq!(written(&Case::measured(OPUS, Medium).task(Heavy)), "claude-opus-5-6@medium");
    assert_eq!(written(&Case { effort: None, ..case }.task(Standard)), OPUS);
}

#[test]
fn reported_failures_show_that_there_is_a_check() {
    let mut case = Case::measured(OPUS, Max);
    case.fail(1, Standard);
    assert_says(&case.task(Standard), "nothing checks");
    case.fail(1, Standard);
    assert_says(&case.task(Standard), "this project reports the failures");
}

#[test]
fn ratings_and_pressure_move_unchecked_work_by_effort_first() {
    let mut case = Case::measured(OPUS, Max);
    let rate = |case: &mut Case, rating| {
        let decision = case.task(Standard);
        let finished = case.ran(TASK, &decision, true, 1.0);
        case.rate(&finished, rating);
        written(&case.task(Standard))
    };
    let lowered = [Over; 3].map(|rating| rate(&mut case, rating));
    assert_eq!(lowered, ["claude-opus-5-6@medium", "claude-opus-5-6@low", "claude-sonnet-5-6@low"]);
    assert_eq!(rate(&mut case, Under), "claude-opus-5-6@low");
    assert_eq!(rate(&mut Case::measured(OPUS, Max), Under), "claude-opus-5-6@xhigh");

    let pressed = |used| written(&Case { budget_used: Some(used), ..Case::measured(OPUS, Max) }.task(Standard));
    assert_eq!([0.4, 0.5, 0.95].map(pressed).map(|choice| choice.replace(OPUS, "")), ["@high", "@medium", "@low"]);
}

#[test]
fn pressure_widens_and_an_under_rating_narrows_what_a_checked_unit_may_give_up() {
    let mut case = checked(OPUS);
    let usual = case.task(Standard);
    assert!(
        Case { budget_used: Some(0.95), ..checked(OPUS) }.task(Standard).expected.unwrap().cost
            < usual.expected.clone().unwrap().cost
    );
    let finished = case.ran(TASK, &usual, true, 1.0);
    case.rate(&finished, Under);
    assert!(case.task(Standard).effort > usual.effort);
}

#[test]
fn a_lower_model_is_kept_where_it_is_cheaper_for_each_unit_and_left_where_it_is_not() {
    let ladder = || Case {
        effort: None,
        yaml: "dynamic_routing: {enabled: true, strategy: measured, tier_models: {light: gpt-5.4, standard: gpt-5.4}}"
            .into(),
        ..checked("gpt-5.5")
    };
    assert_eq!(written(&after_units(&mut ladder(), 30, |_| (true, 1.0))), "gpt-5.4");
    assert_eq!(written(&after_units(&mut ladder(), 10, |choice| (choice == "gpt-5.5", 1.0))), "gpt-5.5");

    let mut dear = ladder();
    let own = Decision { model: Some("gpt-5.5".into()), ..dear.task(Standard) };
    (0..5).for_each(|_| drop(dear.ran(TASK, &own, true, 1.0)));
    assert_eq!(
        written(&after_units(&mut dear, 10, |choice| (true, if choice == "gpt-5.5" { 1.0 } else { 2.0 }))),
        "gpt-5.5"
    );
}

#[test]
fn a_new_project_starts_from_what_the_others_learned() {
    let mut old = checked(OPUS);
    let learned = after_units(&mut old, 20, |choice| (choice.ends_with("max"), 1.0));
    let new = Case { elsewhere: vec![old.history.patterns[TASK].clone()], ..checked(OPUS) };
    assert_eq!(written(&new.task(Standard)), written(&learned));
    assert_ne!(written(&learned), written(&checked(OPUS).task(Standard)));
}

#[test]
fn a_light_unit_takes_its_tiers_model_only_by_its_type_or_with_a_check() {
    assert_eq!(written(&Case::measured(OPUS, Max).route("complete-slice")), "claude-haiku-5-5@high");
    assert_eq!(written(&checked(OPUS).task(Light)), "claude-haiku-5-5@high");
    assert_eq!(written(&Case::measured(OPUS, Max).task(Light)), "claude-opus-5-6@high");
}

#[test]
fn under_quality_nothing_unwritten_goes_below_the_ceiling() {
    let case = Case { yaml: format!("{}\ntoken_profile: quality", checked(OPUS).yaml), ..checked(OPUS) };
    assert_eq!(written(&case.task(Standard)), "claude-opus-5-6@max");
}

#[test]
fn under_tiers_the_effort_is_the_written_one_or_the_users_and_never_more() {
    let yaml = "tier_models: {light: claude-haiku-4-5, standard: {model: claude-sonnet-4-6, effort: low}, heavy: claude-opus-4-6@max}";
    let case = Case { effort: Some(XHigh), ..Case::on(yaml).session("claude-opus-4-6") };
    let choices = [Light, Standard, Heavy].map(|tier| written(&case.task(tier)));
    assert_eq!(choices, ["claude-haiku-4-5", "claude-sonnet-4-6@low", "claude-opus-4-6@high"]);
    assert_eq!(case.task(Light).fallbacks, [Choice { model: "claude-opus-4-6".into(), effort: Some(High) }]);

    let phase = Case { effort: Some(Max), ..Case::off("models: {execution: {effort: medium}}").session(OPUS) };
    assert_eq!(written(&phase.task(Standard)), "claude-opus-5-6@medium");
}

#[test]
fn a_cheaper_try_saves_if_it_succeeds_and_is_all_loss_if_it_fails() {
    let (basis, dollar) = (checked(OPUS).task(Standard).basis, Usd::from_dollars(1.0));
    assert!(basis.saving(dollar, dollar, true) > dollar.times(0.5));
    assert_eq!(basis.saving(dollar, dollar, false), -dollar);
    assert_eq!(Case::measured(OPUS, High).task(Standard).basis.saving(dollar, dollar, false), Usd::ZERO);
}
