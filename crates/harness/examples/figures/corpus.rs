//! The projects, and the units in each.

use std::path::Path;

use forge_config::{Layer, Profile, Resolved};
use forge_harness::{Builder, Cache, Settings};
use forge_sf::{SfDir, Unit, UnitId};

const MILESTONE_TYPES: [&str; 5] =
    ["discuss-milestone", "research-milestone", "plan-milestone", "validate-milestone", "complete-milestone"];
const SLICE_TYPES: [&str; 6] =
    ["research-slice", "plan-slice", "replan-slice", "complete-slice", "run-uat", "reassess-roadmap"];

pub struct Project {
    pub name: String,
    pub sf: SfDir,
    pub milestones: Vec<UnitId>,
    pub slices: Vec<UnitId>,
    /// Those that have a plan.
    pub tasks: Vec<UnitId>,
}

impl Project {
    pub fn all_in(folder: &Path) -> Vec<Self> {
        let mut roots: Vec<_> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        roots.sort();
        roots.iter().filter(|root| root.join(".sf").is_dir()).map(|root| Self::open(root)).collect()
    }

    fn open(root: &Path) -> Self {
        let sf = SfDir::new(root);
        let names = |folder: &str| sf.list(folder).unwrap_or_default();
        let is_folder = |id: &UnitId| sf.path().join(id.folder()).is_dir();
        let milestones: Vec<UnitId> =
            names("milestones").iter().filter_map(|name| name.parse().ok()).filter(is_folder).collect();
        let children = |ids: &[UnitId], folder: &str, suffix: &str| -> Vec<UnitId> {
            let of = |id: &UnitId| {
                let names = names(&format!("{}/{folder}", id.folder()));
                names
                    .iter()
                    .filter_map(|name| id.child(name.strip_suffix(suffix)?).ok())
                    .filter(is_folder)
                    .collect::<Vec<_>>()
            };
            ids.iter().flat_map(of).collect()
        };
        let slices = children(&milestones, "slices", "");
        let tasks = children(&slices, "tasks", "-PLAN.md");
        Self {
            name: root.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            sf,
            milestones,
            slices,
            tasks,
        }
    }

    pub fn units(&self) -> Vec<Unit> {
        let kinds =
            [(&self.milestones, &MILESTONE_TYPES[..]), (&self.slices, &SLICE_TYPES), (&self.tasks, &["execute-task"])];
        kinds
            .iter()
            .flat_map(|(ids, kinds)| ids.iter().flat_map(|id| kinds.iter().map(|kind| unit(kind, id))))
            .collect()
    }

    pub fn read(&self, path: &str) -> Option<String> {
        self.sf.read(path).ok().flatten()
    }

    /// With the profile's defaults alone.
    pub fn builder<'a>(&'a self, cache: &'a Cache, profile: Profile) -> Builder<'a> {
        let prompts = Resolved::with_profile(&Layer::default(), &Layer::default(), profile).preferences.prompts;
        Builder { sf: &self.sf, cache, settings: Settings::new(prompts) }
    }
}

pub fn unit(kind: &str, id: &UnitId) -> Unit {
    Unit { kind: kind.parse().expect("a valid type"), id: Some(id.clone()) }
}
