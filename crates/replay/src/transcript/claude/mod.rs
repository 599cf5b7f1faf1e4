//! Claude Code's transcripts: a tree by `parentUuid`, with each block of a reply on a line of its own.

mod reply;
mod total;

use std::{collections::HashSet, sync::Arc};

use forge_context::Login;
use forge_models::{Tokens, Usage};
use serde::{Deserialize, Serialize};

use self::reply::{Message, Open};
pub use self::{reply::distinctive, total::Total};
use super::{Field, File, Item, NodeId, Record, Role, Thread, entitle, json::Result, tree::Names};

/// The model named on replies that Claude Code makes up itself, such as errors.
const SYNTHETIC: &str = "<synthetic>";
/// Stands for a result that Claude Code cleared on its own.
const CLEARED: &str = "[cleared by the agent]";
/// Threads of one file that may be waiting for the rest of a reply.
const OPEN_REPLIES: usize = 32;

/// Where a line left its conversation.
#[derive(Clone, Copy, Default)]
struct Place {
    lane: usize,
    tip: Option<NodeId>,
}

/// The main conversation, or a sub-agent's.
#[derive(Serialize, Deserialize)]
struct Lane {
    thread: Arc<Thread>,
    tip: Option<NodeId>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Reader {
    #[serde(skip)]
    places: Names<Place>,
    /// Lanes by session and sub-agent, for a line with no known parent.
    named: Names<usize>,
    lanes: Vec<Lane>,
    open: Vec<Open>,
    /// `key`, `token` or `login`, in versions that say.
    credential: Option<String>,
    #[serde(skip)]
    pub total: Option<Total>,
}

impl Reader {
    /// Takes a line that is no part of the history.
    pub fn note(&mut self, kind: &str, line: Field<'_>) {
        if kind == "api-request-route" {
            self.credential = Some(line.at("credential").word()).filter(|credential| !credential.is_empty());
        } else if kind == "cost-state" {
            self.total = Total::read(line, self.lanes.iter().map(|lane| &lane.thread));
        }
    }

    pub fn take(&mut self, file: &mut File, line: Field<'_>) -> Result<()> {
        let (said, record) = (read(line)?, if line.at("forkedFrom").exists() { Record::Echo } else { Record::Own });
        let parent = self.parent(file, line);
        let place = self.follow(file, line, said, parent, record);
        if let Some(uuid) = line.at("uuid").str() {
            self.places.insert(&uuid, place);
        }
        // Progress may hold a line of a sub-agent's own transcript.
        let is_echo = |_: &Field<'_>| line.at("type").word() == "progress" && !file.grows;
        if let Some(echo) = line.at("data.message").object().ok().filter(is_echo) {
            file.clock = echo.at("timestamp").time().unwrap_or(file.clock);
            let said = read(echo)?;
            let lane = self.lane(file, line, Some(format!("echo of {}", line.at("data.agentId").string())));
            self.follow(file, echo, said, Place { lane, tip: self.lanes[lane].tip }, Record::Echo);
        }
        Ok(())
    }

    /// Adds a line at `place`, and gives where that leaves its conversation.
    fn follow(
        &mut self,
        file: &mut File,
        line: Field<'_>,
        said: Option<(Role, Vec<Item>, Message)>,
        mut place: Place,
        record: Record,
    ) -> Place {
        let subtype = line.at("subtype").word();
        if matches!(&*subtype, "turn_duration" | "away_summary" | "compact_boundary") {
            self.open.extract_if(.., |open| open.lane == place.lane).for_each(|mut open| open.tell(file));
        }
        let moves_tip = said.is_some() || !subtype.is_empty();
        place.tip = match said {
            Some((Role::Assistant, ..)) if line.at("message.model").string() == SYNTHETIC => place.tip,
            Some((Role::Assistant, items, message)) => {
                let on_plan = self.on_plan(place.lane, message.usage);
                self.open(file, place, line, &message).add(file, message, items, record, on_plan)
            }
            Some((_, items, _)) => {
                if !is_the_agents(line) {
                    entitle(&mut self.lanes[place.lane].thread, &items);
                }
                Some(self.answer(file, place, items))
            }
            None if subtype == "compact_boundary" => None,
            None => clear(file, place.tip, line.at("microcompactMetadata.compactedToolIds")),
        };
        if moves_tip {
            self.lanes[place.lane].tip = place.tip;
        }
        place
    }

    /// Within a plan, and only there, Claude Code gives a sign-in's main conversation the one-hour cache.
    fn on_plan(&self, lane: usize, usage: Usage) -> Option<bool> {
        let shows = !self.lanes[lane].thread.subagent && usage.cache_write() > Tokens::ZERO;
        match self.credential.as_deref()? {
            "login" => shows.then_some(usage.cache_write_long > Tokens::ZERO),
            _ => Some(false),
        }
    }

