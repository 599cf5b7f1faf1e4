//! One launch, as a feature finds it.

use forge_api::Channel;
use tokio::task::JoinSet;

use crate::agents::wiring::{Invocation, Kind, Link};

pub struct Kit<'a> {
    pub agent: Kind,
    pub line: &'a mut Invocation,
    pub link: &'a Link<'a>,
    pub daemon: Channel,
    /// They end when the agent does.
    pub tasks: JoinSet<()>,
}

impl<'a> Kit<'a> {
    pub fn new(line: &'a mut Invocation, link: &'a Link<'a>, daemon: Channel) -> Self {
        Self { agent: Kind::of(line), line, link, daemon, tasks: JoinSet::new() }
    }
}
