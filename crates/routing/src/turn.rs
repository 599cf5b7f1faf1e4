//! The choice for a turn of an agent's session, or for a sub-agent's run.
//!
//! Nothing checks such work, so only ratings and budget pressure move it from where it starts.

use forge_models::{Tier, Tokens, Usd};
use forge_sf::Tag;

use crate::measured::{Candidate, Steps, candidates};
use crate::model::Chooser;
use crate::votes::{agreed, votes, wish};
use crate::{Basis, Choice, Decision, Inputs, Rating, SessionId, percent};

/// The unit type of one prompt of the user's and the work that follows.
pub const TURN: &str = "turn";
/// How to have turns routed.
pub const TURN_ON: &str = "set `dynamic_routing: {enabled: true, strategy: measured}` in your own or the \
    project's preferences (`forgectl init` writes such a file)";
/// A switch of model must repay its rewrite of the cache within this many turns.
const TURNS_TO_REPAY: f64 = 5.0;
const PLEAS: [&str; 7] =
    ["think hard", "think deeply", "think longer", "think more", "think really hard", "think very hard", "ultrathink"];

#[derive(Clone, Debug, Default)]
pub struct TurnInputs {
    pub session: SessionId,
    /// What the user wrote.
    pub prompt: String,
    /// The user gave the model on the command line, or picked it in the session.
    pub keeps_model: bool,
    /// The same for the effort. It holds the model too, which goes down only after the effort has.
    pub keeps_effort: bool,
    /// `None` if nothing is cached, or the cache is about to be written anyway.
    pub warm: Option<Warm>,
    /// What the turn is already running on. It is placed among the steps, and nothing is chosen.
    pub running_on: Option<Choice>,
}

/// The session's cache.
#[derive(Clone, Debug)]
pub struct Warm {
    /// What wrote it.
    pub choice: Choice,
    pub tokens: Tokens,
    /// What the session's turns have cost on average.
    pub turn_cost: Usd,
    /// The agent changes effort by a message, where the model takes one, and not in a way that rewrites the cache.
    pub outlasts_effort: bool,
}

impl TurnInputs {
    pub(crate) fn decide(&self, inputs: &Inputs<'_>, chooser: &Chooser<'_>, tags: Vec<Tag>) -> Decision {
        let (routed, candidates) = (inputs.preferences.routing.is_measured(), candidates(&chooser.offers()));
        let mut decision = Decision {
            tier: Tier::Standard,
            model: None,
            effort: inputs.session_effort,
            fallbacks: Vec::new(),
            skip: false,
            tags,
            reasons: Vec::new(),
            routed,
            expected: None,
            basis: Basis::default(),
        };
        let Some(own) = candidates.last() else {
            decision.reasons.push("no model is known, so the session's stays. To name it, pass --model".to_owned());
            return decision;
        };
        let steps = Steps::new(&candidates);
        let (top, reasons) = (steps.steps.len() - 1, &mut decision.reasons);
        let at = match &self.running_on {
            Some(choice) => place(inputs, &steps, choice),
            None if routed => self.step(inputs, &steps, &decision.tags, reasons),
            None => {
                reasons.push(format!("turns are booked but not routed. To route them, {TURN_ON}"));
                top
            }
        };
        let chosen = steps.steps[at];
        let ratio = (routed && at != top).then(|| own.cost / chosen.cost);
        if let Some(ratio) = ratio {
            let share = percent(1.0 / ratio);
            reasons.insert(0, format!("by published runs, {} costs about {share} of your own choice", chosen.choice));
        }
        let step = Some(at as i8 - steps.start as i8);
        decision.basis = Basis { own: Some(own.choice.clone()), own_cost_ratio: ratio, step, ..Basis::default() };
        decision.fallbacks = chooser.fallbacks(&chosen.choice);
        decision.tier = inputs.catalog.model(&chosen.choice.model).class.unwrap_or(Tier::Standard);
        Decision { model: Some(chosen.choice.model.clone()), effort: chosen.choice.effort, ..decision }
    }

