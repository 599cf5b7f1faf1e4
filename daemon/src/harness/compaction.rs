//! `compact`: shortening a request that a user hands in, with a [`Summariser`] or without, and storing what that
//! leaves out.

use std::sync::Arc;

use bytes::Bytes;
use forge_harness::compact::{self, Author, Compaction};

use super::Summariser;
use crate::conversations::{Conversations, Reader};
use crate::error::{Error, blocking};
use crate::projects::Project;

pub async fn compact(
    conversations: &Arc<Conversations>,
    project: &Project,
    session: &str,
    reader: Reader,
    body: Bytes,
    summariser: Option<Summariser>,
) -> Result<Compaction, Error> {
    let pass = |author: Author| {
        let (reader, body) = (reader.clone(), body.clone());
        blocking(move || {
            let (request, model) = reader.read(&body, reader.format)?;
            Ok(compact::compact(&request, &model, &reader.settings.preferences.context, &author)?)
        })
    };
    let mut done = pass(summariser.as_ref().map_or(Author::Extract, |it| Author::Ask(it.model.clone().into()))).await?;
    if let Some((summariser, call)) = summariser.zip(done.call.take()) {
        // Nothing is spent on a summary whose originals cannot be kept.
        conversations.store(project, session, done.originals.clone()).await?;
        let (model, (notes, cost)) = (summariser.model.id.clone(), summariser.ask(call).await);
        match notes {
            Ok(notes) => done = Compaction { summariser: Some(model), ..pass(Author::Notes(notes)).await? },
            Err(cause) => done.warnings.insert(0, format!("the summary is extractive, because {cause}")),
        }
        done.cost = cost;
    }
    conversations.store(project, session, std::mem::take(&mut done.originals)).await?;
    Ok(done)
}
