//! Claude Code's transcripts: a tree by `parentUuid`, with each block of a reply on a line of its own.

mod reply;
mod total;

use std::{collections::HashSet, sync::Arc};

use forge_context::Login;
use forge_models::Tokens;
use serde::{Deserialize, Serialize};
use serde_json::Result;

use self::reply::{Message, Open};
pub use self::{reply::distinctive, total::Total};
use super::{
    File, Item, NodeId, Record, Speaker, Thread, entitle,
    json::{self, Line, Text, Word},
    tree::Names,
};

/// The model named on replies that Claude Code makes up itself, such as errors.
const SYNTHETIC: &str = "<synthetic>";
/// Stands for a result that Claude Code cleared on its own.
const CLEARED: &str = "[cleared by the agent]";
/// Threads of one file that may be waiting for the rest of a reply.
const OPEN_REPLIES: usize = 32;

/// What a `progress` line holds.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Progress<'a> {
    agent_id: Option<Text<'a>>,
    /// A line of a sub-agent's own transcript.
    message: Option<Line<'a>>,
}

/// Where a line left its conversation.
#[derive(Clone, Copy)]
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
    pub fn note(&mut self, line: &Line) {
        if line.kind() == "api-request-route" {
            self.credential = json::parse::<Word>(line.credential).ok().map(|credential| credential.to_string());
        } else if line.kind() == "cost-state" {
            self.total = Total::read(line, self.lanes.iter().map(|lane| &lane.thread));
        }
    }

    pub fn take(&mut self, file: &mut File, line: Line) -> Result<()> {
        self.follow(file, &line, if line.forked_from.is_some() { Record::Echo } else { Record::Own })?;
        // Progress of other kinds has other shapes.
        let progress =
            (line.kind() == "progress" && !file.grows).then(|| json::parse::<Progress>(line.data).ok()).flatten();
        let Some(Progress { agent_id, message: Some(echo) }) = progress else { return Ok(()) };
        let agent = format!("echo of {}", agent_id.as_deref().unwrap_or_default());
        file.clock = echo.time().unwrap_or(file.clock);
        let (session_id, cwd, agent_id) = (line.session_id, line.cwd, Some(Text(agent.into())));
        let echo = Line { session_id, cwd, agent_id, is_sidechain: Some(true), uuid: None, parent_uuid: None, ..echo };
        self.follow(file, &echo, Record::Echo)
    }

    fn follow(&mut self, file: &mut File, line: &Line, record: Record) -> Result<()> {
        let speaker = match line.kind() {
            "assistant" => Some(Speaker::Assistant),
            "user" => Some(Speaker::User),
            _ => None,
        };
        let message = if speaker.is_some() { Message::read(line.message)? } else { Message::default() };
        let items = json::items(message.content, speaker.unwrap_or(Speaker::User))?;
        let mut place = self.parent(file, line);
        if matches!(line.subtype.as_deref(), Some("turn_duration" | "away_summary" | "compact_boundary")) {
            self.open.extract_if(.., |open| open.lane == place.lane).for_each(|mut open| open.tell(file));
        }
        match speaker {
            Some(Speaker::Assistant) if message.model.as_deref() == Some(SYNTHETIC) => {}
            Some(Speaker::Assistant) => {
                let on_plan = self.on_plan(line, &message);
                place.tip = self.open(file, place, line, &message).add(file, line, message, items, (record, on_plan));
            }
            Some(_) => {
                if line.is_meta != Some(true) && line.is_compact_summary != Some(true) {
                    entitle(&mut self.lanes[place.lane].thread, &items);
                }
                place.tip = Some(self.answer(file, place, items));
            }
            None if line.subtype.as_deref() == Some("compact_boundary") => place.tip = None,
            None => {
                if let Some(cleared) = &line.microcompact_metadata {
                    place.tip = clear(file, place.tip, &cleared.compacted_tool_ids);
                }
            }
        }
        if let Some(uuid) = &line.uuid {
            self.places.insert(uuid, place);
        }
        if speaker.is_some() || line.subtype.is_some() {
            self.lanes[place.lane].tip = place.tip;
        }
        Ok(())
    }

    /// Within a plan, and only there, Claude Code gives a sign-in's main conversation the one-hour cache.
    fn on_plan(&self, line: &Line, message: &Message) -> Option<bool> {
        let usage = message.usage();
        let shows = line.is_sidechain != Some(true) && usage.cache_write() > Tokens::ZERO;
        match self.credential.as_deref()? {
            "login" => shows.then_some(usage.cache_write_long > Tokens::ZERO),
            _ => Some(false),
        }
    }

    /// Where the line attaches. One whose parent was damaged, or that names none at all, follows the line before it.
    fn parent(&mut self, file: &mut File, line: &Line) -> Place {
        let subagent = line.is_sidechain == Some(true);
        let parent = line.parent_uuid.as_ref().and_then(Option::as_deref).or(line.logical_parent_uuid.as_deref());
        let known = parent.and_then(|uuid| self.places.get(uuid));
        let session = line.session_id.as_deref().unwrap_or_default();
        // A resume may go on from another session's lines. That is one conversation, whose calls are booked apart.
        let is_its = |thread: &Thread| thread.subagent == subagent && (!file.grows || thread.session == session);
        if let Some(place) = known.filter(|place| is_its(&self.lanes[place.lane].thread)) {
            return place;
        }
        let agent = line.agent_id.as_deref().or(line.uuid.as_deref()).filter(|_| subagent).unwrap_or_default();
        let name = format!("{session}/{agent}");
        let lane = self.named.get(&name).unwrap_or_else(|| {
            if !subagent {
                self.finish(file);
            }
            let folder = line.cwd.as_deref().unwrap_or_default().to_owned();
            let login = if self.credential.as_deref() == Some("key") { Login::Key } else { Login::Unknown };
            let subagent_id = subagent.then(|| agent.to_owned());
            let thread =
                Thread { subagent, subagent_id, login, ..file.thread("claude-code", session.to_owned(), folder) };
            self.lanes.push(Lane { thread: Arc::new(thread), tip: None });
            self.named.insert(&name, self.lanes.len() - 1);
            self.lanes.len() - 1
        });
        let is_root = matches!(line.parent_uuid, Some(None));
        Place { lane, tip: self.lanes[lane].tip.filter(|_| !is_root) }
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
    fn open(&mut self, file: &mut File, place: Place, line: &Line, message: &Message) -> &mut Open {
        let current = self.open.iter().position(|open| open.lane == place.lane);
        if let Some(at) = current.filter(|at| self.open[*at].goes_on(line, message)) {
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

/// The history up to `tip`, without the results that Claude Code cleared from it.
fn clear(file: &mut File, tip: Option<NodeId>, ids: &[Text]) -> Option<NodeId> {
    let ids: HashSet<&str> = ids.iter().map(|id| &**id).collect();
    let gone = |item: &Item| matches!(item, Item::ToolResult { id, .. } if ids.contains(id.as_str()));
    let oldest = file.tree.ancestry(tip).filter(|(_, node)| node.items.iter().any(gone)).last();
    let Some((first, parent)) = oldest.map(|(id, node)| (id, node.parent)) else { return tip };
    file.tree.graft((first, tip), parent, |item| match item {
        Item::ToolResult { id, is_error, .. } if gone(item) => {
            Item::ToolResult { id: id.clone(), text: CLEARED.to_owned(), is_error: *is_error }
        }
        other => other.clone(),
    })
}