    /// Where the line attaches. One whose parent was damaged, or that names none at all, follows the line before it.
    fn parent(&mut self, file: &mut File, line: Field<'_>) -> Place {
        let (subagent, session) = (line.at("isSidechain").is_true(), line.at("sessionId").string());
        let known = line.at("parentUuid").or(line.at("logicalParentUuid")).str().and_then(|id| self.places.get(&id));
        // A resume may go on from another session's lines. That is one conversation, whose calls are booked apart.
        let is_its = |thread: &Thread| thread.subagent == subagent && (!file.grows || thread.session == session);
        known.filter(|place| is_its(&self.lanes[place.lane].thread)).unwrap_or_else(|| {
            let lane = self.lane(file, line, subagent.then(|| line.at("agentId").or(line.at("uuid")).string()));
            Place { lane, tip: self.lanes[lane].tip.filter(|_| !line.is_null("parentUuid")) }
        })
    }

    /// That of the line's session, or of a sub-agent in it.
    fn lane(&mut self, file: &mut File, line: Field<'_>, subagent_id: Option<String>) -> usize {
        let (session, subagent) = (line.at("sessionId").string(), subagent_id.is_some());
        let name = format!("{session}/{}", subagent_id.as_deref().unwrap_or_default());
        self.named.get(&name).unwrap_or_else(|| {
            if !subagent {
                self.finish(file);
            }
            let login = if self.credential.as_deref() == Some("key") { Login::Key } else { Login::Unknown };
            let thread = file.thread("claude-code", session, line.at("cwd").string());
            self.lanes.push(Lane { thread: Arc::new(Thread { subagent, subagent_id, login, ..thread }), tip: None });
            self.named.insert(&name, self.lanes.len() - 1);
            self.lanes.len() - 1
        })
    }

    fn answer(&mut self, file: &mut File, place: Place, items: Vec<Item>) -> NodeId {
        let open = self.open.iter_mut().find(|open| open.lane == place.lane);
        match open.is_some_and(|open| open.answered(place.tip, &items)).then_some(place.tip).flatten() {
            Some(node) => {
                file.tree.extend(node, items);
                node
            }
            None => file.tree.add(place.tip, items),
        }
    }

    /// The reply that the line goes on with, or else a new one.
    fn open(&mut self, file: &mut File, place: Place, line: Field<'_>, message: &Message) -> &mut Open {
        let current = self.open.iter().position(|open| open.lane == place.lane);
        if let Some(at) = current.filter(|at| self.open[*at].goes_on(message)) {
            return &mut self.open[at];
        }
        if let Some(at) = current.or((self.open.len() >= OPEN_REPLIES).then_some(0)) {
            self.open.remove(at).tell(file);
        }
        self.open.push_mut(Open::new(file, place, &self.lanes[place.lane].thread, line, message))
    }

    pub fn finish(&mut self, file: &mut File) {
        self.open.iter_mut().for_each(|open| open.tell(file));
        self.open.retain(|_| file.grows);
    }
}

/// The message of a line that has one.
fn read(line: Field<'_>) -> Result<Option<(Role, Vec<Item>, Message)>> {
    let speaker = match &*line.at("type").word() {
        "assistant" => Role::Assistant,
        "user" => Role::User,
        _ => return Ok(None),
    };
    Ok(Some((speaker, line.at("message.content").items(speaker)?, Message::read(line)?)))
}

/// Whether Claude Code wrote a message in the user's place.
pub(super) fn is_the_agents(line: Field<'_>) -> bool {
    line.at("isMeta").is_true() || line.at("isCompactSummary").is_true()
}

/// The history up to `tip`, without the results that Claude Code cleared from it.
fn clear(file: &mut File, tip: Option<NodeId>, ids: Field<'_>) -> Option<NodeId> {
    let ids: HashSet<_> = ids.each().map(Field::string).collect();
    let gone = |item: &Item| matches!(item, Item::ToolResult { id, .. } if ids.contains(id));
    let nodes = file.tree.ancestry(tip).take_while(|_| !ids.is_empty());
    let Some((first, node)) = nodes.filter(|(_, node)| node.items.iter().any(gone)).last() else { return tip };
    file.tree.graft((first, tip), node.parent, |item| match item {
        Item::ToolResult { id, is_error, .. } if gone(item) => {
            Item::ToolResult { id: id.clone(), text: CLEARED.to_owned(), is_error: *is_error }
        }
        other => other.clone(),
    })
}
