//! One agent's calls through the policy, with all that the gateway would have done between them.

use std::time::Duration;

use forge_context::{
    Habits, Levers, Mask, Matching, Pause, Plan, Reported, SUMMARY_TOKENS, State, UNNOTICED_REREADS,
    compaction_threshold, decide, settle,
};
use forge_models::{Model, Tokens, Usage, Usd};

use super::{
    bill::{self, Recorded},
    history::{History, Step},
    spend::Resent,
};
use crate::transcript::{Call, Item, Tree};

type Context<'a> = forge_context::Call<'a>;

/// What one recorded call would have been through Forge.
#[derive(Default)]
pub(super) struct Outcome {
    pub usage: Usage,
    /// The call for a summary before it, and the one to fetch lost results after it.
    pub summary: Option<Usage>,
    pub refetch: Option<Usage>,
    /// What the calls with which the agent finds its way back after that summary cost.
    pub rereading: Usd,
    /// The policy's own estimate.
    pub by: Levers,
    pub hides: bool,
    pub resent: Resent,
}

#[derive(Default)]
pub(super) struct Line {
    pub history: History,
    /// Forge or the agent had hidden this history's old results already, so nothing more is offered for it.
    pub already_shortened: bool,
    /// With the model that its keep-alives go to.
    pause: Option<(Pause, Model)>,
    shared: Tokens,
    /// What masking has been credited with in this history.
    masking: Usd,
}

impl Line {
    /// Sends the keep-alives that fall due before the next call, if there is one. Gives their number and their loss.
    pub fn wait(&mut self, until: Option<Duration>, habits: &mut Habits) -> (u64, Usd) {
        let (Some((pause, model)), mut sent) = (&mut self.pause, (0, Usd::ZERO)) else { return (0, Usd::ZERO) };
        while let Some(due) = pause.poll_timeout().filter(|due| until.is_none_or(|until| *due < until)) {
            sent = (sent.0 + 1, sent.1 + pause.kept_alive(due, model, &pause.usage()).by.keep_alive);
        }
        if until.is_none() {
            habits.learn(&pause.abandoned(pause.deadline()));
        }
        sent
    }

    /// Takes the next call in, before it is played.
    pub fn advance(&mut self, tree: &Tree, call: &Call, usage: &Usage, ratio: f64, context: &Context<'_>) -> Step {
        let step = self.history.advance(tree, call, usage, ratio, context.settings.observation_mask_turns);
        self.history.mark(usage, context.model);
        if step == Step::Starts {
            (self.already_shortened, self.masking) = (false, Usd::ZERO);
        }
        self.already_shortened |= step == Step::Shrinks;
        step
    }

    /// Splits a call's `saved` as the policy does. Where the two differ the recording knows better, and the difference
    /// goes to the lever that weighs most in this call.
    pub fn split(&mut self, saved: Usd, outcome: &Outcome) -> Levers {
        if self.already_shortened {
            // The batches that were played up to here had been made already, at about the same time.
            return Levers { masking: -std::mem::take(&mut self.masking), ..Levers::default() };
        }
        let saved = saved - outcome.rereading;
        let mut by = if saved == Usd::ZERO { Levers::default() } else { outcome.by };
        let difference = saved - by.total();
        *match outcome.hides {
            _ if self.history.is_summarised() => &mut by.compaction,
            true => &mut by.masking,
            false => &mut by.cache,
        } += difference;
        self.masking += by.masking;
        by
    }

