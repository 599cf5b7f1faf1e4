//! `inspect`: what fills a request and what broke its cache, for one that is given or the live conversation.

use std::time::Duration;

use bytes::Bytes;
use forge_context::Analyzer;
use forge_context::inspect::{self, Advice, Breakdown, Cause, Diagnosis, Survey};
use forge_models::{Model, Tokens};
use forge_sf::UnitType;
use forge_wire::{Format, Request};
use jiff::Timestamp;

use crate::calls::{Call, Journal};
use crate::conversations::{Reader, Week};
use crate::error::Error;
use crate::projects::Project;

/// A live conversation is diagnosed over this many of the latest calls.
const LIVE_CALLS: usize = 128;

/// A diagnosis, with the time of its later call if that was live.
pub type Compared = (Diagnosis, Option<Timestamp>);

pub enum Subject {
    /// A request, and the one that was sent so long before it.
    Given(Vec<u8>, Option<(Vec<u8>, Duration)>),
    /// The latest request that is held, and the latest calls, whose requests need not be.
    Live(Option<(std::sync::Arc<Call>, Bytes)>, Vec<Compared>),
}

impl Subject {
    pub fn live(journal: &Journal, wanted: impl Fn(&Call) -> bool) -> Self {
        let calls = journal.latest(LIVE_CALLS, wanted);
        let held = || calls.iter().filter_map(|call| Some((call.clone(), journal.request(&call.id)?)));
        let compared = calls.iter().rev().filter(|call| call.goes_on).map(|call| {
            (Diagnosis { miss: call.miss.clone(), usage: call.reported().unwrap_or_default() }, Some(call.time))
        });
        Self::Live(held().find(|(call, _)| call.is_main).or_else(|| held().next()), compared.collect())
    }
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
    project: &Project,
    reader: &Reader,
    subject: &Subject,
    kind: Option<&UnitType>,
    week: Week,
) -> Result<Inspection, Error> {
    let ((request, model), masked) = match subject {
        Subject::Given(request, _) => (reader.read(request, reader.format)?, Tokens::ZERO),
        Subject::Live(latest, _) => {
            let cause = "the daemon holds no recent call of this project or session; after `forgectl setup` use your agent as usual, or name a request's file";
            let (call, body) = latest.as_ref().ok_or_else(|| Error::NotFound(cause.to_owned()))?;
            (reader.read(body, Some(call.endpoint.dialect))?, call.removed_tokens)
        }
    };
    let survey = Survey::counted(&request, &model);
    let compared = match subject {
        Subject::Given(_, None) => Vec::new(),
        Subject::Given(_, Some((body, pause))) => {
            let unreadable = |error| Error::Invalid(format!("in the previous request, {error}"));
            let (earlier, its_model) = reader.read(body, Some(request.format())).map_err(unreadable)?;
            vec![(inspect::diagnose(&Survey::counted(&earlier, &its_model), &survey, *pause), None)]
        }
        Subject::Live(_, compared) => compared.clone(),
    };
    let breakdown = Breakdown::new(&survey, &reader.settings.preferences.context).after_masking(masked.0);
    let hidden =
        request.hides_history().then(|| "the provider holds the history, so only its end is counted".to_owned());
    let guessed = model.window.is_none().then(|| {
        format!("the model's window is not known, so {} tokens is assumed; pass --model or --window", breakdown.window)
    });
    Ok(Inspection {
        format: request.format(),
        model: model.clone(),
        turns: request.turns(),
        advice: inspect::advise(&survey, &breakdown, decline(project, kind), false),
        breakdown,
        preamble: match subject {
            Subject::Live(..) if week.calls > 0 => week,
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
    let (model, settings) = (settings.catalog.model(&call.model), settings.preferences.context.clone());
    let survey = Survey::new(request, &model, &analyzer.read(request));
    let breakdown = Breakdown::new(&survey, &settings).after_masking(call.removed_tokens.0);
    let rows = inspect::advise(&survey, &breakdown, decline(project, None), settings.observation_masking);
    rows.iter().map(ToString::to_string).collect()
}

fn decline(project: &Project, kind: Option<&UnitType>) -> Option<(String, f64, f64)> {
    project.learning.lock().ok()?.decline(kind).map(|steepest| (steepest.pattern, steepest.recent, steepest.baseline))
}
