//! Replaying transcripts. A [`Job`] plays its files side by side, adds them up in order, and writes nothing.

mod files;
pub mod opencode;
mod shown;
pub mod unused;

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::{
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{SyncSender, sync_channel},
    },
    thread,
};

use forge_context::Settings;
use forge_models::Catalog;
use forge_replay::{Allowed, Played, Player, Reading, Summary, Tally, Totals};
use jiff::{Timestamp, tz::TimeZone};
use tokio_util::sync::CancellationToken;

pub use self::files::{Problem, ending};
use self::files::{Source, problem};
use crate::error::Error;

/// Each lane takes every fourth file. The number is fixed because a lane learns the user's pauses as it goes, and the
/// result must not depend on the machine.
const LANES: usize = 4;
/// How many calls a lane may be ahead of the tally.
const CALLS_AHEAD: usize = 4096;

pub struct Job {
    pub paths: Vec<PathBuf>,
    pub settings: Settings,
    pub catalog: Catalog,
    pub recording_model: String,
    pub allowed: Allowed,
    /// Whether the session with this id has had Forge's levers already.
    pub has_steered: Box<dyn Fn(&str) -> bool + Send + Sync>,
    pub since: Option<Timestamp>,
    pub zone: TimeZone,
    pub stop: CancellationToken,
    pub progress: Progress,
}

pub struct Replayed {
    pub intake: Intake,
    pub summary: Summary,
    pub sources: Vec<Source>,
}

/// How the reading went.
#[derive(Default)]
pub struct Intake {
    pub files: u64,
    pub damaged_lines: u64,
    pub problems: Vec<Problem>,
}

#[derive(Default)]
pub struct Progress {
    read: AtomicU64,
    total: AtomicU64,
}

impl Progress {
    /// The bytes read, and the bytes in all.
    pub fn now(&self) -> (u64, u64) {
        let total_bytes = self.total.load(Relaxed);
        (self.read.load(Relaxed).min(total_bytes), total_bytes)
    }
}

#[allow(clippy::large_enum_variant, reason = "nearly every message is a call")]
enum Message {
    Call(Played),
    End(Reading),
}

/// A file that counts what is read from it, and fails once the job is stopped.
struct Watched<'a>(Box<dyn Read>, &'a Job);

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.stop.is_cancelled() {
            return Err(io::Error::other("the replay was stopped"));
        }
        let length = self.0.read(buffer)?;
        self.1.progress.read.fetch_add(length as u64, Relaxed);
        Ok(length)
    }
}

impl Job {
    /// Blocks until all is played. What it returns after `stop` is incomplete.
    pub fn run(&self) -> Result<Replayed, Error> {
        let (sources, problems) = files::find(&self.paths, &self.stop)?;
        self.progress.total.store(sources.iter().map(|source| source.bytes).sum(), Relaxed);
        let mut result = Intake { problems, ..Intake::default() };
        let mut tally = Tally::new(self.zone.clone(), self.since);
        thread::scope(|scope| {
            let lanes: [_; LANES] = std::array::from_fn(|lane| {
                let (sender, receiver) = sync_channel(CALLS_AHEAD);
                let share = sources.iter().skip(lane).step_by(LANES);
                scope.spawn(move || self.play(share, &sender));
                receiver
            });
            for (number, source) in sources.iter().enumerate() {
                for message in &lanes[number % LANES] {
                    match message {
                        Message::Call(call) => tally.add(number, &call),
                        Message::End(reading) => {
                            note(&mut result, source, reading);
                            break;
                        }
                    }
                }
            }
        });
        if result.files == 0 {
            return Err(self.nothing_found(&result));
        }
        let mut summary = tally.finish();
        summary.projects = by_project(summary.projects);
        Ok(Replayed { intake: result, summary, sources })
    }

    fn play<'a>(&self, sources: impl Iterator<Item = &'a Source>, tally: &SyncSender<Message>) {
        let mut player =
            Player::new(&self.settings, &self.catalog, &self.recording_model, self.allowed).knowing(&self.has_steered);
        let send = |message| match tally.send(message) {
            Ok(()) if !self.stop.is_cancelled() => ControlFlow::Continue(()),
            _ => ControlFlow::Break(()),
        };
        for source in sources {
            let reading = match open(&source.path) {
                Ok(file) => player.play(Watched(file, self), |call| send(Message::Call(call))),
                Err(error) => Reading { error: Some(error), ..Reading::default() },
            };
            if send(Message::End(reading)).is_break() {
                return;
            }
        }
    }

    fn nothing_found(&self, result: &Intake) -> Error {
        let places: Vec<_> = self.paths.iter().map(|path| path.display().to_string()).collect();
        let cause = match result.problems.first() {
            Some(problem) => format!("{}: {}", problem.file, problem.message),
            None => format!("there is no transcript in {}", places.join(", ")),
        };
        let advice = "name the transcripts of Claude Code, Codex, opencode or pi, or their folders";
        Error::NotFound(format!("{cause}; {advice}"))
    }
}

/// Joins the folders that are one project on this machine.
fn by_project(folders: BTreeMap<String, Totals>) -> BTreeMap<String, Totals> {
    let (home, mut projects) = (etcetera::home_dir().ok(), BTreeMap::<String, Totals>::new());
    for (folder, totals) in folders {
        let here = Some(Path::new(&folder)).filter(|path| path.is_absolute());
        let found = here.and_then(|path| forge_sf::locate(path, home.as_deref()).ok());
        *projects.entry(found.map_or(folder, |found| found.identity.display().to_string())).or_default() += totals;
    }
    projects
}

fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    if opencode::is_database(path) {
        return Ok(Box::new(opencode::Store::open(path, None)?));
    }
    Ok(Box::new(File::open(path)?))
}

/// Counts a file that has been read, and says what was wrong with it.
fn note(result: &mut Intake, source: &Source, reading: Reading) {
    let Reading { known_lines, damaged_lines, first_damage, error } = reading;
    let mut say = |message: String| result.problems.push(problem(&source.path, message));
    match (known_lines, first_damage, error) {
        (0, _, Some(error)) => say(format!("cannot be read ({error})")),
        (0, _, None) if !source.expected => {}
        (0, Some(damage), None) => say(format!("not a transcript ({damage})")),
        (0, None, None) => say("empty, or not a transcript".to_owned()),
        (_, damage, error) => {
            match (damaged_lines, damage) {
                (_, None) => {}
                (1, Some(damage)) => say(format!("skipped 1 damaged line ({damage})")),
                (_, Some(damage)) => say(format!("skipped {damaged_lines} damaged lines (the first is {damage})")),
            }
            if let Some(error) = error {
                say(format!("read only in part ({error})"));
            }
            result.files += 1;
            result.damaged_lines += damaged_lines;
        }
    }
}
