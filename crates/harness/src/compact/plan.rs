//! Choosing the least that reaches the goal: tool outputs first, then old replies, then documents.

use std::collections::BTreeMap;
use std::ops::Range;

use forge_context::inspect::{Breakdown, DEBUGGING_TURNS, Part, Pressure};
use forge_context::text::Reference;
use forge_wire::Kind;

use super::job::{Job, Size};
use super::shorten::{self, Shortened};

/// Compaction aims to remove between these shares of a request.
pub(super) const AIM: (f64, f64) = (0.5, 0.7);
/// It stops here: far enough into that range to hold under another tokenizer, and no further.
const STOP: f64 = 0.59;
/// Recent replies are not given up to get from here to [`STOP`].
const ENOUGH: f64 = 0.57;
/// For the error in our own estimate of a plan.
const MARGIN: f64 = 0.01;
/// The model has not read the last reply's results. They are cut last, and only past this size or to fit the window.
const UNREAD_TOKENS: u64 = 10_000;
/// How many times the range in which a document's share lies is halved.
const HALVINGS: usize = 6;

/// By the index of the part.
pub(super) type Edits = BTreeMap<usize, Shortened>;

#[derive(Default)]
pub(super) struct Plan {
    /// The summary stands for the parts before this index. At 0 there is none.
    pub cut: usize,
    pub results: Edits,
    pub documents: Edits,
    /// It shortens a result of the last reply.
    pub cuts_unread: bool,
    saved: Size,
}

pub(super) fn plan(job: &Job<'_>) -> Plan {
    let planner = Planner { job, cuts: job.cuts(), results: edits(job, |part| shorten::result(job, part, 0)) };
    let usual = job.settings.observation_mask_turns;
    let least = |plan: &Plan| job.shares(plan.saved).0;
    let mut gentlest = planner.sparing(usual);
    if job.shares(gentlest.saved).1 < ENOUGH {
        gentlest = planner.sparing(usual.min(DEBUGGING_TURNS));
    }
    if least(&gentlest) >= AIM.0 + MARGIN {
        return gentlest;
    }
    let due = Breakdown::new(job.survey, job.settings).pressure() == Pressure::Due;
    let mut hardest = planner.sparing(1);
    let newest = job.survey.recent(1);
    let unread: u64 = newest.iter().filter(|part| part.block.kind == Kind::ToolResult).map(|part| part.tokens).sum();
    if least(&hardest) < AIM.0 + MARGIN && (due || unread > UNREAD_TOKENS) {
        let before = hardest.results.len();
        planner.shorten(&mut hardest, job.survey.parts.len() - newest.len()..job.survey.parts.len());
        hardest.cuts_unread = hardest.results.len() > before;
    }
    // Out of reach, the aim does not justify giving up the last few replies.
    if due || least(&hardest) >= AIM.0 { hardest } else { gentlest }
}

fn edits<'a>(job: &Job<'a>, shorten: impl Fn(&Part<'a>) -> Option<Shortened>) -> Edits {
    job.survey.parts.iter().enumerate().filter_map(|(index, part)| Some((index, shorten(part)?))).collect()
}

struct Planner<'a> {
    job: &'a Job<'a>,
    cuts: Vec<usize>,
    /// The shortest form of each result that has one.
    results: Edits,
}

impl Planner<'_> {
    /// The plan that leaves the calls and results of the last `recent` replies as they are.
    fn sparing(&self, recent: u32) -> Plan {
        let old = self.job.survey.parts.len() - self.job.survey.recent(recent).len();
        let at_most = |cut| self.summarising(cut).plus(self.results.range(cut..old).map(|(_, short)| short.saved));
        let uncut = at_most(0);
        let cuts = &self.cuts[..self.cuts.partition_point(|cut| *cut <= old && !self.reaches(uncut))];
        let first = cuts.get(cuts.partition_point(|cut| !self.reaches(at_most(*cut)))).or(cuts.last());
        let cut = first.copied().filter(|cut| at_most(*cut).tokens > uncut.tokens).unwrap_or(0);
        let mut plan = Plan { cut, saved: self.summarising(cut), ..Plan::default() };
        self.shorten(&mut plan, cut..old);
        if !self.reaches(plan.saved) {
            plan.documents = self.documents(plan.saved);
            plan.saved = plan.saved.plus(plan.documents.values().map(|short| short.saved));
        }
        plan
    }

    /// Shortens the results among `parts`, oldest first, until the goal is reached.
    fn shorten(&self, plan: &mut Plan, parts: Range<usize>) {
        for (&index, short) in self.results.range(parts) {
            if self.reaches(plan.saved) {
                break;
            }
            let short = self.just_enough(plan.saved, index, short);
            plan.saved = plan.saved + short.saved;
            plan.results.insert(index, short);
        }
    }

    fn reaches(&self, saved: Size) -> bool {
        self.job.shares(saved).1 >= STOP
    }

    /// What a summary of the parts before `cut` saves, with the thinking that the provider would no longer accept.
    fn summarising(&self, cut: usize) -> Size {
        let (job, request, (span, rest)) = (self.job, self.job.survey.request, self.job.survey.parts.split_at(cut));
        let unsigned = rest.iter().filter(|part| job.survey.model.binds_thinking && part.block.kind == Kind::Thinking);
        // Some parts outlive the reply that holds them: in their own place, or attached to the summary.
        let stays =
            |part: &Part| part.block.message.is_none_or(|index| request.stands_alone(&request.messages()[index]));
        let gone = span.iter().filter(|part| !stays(part) && !job.is_attachment(part)).chain(unsigned);
        let summary = (cut > 0).then(|| job.size(&job.summary(cut, &Edits::new(), Reference::of(""), None)));
        Size::default().plus(gone.map(Size::of)) - summary.unwrap_or_default()
    }

    /// The result that crosses the goal keeps whatever the goal does not need.
    fn just_enough(&self, saved: Size, index: usize, shortest: &Shortened) -> Shortened {
        let excess = self.job.shares(saved + shortest.saved).1 - STOP;
        let spare = excess / self.job.shares(shortest.saved).1 * shortest.saved.bytes as f64;
        let tries = [0.95, 0.8, 0.5].into_iter().filter(|_| excess > 0.0).map(|share| (spare * share) as usize);
        let mut roomier = tries.filter_map(|spare| shorten::result(self.job, &self.job.survey.parts[index], spare));
        roomier.find(|short| self.reaches(saved + short.saved)).unwrap_or_else(|| shortest.clone())
    }

    /// Every document keeps the same share, the largest that reaches the goal.
    fn documents(&self, saved: Size) -> Edits {
        let (job, task) = (self.job, shorten::task(self.job));
        let keeping = |share| edits(job, |part| shorten::document(job, part, &task, share));
        let (mut best, mut low, mut high) = (keeping(0.0), 0.0, 1.0);
        for _ in 0..if best.is_empty() { 0 } else { HALVINGS } {
            let share = f64::midpoint(low, high);
            let edits = keeping(share);
            if self.reaches(saved.plus(edits.values().map(|short| short.saved))) {
                (best, low) = (edits, share);
            } else {
                high = share;
            }
        }
        best
    }
}
