//! What outcomes and ratings do to the next unit.

use forge_models::Tier::{Heavy, Light, Standard};
use forge_models::Usd;
use forge_routing::Rating::{self, Over, Under};
use forge_routing::{FEEDBACK_LIMIT, WINDOW_LIMIT};

use crate::{Case, assert_says};

#[test]
fn one_light_task_rated_under_makes_the_next_standard() {
    let mut case = Case::on("");
    let effect = case.succeed_and_rate(Light, Under);
    assert!(effect.contains("light execute-task units like this one go to standard"), "{effect}");
    assert_eq!(case.tiers(), [Standard, Standard, Heavy]);
    assert_eq!(case.route("complete-slice").tier, Light);
    assert_says(&case.task(Light), "history raises it to standard");
}

#[test]
fn one_rating_moves_only_work_that_shares_a_milestone_a_file_or_a_tag() {
    let mut case = Case::on("");
    let rated = case.tag(&["money"]).succeed(1, Standard);
    let files = forge_sf::TaskPlan::parse(&crate::plan(4, 1, 10, 0).replace("f0", "refund"));
    case.history.rate(&rated, Some(&files), Some(Under), jiff::Timestamp::UNIX_EPOCH);
    let mut tier_of = |id, file: &str, tags: &[&str]| {
        case.id = Some(id);
        case.tag(tags).route_plan("execute-task", Some(&crate::plan(4, 1, 10, 0).replace("f0", file))).tier
    };
    assert_eq!(tier_of("M002/S01/T01", "other", &[]), Standard);
    assert_eq!(tier_of("M001/S09/T01", "other", &[]), Heavy);
    assert_eq!(tier_of("M002/S01/T01", "refund", &[]), Heavy);
    assert_eq!(tier_of("M002/S01/T01", "other", &["money"]), Heavy);

    case.tag(&[]).succeed_and_rate(Standard, Under);
    assert_eq!(case.task(Standard).tier, Heavy, "two that agree move all");
}

#[test]
fn over_lowers_a_tier_and_ok_changes_nothing() {
    let mut case = Case::on("");
    assert!(case.succeed_and_rate(Standard, Rating::Ok).starts_with("Nothing changes"));
    assert_eq!(case.history.view()[0].tiers[0].1.weight(), 1);
    assert!(case.succeed_and_rate(Heavy, Over).contains("go to standard"));
    assert!(case.succeed_and_rate(Light, Over).contains("no lower tier"));
    assert_eq!(case.tiers(), [Light, Standard, Standard]);
}

#[test]
fn learning_moves_the_tier_by_at_most_one() {
    let (mut failing, mut overrated) = (Case::on(""), Case::on(""));
    for tier in [Light, Standard, Heavy] {
        failing.fail(5, tier);
        overrated.succeed_and_rate(tier, Over);
    }
    assert_eq!(failing.tiers(), [Standard, Heavy, Heavy]);
    assert_eq!(overrated.tiers(), [Light, Light, Standard]);
}

#[test]
fn it_takes_a_weight_of_three_and_more_than_a_fifth() {
    let mut case = Case::on("");
    case.fail(2, Light);
    assert_eq!(case.task(Light).tier, Light);
    case.succeed(7, Light);
    assert_eq!(case.task(Light).tier, Standard);
    case.succeed(1, Light);
    assert_eq!(case.task(Light).tier, Light);

    case.succeed(6, Heavy);
    case.succeed_and_rate(Heavy, Over);
    assert_eq!(case.task(Heavy).tier, Standard);
    case.succeed(1, Heavy);
    assert_eq!(case.task(Heavy).tier, Heavy);
}

#[test]
fn failures_come_before_over_votes() {
    let mut case = Case::on("");
    case.succeed_and_rate(Standard, Over);
    case.fail(1, Standard);
    assert_eq!(case.task(Standard).tier, Heavy);
}

#[test]
fn over_does_not_lower_to_a_failing_tier() {
    let mut case = Case::on("");
    case.fail(3, Light);
    assert!(case.succeed_and_rate(Standard, Over).contains("but light is failing"));
    assert_eq!(case.task(Standard).tier, Standard);
}

#[test]
fn after_fifteen_failures_and_fifty_successes_the_failures_are_forgotten() {
    let mut case = Case::on("");
    case.fail(15, Light);
    case.succeed(49, Light);
    assert_eq!(case.history.view()[0].tiers[0].1.failures, 1);
    case.succeed(1, Light);
    let view = &case.history.view()[0];
    assert_eq!((view.outcomes, view.tiers[0].1.successes, view.tiers[0].1.failures), (50, 50, 0));
    assert_eq!(case.task(Light).tier, Light);
}

