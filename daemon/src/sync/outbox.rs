//! What an exchange sends of the ledger: the journal's changes, and the entries from before a project had its name.

use std::path::Path;
use std::sync::Arc;

use super::messages::Placed;
use super::reading::Skipped;
use super::remote;
use crate::ledger::shared::{Change, Known, Line, Place, plain};
use crate::ledger::{Entry, Ledger};
use crate::store::{Key, StoreError};

/// The lines that one exchange sends.
pub const PAGE: usize = 5000;

#[derive(Default)]
pub struct Outbox {
    /// Of several versions of one, the database takes the latest.
    pub lines: Vec<Placed>,
    pub changes: Vec<(String, Key, Change)>,
    /// The calls in the earlier entries.
    pub earlier_calls: u64,
    /// There may be more.
    pub is_full: bool,
}

/// Names each new project, or with `again` each one. One whose name is new has all its entries to send.
pub fn name(known: &mut Known, ledgers: &[Arc<Ledger>], again: bool, skipped: &mut Skipped) -> Result<(), StoreError> {
    let home = etcetera::home_dir().ok().and_then(|home| home.canonicalize().ok());
    for ledger in ledgers {
        let (key, path) = (ledger.keys.project(), ledger.path());
        let (folder, old) = (Path::new(&path), known.projects.get(key));
        if old.is_some() && !(again && folder.is_dir()) {
            continue;
        }
        let remote = folder.is_dir().then(|| remote::name(folder, home.as_deref())).flatten().map(|name| plain(&name));
        // A checkout that is being cloned again has no remote for a while.
        if old.is_some_and(|old| remote.as_ref().is_none_or(|remote| *remote == old.name)) {
            continue;
        }
        let own = blake3::hash(format!("{key} {}", ledger.lock()?.account.first_seen).as_bytes()).to_hex();
        // A home folder's name is a login.
        let last = folder.file_name().filter(|_| Some(folder) != home.as_deref()).unwrap_or("home".as_ref());
        let name =
            remote.clone().unwrap_or_else(|| format!("{} (local {})", plain(&last.to_string_lossy()), &own[..8]));
        let was = old.map(|old| old.name.clone());
        if known.scope(Some(key)).and_then(|scope| known.rules.get(&scope)?.amount).is_some() {
            skipped.note(format!(
                "{path} is now {name}, which the ceiling on its old remote does not bind; set one again"
            ));
        }
        let place = Place { name, has_remote: remote.is_some(), was, sent_until: Some(String::new()) };
        known.projects.insert(key.into(), place);
    }
    Ok(())
}

impl Outbox {
    /// Moves each place on past the earlier entries that it takes.
    pub fn fill(known: &mut Known, ledgers: &[Arc<Ledger>], skipped: &mut Skipped) -> Result<Self, StoreError> {
        let (mut outbox, mut room) = (Self::default(), PAGE);
        for ledger in ledgers {
            let key = ledger.keys.project();
            let changes: Vec<_> = ledger.unsent().take(PAGE - outbox.changes.len()).collect();
            let Some(place) = known.projects.get(key).filter(|it| it.sent_until.is_some() || !changes.is_empty())
            else {
                continue;
            };
            let (Place { name, was, sent_until, .. }, account) = (place.clone(), ledger.lock()?.account.clone());
            let outers = account.within.iter().filter_map(|outer| known.projects.get(outer).filter(|it| it.has_remote));
            let within: Vec<_> = outers.map(|outer| outer.name.clone()).collect();
            let placed = |line| Placed { line, project: name.clone(), was: was.clone(), within: within.clone() };
            for (its_key, change) in changes {
                outbox.lines.extend(change.new.clone().map(placed));
                outbox.changes.push((key.into(), its_key, change));
            }

            let (Some(mut last), entries) = (sent_until, ledger.keys.entries()) else { continue };
            for row in ledger.store.scan_bytes(&entries, entries.clone().with(&last).with("")).take(room) {
                let (id, row) = row?;
                (last, room) = (id.last_part().to_owned(), room - 1);
                if let Some(entry) = skipped.parse::<Entry>("this machine's ledger", &String::from_utf8_lossy(&row)) {
                    outbox.earlier_calls += entry.sum.calls;
                    outbox.lines.push(placed(Line::of(&last, &entry, account.counts(&entry))));
                }
            }
            known.projects.entry(key.into()).or_default().sent_until = (room == 0).then_some(last);
        }
        outbox.is_full = room == 0 || outbox.changes.len() == PAGE;
        Ok(outbox)
    }
}
