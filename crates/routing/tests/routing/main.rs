//! The crate through its public interface.

mod learning;
mod measured;
mod models;
mod properties;
mod records;
mod tiers;
mod turns;

use forge_config::{Layer, resolve};
use forge_models::{Catalog, Effort, Tier, Tokens, Usd};
use forge_routing::{Attempts, Decision, History, Inputs, Rating, SessionId, TurnInputs, Window, Work, route};
use forge_sf::{Tag, TaskPlan, Unit};
use jiff::Timestamp;

const OPUS: &str = "claude-opus-4-6";
const SONNET: &str = "claude-sonnet-4-6";
const HAIKU: &str = "claude-haiku-4-5";

/// A project, and what is known of the next unit.
#[derive(Default)]
struct Case {
    yaml: String,
    history: History,
    runs: usize,
    session: Option<&'static str>,
    effort: Option<Effort>,
    checked: bool,
    id: Option<&'static str>,
    turn: Option<TurnInputs>,
    elsewhere: Vec<Window>,
    tags: Vec<Tag>,
    attempts: Attempts,
    budget_used: Option<f64>,
    prompt_tokens: Option<Tokens>,
}

impl Case {
    fn off(yaml: &str) -> Self {
        Self { yaml: yaml.to_owned(), ..Self::default() }
    }

    fn on(yaml: &str) -> Self {
        Self::off(&format!("dynamic_routing.enabled: true\n{yaml}"))
    }

    /// Under `strategy: measured`, for a user on this model and effort.
    fn measured(model: &'static str, effort: Effort) -> Self {
        Self { effort: Some(effort), ..Self::on("dynamic_routing.strategy: measured").session(model) }
    }

    fn session(self, model: &'static str) -> Self {
        Self { session: Some(model), ..self }
    }

    fn tag(&mut self, tags: &[&str]) -> &mut Self {
        self.tags = tags.iter().map(|tag| tag.parse().unwrap()).collect();
        self
    }

    fn route_plan(&self, kind: &str, plan: Option<&str>) -> Decision {
        let layer = Layer::parse("P.md", &format!("---\n{}\n---\n", self.yaml)).unwrap();
        let resolved = resolve(&layer, &Layer::default());
        assert_eq!(resolved.warnings, [""; 0]);
        let (unit, plan) = (Unit::parse(kind, self.id).unwrap(), plan.map(TaskPlan::parse));
        let catalog = Catalog::new(resolved.preferences.overrides.clone());
        route(&Inputs {
            plan: Ok(plan.as_ref()),
            tags: &self.tags,
            session_model: self.session,
            session_effort: self.effort,
            checked: self.checked,
            turn: self.turn.as_ref(),
            elsewhere: &self.elsewhere,
            attempts: &self.attempts,
            budget_used: self.budget_used,
            prompt_tokens: self.prompt_tokens,
            unit: &unit,
            quota: None,
            preferences: &resolved.preferences,
            catalog: &catalog,
            history: &self.history,
        })
    }

    fn route(&self, kind: &str) -> Decision {
        self.route_plan(kind, None)
    }

    /// Routes a task whose plan is of this tier.
    fn task(&self, tier: Tier) -> Decision {
        self.route_plan("execute-task", Some(&plan([1, 4, 8][tier as usize], 1, 10, 0)))
    }

    fn tiers(&self) -> [Tier; 3] {
        Tier::ALL.map(|tier| self.task(tier).tier)
    }

    /// The models of a light, a standard and a heavy task.
    fn models(&self) -> [String; 3] {
        Tier::ALL.map(|tier| self.task(tier).model.unwrap_or_default())
    }

    /// Records some tasks under the current tags, and returns the last.
    fn finish(&mut self, times: usize, tier: Tier, success: bool, dollars: Option<f64>) -> Work {
        let one = |_| {
            self.runs += 1;
            let unit = Unit::parse("execute-task", Some("M001/S01/T01")).unwrap();
            let decision = Decision { tags: self.tags.clone(), tier, ..Decision::default() };
            let finished = Work::new(self.runs.to_string(), unit, SessionId::default(), decision);
            self.history.record(&finished, success, dollars.map(Usd::from_dollars));
            finished
        };
        (0..times).map(one).fold(None, |_, finished| Some(finished)).unwrap()
    }

    /// Records a run of `kind` on what `decision` chose.
    fn ran(&mut self, kind: &str, decision: &Decision, success: bool, dollars: f64) -> Work {
        self.runs += 1;
        let (unit, session) = (Unit::parse(kind, self.id).unwrap(), self.turn.clone().unwrap_or_default().session);
        let finished = Work::new(self.runs.to_string(), unit, session, decision.clone());
        self.history.record(&finished, success, Some(Usd::from_dollars(dollars)));
        self.attempts = std::mem::take(&mut self.attempts).after(&finished, success);
        finished
    }

    fn succeed(&mut self, times: usize, tier: Tier) -> Work {
        self.finish(times, tier, true, None)
    }

    fn fail(&mut self, times: usize, tier: Tier) -> Work {
        self.finish(times, tier, false, None)
    }

    fn rate(&mut self, finished: &Work, rating: Rating) -> String {
        self.history.rate(finished, None, Some(rating), Timestamp::UNIX_EPOCH)
    }

    fn succeed_and_rate(&mut self, tier: Tier, rating: Rating) -> String {
        let finished = self.succeed(1, tier);
        self.rate(&finished, rating)
    }
}

fn plan(steps: usize, files: usize, description: usize, code_blocks: usize) -> String {
    let files: String = (0..files).map(|n| format!("- `src/f{n}.rs`\n")).collect();
    let (description, steps, code) =
        ("é".repeat(description), "1. Do it\n".repeat(steps), "```\nx\n```\n".repeat(code_blocks));
    format!(
        "# T01: Task\n## Description\n{description}\n## Steps\n{steps}## Expected Output\n{files}## Verification\n{code}"
    )
}

/// Such as `claude-opus-5-6@high`.
fn written(decision: &Decision) -> String {
    decision.model.iter().cloned().chain(decision.effort.map(|effort| effort.to_string())).collect::<Vec<_>>().join("@")
}

#[track_caller]
fn assert_says(decision: &Decision, words: &str) {
    assert!(decision.reasons.iter().any(|reason| reason.contains(words)), "no {words:?} in {:#?}", decision.reasons);
}