    fn step(&self, inputs: &Inputs<'_>, steps: &Steps<'_>, tags: &[Tag], reasons: &mut Vec<String>) -> usize {
        let (top, prompt) = (steps.steps.len() - 1, self.prompt.to_lowercase());
        if self.keeps_effort || PLEAS.iter().any(|plea| prompt.contains(plea)) {
            let why = if self.keeps_effort { "you chose the effort" } else { "you asked it to think harder" };
            reasons.push(format!("{why}, so your own choice stands"));
            return top;
        }
        reasons.push(steps.why_start("a turn"));
        let is_open = |step: &&Candidate| !self.keeps_model || step.model == steps.steps[top].model;
        let floor = steps.steps.iter().position(is_open).unwrap_or(top);
        let index = |step: i8| steps.start.saturating_add_signed(step.into()).clamp(floor, top);
        let mut go = |at: &mut usize, to: usize, why: &str| {
            if std::mem::replace(at, to) != to {
                reasons.push(format!("{why}, so it goes to {}", steps.steps[to].choice));
            }
        };

        let (votes, mut at) = (votes(inputs, tags), steps.start);
        go(&mut at, index(agreed(&votes)), "the ratings of two sessions agree");
        let (pressure, spent) = inputs.pressure();
        let pressed = at.saturating_sub(pressure).max(floor);
        go(&mut at, pressed, &spent);
        let own = || votes.iter().filter(|(vote, _)| vote.session.is_same(&self.session));
        let rated = own().fold(at, |at, (vote, rating)| match rating {
            Rating::Over => at.min(index(wish(vote, *rating))),
            _ => at.max(index(wish(vote, *rating))),
        });
        let last = own().next_back().map(|(_, rating)| *rating);
        go(&mut at, rated, &format!("this session's last rating is `{}`", last.unwrap_or(Rating::Ok)));

        if at == floor && last == Some(Rating::Over) {
            let why =
                if floor > 0 { "its model stays as it is, and has no lower effort" } else { "there is no lower step" };
            reasons.push(why.to_owned());
        }
        self.keeping_the_cache(inputs, steps, at, reasons)
    }

    /// The step nearest to `wanted` that the session can go down to without a loss. Going up is the user's wish.
    fn keeping_the_cache(
        &self,
        inputs: &Inputs<'_>,
        steps: &Steps<'_>,
        wanted: usize,
        reasons: &mut Vec<String>,
    ) -> usize {
        let Some(warm) = &self.warm else { return wanted };
        let from = place(inputs, steps, &warm.choice);
        let (now, model) = (steps.steps[from], inputs.catalog.model(&warm.choice.model));
        let is_free =
            |at: &usize| steps.steps[*at].model == now.model && model.effort_keeps_cache && warm.outlasts_effort;
        let free = (wanted..from).find(is_free).unwrap_or(from);
        let repays = |at: &usize| {
            let to = steps.steps[*at];
            let rewrite = inputs.catalog.model(&to.choice.model).price_or_guess().cache_write_long.of(warm.tokens)
                - model.price_or_guess().cache_read.of(warm.tokens);
            let saved = (steps.steps[free].cost - to.cost) / now.cost;
            to.model != now.model && warm.turn_cost.times(TURNS_TO_REPAY * saved) > rewrite
        };
        let at = (wanted..free).find(repays).unwrap_or(free.max(wanted));
        if at != wanted {
            let held = &steps.steps[wanted].choice;
            reasons.push(format!("{held} would rewrite the cache, so it waits for a compaction or a long pause"));
        }
        at
    }
}

/// The step that a choice is, or is nearest to. A model that is not among them counts as the user's own choice.
fn place(inputs: &Inputs<'_>, steps: &Steps<'_>, choice: &Choice) -> usize {
    let name = inputs.catalog.model(&choice.model).name;
    let of_model =
        || (0..steps.steps.len()).filter(|at| inputs.catalog.model(&steps.steps[*at].choice.model).name == name);
    let reaching = of_model().find(|at| choice.effort.is_some() && steps.steps[*at].choice.effort >= choice.effort);
    reaching.or_else(|| of_model().next_back()).unwrap_or(steps.steps.len() - 1)
}
