//! What the pipeline is told about a call, besides its request.

use std::sync::Arc;

use forge_wire::Format;
use jiff::Timestamp;

use super::{Edit, Suspect};
use crate::Error;
use crate::books::Origin;
use crate::projects::Project;

/// How a call reaches the provider.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// A harness sends it, and may report back.
    Harness,
    Gateway,
    /// The gateway sends it as it came.
    Observed,
}

#[derive(Clone)]
pub struct Job {
    pub project: Arc<Project>,
    pub origin: Origin,
    pub lane: Lane,
    /// Names the place where an edit may be rejected.
    pub upstream: String,
    /// For a request that names no model.
    pub model: Option<String>,
    /// When the request is sent, as far as the provider's cache is concerned.
    pub time: Timestamp,
    pub compaction: bool,
    /// The provider is known to cache nothing.
    pub uncached: bool,
    /// The agent has a recall tool that its request does not list.
    pub recall_tool: bool,
    /// Identifies the calling sub-agent within the project.
    pub subagent: Option<String>,
    /// The edits that earlier attempts at this request were refused with, in order.
    pub suspects: Vec<Suspect>,
}

impl Job {
    pub fn new(project: Arc<Project>, origin: Origin, lane: Lane, upstream: String) -> Self {
        Self {
            project,
            origin,
            lane,
            upstream,
            model: None,
            time: Timestamp::now(),
            compaction: false,
            uncached: false,
            recall_tool: false,
            subagent: None,
            suspects: Vec::new(),
        }
    }

    pub fn suspects(&self, edit: Edit) -> bool {
        self.suspects.iter().any(|suspect| suspect.edit == edit)
    }

    /// Keeps conversations apart, so that trying `optimize` on a live request does not move the gateway's masks.
    pub(super) fn space(&self, format: Format) -> String {
        let lane = match self.lane {
            Lane::Harness => "harness",
            Lane::Gateway => "gateway",
            Lane::Observed => "observed",
        };
        format!("{} {lane} {format}", self.project.key())
    }
}

/// Refuses a run that the project does not know, whose calls would be booked to no unit.
pub fn check_run(project: &Project, run: Option<&str>) -> Result<(), Error> {
    match run {
        Some(run) if project.books.lock()?.run(&project.books.store, run)?.is_none() => {
            Err(Error::NotFound(format!("this project has no run {run:?}; `forgectl start` opens one")))
        }
        _ => Ok(()),
    }
}
