//! A small project in which every unit has already run, so that any leak of later work would show.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;

use forge_config::{Layer, Profile, Resolved};
use forge_harness::{Builder, Cache, Error, Prompt, Section, Settings};
use forge_models::Tokens;
use forge_sf::{SfDir, Unit, UnitId};

pub const PROFILES: [Profile; 3] = [Profile::Budget, Profile::Balanced, Profile::Quality];

const ROADMAP: &str = "\
# M001: Job queue

**Vision:** Jobs survive a restart.

## Slices

- [x] **S01: Store** `risk:high` `depends:[]`
  > After this: a job can be saved.
- [x] **S02: Worker** `risk:medium` `depends:[S01]`
  > After this: a saved job runs.
- [x] **S03: Redo S02** `risk:low` `depends:[]`
- [x] **S04: Metrics** `risk:low` `depends:[S02]`
- [ ] **S05: Release** `risk:low` `depends:[S01-S04]`

## Boundary Map

### S01 → S02

Produces: `Store::claim`.
";

const DECISIONS: &str = "\
# Decisions

| # | When | Scope | Decision | Choice | Rationale | Revisable? |
|---|---|---|---|---|---|---|
| D001 | M001 | arch | Storage | SQLite | One file is easy to back up, and the load is small. | No |
";

const REQUIREMENTS: &str = "\
# Requirements

## Active

### R001 — Durable jobs
- Description: An accepted job is never lost.
- Why it matters: Customers pay for each job, and notice at once when one of them goes missing.
- Primary owning slice: M001/S01
";

pub struct Project {
    pub files: BTreeMap<String, String>,
    cache: Cache,
    /// The files as they are in `folder`.
    saved: RefCell<BTreeMap<String, String>>,
    folder: tempfile::TempDir,
    sf: SfDir,
}

impl Project {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let sf = SfDir::new(folder.path());
        let mut project =
            Self { files: BTreeMap::new(), cache: Cache::default(), saved: RefCell::default(), folder, sf };
        project.write("PROJECT.md", "# Queue\n\nA job queue for small teams.\n");
        project.write("DECISIONS.md", DECISIONS).write("REQUIREMENTS.md", REQUIREMENTS);
        project
            .write("KNOWLEDGE.md", "# Knowledge\n\nTests need `TZ=UTC`.\n")
            .write("STATE.md", "All slices are done.\n");
        project.write("PREFERENCES.md", "---\nversion: 1\n---\n");
        project.artifact("M001", "ROADMAP", ROADMAP);
        for kind in ["CONTEXT", "RESEARCH", "SUMMARY"] {
            project.artifact("M001", kind, format!("# Milestone\n\nThe {kind} of M001.\n"));
        }
        for slice in ["S01", "S02", "S03", "S04", "S05"].map(|slice| format!("M001/{slice}")) {
            let tasks = "- [x] **T01: Schema**\n- [x] **T02: Claim**\n- [ ] **T03: Retry**\n";
            project.artifact(
                &slice,
                "PLAN",
                format!("# Slice\n\n**Goal:** The PLAN of {slice}.\n\n## Tasks\n\n{tasks}"),
            );
            project.artifact(&slice, "SUMMARY", summary(&slice, ""));
            for kind in ["RESEARCH", "UAT"] {
                project.artifact(&slice, kind, format!("# Slice\n\nThe {kind} of {slice}.\n"));
            }
            for task in ["T01", "T02", "T03"].map(|task| format!("{slice}/{task}")) {
                project.artifact(&task, "PLAN", format!("# Task\n\nThe PLAN of {task}.\n"));
                project.artifact(&task, "SUMMARY", summary(&task, ""));
            }
        }
        project
    }

    pub fn write(&mut self, path: &str, text: impl Into<String>) -> &mut Self {
        self.files.insert(path.to_owned(), text.into());
        self
    }

    pub fn artifact(&mut self, unit: &str, kind: &str, text: impl Into<String>) -> &mut Self {
        self.write(&id(unit).artifact(kind), text)
    }

    pub fn remove(&mut self, unit: &str, kind: &str) {
        self.files.remove(&id(unit).artifact(kind)).expect("the file exists");
    }

    /// The folder, brought up to date with `files`. A source file's path starts with `../`.
    pub fn sf(&self) -> &SfDir {
        let (saved, top) = (self.saved.replace(self.files.clone()), self.folder.path().join(".sf"));
        if saved != self.files {
            let _ = fs::remove_dir_all(&top);
            fs::create_dir(&top).unwrap();
            for (path, text) in &self.files {
                fs::create_dir_all(top.join(path).parent().unwrap()).unwrap();
                fs::write(top.join(path), text).unwrap();
            }
        }
        &self.sf
    }

    pub fn builder(&self, settings: Settings) -> Builder<'_> {
        Builder { sf: self.sf(), cache: &self.cache, settings }
    }

    /// `unit` is a type and an id, with a space between.
    pub fn try_build(&self, unit: &str, settings: Settings) -> Result<Prompt, Error> {
        let (kind, id) = unit.split_once(' ').unwrap_or((unit, ""));
        self.builder(settings).build(&Unit::parse(kind, Some(id)).unwrap())
    }

    pub fn build(&self, unit: &str, profile: Profile) -> Prompt {
        self.try_build(unit, settings(profile)).unwrap()
    }
}

pub fn id(text: &str) -> UnitId {
    text.parse().unwrap()
}

pub fn settings(profile: Profile) -> Settings {
    Settings::new(Resolved::with_profile(&Layer::default(), &Layer::default(), profile).preferences.prompts)
}

pub fn with_budget(profile: Profile, tokens: u64) -> Settings {
    let mut settings = settings(profile);
    settings.prompts.token_budget = Some(Tokens(tokens));
    settings
}

pub fn summary(unit: &str, prose: &str) -> String {
    format!(
        "---\nprovides:\n  - the API of {unit}\nkey_files:\n  - (none)\n---\n\n# Done\n\nThe SUMMARY of {unit}.\n\n{prose}"
    )
}

/// Sections of about 150 tokens, no two alike.
pub fn filler(heading: &str, sections: usize) -> String {
    let section = |number| {
        format!("{heading} Part {number}\n\n{}Here part {number} ends.\n\n", "Some plain words follow. ".repeat(29))
    };
    (0..sections).map(section).collect()
}

pub fn section<'a>(prompt: &'a Prompt, name: &str) -> &'a Section {
    prompt
        .sections
        .iter()
        .find(|section| section.name == name)
        .unwrap_or_else(|| panic!("no {name} in {:#?}", prompt.sections))
}

/// The text up to the last cache boundary.
pub fn shared(prompt: &Prompt) -> &str {
    &prompt.text[..prompt.boundaries().last().unwrap().offset]
}
