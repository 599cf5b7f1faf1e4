//! `.sf/routing-history.json`: imported once, and then kept current for as long as nothing else changes it.

use std::sync::Arc;

use forge_sf::SfDir;
use forge_sf::sf_history::{FILE, SfHistory};
use parking_lot::Mutex;

use crate::clock;
use crate::error::Error;
use crate::learning::Learning;
use crate::store::Batch;

/// How many of its own versions Forge recognises. More than one, since it records a version before it writes it,
/// and a worktree or a branch may hold an older one.
const KNOWN_VERSIONS: usize = 64;

pub struct HistoryFile {
    sf: SfDir,
    learning: Arc<Learning>,
    /// Why the file is not current. Held while the file is read or written.
    warning: Mutex<Option<String>>,
}

/// All of these but `warning` block.
impl HistoryFile {
    pub fn new(sf: SfDir, learning: &Arc<Learning>) -> Self {
        Self { sf, learning: Arc::clone(learning), warning: Mutex::default() }
    }

    pub fn warning(&self) -> Option<String> {
        self.warning.lock().clone()
    }

    /// Imports the file if it is the first that Forge sees, and notes whether it may be overwritten.
    pub fn adopt(&self) {
        let mut warning = self.warning.lock();
        *warning = self.claim().err().map(|error| error.to_string());
    }

    /// Brings the file up to date, unless it is to be left alone.
    pub fn update(&self) {
        let mut warning = self.warning.lock();
        if self.sf.exists() {
            *warning = self.claim().and_then(|()| self.write()).err().map(|error| error.to_string());
        }
    }

    /// Adds what the file counts beyond Forge's history.
    pub fn import(&self) -> Result<(), Error> {
        let mut warning = self.warning.lock();
        let missing = Error::NotFound(format!("there is no {} to import", self.sf.shown(FILE)));
        self.take_in(&self.sf.read(FILE)?.ok_or(missing)?).map(|()| *warning = None)
    }

    /// Overwrites the file with Forge's history.
    pub fn replace(&self) -> Result<(), Error> {
        let mut warning = self.warning.lock();
        self.write().map(|()| *warning = None)
    }

    fn claim(&self) -> Result<(), Error> {
        let Some(text) = self.sf.read(FILE)? else { return Ok(()) };
        let known = self.known()?;
        if known.is_empty() {
            self.take_in(&text)
        } else if known.contains(&digest(&text)) {
            Ok(())
        } else {
            parse(&text)?;
            Err(Error::Unmet(format!(
                "another program has changed {FILE}, so Forge leaves it alone; `forgectl history import` adds its \
                 new outcomes, and `forgectl history replace` overwrites it"
            )))
        }
    }

    fn take_in(&self, text: &str) -> Result<(), Error> {
        let file = parse(text)?;
        let mut history = self.learning.lock_to_change()?;
        let mut batch = self.remember(text)?;
        self.learning.change(&mut history, &mut batch, |history| history.import(&file));
        let written = self.learning.store.commit(batch);
        drop(history);
        Ok(written.wait()?)
    }

    fn write(&self) -> Result<(), Error> {
        let text = self.learning.lock()?.export(clock::now()).render();
        self.learning.store.commit(self.remember(&text)?).wait()?;
        let unwritten = |error| Error::Unmet(format!("{error}. Forge's own store has the routing history"));
        self.sf.write(FILE, &text).map_err(unwritten)
    }

    fn known(&self) -> Result<Vec<String>, Error> {
        Ok(self.learning.store.get(&self.learning.keys.history_file())?.unwrap_or_default())
    }

    /// Keeps the version that is in the file too, however many later ones could not be written.
    fn remember(&self, text: &str) -> Result<Batch, Error> {
        let mut known = self.known()?;
        let present = self.sf.read(FILE).unwrap_or_default().map(|text| digest(&text));
        known.sort_by_key(|version| Some(version) != present.as_ref());
        known.insert(0, digest(text));
        known.truncate(KNOWN_VERSIONS);
        let mut batch = Batch::default();
        batch.put(self.learning.keys.history_file(), &known);
        Ok(batch)
    }
}

fn parse(text: &str) -> Result<SfHistory, Error> {
    let advice = "Forge leaves it alone; fix it and run `forgectl history import`, or run `forgectl history replace`";
    SfHistory::parse(text).map_err(|error| Error::Unmet(format!("{error}. {advice}")))
}

fn digest(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..16].to_owned()
}
