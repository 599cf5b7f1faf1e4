//! Everything around the masking policy that needs the clock or the disk.
//!
//! The gateway and `Optimize` share one pipeline: [`prepare`] turns a [`Job`] into the request to send and an
//! [`Exchange`], which books the call when the provider has answered.

mod excerpt;
mod exchange;
mod expectations;
mod job;
mod journal;
mod observations;
mod originals;
mod persist;
mod pipeline;
mod rejections;
mod service;
mod states;
mod subagent;
mod table;
mod upkeep;

use std::sync::Arc;

pub use exchange::{Booked, Exchange};
use forge_api::Home;
use forge_config::ContextBudgets;
use forge_config::Preferences;
use forge_context::inspect::Budgets;
use forge_context::{Analyzer, Habits, Original, Settings};
pub use job::{Job, Lane, check_run};
pub use pipeline::{Prepared, parse, prepare};
pub use rejections::{Edit, Rejection, Suspect};
pub use service::mount;
use tokio::sync::Semaphore;
use tokio::task::JoinError;
pub use upkeep::start;

use crate::Error;
use crate::projects::Project;
use crate::store::Store;

/// How many calls may tokenize or write files at once. Each takes a thread of its own.
const SLOW_LANES: usize = 4;

/// What the calls of all projects share.
pub struct Contexts {
    pub analyzer: Analyzer,
    observations: Arc<observations::Observations>,
    states: states::States,
    subagents: subagent::Subagents,
    rejections: rejections::Rejections,
    expectations: expectations::Expectations,
    /// One row: the user's.
    habits: table::Table<Habits>,
    journal: journal::Journal,
    slow_lanes: Semaphore,
    upkeep: upkeep::Upkeep,
}

impl Contexts {
    pub fn new(home: &Home) -> Self {
        Self {
            analyzer: Analyzer::default(),
            observations: Arc::new(observations::Observations::new(home.data_dir().join("results"))),
            states: states::States::default(),
            subagents: subagent::Subagents::default(),
            rejections: rejections::Rejections::default(),
            expectations: expectations::Expectations::default(),
            habits: table::Table::new("habits", 1, 1),
            journal: journal::Journal::default(),
            slow_lanes: Semaphore::new(SLOW_LANES),
            upkeep: upkeep::Upkeep::default(),
        }
    }

    /// Makes results recallable in a project. They are on the disk when it returns.
    pub async fn store(&self, project: &Project, originals: Vec<Original>) -> Result<(), Error> {
        let limits = project.settings().preferences.stored_results;
        let (observations, key) = (Arc::clone(&self.observations), project.key().to_owned());
        let stored = self.slowly(move || observations.put(&key, &originals)).await;
        if self.observations.is_over_cap(limits) {
            self.upkeep.request(limits);
        }
        stored.map_err(|error| {
            Error::Unmet(format!(
                "cannot store results for recall: {error}; make room in Forge's home, and keep it writable"
            ))
        })
    }

    fn habits(&self, store: &Store) -> Habits {
        self.habits.get(store, &self.habits.key([])).map(|row| row.value).unwrap_or_default()
    }

    /// Runs slow work off the async threads, a few pieces at a time.
    async fn slowly<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let _lane = self.slow_lanes.acquire().await;
        match tokio::task::spawn_blocking(work).await.map_err(JoinError::try_into_panic) {
            Ok(done) => done,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and drops this task too.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}

/// The preferences as the policy takes them.
pub fn settings(preferences: &Preferences) -> Settings {
    let context = &preferences.context;
    let ContextBudgets {
        tool_outputs,
        message_history,
        retrieved_documents,
        reserved_buffer,
        system_prompt,
        tool_definitions,
    } = context.budgets;
    Settings {
        observation_masking: context.observation_masking,
        observation_mask_turns: context.observation_mask_turns,
        tool_result_max_chars: context.tool_result_max_chars,
        trim_fresh_results: context.trim_fresh_results,
        keep_tools: context.keep_tools.clone(),
        compaction_threshold: context.compaction_threshold,
        budgets: Budgets {
            tool_outputs,
            message_history,
            retrieved_documents,
            reserved_buffer,
            system_prompt,
            tool_definitions,
        },
    }
}
