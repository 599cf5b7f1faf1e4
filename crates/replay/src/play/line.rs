//! One agent's calls through the policy and its [`Life`], with all that Forge would have done between them.

use std::time::Duration;

use forge_context::inspect::{Earlier, Miss, classify};
use forge_context::{
    Abilities, Actions, Answer, Baseline, CallContext, Event, Habits, Levers, Life, Mask, Matching, Plan, Purpose,
    Reported, Settings, State, Steering, Terms, cached, decide, settle,
};
use forge_models::{Model, Price, Tokens, Usage, Usd};

use super::{
    Played,
    bill::{self, Known},
    history::{History, Step},
};
use crate::transcript::{Item, Recorded, Tree};

/// The most that the notes after a compaction take.
const NOTES: Tokens = Tokens(3_300);

#[derive(Default)]
pub(super) struct Line {
    pub history: History,
    /// Forge or the agent had shortened this history already, so nothing more is offered for it.
    pub already_shortened: bool,
    /// As it was recorded, which is all that habits are learned from; by the agent's defaults; and with Forge.
    recorded: Life,
    baseline: Baseline,
    life: Life,
    /// The last call's terms, and what its life asked for.
    last: Option<(Model, Abilities)>,
    wake_at: Option<Duration>,
    /// A summary was written in the pause.
    is_summarised: bool,
    /// What masking has been credited with in this history.
    masking: Usd,
}

impl Line {
    fn tell(&mut self, event: Event<'_>, context: &CallContext<'_>, habits: &Habits) -> Actions {
        let actions = self.life.handle(event, context, &mut habits.clone());
        self.wake_at = actions.wake_at;
        actions
    }

    /// Does what falls due before the next call, if there is one, and charges it to the `last`.
    pub fn wait(&mut self, last: &mut Played, until: Option<Duration>, settings: &Settings, habits: &Habits) {
        let Some((model, abilities)) = self.last.take() else { return };
        let mut loss = Levers::default();
        while let Some(due) = self.wake_at.filter(|due| until.is_none_or(|until| *due < until)) {
            let context = &CallContext { abilities, ..CallContext::new(settings, &model, due) };
            let Actions { keep_warm, compact, .. } = self.tell(Event::Woken, context, habits);
            if keep_warm {
                last.totals.keep_alives += 1;
                loss += self.tell(Event::KeptWarm(Some(self.life.usage())), context, habits).saved;
            } else if compact {
                loss.compaction -= self.summarise(Tokens::ZERO, context, habits);
            }
        }
        last.totals.saved_by += last.totals.cost().map(|_| loss).unwrap_or_default();
    }

    /// Returns the cost of the summary of a history that has `grown` since the last call.
    fn summarise(&mut self, grown: Tokens, context: &CallContext<'_>, habits: &Habits) -> Usd {
        let (last, output) = (self.life.usage().cache_read, habits.compaction(context.abilities.agent).summary);
        let usage = match self.life.is_warm(context.now) {
            _ if context.abilities.summarises_apart => Usage { input: last + grown, ..Usage::default() },
            true => cached(last, grown, self.history.ttl),
            false => cached(Tokens::ZERO, last + grown, self.history.ttl),
        };
        let answer = Answer { purpose: Purpose::Summary, usage: Usage { output, ..usage }, ..Answer::default() };
        self.tell(Event::Answered(answer), context, habits);
        self.is_summarised = true;
        context.model.price.map_or(Usd::ZERO, |price| price.cost(&answer.usage))
    }

    /// Takes the next call in, before it is played.
    pub fn advance(&mut self, tree: &Tree, call: &Recorded, ratio: f64, context: &CallContext<'_>) -> Step {
        let step = self.history.advance(tree, call, ratio, context.settings.observation_mask_turns);
        self.history.mark(&call.usage, context.model);
        if step == Step::Starts {
            (self.already_shortened, self.masking, self.baseline) = Default::default();
        }
        self.already_shortened |= step == Step::Shrinks;
        step
    }

