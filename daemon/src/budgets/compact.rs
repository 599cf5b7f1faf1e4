//! Compacting a request, and storing what that leaves out.

use std::sync::Arc;

use forge_api::v1;
use forge_context::compact::{self, Author, Compaction};
use forge_models::Usd;

use super::Reader;
use super::summariser::Summariser;
use crate::books::Origin;
use crate::error::blocking;
use crate::projects::Project;
use crate::{Error, Forge, context};

pub async fn compact(
    forge: &Forge,
    project: Arc<Project>,
    session: String,
    ask: v1::CompactRequest,
) -> Result<v1::CompactReply, Error> {
    let mut warnings = Vec::new();
    let summariser = Summariser::chosen(&project, &ask, &mut warnings)?;
    if let Some(run) = &ask.run
        && !project.books.lock()?.open_runs.contains_key(run)
    {
        return Err(Error::NotFound(format!(
            "no run {run:?} is open in this project; `forgectl status` lists those that are"
        )));
    }
    let ask = Arc::new(ask);
    let (model, mut reply) =
        (summariser.as_ref().map(|summariser| summariser.model.clone()), v1::CompactReply::default());
    let mut done = pass(&project, &ask, move |run| run(model.as_ref().map_or(Author::Extract, Author::Ask))).await?;
    if let Some((summariser, call)) = summariser.zip(done.call.take()) {
        // Nothing is spent on a summary whose originals cannot be kept.
        forge.contexts.store(&project, done.originals.clone()).await?;
        let answer = summariser.ask(&project, Origin { session, run: ask.run.clone(), unit: None }, call).await;
        reply.summariser_cost_usd = answer.cost.map(Usd::dollars);
        match answer.notes {
            Ok(notes) => {
                done = pass(&project, &ask, move |run| run(Author::Notes(&notes))).await?;
                reply.summariser_model = Some(summariser.model.id);
            }
            Err(cause) => warnings.push(format!("the summary is extractive, because {cause}")),
        }
    }
    let reduction = done.reduction();
    forge.contexts.store(&project, done.originals).await?;
    warnings.extend(done.warnings);
    Ok(v1::CompactReply {
        changed: done.body.is_some(),
        request: done.body.unwrap_or_else(|| ask.request.clone()),
        tokens_before: done.tokens_before,
        tokens_after: done.tokens_after,
        reduction,
        results_shortened: done.results as u32,
        turns_summarised: done.turns,
        documents_shortened: done.documents as u32,
        summary: done.summary,
        original: done.original.map(String::from),
        warnings,
        ..reply
    })
}

type Outcome = Result<Compaction, Error>;

/// Compacts off the async threads. `with_author` owns what the author borrows.
async fn pass(
    project: &Arc<Project>,
    ask: &Arc<v1::CompactRequest>,
    with_author: impl FnOnce(&dyn Fn(Author<'_>) -> Outcome) -> Outcome + Send + 'static,
) -> Outcome {
    let (project, ask) = (Arc::clone(project), Arc::clone(ask));
    blocking(move || {
        let reader = Reader::new(&project, ask.format.as_deref(), ask.model.as_deref())?;
        let (request, model) = reader.read(&ask.request, reader.format)?;
        let settings = context::settings(&reader.settings.preferences);
        with_author(&|author| compact::compact(&request, &model, &settings, author).map_err(Error::invalid))
    })
    .await
}
