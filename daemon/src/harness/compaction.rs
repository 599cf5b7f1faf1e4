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
    let pass = |author: Author| {
        let (reader, body) = (reader.clone(), body.clone());
        blocking(move || {
            let (request, model) = reader.read(&body, reader.format)?;
            compact::compact(&request, &model, &conversations::settings(&reader.settings.preferences), &author)
                .map_err(Error::invalid)
        })
    };
    let first = pass(summariser.as_ref().map_or(Author::Extract, |it| Author::Ask(it.model.clone().into())));
    let mut done = Compacted { compaction: first.await?, summariser: None, cost: None };
    if let Some((summariser, call)) = summariser.zip(done.compaction.call.take()) {
        // Nothing is spent on a summary whose originals cannot be kept.
        conversations.store(project, session, done.compaction.originals.clone()).await?;
        let (model, (notes, cost)) = (summariser.model.id.clone(), summariser.ask(call).await);
        done.cost = cost;
        match notes {
            Ok(notes) => (done.compaction, done.summariser) = (pass(Author::Notes(notes)).await?, Some(model)),
            Err(cause) => done.compaction.warnings.insert(0, format!("the summary is extractive, because {cause}")),
        }
    }
    conversations.store(project, session, std::mem::take(&mut done.compaction.originals)).await?;
    Ok(done)
}