    pub fn play(
        &mut self,
        (tree, call, step): (&Tree, &Call, Step),
        usage: Usage,
        context: &Context<'_>,
        habits: &mut Habits,
    ) -> Outcome {
        let (pause, model) = (self.pause.take().map(|(pause, _)| pause), context.model);
        let (recorded, resent) = self.compare(usage, pause.as_ref().filter(|_| step == Step::Extends), context);
        let mut outcome = Outcome { usage, resent, ..Outcome::default() };
        if self.already_shortened {
            self.history.remember(call, context.now, usage, Vec::new(), State::default());
            return outcome;
        }
        let mut send = |history: &History,
                        prior: Option<&State>,
                        context: &Context<'_>,
                        calls_tool,
                        bill: &dyn Fn(&Plan) -> Usage| {
            let mut plan = decide(&history.stage.conversation, prior, context);
            let reported = Reported { usage: bill(&plan), calls_tool, ..Reported::default() };
            let settled = settle(&mut plan.state, &plan.forecast, model, &reported);
            plan.gap.into_iter().for_each(|gap| habits.record(gap));
            habits.learn(&settled.lesson);
            outcome.by += settled.by;
            (plan, reported.usage)
        };
        let history = &mut self.history;
        let (prior, before) = history.last().map(|last| (last.state.clone(), last.masks.clone())).unzip();
        let after_last = |history: &History, plan: &Plan| {
            let was = before.iter().flatten().chain(std::iter::repeat(&Mask::Whole));
            let edited = plan.masks.iter().zip(was).position(|(now, was)| now != was);
            let edited = edited.map(|number| history.stage.conversation.results()[number].block);
            bill::with_forge(&history.stage, plan, edited, &recorded, model)
        };
        let calls_tool = tree.items(call.reply).iter().any(|item| matches!(item, Item::ToolCall { .. }));
        let resuming = Context { pause: pause.as_ref(), ..*context };
        let compacts = step == Step::Extends && pause.as_ref().is_some_and(|pause| compacts(pause, call, context));

        let (summary, summarised);
        let (mut plan, usage) = if compacts {
            history.stage.ask_for_summary();
            history.mark(&recorded.usage, model);
            let bill = |plan: &Plan| match after_last(history, plan) {
                sent if context.summarises_apart => {
                    Usage { input: sent.prompt(), output: SUMMARY_TOKENS, ..Usage::default() }
                }
                sent => Usage { output: SUMMARY_TOKENS, ..sent },
            };
            let asking = Context { compaction: true, extra: true, ..resuming };
            summarised = send(history, prior.as_ref(), &asking, false, &bill);
            summary = Some(summarised.1);
            history.summarise();
            history.mark(&recorded.usage, model);
            let (head, recorded) = (Some(history.stage.conversation.head()), &recorded);
            let bill = |plan: &Plan| bill::with_forge(&history.stage, plan, head, recorded, model);
            send(history, None, &Context { inherited: Some(&summarised.0.state), ..*context }, calls_tool, &bill)
        } else {
            summary = None;
            send(history, prior.as_ref(), &resuming, calls_tool, &|plan| after_last(history, plan))
        };

        let (lost, mut refetch) =
            (history.sources.lost(&history.stage.conversation, &plan, tree.items(call.reply)), None);
        let first;
        if !lost.is_empty() {
            history.stage.fetch_again(&lost);
            history.mark(&recorded.usage, model);
            first = plan.state;
            let again = send(history, Some(&first), context, calls_tool, &|plan| bill::extra_call(plan, &usage));
            (plan, refetch) = (again.0, Some(again.1));
        }
        let hides = plan.masks.iter().any(|mask| mask.hides());
        self.pause = Some((Pause::after(&plan.state, context), model.clone()));
        history.remember(call, context.now, recorded.usage, plan.masks, plan.state);
        let reread = summary.and(model.price).map(|price| price.cache_read.of(usage.prompt().times(UNNOTICED_REREADS)));
        let rereading = reread.unwrap_or_default();
        Outcome { usage, rereading, summary, refetch, hides, ..outcome }
    }

    /// Sets a recorded call beside the one that it extends.
    fn compare(&mut self, usage: Usage, pause: Option<&Pause>, context: &Context<'_>) -> (Recorded, Resent) {
        let (last, conversation) = (self.history.last(), &self.history.stage.conversation);
        let gap = last.map_or(Duration::ZERO, |last| context.now.saturating_sub(last.at));
        let lifetime = Matching::of(conversation, context.model).lifetime(&conversation.breakpoints);
        let (after_pause, head) = (gap > lifetime, conversation.entries()[conversation.head() - 1].facts.tokens);
        if last.is_none() || after_pause {
            self.shared = usage.cache_read.min(head);
        }
        let was_cached = |pause: &&Pause| last.is_some_and(|last| pause.is_warm(last.at));
        let lapsed = !after_pause
            && pause
                .filter(was_cached)
                .is_some_and(|pause| !pause.is_warm(context.now.saturating_sub(Duration::from_secs(1))));
        let blocks = self.history.recorded.tokens();
        let tokens = last.map_or(Tokens::ZERO, |last| last.recorded.prompt());
        (Recorded { usage, blocks, gap, after_pause, lapsed, shared: self.shared }, Resent { tokens, after_pause })
    }
}

/// Claude Code asks before each call. The other agents are given a threshold when they start.
fn compacts(pause: &Pause, call: &Call, context: &Context<'_>) -> bool {
    match call.thread.agent.as_str() {
        _ if !context.times_compaction => false,
        "claude-code" => pause.weigh_compaction(context).by_price,
        _ => pause.state().size() >= compaction_threshold(context),
    }
}
