//! The file of the gateway's URLs. It is a plain file, so that URLs work while the store does not.
//!
//! [`Urls`] follows the file: deleting it revokes them at once, and a damaged one is restored from its copy.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::civil::Date;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};

use super::Binding;
use crate::error::Error;
use crate::projects::Stamp;
use crate::store::files;

/// An unused URL is kept this long if its folder is gone or only launches had it, and this long if both hold.
const KEPT_DAYS: [i32; 2] = [30, 1];

/// The file's content.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct List {
    /// Every port that a lasting URL has named, the one for new URLs first.
    pub ports: Vec<u16>,
    pub by_token: HashMap<String, Arc<Binding>>,
    uses: HashMap<String, Use>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Use {
    last: Option<Date>,
    /// It has never been in a lasting URL.
    launches_only: bool,
}

impl List {
    /// The binding's token, which is new if the binding is.
    pub fn token_for(&mut self, binding: &Binding, is_launch: bool) -> Result<String, getrandom::Error> {
        if let Some((token, _)) = self.by_token.iter().find(|(_, known)| ***known == *binding) {
            self.uses.entry(token.clone()).or_default().launches_only &= is_launch;
            return Ok(token.clone());
        }
        let token = crate::loopback::new_token()?;
        self.by_token.insert(token.clone(), Arc::new(binding.clone()));
        self.uses.insert(token.clone(), Use { last: None, launches_only: is_launch });
        Ok(token)
    }

    /// Notes which tokens are in use today, and forgets those that nobody can want. A lasting URL of a folder that is
    /// there stays for good.
    pub fn sweep(&mut self, today: Date, is_used: impl Fn(&String, &Binding) -> bool) {
        self.by_token.retain(|token, binding| {
            let known = self.uses.entry(token.clone()).or_default();
            let last = *known.last.insert(known.last.filter(|_| !is_used(token, binding)).unwrap_or(today));
            let idle_days = (today - last).get_days();
            let signs = || usize::from(known.launches_only) + usize::from(!binding.root.exists());
            idle_days == 0 || KEPT_DAYS.into_iter().take(signs()).all(|kept| idle_days <= kept)
        });
        self.uses.retain(|token, _| self.by_token.contains_key(token));
    }

    /// With every token revoked.
    pub fn emptied(&self) -> Self {
        Self { ports: self.ports.clone(), ..Self::default() }
    }
}

/// The list, or why it cannot be read.
type Listed = Result<Arc<List>, String>;

pub struct Urls {
    file: PathBuf,
    copy: PathBuf,
    known: RwLock<(Stamp, Listed)>,
    /// Held while the files are read or written.
    files: Mutex<()>,
}

impl Urls {
    pub fn in_folder(folder: &Path) -> Self {
        Self {
            file: folder.join("gateway.json"),
            copy: folder.join("gateway.json.copy"),
            known: RwLock::new((Stamp::default(), Ok(Arc::default()))),
            files: Mutex::default(),
        }
    }

    /// Unless the file has changed, this costs one `stat`.
    pub fn list(&self) -> Result<Arc<List>, Error> {
        let (stamp, listed) = self.known.read().clone();
        if stamp == Stamp::of(&self.file) {
            return listed.map_err(Error::Unmet);
        }
        let _files = self.files.lock();
        let stamp = Stamp::of(&self.file);
        let listed = self.load().map(Arc::new);
        *self.known.write() = (stamp, listed.clone());
        listed.map_err(Error::Unmet)
    }

    fn load(&self) -> Result<List, String> {
        let (list, other) = match (read(&self.file), read(&self.copy)) {
            (Err(error), _) if error.kind() == io::ErrorKind::NotFound => return Ok(List::default()),
            (Ok(list), Ok(copy)) if list == copy => return Ok(list),
            (Ok(list), _) => (list, &self.copy),
            (Err(error), Ok(copy)) => {
                tracing::warn!(%error, "{} was damaged, and is restored from its copy", self.file.display());
                (copy, &self.file)
            }
            (Err(error), Err(_)) => {
                return Err(format!(
                    "{} is damaged ({error}), so no gateway URL works; restore it, or start anew with \
                     `forgectl gateway --revoke`",
                    self.file.display()
                ));
            }
        };
        // One good file is enough to go on with.
        let _ = write(other, &list);
        Ok(list)
    }

    /// Blocks until the list is on the disk.
    pub fn save(&self, list: List) -> Result<(), Error> {
        let _files = self.files.lock();
        write(&self.copy, &list).and_then(|()| write(&self.file, &list)).map_err(|error| {
            let file = self.file.display();
            Error::Unmet(format!("cannot write {file}: {error}; make the folder writable and free some space"))
        })?;
        *self.known.write() = (Stamp::of(&self.file), Ok(Arc::new(list)));
        Ok(())
    }
}

fn read(path: &Path) -> io::Result<List> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}

/// Replaces the file atomically with one that only the user can read.
fn write(path: &Path, list: &List) -> io::Result<()> {
    files::replace(path, &serde_json::to_vec_pretty(list)?)?;
    File::open(path.parent().unwrap_or(path))?.sync_all()
}

#[cfg(test)]
mod tests {
    use jiff::ToSpan;

    use super::*;

    #[test]
    fn a_token_goes_once_it_is_unused_and_its_folder_or_its_launches_are_gone() {
        let (mut list, day) = (List::default(), jiff::civil::date(2026, 5, 1));
        let mut add = |root: &str, observe, is_launch| {
            list.token_for(&Binding { root: root.into(), observe, ..Binding::default() }, is_launch).unwrap()
        };
        let (lasting, launch) = (add("/", false, false), add("/", true, true));
        let (moved, launch_gone) = (add("/no/such", false, false), add("/no/such", true, true));
        let (busy, _) = (add("/none", false, true), add("/", false, true));
        let mut left_after = |days: i32| {
            list.sweep(day + days.days(), |token, _| *token == busy);
            [&lasting, &launch, &moved, &launch_gone, &busy].map(|token| list.by_token.contains_key(token))
        };
        assert_eq!([left_after(0), left_after(1)], [[true; 5]; 2]);
        assert_eq!(left_after(2), [true, true, true, false, true]);
        assert_eq!(left_after(31), [true, false, false, false, true]);
    }
}
