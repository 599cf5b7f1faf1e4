//! `inspect`: what fills a request and what broke its cache, for one that is given or the live conversation.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use forge_context::Analyzer;
use forge_context::inspect::{self, Advice, Breakdown, Cause, Decline, Diagnosis, Observed, Signals, Survey};
use forge_models::{Model, Tokens};
use forge_sf::UnitType;
use forge_wire::{Format, Request};
use jiff::Timestamp;

use crate::calls::Call;
use crate::conversations::{self, Reader, Week};
use crate::error::Error;
use crate::projects::Project;

/// A live conversation is diagnosed over this many of the latest calls.
const LIVE_CALLS: usize = 32;

/// A diagnosis, with the time of its later call if that was live.
pub type Compared = (Diagnosis, Option<Timestamp>);

pub enum Subject {
    Given {
        request: Vec<u8>,
        previous: Option<Vec<u8>>,
        pause: Option<Duration>,
    },
    /// The latest calls with their requests, the oldest first.
    Live(Vec<(Arc<Call>, Bytes)>),
}

pub struct Inspection {
    pub format: Format,
    pub model: Model,
    pub turns: u32,
    pub breakdown: Breakdown,
    /// Of a given request, or of all the week's calls.
    pub preamble: Week,
    pub advice: Vec<Advice>,
    pub compared: Vec<Compared>,
    /// What may break the cache, if there is nothing to compare.
    pub risks: Vec<Cause>,
    pub warnings: Vec<String>,
}

/// It blocks.
pub fn inspect(
    analyzer: &Analyzer,
    project: &Project,
    reader: &Reader,
    subject: &Subject,
    kind: Option<&UnitType>,
    week: Week,
) -> Result<Inspection, Error> {
    let ((request, model), masked) = match subject {
        Subject::Given { request, .. } => (reader.read(request, reader.format)?, Tokens::ZERO),
        Subject::Live(calls) => {
            let cause = "the daemon holds no recent call of this project or session; name a request's file, or start an agent with `forgectl run` first";
            let latest = calls.iter().rfind(|(call, _)| call.is_main).or(calls.last());
            let (call, body) = latest.ok_or_else(|| Error::NotFound(cause.to_owned()))?;
            (reader.read(body, Some(call.endpoint.dialect))?, call.removed_tokens)
        }
    };
    let survey = Survey::counted(&request, &model);
    let compared = match subject {
        Subject::Given { previous: None, .. } => Vec::new(),
        Subject::Given { previous: Some(body), pause, .. } => {
            let (earlier, its_model) = reader
                .read(body, Some(request.format()))
                .map_err(|error| Error::Invalid(format!("in the previous request, {error}")))?;
            let observed = Observed { pause: *pause, ..Observed::default() };
            vec![(inspect::diagnose(&Survey::counted(&earlier, &its_model), &survey, observed), None)]
        }
        Subject::Live(calls) => compare_live(analyzer, reader, &calls[calls.len().saturating_sub(LIVE_CALLS)..])?,
    };
    let breakdown =
        Breakdown::new(&survey, &conversations::settings(&reader.settings.preferences)).after_masking(masked.0);
    let hidden =
        request.hides_history().then(|| "the provider holds the history, so only its end is counted".to_owned());
    let guessed = model.window.is_none().then(|| {
        format!("the model's window is not known, so {} tokens is assumed; pass --model or --window", breakdown.window)
    });
    Ok(Inspection {
        format: request.format(),
        model: model.clone(),
        turns: request.turns(),
        advice: inspect::advise(&breakdown, &Signals::new(&survey), decline(project, kind).as_ref()),
        breakdown,
        preamble: match subject {
            Subject::Live(_) if week.calls > 0 => week,
            _ => week.narrowed_to(survey.preamble(), &model),
        },
        risks: if compared.is_empty() { inspect::risks(&survey) } else { Vec::new() },
        compared,
        warnings: hidden.into_iter().chain(guessed).collect(),
    })
}

/// What masking leaves for the caller of `optimize` to do.
pub fn advice(analyzer: &Analyzer, project: &Project, request: &Request<'_>, call: &Call) -> Vec<String> {
    let settings = project.settings();
    let (model, settings) = (settings.catalog.model(&call.model), conversations::settings(&settings.preferences));
    let survey = Survey::new(request, &model, &analyzer.read(request));
    let breakdown = Breakdown::new(&survey, &settings).after_masking(call.removed_tokens.0);
    let rows = inspect::advise(&breakdown, &Signals::new(&survey), decline(project, None).as_ref()).into_iter();
    let left =
        rows.filter_map(|row| if settings.observation_masking { row.beyond_masking(&breakdown) } else { Some(row) });
    left.map(|row| row.to_string()).collect()
}

/// Each call against the latest earlier one of its conversation.
fn compare_live(analyzer: &Analyzer, reader: &Reader, calls: &[(Arc<Call>, Bytes)]) -> Result<Vec<Compared>, Error> {
    let read = calls.iter().map(|(call, body)| reader.read(body, Some(call.endpoint.dialect)));
    let read = read.collect::<Result<Vec<_>, _>>()?;
    let surveys: Vec<_> =
        read.iter().map(|(request, model)| Survey::new(request, model, &analyzer.read(request))).collect();
    let reported = |call: &Call| call.charge.as_ref().filter(|charge| !charge.estimated).map(|charge| charge.usage);
    let compare = |later: usize| {
        let earlier = (0..later).rfind(|earlier| inspect::continues(&surveys[*earlier], &surveys[later]))?;
        let (before, after) = (&calls[earlier].0, &calls[later].0);
        let observed = Observed {
            pause: after.time.duration_since(before.time).try_into().ok(),
            usage: reported(before).zip(reported(after)),
            masked: after.has_new_masks,
        };
        Some((inspect::diagnose(&surveys[earlier], &surveys[later], observed), Some(after.time)))
    };
    Ok((0..calls.len()).filter(|later| !read[*later].0.hides_history()).filter_map(compare).collect())
}

fn decline(project: &Project, kind: Option<&UnitType>) -> Option<Decline> {
    let steepest = project.learning.decline(kind)?;
    Some(Decline { pattern: steepest.pattern, recent: steepest.recent, baseline: steepest.baseline })
}
