//! Who may recall what. An agent reaches its own conversation and those that it came from, and a person the project.
//! A reference by hash works throughout its project. Every method blocks.

use std::cmp::Reverse;
use std::fs;

use forge_context::{Original, Reference};
use forge_notes::Reader;

use super::files::list;
use super::open::Open;
use super::{AgentName, LINK, Link};
use crate::clock;
use crate::conversations::Conversations;
use crate::conversations::results::Origin;
use crate::error::Error;

/// A search of a project reads this much of its latest conversations, and so many of its latest stored results.
const PROJECT_BYTES: u64 = 128 << 20;
const PROJECT_RESULTS: usize = 5_000;

pub struct Asker {
    /// For a person, the session that they named, if any.
    pub name: AgentName,
    pub is_agent: bool,
}

impl Asker {
    fn has_own(&self) -> bool {
        self.is_agent || !self.name.session.is_empty()
    }

    /// Forge's name decides only where one side lacks the agent's id, since an agent may start another under it.
    fn owns(&self, origin: &Origin, link: &Link) -> bool {
        let AgentName { session, agent_session, .. } = &self.name;
        match (&origin.agent_session, agent_session) {
            (Some(its), _) if link.ancestors.contains(its) => true,
            (Some(its), Some(own)) => its == own,
            (None, None) => origin.session == *session,
            _ => origin.session == *session && !session.is_empty(),
        }
    }
}

impl Conversations {
    /// The text with this reference, else the newest result whose call has this id, path or command.
    pub fn recall(&self, asker: &Asker, name: &str) -> Result<Option<Original>, Error> {
        let (project, reference) = (asker.name.project.key(), name.parse::<Reference>().ok());
        let name = name.split_whitespace().collect::<Vec<_>>().join(" ");
        let stored = reference.map(|reference| self.results.find(project, &asker.name.session, reference));
        let mut found = stored.transpose().map_err(unreadable)?.flatten();
        if found.is_none() && asker.has_own() {
            found = self.in_own(asker, |reader| reader.find(&name, asker.is_agent))?;
        }
        if found.is_none() && (!asker.is_agent || reference.is_some()) {
            found = self.in_project(project, usize::MAX, |reader| reader.find(&name, false))?;
        }
        Ok(found.inspect(|found| drop(self.results.renew(project, &[found.reference]))))
    }

    /// Ranked excerpts and how many, if there are any.
    pub fn search(&self, asker: &Asker, query: &str) -> Result<Option<(String, u64)>, Error> {
        let search = |reader: &mut Reader<'_>| reader.search(query, asker.is_agent, clock::now());
        match asker.has_own() {
            true => self.in_own(asker, search),
            false => self.in_project(asker.name.project.key(), PROJECT_RESULTS, search),
        }
    }

    fn in_own<T>(&self, asker: &Asker, work: impl Fn(&mut Reader<'_>) -> Option<T>) -> Result<Option<T>, Error> {
        let (mut path, mut link) = self.memory.traced(&asker.name);
        // An agent may have gone to another folder. Its id is its own everywhere, as a name is not.
        if link == Link::default() && asker.name.agent_session.is_some() {
            let file = path.file_name().unwrap_or_default();
            let elsewhere = list(&self.memory.root).map(|folder| folder.join(file)).find(|path| path.exists());
            (path, link) = elsewhere.map_or((path, link), |path| self.memory.link_at(path));
        }
        let project = path.parent().and_then(|folder| folder.file_name()?.to_str()).unwrap_or_default();
        let ids = link.ancestors.iter().chain(&asker.name.agent_session);
        let mut names: Vec<_> = ids.map(String::as_str).collect();
        names.extend((names.is_empty() || !asker.name.session.is_empty()).then_some(&*asker.name.session));
        let stored =
            self.results.origins(project, &names).map_err(unreadable)?.filter(|origin| asker.owns(origin, &link));
        // Askers with no id own other results than the agent does, so they do not share what was read for it.
        let key =
            if asker.name.agent_session.is_none() { path.with_extension(asker.name.stem()) } else { path.clone() };
        // A shell or a tool server does not know which of a session's agents it serves.
        let mut subagents =
            link.subagents.iter().map(|stem| self.memory.link_at(path.with_file_name(stem).with_extension(LINK)));
        let own = self.read(&key, &link.sources(), stored.collect(), &work);
        Ok(own.or_else(|| subagents.find_map(|(path, link)| self.read(&path, &link.sources(), Vec::new(), &work))))
    }

    fn in_project<T>(
        &self,
        project: &str,
        results: usize,
        work: impl FnOnce(&mut Reader<'_>) -> T,
    ) -> Result<T, Error> {
        let files = &self.memory.files;
        let links =
            list(&self.memory.root.join(project)).filter(|path| path.extension().is_some_and(|kind| kind == LINK));
        let mut links: Vec<Link> = links.filter_map(|path| files.json(&path)).collect();
        links.sort_by_cached_key(|link| {
            Reverse(link.own().filter_map(|own| fs::metadata(own.path).ok()?.modified().ok()).max())
        });
        let mut bytes = 0;
        links.retain(|link| {
            let has_room = bytes < PROJECT_BYTES;
            bytes += link.own().map(|own| files.size(&own.path)).sum::<u64>();
            has_room
        });
        let mut open = Open::default();
        for link in links.iter().rev() {
            open.history.begin_another();
            link.own().for_each(|source| open.add(&source, files));
        }
        let mut stored: Vec<_> = self.results.origins(project, &[""]).map_err(unreadable)?.collect();
        stored.drain(..stored.len().saturating_sub(results));
        Ok(open.read((files, &self.results, project), stored, work))
    }
}

fn unreadable(error: std::io::Error) -> Error {
    Error::Unmet(format!("cannot read the stored results: {error}"))
}
