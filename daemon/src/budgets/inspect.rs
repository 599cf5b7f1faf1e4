//! Inspecting a request that is given, or the live conversation.

use std::sync::Arc;
use std::time::Duration;

use forge_api::v1;
use forge_context::Analyzer;
use forge_context::inspect::{self, Breakdown, Category, Cause, Decline, Diagnosis, Observed, Signals, Survey};
use forge_models::{Model, Tokens, Usd};
use forge_sf::UnitType;
use forge_wire::Request;
use jiff::Timestamp;

use super::Reader;
use super::watch::Call;
use crate::projects::Project;
use crate::{Error, Forge, context};

/// A live conversation is diagnosed over this many of the latest calls.
const LIVE_CALLS: usize = 32;

/// A diagnosis, with the time of its later call if that was live.
type Compared = (Diagnosis, Option<Timestamp>);

/// It blocks.
pub fn inspect(
    forge: &Forge,
    project: &Project,
    session: &str,
    ask: &v1::InspectRequest,
) -> Result<v1::InspectReply, Error> {
    let window = match ask.window {
        Some(0) => return Err(Error::invalid("the window must be at least 1 token")),
        window => window.map(Tokens),
    };
    let reader = Reader { window, ..Reader::new(project, ask.format.as_deref(), ask.model.as_deref())? };
    let kind = ask.unit_type.as_deref().map(str::parse).transpose()?;
    let live = if ask.request.is_some() { Vec::new() } else { forge.budgets.calls(project, session) };
    let (request, model) = match (&ask.request, live.last()) {
        (Some(body), _) => reader.read(body, reader.format)?,
        (None, _) if ask.previous.is_some() => return Err(Error::invalid("give the later request too")),
        (None, Some(call)) => reader.read(&call.body, Some(call.format))?,
        (None, None) => {
            let cause = "the daemon holds no recent call of this project or session; pass a request, or send calls through the gateway first";
            return Err(Error::NotFound(cause.to_owned()));
        }
    };
    let survey = Survey::counted(&request, &model);
    let compared = match &ask.previous {
        Some(body) => {
            let (earlier, its_model) = reader
                .read(body, Some(request.format()))
                .map_err(|error| Error::Invalid(format!("in the previous request, {error}")))?;
            let observed = Observed { pause: ask.pause_seconds.map(Duration::from_secs), ..Observed::default() };
            vec![(inspect::diagnose(&Survey::counted(&earlier, &its_model), &survey, observed), None)]
        }
        None => compare_live(&forge.contexts.analyzer, &reader, &live[live.len().saturating_sub(LIVE_CALLS)..])?,
    };
    let breakdown = Breakdown::new(&survey, &context::settings(&reader.settings.preferences));
    let advice = inspect::advise(&breakdown, &Signals::new(&survey), decline(project, kind).as_ref());
    let hidden =
        request.hides_history().then(|| "the provider holds the history, so only its end is counted".to_owned());
    let guessed = model.window.is_none().then(|| {
        format!("the model's window is not known, so {} tokens is assumed; pass --model or --window", breakdown.window)
    });
    Ok(v1::InspectReply {
        format: request.format().to_string(),
        model: (!model.id.is_empty()).then(|| model.id.clone()),
        turns: request.turns(),
        tokens: breakdown.total(),
        window: breakdown.window,
        fullness: breakdown.fullness(),
        compaction: breakdown.pressure().name().to_owned(),
        categories: Category::ALL.map(|category| category_use(&breakdown, category)).into(),
        reserved_buffer: breakdown.buffer(),
        advice: advice.into_iter().map(advice_row).collect(),
        cache: Some(cache(compared, &survey)),
        warnings: hidden.into_iter().chain(guessed).collect(),
    })
}

/// What masking leaves for the caller of `optimize` to do, once it has removed `removed_tokens`.
pub fn advice(
    forge: &Forge,
    project: &Project,
    request: &Request<'_>,
    model: &Model,
    removed_tokens: u64,
) -> Vec<String> {
    let (survey, settings) = (
        Survey::new(request, model, &forge.contexts.analyzer.read(request)),
        context::settings(&project.settings().preferences),
    );
    let breakdown = Breakdown::new(&survey, &settings).after_masking(removed_tokens);
    let rows = inspect::advise(&breakdown, &Signals::new(&survey), decline(project, None).as_ref()).into_iter();
    let left =
        rows.filter_map(|row| if settings.observation_masking { row.beyond_masking(&breakdown) } else { Some(row) });
    left.map(|row| row.to_string()).collect()
}

