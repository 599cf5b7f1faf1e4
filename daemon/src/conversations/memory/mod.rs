//! What outlasts an agent's compaction: its notes, and the way back to all that its conversation held.
//!
//! Each conversation has a [`Link`] to the files that hold its text: the agent's own transcript, or else the histories
//! that were taken in. All else is worked out from those, and is only cached.

mod files;
mod forks;
mod open;
mod recall;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use forge_context::Reference;
use forge_wire::{Format, Request};
use jiff::Timestamp;
use parking_lot::Mutex;
pub use recall::Asker;
use serde::{Deserialize, Serialize};

use self::files::Files;
use self::open::{Cache, Source};
use super::Conversations;
use crate::clock;
use crate::projects::Project;

const LINK: &str = "link";
const GIVEN: &str = "notes";
const SUBAGENTS: usize = 16;
/// After this a conversation is read anew.
const IDLE: Duration = Duration::from_secs(3600);

/// One agent of a session.
#[derive(Clone)]
pub struct AgentName {
    pub project: Arc<Project>,
    /// Forge's name for the session, which counts only where the agent has no id of its own.
    pub session: String,
    pub agent_session: Option<String>,
    pub subagent: Option<String>,
}

impl AgentName {
    /// Of its files.
    fn stem(&self) -> String {
        let session = self.agent_session.as_ref().ok_or(&self.session);
        Reference::of(&serde_json::json!([session, self.subagent]).to_string()).to_string()
    }
}

/// Notes as an agent got them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Given {
    pub at: Timestamp,
    pub text: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Link {
    /// This is only another name for the conversation with that stem.
    same_as: Option<String>,
    /// The sessions that it came from, and their files as they then stood.
    ancestors: Vec<String>,
    inherited: Vec<Source>,
    /// Its transcript has been asked where it came from.
    traced: bool,
    /// The stems of its latest sub-agents.
    subagents: Vec<String>,
    taken_in: Vec<PathBuf>,
    transcript: Option<PathBuf>,
}

impl Link {
    fn own(&self) -> impl Iterator<Item = Source> {
        self.taken_in.iter().chain(&self.transcript).map(|path| Source { path: path.clone(), end: None })
    }

    fn sources(&self) -> Vec<Source> {
        self.inherited.iter().cloned().chain(self.own()).collect()
    }
}

pub struct Memory {
    root: PathBuf,
    files: Files,
    cache: Mutex<Cache>,
    /// Held while a link changes.
    linking: Mutex<()>,
}

impl Memory {
    pub fn new(root: PathBuf) -> Self {
        Self { root, files: Files::default(), cache: Mutex::new(open::new_cache()), linking: Mutex::default() }
    }

    /// Lets go of what is in memory of one project, or of all. The files are purged with the stored results.
    pub fn forget(&self, project: Option<&str>) {
        let folder = self.root.join(project.unwrap_or_default());
        self.files.forget(&folder);
        self.cache.lock().retain(|link, _| !link.starts_with(&folder));
    }

    pub(super) fn sweep(&self) {
        self.cache.lock().retain(|_, (_, used)| used.elapsed() < IDLE);
    }

    /// The path of an agent's link, and what it says.
    fn link(&self, agent: &AgentName) -> (PathBuf, Link) {
        self.link_at(self.root.join(agent.project.key()).join(agent.stem()).with_extension(LINK))
    }

    fn link_at(&self, path: PathBuf) -> (PathBuf, Link) {
        let link: Link = self.files.json(&path).unwrap_or_default();
        let Some(stem) = &link.same_as else { return (path, link) };
        let path = path.with_file_name(stem).with_extension(LINK);
        let link = self.files.json(&path).unwrap_or_default();
        (path, link)
    }

    /// As [`Self::link`], with what a fork inherits. That is looked for once, when it is first needed.
    fn traced(&self, agent: &AgentName) -> (PathBuf, Link) {
        let (path, link) = self.link(agent);
        let unknown = !link.traced && link.ancestors.is_empty();
        let Some(transcript) = link.transcript.as_ref().filter(|path| unknown && self.files.size(path) > 0) else {
            return (path, link);
        };
        let inherited = forks::ancestors(transcript, &self.files);
        let ids = inherited.iter().filter_map(|source| Some(source.path.file_stem()?.to_str()?.to_owned())).collect();
        self.change(agent, |_, link| (link.ancestors, link.inherited, link.traced) = (ids, inherited, true));
        self.link(agent)
    }

