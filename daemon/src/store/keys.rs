//! Where a project's records are in the store. These names are part of the store's format.

use std::path::Path;
use std::sync::Arc;

use forge_sf::{Unit, UnitId, UnitType};

use super::Key;

#[derive(Clone)]
pub struct Keys(Arc<str>);

impl Keys {
    /// Every project's `Account`.
    pub fn accounts() -> Key {
        Key::new("account")
    }

    /// The key of the project that a folder was last seen to be a checkout of.
    pub fn checkout(root: &Path) -> Key {
        Key::new("checkout").with(root.to_string_lossy())
    }

    /// From what [`Self::project`] gave.
    pub fn named(project: &str) -> Self {
        Self(project.into())
    }

    /// Those of a project that is first seen in this folder.
    pub fn of(identity: &Path) -> Self {
        Self(blake3::hash(identity.as_os_str().as_encoded_bytes()).to_hex()[..20].into())
    }

    /// Stands for the project in keys and file names.
    pub fn project(&self) -> &str {
        &self.0
    }

    pub fn account(&self) -> Key {
        Self::accounts().with(self.project())
    }

    /// An `Entry` by its id.
    pub fn entries(&self) -> Key {
        self.table("entry")
    }

    /// A `Run` that holds a lease, by its id.
    pub fn open_runs(&self) -> Key {
        self.table("open-run")
    }

    /// A `Run` that is finished or has lost its lease, by its id.
    pub fn closed_runs(&self) -> Key {
        self.table("run")
    }

    pub fn recent_runs(&self) -> Key {
        self.table("recent-runs")
    }

    /// The id of each session's last finished run.
    pub fn last_runs(&self) -> Key {
        self.table("last-run")
    }

    pub fn last_run(&self, session: &str) -> Key {
        self.last_runs().with(session)
    }

    /// Every `UnitRecord`.
    pub fn units(&self) -> Key {
        self.table("unit")
    }

    pub fn unit(&self, unit: &Unit) -> Key {
        self.units().with(unit.kind.as_str()).with(unit.id.as_ref().map_or("", UnitId::as_str))
    }

    /// What the latest runs of a type cost, whether or not routing was on.
    pub fn recent_costs(&self, kind: &UnitType) -> Key {
        self.table("recent-costs").with(kind.as_str())
    }

    /// A window of outcomes by its pattern.
    pub fn patterns(&self) -> Key {
        self.table("pattern")
    }

    /// The same window in another project, which is named as by [`Self::project`].
    pub fn pattern_of(project: &str, pattern: &str) -> Key {
        Self(project.into()).patterns().with(pattern)
    }

    /// A `Turn` by its id.
    pub fn turns(&self) -> Key {
        self.table("turn")
    }

    pub fn feedback(&self) -> Key {
        self.table("feedback")
    }

    /// The digests of the versions of `routing-history.json` that Forge may overwrite.
    pub fn history_file(&self) -> Key {
        self.table("history-file")
    }

    /// For records that only one module reads, which names them itself.
    pub fn table(&self, name: &str) -> Key {
        Key::new(name).with(self.project())
    }
}
