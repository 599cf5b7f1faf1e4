//! What `setup` would change, worked out in memory, and then doing or undoing it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;

use super::draft::{Change, Draft, cannot_change};
use super::edit::{Edit, Made};
use super::files::Record;
use super::survey::{Choices, FOLDER, MARK, Need, Survey, Wanted};
use super::{codex, launchers};
use crate::Cx;
use crate::agents::invocation::Invocation;

#[derive(Default, Serialize)]
pub struct Plan {
    pub agents: Vec<&'static str>,
    pub changes: Vec<Change>,
    /// What is left alone, and why.
    pub notes: Vec<String>,
    pub applied: bool,
    /// By agent, what its files lacked, with the reason if `setup` cannot mend that.
    #[serde(skip)]
    pub lacks: BTreeMap<&'static str, Vec<(&'static str, Option<String>)>>,
}

/// With `apply` false, nothing is written.
pub fn set_up(cx: &Cx, choices: &Choices, apply: bool) -> Result<Plan> {
    let user = Invocation::of_user(cx);
    let (mut draft, mut record) = (Draft::default(), Record::load(&user.home().join(FOLDER)));
    launchers::take_away(&user, &mut draft, &mut record);
    let Survey { folder, agents, mut wanted, .. } = Survey::take(cx, &user, &draft, &record, choices)?;
    wanted.retain(|_| !agents.is_empty());
    let mut plan = Plan { agents, applied: apply, ..Plan::default() };

    // What an earlier setup put into the same files, and this one would not. Other files are another profile's.
    for (file, edit, made) in record.edits.clone().iter().rev() {
        let mut here = wanted.iter().filter(|wanted| wanted.file == *file).peekable();
        let is_it = |wanted: &Wanted| matches!(&wanted.need, Need::Edit(needed) if needed == edit);
        if here.peek().is_some() && !here.any(is_it) && draft.undo(file, edit, made) {
            record.forget(file, edit);
        }
    }
    let preference = choices.preference.clone();
    wanted.extend(preference.map(|(file, edit)| Wanted {
        agent: "",
        file,
        purpose: "routing",
        need: Need::Edit(edit),
    }));
    for wanted in &wanted {
        let why = match provide(wanted, &folder, &mut draft, &mut record) {
            Ok(false) => continue,
            Ok(true) => None,
            Err(why) => Some(format!("{} is left alone, since {why}", wanted.file.display())),
        };
        if let (Some(why), Need::Edit(edit)) = (&why, &wanted.need) {
            draft.notes.push(format!("{why}. For {}, it would need {}", wanted.purpose, edit.describe()));
        } else {
            draft.notes.extend(why.clone());
        }
        plan.lacks.entry(wanted.agent).or_default().push((wanted.purpose, why));
    }
    if plan.agents.contains(&"codex") {
        draft.notes.extend(match plan.lacks.get("codex") {
            Some(lacks) if lacks.contains(&(codex::HOOKS, None)) => vec![codex::TRUST.into()],
            _ => codex::way(&user).1,
        });
    }

    if apply && !plan.agents.is_empty() {
        record.will_write(&folder);
        draft.written().for_each(|path| record.will_write(path));
        // First, so that a setup which stops halfway can be undone.
        record.save(&folder).with_context(|| cannot_change(&folder))?;
    }
    if apply {
        draft.commit()?;
        record.remove_created();
    }
    Ok(Plan { changes: draft.changes, notes: draft.notes, ..plan })
}

/// Says whether it was missing.
fn provide(
    Wanted { file, purpose, need, .. }: &Wanted,
    own: &Path,
    draft: &mut Draft,
    record: &mut Record,
) -> Result<bool> {
    match need {
        Need::Edit(edit) => {
            let Some(made) = draft.make(file, edit)? else { return Ok(false) };
            draft.list(file, format!("for {purpose}: {}", edit.describe()));
            record.forget(file, edit);
            record.edits.push((file.clone(), edit.clone(), made));
        }
        Need::File(content, mode) => {
            if fs::read(file).is_ok_and(|old| old == content.as_bytes()) {
                return Ok(false);
            }
            let is_inside = file.starts_with(own);
            anyhow::ensure!(is_inside || draft.read(file)?.is_empty() || is_ours(file), "it is not Forge's");
            draft.write(file, content.as_str(), *mode);
            // Once for a folder that is all Forge's.
            let within = |folder: &&Path| folder.ends_with("plugins/forge") || folder.ends_with("extensions/forge");
            let listed = if is_inside { own } else { file.ancestors().find(within).unwrap_or(file) };
            draft.list(listed, format!("for {purpose}"));
        }
    }
    Ok(true)
}

fn is_ours(file: &Path) -> bool {
    file.is_file() && fs::read_to_string(file).is_ok_and(|text| text.lines().next().is_some_and(|l| l.ends_with(MARK)))
}

pub fn undo(cx: &Cx) -> Result<Plan> {
    let user = Invocation::of_user(cx);
    let (mut draft, mut record) = (Draft::default(), Record::load(&user.home().join(FOLDER)));
    let mut is_clear = launchers::take_away(&user, &mut draft, &mut record);
    let choices = Choices::default();
    let Survey { folder, wanted, .. } = Survey::take(cx, &user, &draft, &record, &choices)?;
    for (file, edit, made) in record.edits.iter().rev() {
        is_clear &= draft.undo(file, edit, made);
    }
    // The record may be lost, or the rest may have come with the dotfiles of another machine.
    let is_there = |file: &Path, edit: &Edit, draft: &Draft| draft.read(file).is_ok_and(|file| edit.is_in(&file));
    for Wanted { file, need, .. } in wanted.iter().rev() {
        if let Need::Edit(edit) = need
            && is_there(file, edit, &draft)
        {
            is_clear &= draft.undo(file, edit, &Made::default());
        }
    }
    for file in record.created.iter().chain(wanted.iter().map(|wanted| &wanted.file)).filter(|file| is_ours(file)) {
        draft.remove(file, "Forge's file");
    }
    // A setting that is left may still name a plugin.
    if is_clear {
        draft.remove(&folder, "Forge's plugins");
    }
    draft.commit()?;
    record.remove_created();
    Ok(Plan { changes: draft.changes, notes: draft.notes, applied: is_clear, ..Plan::default() })
}