    /// Writing a link also renews it.
    fn change(&self, agent: &AgentName, change: impl FnOnce(&Path, &mut Link)) {
        let _linking = self.linking.lock();
        let (path, mut link) = self.link(agent);
        change(&path, &mut link);
        self.files.put_json(&path, &link);
        if agent.subagent.is_some() {
            let (path, mut leader) = self.link(&AgentName { subagent: None, ..agent.clone() });
            leader.subagents.retain(|stem| *stem != agent.stem());
            leader.subagents.insert(0, agent.stem());
            leader.subagents.truncate(SUBAGENTS);
            self.files.put_json(&path, &leader);
        }
        // A tool server may know only Forge's name for a session, and opencode knows a sub-agent by its own id alone.
        let other = AgentName { agent_session: agent.subagent.clone(), subagent: None, ..agent.clone() };
        if agent.agent_session.is_some() && (other.agent_session.is_some() || !other.session.is_empty()) {
            let alias = Link { same_as: Some(agent.stem()), ..Link::default() };
            self.files.put_json(&path.with_file_name(other.stem()).with_extension(LINK), &alias);
        }
    }
}

impl Conversations {
    /// Says where the agent writes its transcript, and which session it was forked or resumed from. It is cheap to repeat.
    pub async fn register(self: &Arc<Self>, agent: &AgentName, transcript: Option<PathBuf>, parent: Option<String>) {
        let agent = agent.clone();
        self.slowly(move |Self { memory, .. }| {
            memory.change(&agent, |_, link| {
                link.transcript = transcript.filter(|path| path.is_absolute()).or(link.transcript.take());
                if let Some(parent) =
                    parent.filter(|id| link.ancestors.is_empty() && Some(id) != agent.agent_session.as_ref())
                {
                    let (_, from) = memory.link(&AgentName {
                        agent_session: Some(parent.clone()),
                        subagent: None,
                        ..agent.clone()
                    });
                    let as_it_stands =
                        |Source { path, end }| Source { end: end.or(Some(memory.files.size(&path))), path };
                    link.inherited = from.sources().into_iter().map(as_it_stands).collect();
                    link.ancestors = from.ancestors.into_iter().chain([parent]).collect();
                }
            });
        })
        .await;
    }

    /// Takes a history that is about to be summarised, unless the agent's transcript holds it.
    pub async fn take_in(self: &Arc<Self>, agent: &AgentName, body: Bytes, format: Format) {
        let (limits, agent) = (agent.project.settings().preferences.stored_results, agent.clone());
        self.slowly(move |Self { memory, results, .. }| {
            memory.change(&agent, |path, link| {
                let has_transcript = link.transcript.as_ref().is_some_and(|path| memory.files.size(path) > 0);
                let Some(Ok(request)) = (!has_transcript).then(|| Request::parse(&body, Some(format))) else { return };
                link.taken_in.retain(|path| memory.files.size(path) > 0);
                let mut earlier = link.taken_in.iter().flat_map(|path| memory.files.lines(path));
                let lines = forge_notes::transcribe(&request, &mut earlier, agent.subagent.is_some());
                if !lines.is_empty() {
                    let path = path.with_extension(format!("{}.jsonl", clock::new_id()));
                    results.count(lines.len());
                    if let Err(error) = memory.files.put(&path, lines) {
                        let notice =
                            format!("What the agent is compacting is recallable only until forged stops: {error}");
                        agent.project.events.notice(notice);
                    }
                    link.taken_in.push(path);
                }
            });
        })
        .await;
        if self.results.is_over_cap(limits) {
            self.sweep_soon(limits);
        }
    }

    /// For after a compaction. Empty if nothing is known of the conversation.
    pub async fn notes(self: &Arc<Self>, agent: &AgentName) -> String {
        let (agent, this) = (agent.clone(), Arc::clone(self));
        let (text, path, link) = self
            .slowly(move |this| {
                let (path, link) = this.memory.traced(&agent);
                let text = this.read(&path, &link.sources(), Vec::new(), |reader| reader.notes());
                if !text.is_empty() {
                    let given = Given { at: clock::now(), text: text.clone() };
                    this.memory.files.put_json(&path.with_extension(GIVEN), &given);
                    this.memory.change(&agent, |_, _| {});
                }
                (text, path, link)
            })
            .await;
        // Queries follow compactions, and need not wait for this.
        tokio::spawn(async move {
            this.slowly(move |this| this.read(&path, &link.sources(), Vec::new(), |reader| reader.index())).await
        });
        text
    }

    /// The latest that [`Self::notes`] gave. It reads two small files.
    pub fn notes_given(&self, agent: &AgentName) -> Option<Given> {
        self.memory.files.json(&self.memory.link(agent).0.with_extension(GIVEN))
    }
}