/// Each call against the latest earlier one of its conversation.
fn compare_live(analyzer: &Analyzer, reader: &Reader<'_>, calls: &[Arc<Call>]) -> Result<Vec<Compared>, Error> {
    let read = calls.iter().map(|call| reader.read(&call.body, Some(call.format))).collect::<Result<Vec<_>, _>>()?;
    let surveys: Vec<_> =
        read.iter().map(|(request, model)| Survey::new(request, model, &analyzer.read(request))).collect();
    let compare = |later: usize| {
        let earlier = (0..later).rfind(|earlier| inspect::continues(&surveys[*earlier], &surveys[later]))?;
        let (before, after) = (&calls[earlier], &calls[later]);
        let observed = Observed {
            pause: after.at.duration_since(before.at).try_into().ok(),
            usage: before.outcome.get().zip(after.outcome.get()).map(|(before, after)| (before.0, after.0)),
            masked: after.outcome.get().is_some_and(|(_, masked)| *masked),
        };
        Some((inspect::diagnose(&surveys[earlier], &surveys[later], observed), Some(after.at)))
    };
    Ok((0..calls.len()).filter(|later| !read[*later].0.hides_history()).filter_map(compare).collect())
}

/// The steepest fall in success, of one unit type or of any.
fn decline(project: &Project, kind: Option<UnitType>) -> Option<Decline> {
    let books = project.books.lock().ok()?;
    let patterns = books.history.patterns.keys().filter_map(|pattern| {
        let (its_kind, tag) =
            pattern.split_once(':').map_or((pattern.as_str(), None), |(kind, tag)| (kind, tag.parse().ok()));
        let its_kind = its_kind.parse().ok().filter(|its_kind| kind.as_ref().is_none_or(|kind| kind == its_kind))?;
        books.history.decline(&its_kind, tag.as_slice())
    });
    let steepest = patterns.max_by(|a, b| (a.baseline - a.recent).total_cmp(&(b.baseline - b.recent)))?;
    Some(Decline { pattern: steepest.pattern, recent: steepest.recent, baseline: steepest.baseline })
}

fn category_use(breakdown: &Breakdown, category: Category) -> v1::CategoryUse {
    let (tokens, budget) = (breakdown.tokens(category), breakdown.limit(category));
    let over_budget = budget.is_some_and(|budget| tokens > budget);
    v1::CategoryUse { name: category.name().to_owned(), tokens, share: breakdown.share(category), budget, over_budget }
}

fn advice_row(advice: inspect::Advice) -> v1::Advice {
    let [first, then] =
        [advice.first, advice.then].map(|actions| actions.iter().map(|action| action.name().to_owned()).collect());
    v1::Advice { finding: advice.finding.name().to_owned(), detail: advice.detail, first, then }
}

fn cache(compared: Vec<Compared>, survey: &Survey<'_>) -> v1::CacheDiagnosis {
    let causes = |causes: Vec<Cause>| {
        let row = |Cause { kind, detail }| v1::CacheCause {
            kind: kind.name().to_owned(),
            detail,
            fix: kind.fix().to_owned(),
        };
        causes.into_iter().map(row).collect()
    };
    let total =
        |of: fn(&Diagnosis) -> Tokens| compared.iter().map(|(diagnosis, _)| of(diagnosis)).sum::<Tokens>().as_f64();
    let (read, prompt) = (total(|diagnosis| diagnosis.read), total(|diagnosis| diagnosis.prompt));
    let costs = compared.iter().filter_map(|(diagnosis, _)| diagnosis.miss.as_ref()).map(|miss| miss.cost);
    v1::CacheDiagnosis {
        compared: compared.len() as u32,
        hit_rate: (prompt > 0.0).then(|| read / prompt),
        target_hit_rate: inspect::TARGET_HIT_RATE,
        cost_usd: costs.sum::<Option<Usd>>().map(Usd::dollars),
        risks: if compared.is_empty() { causes(inspect::risks(survey)) } else { Vec::new() },
        misses: (compared.into_iter().filter_map(|(diagnosis, at)| Some((diagnosis.miss?, at))))
            .map(|(miss, at)| v1::CacheMiss {
                causes: causes(miss.causes),
                tokens: miss.tokens.0,
                cost_usd: miss.cost.map(Usd::dollars),
                time: at.map(|at| at.to_string()),
            })
            .collect(),
    }
}
