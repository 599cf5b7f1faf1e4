//! Noticing changes to phase anchors. Prompts read anchors afresh, so only `watch` and `status` need this.

use std::collections::BTreeMap;
use std::sync::Arc;

use forge_harness::anchor::Anchor;
use forge_sf::{Files, Milestone, SfDir};
use parking_lot::Mutex;

use crate::events::{Events, Kind};

/// By path from the project's root.
type Found = BTreeMap<String, Result<Anchor, String>>;

#[derive(Default)]
pub struct AnchorWatch(Mutex<Anchors>);

#[derive(Default)]
struct Anchors {
    followers: usize,
    found: Found,
}

/// While one of these lives, changes to the project's anchors become events.
pub struct Following(Arc<AnchorWatch>);

impl Drop for Following {
    fn drop(&mut self) {
        self.0.0.lock().followers -= 1;
    }
}

impl AnchorWatch {
    pub fn follow(self: &Arc<Self>, sf: &SfDir) -> Following {
        let mut anchors = self.0.lock();
        if anchors.followers == 0 {
            anchors.found = read_all(sf);
        }
        anchors.followers += 1;
        Following(Arc::clone(self))
    }

    pub fn is_followed(&self) -> bool {
        self.0.lock().followers > 0
    }

    pub fn reload(&self, sf: &SfDir, events: &Events) {
        let mut anchors = self.0.lock();
        if anchors.followers == 0 {
            return;
        }
        let found = read_all(sf);
        for (path, anchor) in found.iter().filter(|(path, anchor)| anchors.found.get(*path) != Some(anchor)) {
            match anchor {
                Ok(_) => events.send(Kind::Anchor, format!("reloaded the anchor {path}")),
                Err(error) => events.send(Kind::AnchorError, error.clone()),
            }
        }
        for path in anchors.found.keys().filter(|path| !found.contains_key(*path)) {
            events.send(Kind::Anchor, format!("the anchor {path} is gone"));
        }
        anchors.found = found;
    }
}

pub fn errors(sf: &SfDir) -> impl Iterator<Item = String> {
    read_all(sf).into_values().filter_map(Result::err)
}

/// The folders in which anchors can appear, and those above them.
pub fn folders(sf: &SfDir) -> impl Iterator<Item = String> {
    Milestone::folders(sf).into_iter().flat_map(|folder| [format!("{folder}/anchors"), folder])
}

pub fn files(sf: &SfDir) -> impl Iterator<Item = String> {
    folders(sf).filter(|folder| folder.ends_with("/anchors")).flat_map(|folder| {
        let names = sf.list(&folder).unwrap_or_default().into_iter().filter(|name| name.ends_with(".json"));
        names.map(move |name| format!("{folder}/{name}"))
    })
}

fn read_all(sf: &SfDir) -> Found {
    let read = |path: String| {
        let found = Anchor::read(sf, &path).transpose()?;
        Some((sf.shown(&path), found.map(|stored| stored.anchor).map_err(|error| error.to_string())))
    };
    files(sf).filter_map(read).collect()
}
