//! The choice for a turn of an agent's session, or for a sub-agent's run.
//!
//! Nothing checks such work, so only ratings and budget pressure move it from where it starts. A session's model never
//! changes: its summaries and its resumes would run on the other one, with a cold cache.

use forge_sf::Tag;

use crate::measured::{Candidate, Steps, cost_ratios};
use crate::model::Chooser;
use crate::votes::{agreed, votes, wish};
use crate::{Basis, Choice, Decision, Inputs, Rating, SessionId};

/// The unit type of one prompt of the user's and the work that follows.
pub const TURN: &str = "turn";
/// How to turn routing on.
pub const TURN_ON: &str = "set `dynamic_routing: {enabled: true, strategy: measured}` in your own or the \
    project's preferences (`forgectl init` writes such a file)";
const PLEAS: [&str; 7] =
    ["think hard", "think deeply", "think longer", "think more", "think really hard", "think very hard", "ultrathink"];

#[derive(Clone, Debug, Default)]
pub struct TurnInputs {
    pub session: SessionId,
    /// What the user wrote.
    pub prompt: String,
    /// A sub-agent must keep its model too.
    pub keeps_model: bool,
    /// The user gave the effort on the command line, or picked it in the session.
    pub keeps_effort: bool,
    /// `None` before the session's first turn.
    pub last: Option<Last>,
    /// What the turn is already running on. It is placed among the steps, and nothing is chosen.
    pub running_on: Option<Choice>,
}

/// What the session's history was written on.
#[derive(Clone, Debug)]
pub struct Last {
    pub choice: Choice,
    /// The history is sent again: no compaction has just replaced it.
    pub is_kept: bool,
    /// The provider still has it in its cache.
    pub is_warm: bool,
    /// The agent changes effort by a message, where the model takes one, and leaves the rest as it was.
    pub appends_effort: bool,
}

impl TurnInputs {
    pub(crate) fn decide(&self, inputs: &Inputs<'_>, chooser: &Chooser<'_>, tags: Vec<Tag>) -> Decision {
        let (routed, candidates) = (inputs.preferences.routing.is_measured(), chooser.candidates());
        let Some(own) = candidates.last() else {
            let reasons = vec!["no model is known, so the session's stays. To name it, pass --model".to_owned()];
            return Decision { effort: inputs.session_effort, tags, reasons, routed, ..Decision::default() };
        };
        let (steps, mut reasons, mut change) = (Steps::new(&candidates), Vec::new(), None);
        let top = steps.steps.len() - 1;
        let at = match &self.running_on {
            Some(choice) => place(inputs, &steps, choice).unwrap_or(top),
            None if routed => {
                let from = self.last.as_ref().and_then(|last| place(inputs, &steps, &last.choice));
                let from = from.filter(|from| steps.steps[*from].model == own.model);
                let (wanted, why) = self.step(inputs, &steps, &tags, &mut reasons);
                let loss = from.filter(|from| *from != wanted).and_then(|_| self.loss(inputs, Some(wanted) < from));
                reasons.extend(loss.map(|loss| format!("{} would {loss}", steps.steps[wanted].choice)));
                let at = loss.and(from).unwrap_or(wanted);
                let (was, now) = (&steps.steps[from.unwrap_or(top)].choice, &steps.steps[at].choice);
                let was = (now != was && !self.keeps_effort).then(|| was.beside(now));
                change = was.map(|was| format!("{now}, in place of {was}: {why}"));
                at
            }
            None => {
                reasons.push(format!("turns are booked but not routed. To route them, {TURN_ON}"));
                top
            }
        };
        let chosen @ Candidate { choice, .. } = steps.steps[at];
        let (own_cost_ratio, effort_cost_ratio) =
            (routed && at != top).then(|| cost_ratios(own, chosen, own.cost / chosen.cost)).unzip();
        let (own, step) = (Some(own.choice.clone()), Some(at as i8 - steps.start as i8));
        let basis = Basis { own, own_cost_ratio, effort_cost_ratio, step, ..Basis::default() };
        let tier = inputs.catalog.model(&choice.model).class.unwrap_or_default();
        Decision {
            tier,
            tags,
            routed,
            change,
            basis,
            ..Decision::of(choice.clone(), chooser.fallbacks(choice), reasons)
        }
    }

