//! Defaults, plans, retries, budget pressure and skips.

use forge_models::Tier::{Heavy, Light, Standard};
use forge_routing::Attempts;

use crate::{Case, assert_says, plan};

/// A unit's runs: the tier of each, and whether it succeeded.
fn tried(runs: &[(forge_models::Tier, bool)]) -> Attempts {
    let finished = |&(tier, success): &_| (Case::on("").finish(1, tier, success, None), success);
    runs.iter().map(finished).fold(Attempts::default(), |attempts, (run, success)| attempts.after(&run, success))
}

#[test]
fn each_type_has_its_default_tier() {
    for (tier, kinds) in [
        (Light, "complete-slice run-uat hook/lint"),
        (Standard, "research-slice research-milestone plan-slice plan-milestone execute-task complete-milestone other"),
        (Heavy, "replan-slice reassess-roadmap"),
    ] {
        kinds.split(' ').for_each(|kind| assert_eq!(Case::on("").route(kind).tier, tier, "{kind}"));
    }
}

#[test]
fn a_task_is_heavy_at_any_heavy_limit_and_light_within_all_light_ones() {
    for (measures, tier, reason) in [
        ([3, 3, 499, 4], Light, "3 steps, 3 files, 499 characters"),
        ([4, 3, 499, 0], Standard, "4 steps"),
        ([3, 4, 499, 0], Standard, "4 files"),
        ([3, 3, 500, 0], Standard, "500 characters"),
        ([7, 7, 2000, 4], Standard, "7 steps"),
        ([8, 1, 1, 0], Heavy, "8 steps"),
        ([1, 8, 1, 0], Heavy, "8 files"),
        ([1, 1, 2001, 0], Heavy, "2001 characters"),
        ([1, 1, 1, 5], Heavy, "5 code blocks"),
    ] {
        let [steps, files, description, code_blocks] = measures;
        let decision = Case::on("").route_plan("execute-task", Some(&plan(steps, files, description, code_blocks)));
        assert_eq!(decision.tier, tier, "{measures:?}");
        assert_says(&decision, reason);
    }
}

#[test]
fn a_signal_word_rules_out_light_but_does_not_make_heavy() {
    let decision = Case::on("").route_plan("execute-task", Some(&(plan(1, 1, 1, 0) + "Refactoring for security")));
    assert_eq!(decision.tier, Standard);
    assert_says(&decision, "refactor, security");
}

#[test]
fn a_missing_empty_or_malformed_plan_is_standard() {
    for plan in [None, Some(""), Some("\0\u{1}"), Some("---\nestimated_steps: [")] {
        assert_eq!(Case::on("").route_plan("execute-task", plan).tier, Standard, "{plan:?}");
    }
}

#[test]
fn tags_come_from_the_plan_and_the_caller() {
    let decision =
        Case::on("").tag(&["urgent", "docs"]).route_plan("execute-task", Some("# T\n## Files\n- a.md\n- b.css"));
    assert_eq!(decision.tags.iter().map(|tag| tag.as_str()).collect::<Vec<_>>(), ["docs", "frontend", "urgent"]);
}

#[test]
fn a_retry_goes_at_least_one_tier_above_the_failed_run() {
    for (failed, tiers) in [(Light, [Standard, Standard, Heavy]), (Standard, [Heavy; 3]), (Heavy, [Heavy; 3])] {
        let case = Case { attempts: tried(&[(failed, false)]), ..Case::on("") };
        assert_eq!(case.tiers(), tiers);
        assert_says(&case.task(Light), "last run failed");
    }
}

#[test]
fn there_is_no_escalation_after_a_success_or_when_it_is_off() {
    let failed = tried(&[(Light, false)]);
    assert_eq!(Case { attempts: tried(&[(Light, false), (Standard, true)]), ..Case::on("") }.task(Light).tier, Light);
    assert_eq!(Case { attempts: failed, ..Case::on("escalate_on_failure: false") }.task(Light).tier, Light);
}

#[test]
fn budget_pressure_lowers_standard_from_half_and_heavy_over_nine_tenths() {
    for (used, tiers) in [
        (0.499, [Light, Standard, Heavy]),
        (0.5, [Light, Light, Heavy]),
        (0.27 / 0.3, [Light, Light, Heavy]),
        (0.901, [Light, Light, Standard]),
        (f64::INFINITY, [Light, Light, Standard]),
    ] {
        assert_eq!(Case { budget_used: Some(used), ..Case::on("") }.tiers(), tiers, "{used}");
    }
    assert_says(
        &Case { budget_used: Some(0.6), ..Case::on("") }.task(Standard),
        "budget pressure lowers it to light: 60%",
    );
    assert_eq!(
        Case { budget_used: Some(0.95), ..Case::on("budget_pressure: false") }.tiers(),
        [Light, Standard, Heavy]
    );
}

#[test]
fn budget_pressure_never_picks_a_failing_tier() {
    let mut case = Case { budget_used: Some(0.95), ..Case::on("") };
    case.fail(3, Light);
    assert_eq!(case.tiers(), [Standard; 3]);
    case.fail(3, Standard);
    assert_eq!(case.task(Heavy).tier, Heavy);
}

#[test]
fn budget_pressure_never_picks_a_tier_that_has_failed_this_unit() {
    let pressed = |attempts| Case { attempts, budget_used: Some(0.95), ..Case::on("") };
    assert_eq!(pressed(tried(&[(Light, false)])).tiers(), [Standard; 3]);
    assert_eq!(pressed(tried(&[(Light, false), (Standard, true)])).task(Standard).tier, Standard);
    assert_eq!(pressed(tried(&[(Light, false), (Standard, false)])).tiers(), [Heavy; 3]);
}

#[test]
fn with_routing_off_only_the_plan_sets_the_tier() {
    let mut case = Case { attempts: tried(&[(Light, false)]), budget_used: Some(0.95), ..Case::off("") };
    case.fail(3, Light);
    assert_eq!(case.tiers(), [Light, Standard, Heavy]);
    assert!(!case.task(Light).routed);
    assert_says(&case.task(Light), "strategy: measured");
}

#[test]
fn each_skip_governs_its_own_unit() {
    let skips = |yaml| {
        ["research-milestone", "research-slice", "reassess-roadmap", "plan-slice"]
            .map(|kind| Case::off(yaml).route(kind).skip)
    };
    assert_eq!(skips("token_profile: budget"), [true, true, true, false]);
    assert_eq!(skips("token_profile: budget\nphases: {skip_research: false}"), [false, true, true, false]);
    assert_eq!(skips("token_profile: quality\nphases: {skip_research: true}"), [true, false, false, false]);
    assert_eq!(skips(""), [false, true, false, false]);
}
