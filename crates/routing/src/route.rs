//! The steps from a unit to a decision.

use forge_models::Tier;
use itertools::Itertools;

use crate::learn::Evidence;
use crate::measured::{Measure, TRIES, usual};
use crate::model::Chooser;
use crate::window::Subject;
use crate::{Basis, Decision, Inputs, TURN, TurnInputs, classify};

pub fn route(inputs: &Inputs<'_>) -> Decision {
    let (kind, routing, plan) = (&inputs.unit.kind, &inputs.preferences.routing, inputs.plan.ok().flatten());
    let plan_tags = plan.into_iter().flat_map(|plan| &plan.tags);
    let tags = plan_tags.chain(inputs.tags).sorted().dedup().cloned().collect_vec();
    let chooser = Chooser::new(inputs, &tags);
    if let Some(turn) = inputs.turn.or((kind.as_str() == TURN).then_some(&TurnInputs::default())) {
        return turn.decide(inputs, &chooser, tags);
    }

    let (by_type, reason) = classify::by_type(kind);
    let mut steps = Steps { tier: by_type, lowered_from_heavy: false, reasons: vec![reason] };
    if kind.is_task() {
        let (tier, reason) = classify::by_plan(inputs.plan);
        steps.go_to(tier, reason);
    }
    let evidence = Evidence::new(inputs.history, kind, &tags, Subject::of(inputs.unit, plan).as_ref());
    let measure = routing.enabled.then(|| Measure::new(inputs, chooser.candidates(), &evidence, steps.tier)).flatten();
    let measured = measure.as_ref().filter(|_| routing.is_measured());
    let goes_by_tier =
        measured.is_none_or(|measure| steps.tier == Tier::Light && (by_type == Tier::Light || measure.is_checked()));
    if routing.enabled {
        if goes_by_tier {
            steps.learn(&evidence);
        }
        steps.retry(inputs);
        if measured.is_none() {
            steps.press(inputs, &evidence);
        }
    }

    let Steps { tier, lowered_from_heavy, mut reasons } = steps;
    let chosen = match measured {
        Some(measure) if !(goes_by_tier && tier == Tier::Light) => {
            let (choice, reasons) = measure.choose();
            Decision::of(choice.clone(), chooser.fallbacks(&choice), reasons)
        }
        Some(_) => Chooser::new(&Inputs { session_effort: inputs.session_effort.map(usual), ..*inputs }, &tags)
            .routed(tier, lowered_from_heavy),
        None if routing.enabled => chooser.routed(tier, lowered_from_heavy),
        None => chooser.unrouted(tier),
    };
    let (choice, skipped_by) = (chosen.choice(), skipped_by(inputs));
    let (expected, in_words) = measured.zip(choice.as_ref()).map(|(measure, choice)| measure.expect(choice)).unzip();
    reasons.extend(chosen.reasons);
    reasons.extend(skipped_by.map(|key| format!("this unit is skipped. To run it, set `phases.{key}: false`")));
    reasons.extend(in_words);

    let ratios = measure.as_ref().zip(choice.as_ref()).and_then(|(measure, choice)| measure.own_cost_ratios(choice));
    let (own_cost_ratio, effort_cost_ratio) = ratios.unzip();
    let own = measure.as_ref().map(|measure| measure.own().clone()).or_else(|| chooser.own());
    let (checked, after) = (inputs.checked, inputs.attempts.failed.clone());
    let basis = Basis { own, own_cost_ratio, effort_cost_ratio, checked, after, step: None };
    Decision { tier, skip: skipped_by.is_some(), tags, reasons, routed: routing.enabled, expected, basis, ..chosen }
}

/// The next try of a unit whose last run failed, or why it gets none.
pub fn retry(inputs: &Inputs<'_>) -> Result<Decision, String> {
    let routing = &inputs.preferences.routing;
    if !(routing.enabled && routing.escalate_on_failure) {
        return Err("a retry needs routing and `escalate_on_failure` on".to_owned());
    }
    let (failed, next) = (inputs.attempts.last_failed.ok_or("a unit needs an id to be retried")?, route(inputs));
    match next.expected {
        Some(_) if inputs.attempts.failed.len() >= TRIES => Err(format!("it has had {TRIES} tries")),
        None if next.tier <= failed => Err("there is no higher tier".to_owned()),
        _ => Ok(next),
    }
}

fn skipped_by(inputs: &Inputs<'_>) -> Option<&'static str> {
    let skips = inputs.preferences.skips;
    match inputs.unit.kind.as_str() {
        "research-milestone" if skips.milestone_research => Some("skip_research"),
        "research-slice" if skips.slice_research => Some("skip_slice_research"),
        "reassess-roadmap" if skips.reassess => Some("skip_reassess"),
        _ => None,
    }
}

struct Steps {
    tier: Tier,
    lowered_from_heavy: bool,
    reasons: Vec<String>,
}

impl Steps {
    fn go_to(&mut self, tier: Tier, reason: String) {
        self.lowered_from_heavy |= self.tier == Tier::Heavy && tier < Tier::Heavy;
        self.tier = tier;
        self.reasons.push(reason);
    }

    fn learn(&mut self, evidence: &Evidence<'_>) {
        let (tier, Some(why)) = evidence.tier_lesson(self.tier) else { return };
        let verb = match tier.cmp(&self.tier) {
            std::cmp::Ordering::Greater => "raises it to",
            std::cmp::Ordering::Less => "lowers it to",
            std::cmp::Ordering::Equal => "keeps it at",
        };
        self.go_to(tier, format!("history {verb} {tier}: {why}"));
    }

    fn retry(&mut self, inputs: &Inputs<'_>) {
        let Some(failed) = inputs.attempts.last_failed else { return };
        let escalated = self.tier.max(failed.above().unwrap_or(failed));
        let (tier, then) = match inputs.preferences.routing.escalate_on_failure {
            false => (self.tier, "but `escalate_on_failure` is off".to_owned()),
            true if inputs.preferences.routing.is_measured() && !inputs.attempts.failed.is_empty() => {
                (escalated, "so this is a retry".to_owned())
            }
            true if escalated == failed => (escalated, "and there is no higher tier for the retry".to_owned()),
            true => (escalated, format!("so the retry is {escalated}")),
        };
        self.go_to(tier, format!("its last run failed at {failed}, {then}"));
    }

    fn press(&mut self, inputs: &Inputs<'_>, evidence: &Evidence<'_>) {
        let (lower, spent) = match (self.tier, inputs.pressure()) {
            (Tier::Standard, (1.., spent)) => (Tier::Light, spent),
            (Tier::Heavy, (2.., spent)) => (Tier::Standard, spent),
            _ => return,
        };
        let failed = inputs.attempts.highest_failed.filter(|failed| *failed >= lower);
        let failed = failed.map(|failed| format!("this unit has failed at {failed}"));
        match failed.or_else(|| evidence.objection(&Tier::ALL, lower as usize)) {
            Some(why) => self.reasons.push(format!("{spent}, but budget pressure leaves it at {}: {why}", self.tier)),
            None => self.go_to(lower, format!("budget pressure lowers it to {lower}: {spent}")),
        }
    }
}