    /// The step that is wanted, and the reason that settled it.
    fn step(&self, inputs: &Inputs<'_>, steps: &Steps<'_>, tags: &[Tag], reasons: &mut Vec<String>) -> (usize, String) {
        let (top, prompt) = (steps.steps.len() - 1, self.prompt.to_lowercase());
        let keeps_model = self.keeps_model || inputs.unit.kind.as_str() == TURN;
        let is_open = |step: &&Candidate| !keeps_model || step.model == steps.steps[top].model;
        let floor = steps.steps.iter().position(is_open).unwrap_or(top);
        let votes = votes(inputs, tags);
        let own = || votes.iter().filter(|(vote, _)| vote.session.is_same(&self.session));
        let last = own().next_back().map(|(_, rating)| *rating);

        let (mut at, mut why) = (steps.start, steps.why_start(&format!("a {}", inputs.unit.kind)));
        if self.keeps_effort || PLEAS.iter().any(|plea| prompt.contains(plea)) {
            let wish = if self.keeps_effort { "you chose the effort" } else { "you asked it to think harder" };
            (at, why) = (top, format!("{wish}, so your own choice stands"));
            reasons.push(why.clone());
        } else {
            reasons.push(why.clone());
            let index = |step: i8| steps.start.saturating_add_signed(step.into()).clamp(floor, top);
            let mut go = |at: &mut usize, to: usize, cause: String| {
                if std::mem::replace(at, to) != to {
                    reasons.push(format!("{cause}, so it goes to {}", steps.steps[to].choice));
                    why = cause;
                }
            };
            go(&mut at, index(agreed(&votes)), "the ratings of two sessions agree".to_owned());
            let (pressure, spent) = inputs.pressure();
            let pressed = at.saturating_sub(pressure).max(floor);
            go(&mut at, pressed, spent);
            let rated = own().fold(at, |at, (vote, rating)| match rating {
                Rating::Over => at.min(index(wish(vote, *rating))),
                _ => at.max(index(wish(vote, *rating))),
            });
            let rating = format!("this session's last rating is `{}`", last.unwrap_or(Rating::Ok));
            go(&mut at, rated, rating.clone());
            if last.is_some() && at == steps.start && reasons.len() == 1 {
                why = rating;
            }
        }
        if at == floor && last == Some(Rating::Over) {
            reasons.push(match floor.checked_sub(1) {
                Some(below) => format!(
                    "it has no lower effort, and its model stays. To spend less, start a session on {}",
                    steps.steps[below].choice.model
                ),
                None => "there is no lower step".to_owned(),
            });
        }
        (at, why)
    }

    /// What the session would lose by changing its effort now. A rewrite of the cache is worth a wish for more effort.
    /// Nothing is worth the model's reasoning but the user's own pick, which Forge does not make.
    fn loss(&self, inputs: &Inputs<'_>, is_lower: bool) -> Option<&'static str> {
        let last = self.last.as_ref().filter(|last| last.is_kept && !self.keeps_effort)?;
        let model = inputs.catalog.model(&last.choice.model);
        match model.drops_reasoning {
            _ if model.effort_keeps_cache && last.appends_effort => None,
            true => Some("drop the model's reasoning, so it waits for a compaction"),
            false if last.is_warm && is_lower => {
                Some("rewrite the cache, so it waits for a compaction or a long pause")
            }
            false => None,
        }
    }
}

/// The step that a choice is, or is nearest to, if its model is among them.
fn place(inputs: &Inputs<'_>, steps: &Steps<'_>, choice: &Choice) -> Option<usize> {
    let name = inputs.catalog.model(&choice.model).name;
    let of_model =
        || (0..steps.steps.len()).filter(|at| inputs.catalog.model(&steps.steps[*at].choice.model).name == name);
    let reaching = of_model().find(|at| choice.effort.is_some() && steps.steps[*at].choice.effort >= choice.effort);
    reaching.or_else(|| of_model().next_back())
}
