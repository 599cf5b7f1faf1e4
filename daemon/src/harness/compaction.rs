//! `compact`: shortening a request that a user hands in, with a [`Summariser`] or without, and storing what that
//! leaves out.

use std::sync::Arc;

use bytes::Bytes;
use forge_harness::compact::{self, Author, Compaction};
use forge_models::Usd;

use super::Summariser;
use crate::conversations::{self, Conversations, Reader};
use crate::error::{Error, blocking};
use crate::projects::Project;

pub struct Compacted {
    pub compaction: Compaction,
    /// The model that wrote the summary.
    pub summariser: Option<String>,
    pub cost: Option<Usd>,
}

pub async fn compact(
    conversations: &Arc<Conversations>,
    project: &Project,
    session: &str,
    reader: Reader,
    body: Bytes,
    summariser: Option<Summariser>,
) -> Result<Compacted, Error> {
    let model = summariser.as_ref().map(|summariser| summariser.model.clone());
    let first = pass(&reader, &body, move |run| run(model.as_ref().map_or(Author::Extract, Author::Ask)));
    let mut done = Compacted { compaction: first.await?, summariser: None, cost: None };
    if let Some((summariser, call)) = summariser.zip(done.compaction.call.take()) {
        // Nothing is spent on a summary whose originals cannot be kept.
        conversations.store(project, session, done.compaction.originals.clone()).await?;
        let (model, answer) = (summariser.model.id.clone(), summariser.ask(call).await);
        done.cost = answer.cost;
        match answer.notes {
            Ok(notes) => {
                done.compaction = pass(&reader, &body, move |run| run(Author::Notes(&notes))).await?;
                done.summariser = Some(model);
            }
            Err(cause) => done.compaction.warnings.insert(0, format!("the summary is extractive, because {cause}")),
        }
    }
    conversations.store(project, session, std::mem::take(&mut done.compaction.originals)).await?;
    Ok(done)
}

type Outcome = Result<Compaction, Error>;

/// Compacts off the async threads. `with_author` owns what the author borrows.
async fn pass(
    reader: &Reader,
    body: &Bytes,
    with_author: impl FnOnce(&dyn Fn(Author<'_>) -> Outcome) -> Outcome + Send + 'static,
) -> Outcome {
    let (reader, body) = (reader.clone(), body.clone());
    blocking(move || {
        let (request, model) = reader.read(&body, reader.format)?;
        let settings = conversations::settings(&reader.settings.preferences);
        with_author(&|author| compact::compact(&request, &model, &settings, author).map_err(Error::invalid))
    })
    .await
}