#[test]
fn a_rating_leaves_the_window_with_its_unit() {
    let mut case = Case::on("");
    let rated = case.succeed(1, Light);
    case.rate(&rated, Under);
    case.succeed(WINDOW_LIMIT - 1, Standard);
    assert_eq!(case.task(Light).tier, Standard);
    case.succeed(1, Standard);
    assert_eq!(case.task(Light).tier, Light);
    assert!(case.rate(&rated, Under).contains("not among the last 50"));
}

#[test]
fn rating_a_unit_again_replaces_its_rating() {
    let mut case = Case::on("");
    let finished = case.succeed(1, Standard);
    case.rate(&finished, Under);
    assert!(case.rate(&finished, Under).contains("already go to heavy"));
    assert_eq!(case.history.view()[0].tiers[0].1.weight(), 3);
    assert!(case.rate(&finished, Over).contains("go to light"));
    assert!(case.rate(&finished, Rating::Ok).contains("stay at standard again"));
    assert_eq!(case.history.feedback.iter().map(|entry| entry.rating).collect::<Vec<_>>(), [Rating::Ok]);
}

#[test]
fn the_feedback_log_keeps_the_latest_two_hundred() {
    let mut case = Case::on("");
    (0..FEEDBACK_LIMIT + 5).for_each(|_| drop(case.succeed_and_rate(Light, Rating::Ok)));
    assert_eq!((case.history.feedback.len(), case.history.feedback[0].run.as_str()), (200, "6"));
}

#[test]
fn the_most_specific_pattern_with_enough_weight_decides() {
    let mut case = Case::on("");
    case.fail(5, Light);
    case.tag(&["docs"]).succeed(2, Light);
    assert_eq!(case.task(Light).tier, Standard);
    case.succeed(1, Light);
    assert_eq!(case.task(Light).tier, Light);
    assert_eq!(case.tag(&[]).task(Light).tier, Standard);
}

#[test]
fn between_tags_the_higher_tier_wins() {
    let mut case = Case::on("");
    case.tag(&["docs"]).succeed_and_rate(Standard, Over);
    case.tag(&["test"]).succeed(3, Standard);
    case.tag(&["config"]).fail(3, Standard);
    assert_eq!(case.tag(&["docs", "new"]).task(Standard).tier, Light);
    assert_eq!(case.tag(&["docs", "test"]).task(Standard).tier, Standard);
    assert_eq!(case.tag(&["docs", "test", "config"]).task(Standard).tier, Heavy);
}

#[test]
fn a_downgrade_that_costs_more_per_success_is_withheld_from_ten_priced_outcomes_a_side() {
    let mut case = Case::on("");
    for _ in 0..10 {
        let finished = case.finish(1, Standard, true, Some(1.0));
        case.rate(&finished, Over);
    }
    // Each run is cheaper, but one in ten is paid for twice.
    case.finish(9, Light, true, Some(0.95));
    case.succeed(3, Light);
    assert_eq!(case.tiers(), [Light, Light, Heavy]);
    case.finish(1, Light, false, Some(0.95));
    assert_eq!(case.tiers(), [Standard, Standard, Heavy]);
    case.budget_used = Some(0.6);
    assert_eq!(case.task(Standard).tier, Standard);
    assert_says(
        &case.task(Standard),
        "light costs more per success than standard for execute-task ($1.06 against $1.00)",
    );
}

#[test]
fn a_run_is_recorded_once_in_each_of_its_patterns() {
    let mut case = Case::on("");
    let finished = case.tag(&["docs", "docs"]).succeed(1, Light);
    case.history.record(&finished, true, Some(Usd::from_dollars(2.0)));
    assert_eq!(case.history.patterns.keys().collect::<Vec<_>>(), ["execute-task", "execute-task:docs"]);
    let view = &case.history.view()[1];
    assert_eq!((view.outcomes, view.tiers[0].1.cost_per_success), (1, Some(Usd::from_dollars(2.0))));
}

#[test]
fn the_mean_cost_is_the_patterns_and_leaves_out_unpriced_runs() {
    let (mut case, kind) = (Case::on(""), "execute-task".parse().unwrap());
    let mean = |case: &Case| case.history.mean_cost(&kind, &case.tags).map(Usd::dollars);
    case.succeed(1, Light);
    assert_eq!(mean(&case), None);
    case.finish(1, Heavy, false, Some(5.0));
    assert_eq!(mean(case.tag(&["docs"])), Some(5.0));
    case.finish(3, Light, true, Some(1.0));
    assert_eq!(mean(&case), Some(1.0));
    assert_eq!(mean(case.tag(&[])), Some(2.0));
}

#[test]
fn a_fall_below_the_baseline_is_noticed() {
    let (mut case, kind) = (Case::on(""), "execute-task".parse().unwrap());
    case.succeed(20, Light);
    case.fail(1, Light);
    assert_eq!(case.history.decline(Some(&kind)), None);
    case.fail(2, Light);
    let decline = case.history.decline(Some(&kind)).unwrap();
    assert_eq!((decline.recent, decline.baseline), (0.7, 1.0));
}
