//! Making a request about half its size, in a form from which the model can carry on.
//!
//! [`compact`] needs no model. To use one, ask it for a [`SummariserCall`], make that call, and compact again with the
//! notes that came back. The caller stores the [`Original`]s before it lets the new request go.

mod job;
mod plan;
mod progress;
mod record;
mod shorten;
mod summariser;
mod summary;

use forge_context::inspect::{Breakdown, Survey};
use forge_context::{Original, Reference, Settings};
use forge_models::{Model, Usd};
use forge_wire::{Request, Splice, quote};
use job::Job;
use plan::{AIM, Plan};
pub use summariser::SummariserCall;

use crate::Error;

/// Who writes the part of the summary that tells what happened.
pub enum Author {
    Extract,
    /// Extract, and also prepare the call that would have this model write it.
    Ask(Box<Model>),
    /// What that call answered.
    Notes(String),
}

#[derive(Clone, Debug, Default)]
pub struct Compaction {
    /// `None` if nothing could be removed.
    pub body: Option<Vec<u8>>,
    pub tokens_before: u64,
    pub tokens_after: u64,
    pub results: usize,
    pub turns: u32,
    pub documents: usize,
    pub summary: Option<String>,
    pub originals: Vec<Original>,
    /// The JSON of the history as it came, which is among the originals.
    pub original: Option<Reference>,
    /// For [`Author::Ask`], if there are replies to summarise.
    pub call: Option<SummariserCall>,
    /// For the caller to fill in: the model whose notes were used, and what asking it cost.
    pub summariser: Option<String>,
    pub cost: Option<Usd>,
    pub warnings: Vec<String>,
}

impl Compaction {
    pub fn reduction(&self) -> f64 {
        (self.tokens_before as f64 - self.tokens_after as f64) / self.tokens_before.max(1) as f64
    }
}

/// The same input always gives the same bytes. The system prompt and the tools are never changed.
pub fn compact(
    request: &Request<'_>,
    model: &Model,
    settings: &Settings,
    author: &Author,
) -> Result<Compaction, Error> {
    if request.hides_history() {
        let advice = "send the whole history, without `previous_response_id` or `conversation`";
        return Err(Error::Invalid(format!("the provider holds this request's history; {advice}")));
    }
    let survey = Survey::counted(request, model);
    let job = Job::new(&survey, settings);
    let plan = plan::plan(&job);
    let mut done = apply(&job, &plan, author)?;
    let body = done.body.as_deref().unwrap_or(request.body().as_bytes());
    let left = Breakdown::new(&Survey::counted(&Request::parse(body, Some(request.format()))?, model), settings);
    (done.tokens_before, done.tokens_after) = (survey.tokens(), left.total());
    done.warnings = warnings(done.reduction(), &left, plan.cuts_unread);
    // The rest of a request is unchanged, and may hold a tool server's token.
    if let Some(history) = request.history().filter(|_| done.body.is_some()) {
        done.original = Some(Reference::of(history.raw()));
        done.originals.push(record::original("history", history.raw()));
    }
    Ok(done)
}

fn apply(job: &Job<'_>, plan: &Plan, author: &Author) -> Result<Compaction, Error> {
    let (survey, request) = (job.survey, job.survey.request);
    let (end, mut splice) = (plan.cut, Splice::new(request));
    let mut done = Compaction { results: plan.results.len(), documents: plan.documents.len(), ..Compaction::default() };
    let kept_from = if end > 0 { survey.parts[end].block.message.unwrap_or(0) } else { 0 };
    if end > 0 {
        let (span, record) = (&survey.parts[..end], record::full(job, end));
        let notes = if let Author::Notes(notes) = author { Some(notes.as_str()) } else { None };
        let text = job.summary(end, &plan.documents, Reference::of(&record), notes);
        let attachments = span.iter().enumerate().filter(|(_, part)| job.is_attachment(part)).map(|(index, part)| {
            plan.documents.get(&index).and_then(|it| it.json.as_deref()).unwrap_or(request.json(part.block).raw())
        });
        splice.summarise(kept_from, &text, &attachments.collect::<Vec<_>>());
        let long_results = span.iter().filter(|part| record::stored_apart(job, part));
        done.originals.extend(long_results.map(|part| record::original_result(survey, part)));
        done.originals.push(record::original("summarised turns", &record));
        (done.summary, done.turns) = (Some(text), survey.parts[end].block.turn - 1);
        if let Author::Ask(model) = author {
            done.call = Some(SummariserCall::new(job, end, model));
        }
    }
    for (&index, short) in &plan.results {
        splice.set_result_text(survey.parts[index].block, &short.text);
        done.originals.push(record::original_result(survey, &survey.parts[index]));
    }
    for (&index, short) in plan.documents.range(end..) {
        let block = survey.parts[index].block;
        if let Some(json) = &short.json {
            splice.replace(block.span.clone(), json);
        } else if let Some(text) = request.payload(block) {
            splice.replace(text.span(), quote(&short.text));
        }
    }
    done.originals.extend(plan.documents.values().flat_map(|short| short.originals.clone()));
    if survey.model.binds_thinking && !splice.is_empty() {
        splice.remove_thinking(kept_from..request.messages().len());
    }
    done.body = splice.finish()?;
    Ok(done)
}

fn warnings(reduction: f64, left: &Breakdown, cuts_unread: bool) -> Vec<String> {
    let [removed, least, most] = [reduction, AIM.0, AIM.1].map(|share| format!("{:.0}%", share * 100.0));
    let beyond = format!(
        "{removed} was removed, beyond the aim of {most}, because a reply goes whole, with its results; check that the \
         summary holds what the work needs"
    );
    let short = format!(
        "{removed} was removed, short of the aim of {least}: the system prompt, the tools, the user's words and the \
         latest replies are kept; `forgectl inspect` shows what each takes"
    );
    let over = format!("the request still exceeds the window of {} tokens; partition the work", left.window);
    let unread = "results that the model has not read yet were shortened; it may need to recall them".to_owned();
    let all =
        [(reduction > AIM.1, beyond), (reduction < AIM.0, short), (left.fullness() > 1.0, over), (cuts_unread, unread)];
    all.into_iter().filter_map(|(applies, warning)| applies.then_some(warning)).collect()
}
