//! Noticing changes to phase anchors. Prompts read anchors afresh, so only `watch` and `status` need this.

use std::collections::BTreeMap;
use std::sync::Arc;

use forge_sf::SfDir;
use forge_sf::anchor::Anchor;

use super::Project;
use crate::events::Kind;

/// By path below `.sf/`.
type Found = BTreeMap<String, Result<Anchor, String>>;

#[derive(Default)]
pub(super) struct Anchors {
    followers: usize,
    found: Found,
}

/// While one of these lives, changes to the project's anchors become events.
pub struct AnchorWatch(Arc<Project>);

impl AnchorWatch {
    pub(super) fn new(project: &Arc<Project>) -> Self {
        let mut anchors = project.anchors.lock();
        if anchors.followers == 0 {
            anchors.found = read_all(project.sf());
        }
        anchors.followers += 1;
        Self(Arc::clone(project))
    }
}

impl Drop for AnchorWatch {
    fn drop(&mut self) {
        self.0.anchors.lock().followers -= 1;
    }
}

impl Project {
    pub(super) fn is_followed(&self) -> bool {
        self.anchors.lock().followers > 0
    }

    pub(super) fn reload_anchors(&self) {
        let mut anchors = self.anchors.lock();
        if anchors.followers == 0 {
            return;
        }
        let (found, events) = (read_all(self.sf()), &self.books.events);
        for (path, anchor) in found.iter().filter(|(path, anchor)| anchors.found.get(*path) != Some(anchor)) {
            match anchor {
                Ok(_) => events.send(Kind::Anchor, format!("reloaded the anchor .sf/{path}")),
                Err(error) => events.send(Kind::AnchorError, error.clone()),
            }
        }
        for path in anchors.found.keys().filter(|path| !found.contains_key(*path)) {
            events.send(Kind::Anchor, format!("the anchor .sf/{path} is gone"));
        }
        anchors.found = found;
    }
}

pub(super) fn errors(sf: &SfDir) -> impl Iterator<Item = String> {
    read_all(sf).into_values().filter_map(Result::err)
}

/// The folders below `.sf/` in which anchors can appear.
pub(super) fn folders(sf: &SfDir) -> Vec<String> {
    let milestones = sf.list("milestones").unwrap_or_default().into_iter().map(|name| format!("milestones/{name}"));
    milestones.flat_map(|folder| [format!("{folder}/anchors"), folder]).chain(["milestones".to_owned()]).collect()
}

fn read_all(sf: &SfDir) -> Found {
    let mut found = Found::new();
    for folder in folders(sf).into_iter().filter(|folder| folder.ends_with("/anchors")) {
        for name in sf.list(&folder).unwrap_or_default().into_iter().filter(|name| name.ends_with(".json")) {
            let path = format!("{folder}/{name}");
            let anchor = match sf.read(&path) {
                Ok(Some(text)) => Anchor::parse(&path, &text).map_err(|error| error.to_string()),
                Ok(None) => continue,
                Err(error) => Err(error.to_string()),
            };
            found.insert(path, anchor);
        }
    }
    found
}
