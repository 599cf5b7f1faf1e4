//! Noticing changes to phase anchors. Prompts read anchors afresh, so only `watch` and `status` need this.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use forge_harness::anchor::Anchor;
use forge_sf::{LAYOUTS, SfDir};
use parking_lot::Mutex;

use crate::events::{Events, Kind};

/// By path from the project's root.
type Found = BTreeMap<String, Result<Anchor, String>>;

/// While one of these lives, changes to the project's anchors become events.
pub type Following = Arc<Mutex<Found>>;

#[derive(Default)]
pub struct AnchorWatch(Mutex<Weak<Mutex<Found>>>);

impl AnchorWatch {
    pub fn follow(&self, sf: &SfDir) -> Following {
        let mut followed = self.0.lock();
        let following = followed.upgrade().unwrap_or_else(|| Arc::new(Mutex::new(read_all(sf))));
        *followed = Arc::downgrade(&following);
        following
    }

    pub fn is_followed(&self) -> bool {
        self.0.lock().strong_count() > 0
    }

    pub fn reload(&self, sf: &SfDir, events: &Events) {
        let Some(following) = self.0.lock().upgrade() else { return };
        let (mut known, found) = (following.lock(), read_all(sf));
        for (path, anchor) in found.iter().filter(|(path, anchor)| known.get(*path) != Some(anchor)) {
            match anchor {
                Ok(_) => events.send(Kind::Anchor, format!("reloaded the anchor {path}")),
                Err(error) => events.send(Kind::AnchorError, error.clone()),
            }
        }
        for path in known.keys().filter(|path| !found.contains_key(*path)) {
            events.send(Kind::Anchor, format!("the anchor {path} is gone"));
        }
        *known = found;
    }
}

pub fn errors(sf: &SfDir) -> impl Iterator<Item = String> {
    read_all(sf).into_values().filter_map(Result::err)
}

/// The folders in which anchors can appear, and those above them.
pub fn folders(sf: &SfDir) -> impl Iterator<Item = String> {
    let milestones = LAYOUTS.into_iter().flat_map(|top| within(sf, top.to_owned()));
    milestones.flat_map(|folder| [format!("{folder}/anchors"), folder]).chain(LAYOUTS.map(String::from))
}

pub fn files(sf: &SfDir) -> impl Iterator<Item = String> {
    let anchors = folders(sf).filter(|folder| folder.ends_with("/anchors"));
    anchors.flat_map(|folder| within(sf, folder)).filter(|path| path.ends_with(".json"))
}

fn within(sf: &SfDir, folder: String) -> impl Iterator<Item = String> {
    sf.list(&folder).unwrap_or_default().into_iter().map(move |name| format!("{folder}/{name}"))
}

fn read_all(sf: &SfDir) -> Found {
    let read = |path: &str| Anchor::read(sf, path).map_err(|error| error.to_string()).transpose();
    files(sf).filter_map(|path| Some((sf.shown(&path), read(&path)?))).collect()
}