    /// Fills in what the call would have been through Forge, at the `price` that it was sent at, and gives its own miss.
    pub fn play(
        &mut self,
        (tree, step): (&Tree, Step),
        played: &mut Played,
        price: Option<Price>,
        mut context: CallContext<'_>,
        habits: &mut Habits,
    ) -> Option<Miss> {
        let Played { call, totals, .. } = played;
        let (usage, calls_tool, model) = (call.usage, call.calls_tool, context.model);
        let Abilities { agent, subagent, .. } = context.abilities;
        let as_recorded = CallContext { abilities: Abilities { agent, subagent, ..Abilities::default() }, ..context };
        let answer = Event::Answered(Answer { usage, calls_tool, ..Answer::default() });
        for event in (step == Step::Starts).then_some(Event::Compacted).into_iter().chain([answer]) {
            self.recorded.handle(event, &as_recorded, habits);
        }
        let (known, miss) = self.compare(usage, &context);
        if self.already_shortened {
            // The batches that were played up to here had been made already, at about the same time.
            totals.saved_by.masking = price.map_or(Usd::ZERO, |_| -std::mem::take(&mut self.masking));
            self.history.remember(call, context.now, Vec::new(), State::default());
            return miss;
        }
        // What the agent's own compactions would have added to the recorded cost, less Forge's summary and the reading again.
        let mut compacting = Usd::ZERO;
        if step == Step::Extends && !self.is_summarised && self.compacts(tree, call, &mut context, habits) {
            let resent = self.history.last().map_or(Tokens::ZERO, |last| last.recorded.prompt());
            compacting -= self.summarise(usage.prompt() - resent, &context, habits);
        }
        let (sizes, compacted) =
            (habits.compaction(agent), std::mem::take(&mut self.is_summarised) && step == Step::Extends);
        let before = self.history.last().filter(|_| !compacted).map(|last| (last.state.clone(), last.masks.clone()));
        if compacted {
            self.history.summarise(sizes.afresh + NOTES + sizes.reread);
            self.history.mark(&usage, model);
        }

        let first = |history: &History, plan: &Plan| {
            let conversation = &history.stage.conversation;
            let was = before.iter().flat_map(|(_, masks)| masks).chain(std::iter::repeat(&Mask::Whole));
            let edited = plan.masks.iter().zip(was).position(|(now, was)| now != was);
            let edited = edited.map(|number| conversation.results()[number].block);
            bill::with_forge(&history.stage, plan, compacted.then_some(conversation.head()).or(edited), &known, model)
        };
        let prior = before.as_ref().map(|(state, _)| state);
        let (mut plan, sent, mut by) = self.send(prior, (&context, habits), calls_tool, &first);
        let lost = self.history.sources.lost(&self.history.stage.conversation, &plan, tree.items(call.reply));
        if !lost.is_empty() {
            self.history.stage.fetch_again(&lost);
            self.history.mark(&usage, model);
            let bill = |_: &History, plan: &Plan| bill::extra_call(plan, &sent);
            let again = self.send(Some(&plan.state), (&context, habits), calls_tool, &bill);
            (plan, played.refetch, by) = (again.0, price.map_or(Usd::ZERO, |price| price.cost(&again.1)), by + again.2);
        }
        if let Some(price) = model.price {
            let preamble = self.history.recorded.entries()[1].facts.tokens.as_f64();
            let terms = Terms { call: &context, habits, price, preamble, ttl: self.history.ttl };
            let by_default = self.baseline.follow(usage, Tokens::ZERO, &terms) - price.cost(&usage);
            compacting += if self.history.is_summarised() { by_default } else { Usd::ZERO };
            compacting -= price.cache_read.of(sent.prompt().times(if compacted { sizes.reread_calls } else { 0.0 }));
        }
        if let Some(price) = price {
            let saved = price.cost(&usage) - price.cost(&sent) - played.refetch + compacting;
            totals.saved_by = self.split(saved, by, &plan);
        }
        (totals.compactions, totals.refetches) = (compacted.into(), (!lost.is_empty()).into());
        (played.forge_prompt, self.last) = (sent.prompt(), Some((model.clone(), context.abilities)));
        self.history.remember(call, context.now, plan.masks, plan.state);
        miss
    }

    /// Splits what a call `saved` as the policy's estimate does. Where the two differ the recording knows better, and
    /// the difference goes to the lever that weighs most in this call.
    fn split(&mut self, saved: Usd, estimate: Levers, plan: &Plan) -> Levers {
        let mut by = if saved == Usd::ZERO { Levers::default() } else { estimate };
        let difference = saved - by.total();
        *match plan.masks.iter().any(|mask| mask.hides()) {
            _ if self.history.is_summarised() => &mut by.compaction,
            true => &mut by.masking,
            false => &mut by.cache,
        } += difference;
        self.masking += by.masking;
        by
    }

    /// Whether the agent compacts before this call: because it asks and is told to, or by the sizes that it was given.
    fn compacts(&mut self, tree: &Tree, call: &Recorded, context: &mut CallContext<'_>, habits: &Habits) -> bool {
        match context.abilities.steering {
            Steering::Own => false,
            Steering::Asks | Steering::Obeys => self.tell(Event::Asked { tokens: None }, context, habits).compact,
            Steering::Threshold(_) => {
                let sizes = Life::default().thresholds(context, habits);
                let in_turn = tree.items(call.request).iter().any(Item::is_result);
                let size = if in_turn || call.thread.agent != "codex" { sizes.at_work } else { sizes.at_rest };
                context.abilities.steering = Steering::Threshold(size);
                self.life.usage().cache_read >= size
            }
        }
    }

    /// Sends the history as it stands. Returns the plan, what `bill` makes of it, and what its edits saved.
    fn send(
        &mut self,
        prior: Option<&State>,
        (context, habits): (&CallContext<'_>, &Habits),
        calls_tool: bool,
        bill: &dyn Fn(&History, &Plan) -> Usage,
    ) -> (Plan, Usage, Levers) {
        let context = &CallContext { course: self.life.course(context, habits), ..*context };
        let mut plan = decide(&self.history.stage.conversation, prior, context);
        let usage = bill(&self.history, &plan);
        let settled =
            settle(&mut plan.state, &plan.forecast, context.model, &Reported { usage, ..Reported::default() });
        let answer = Answer { usage, calls_tool, settled: Some(&settled), ..Answer::default() };
        self.tell(Event::Answered(answer), context, habits);
        (plan, usage, settled.by)
    }

    /// Sets a recorded call beside the one that it extends.
    fn compare(&self, usage: Usage, context: &CallContext<'_>) -> (Known, Option<Miss>) {
        let (last, conversation) = (self.history.last(), &self.history.stage.conversation);
        let gap = last.map_or(Duration::ZERO, |last| context.now.saturating_sub(last.at));
        let lifetime = Matching::of(conversation, context.model).lifetime(&conversation.breakpoints);
        let miss = last.and_then(|last| {
            let earlier = Earlier { model: context.model, usage: last.recorded, gap, lifetime: Some(lifetime) };
            classify(&earlier, context.model, &usage, || Some(Vec::new()))
        });
        (Known { usage, blocks: self.history.recorded.tokens(), gap, after_pause: gap > lifetime }, miss)
    }
}
