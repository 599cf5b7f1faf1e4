//! What `setup` would change, worked out in memory, and then doing or undoing it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use super::edit::Made;
use super::files::{self, PRIVATE, PROGRAM, Record};
use super::survey::{Survey, Wanted};

#[derive(Serialize)]
pub struct Change {
    pub path: PathBuf,
    pub what: String,
}

#[derive(Default, Serialize)]
pub struct Plan {
    pub agents: Vec<&'static str>,
    pub changes: Vec<Change>,
    /// What is left alone, and why.
    pub notes: Vec<String>,
    pub applied: bool,
}

/// With `apply` false, nothing is written.
pub fn set_up(survey: &Survey<'_>, apply: bool) -> Result<Plan> {
    let mut plan = Plan { agents: survey.agents.clone(), notes: survey.notes.clone(), applied: apply, changes: vec![] };
    let mut record = Record::load(&survey.folder).unwrap_or_default();
    let mut writes = Vec::new();
    for (path, script) in &survey.launchers {
        if !fs::read(path).is_ok_and(|old| old == script.as_bytes()) {
            plan.changes.push(Change { path: path.clone(), what: "a launcher".into() });
            writes.push((path.clone(), script.clone().into_bytes(), PROGRAM));
        }
    }
    // By real path, since one file may be linked under two names.
    let mut edited = BTreeMap::new();
    for Wanted { file, purpose, edit } in &survey.wanted {
        let real = file.canonicalize().unwrap_or_else(|_| file.clone());
        let content = edited.get(&real).cloned().map_or_else(|| files::read(file), Ok);
        match content.and_then(|mut content| Ok(edit.make(&mut content)?.map(|made| (made, content)))) {
            Ok(None) => {}
            Ok(Some((made, content))) => {
                plan.changes.push(Change { path: file.clone(), what: format!("for {purpose}: {}", edit.describe()) });
                record.edits.push((file.clone(), edit.clone(), made));
                edited.insert(real, content);
            }
            Err(why) => plan.notes.push(format!(
                "{} is left alone, since {why}. For {purpose}, it would need {}",
                file.display(),
                edit.describe()
            )),
        }
    }
    writes.extend(edited.into_iter().map(|(path, content)| (path, content, PRIVATE)));
    if apply && !writes.is_empty() {
        record.will_write(&survey.folder);
        writes.iter().for_each(|(path, ..)| record.will_write(path));
        // First, so that a setup which stops halfway can be undone.
        record.save(&survey.folder).with_context(|| cannot_write(&survey.folder))?;
        for (path, content, mode) in writes {
            files::write(&path, &content, mode).with_context(|| cannot_write(&path))?;
        }
    }
    Ok(plan)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}; mend that and run this again, or run `forgectl setup --undo`", path.display())
}

pub fn undo(survey: &Survey<'_>) -> Result<Plan> {
    // With the record lost, whatever leads to a launcher can still be told.
    let record = Record::load(&survey.folder).unwrap_or_else(|| {
        let ours = survey.wanted.iter().filter(|wanted| wanted.edit.describe().contains(super::launcher::FOLDER));
        let edits = ours.map(|wanted| (wanted.file.clone(), wanted.edit.clone(), Made::default())).collect();
        Record { edits, created: Vec::new() }
    });
    let mut plan = Plan { applied: true, ..Plan::default() };
    for (path, edit, made) in record.edits.iter().rev() {
        let undone = files::read(path).and_then(|before| {
            let mut content = before.clone();
            edit.undo(made, &mut content)?;
            if content != before {
                files::write(path, &content, PRIVATE)?;
                plan.changes.push(Change { path: path.clone(), what: format!("removed {}", edit.describe()) });
            }
            Ok(())
        });
        let advice = "Mend that, and run `forgectl setup --undo` again.";
        plan.notes.extend(undone.err().map(|why| format!("{} is left alone, since {why}. {advice}", path.display())));
    }
    // A setting that is left may still name a launcher.
    plan.applied = plan.notes.is_empty();
    if plan.applied && survey.folder.exists() {
        fs::remove_dir_all(&survey.folder).with_context(|| format!("cannot remove {}", survey.folder.display()))?;
        plan.changes.push(Change { path: survey.folder.clone(), what: "removed the launchers".into() });
        record.remove_created();
    }
    Ok(plan)
}
