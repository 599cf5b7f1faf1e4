//! A [`History`] in pieces that machines exchange. Each [`Lesson`] is one outcome in one pattern, or one rating.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::window::Sample;
use crate::{FEEDBACK_LIMIT, Feedback, History, WINDOW_LIMIT};

const VEILED: char = '#';

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lesson {
    /// Empty for a rating.
    pub pattern: String,
    pub run: String,
    /// `None` takes it back.
    body: Option<Piece>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Piece {
    Sample(Sample),
    Rating(Feedback),
}

/// A digest that stands for a file's path, or a session's name, on other machines.
pub(crate) fn veil(text: &str) -> String {
    let is_veiled = text.is_empty() || (text.len() == 17 && text.starts_with(VEILED));
    if is_veiled { text.to_owned() } else { format!("{VEILED}{}", &blake3::hash(text.as_bytes()).to_hex()[..16]) }
}

/// A local model may be named by its file, and a cloud's by the user's account.
pub fn without_path(model: &str) -> &str {
    let is_word = |part: &str| part.starts_with(char::is_alphanumeric) && !part.starts_with("arn:");
    let is_name = model.split('/').count() <= 3 && model.split('/').all(is_word) && !model.ends_with(".gguf");
    if is_name { model } else { model.rsplit('/').next().unwrap_or_default() }
}

impl Piece {
    fn veiled(mut self) -> Self {
        let choices: Vec<_> = match &mut self {
            Self::Sample(Sample { subject, choice, after, .. }) => {
                subject.iter_mut().for_each(|it| it.files = it.files.iter().map(|file| veil(file)).collect());
                choice.iter_mut().chain(after).collect()
            }
            Self::Rating(Feedback { turn, choice, .. }) => {
                for session in turn.iter_mut().map(|vote| &mut vote.session) {
                    (session.name, session.agent) = (veil(&session.name), session.agent.as_deref().map(veil));
                }
                choice.iter_mut().collect()
            }
        };
        choices.into_iter().for_each(|choice| choice.model = without_path(&choice.model).to_owned());
        self
    }
}

impl History {
    /// By pattern and run. What was imported from SF's file has no run, and stays on its machine.
    fn pieces(&self) -> BTreeMap<(&str, &str), Piece> {
        let outcomes = self.patterns.iter().flat_map(|(pattern, window)| {
            window
                .outcomes
                .iter()
                .filter_map(|one| Some(((&**pattern, one.run.as_deref()?), Piece::Sample(one.clone()))))
        });
        let ratings = self.feedback.iter().filter(|one| !one.run.is_empty());
        outcomes.chain(ratings.map(|one| (("", one.run.as_str()), Piece::Rating(one.clone())))).collect()
    }

    /// What has been learned, changed or taken back since `base`, each with whether `base` had it.
    pub fn lessons_since(&self, base: &Self) -> Vec<(Lesson, bool)> {
        let (now, before) = (self.pieces(), base.pieces());
        let is_full = |pattern: &str| match pattern {
            "" => self.feedback.len() == FEEDBACK_LIMIT,
            _ => self.patterns.get(pattern).is_some_and(|window| window.outcomes.len() == WINDOW_LIMIT),
        };
        let changed = now.iter().filter(|(key, piece)| before.get(key) != Some(piece));
        let gone = before.keys().filter(|key| !now.contains_key(key) && !is_full(key.0));
        let all = changed.map(|(key, piece)| (key, Some(piece.clone().veiled()))).chain(gone.map(|key| (key, None)));
        all.map(|(key, body)| (Lesson { pattern: key.0.into(), run: key.1.into(), body }, before.contains_key(key)))
            .collect()
    }

    /// The history that every machine's lessons make, given oldest first. This one's own keep their paths and names.
    #[must_use]
    pub fn with_lessons(&self, lessons: Vec<Lesson>) -> Self {
        let (mut own, mut merged) = (self.pieces(), Self::default());
        for (pattern, window) in &self.patterns {
            // SF's file travels in git, so its counts may be these very outcomes. Each that is new replaces one.
            let is_new = |one: &&Lesson| one.pattern == *pattern && !own.contains_key(&(pattern, &one.run));
            let imported = window.outcomes.iter().filter(|one| one.run.is_none());
            for outcome in imported.skip(lessons.iter().filter(is_new).count()) {
                merged.patterns.entry(pattern.clone()).or_default().push(outcome.clone());
            }
        }
        merged.feedback.extend(self.feedback.iter().filter(|one| one.run.is_empty()).cloned());
        for Lesson { pattern, run, body } in &lessons {
            let Some(theirs) = body else { continue };
            let same = own.remove(&(pattern, run)).filter(|own| own.clone().veiled() == *theirs);
            match same.unwrap_or_else(|| theirs.clone()) {
                Piece::Sample(outcome) => merged.patterns.entry(pattern.clone()).or_default().push(outcome),
                Piece::Rating(rating) => merged.log(rating),
            }
        }
        merged
    }
}

#[cfg(test)]
mod tests {
    use forge_models::Tier;
    use forge_sf::{TaskPlan, Unit};
    use jiff::Timestamp;

    use super::*;
    use crate::window::Subject;
    use crate::{Basis, Rating, SessionId, Work};

    fn run(number: usize) -> Work {
        let unit = Unit::parse("execute-task", Some("M001/S01/T01")).unwrap();
        let (session, basis) = (SessionId::named("secret-name"), Basis { step: Some(0), ..Basis::default() });
        let (id, tier) = (format!("{number:04}"), Tier::Light);
        Work { id, unit, tags: Vec::new(), tier, model: None, effort: None, session, basis }
    }

    fn sent(history: &History, base: &History) -> Vec<Lesson> {
        history.lessons_since(base).into_iter().map(|(lesson, _)| lesson).collect()
    }

    #[test]
    fn no_path_or_name_is_sent_and_a_rating_still_finds_work_on_the_same_file() {
        let plan = |file: &str| TaskPlan { files: [file.to_owned()].into_iter().collect(), ..TaskPlan::default() };
        let mut here = History::default();
        here.record(&run(1), true, None);
        here.rate(&run(1), Some(&plan("secret.rs")), Some(Rating::Under), Timestamp::UNIX_EPOCH);
        let json = serde_json::to_string(&sent(&here, &History::default())).unwrap();
        assert!(!json.contains("secret"), "{json}");

        assert_eq!(here.with_lessons(serde_json::from_str(&json).unwrap()), here);
        let there = History::default().with_lessons(serde_json::from_str(&json).unwrap());
        let rating_for = |file| {
            let subject = Subject::of(&Unit::parse("execute-task", Some("M002/S01/T01")).unwrap(), Some(&plan(file)));
            there.patterns["execute-task"].seen_by(subject.as_ref()).outcomes[0].rating
        };
        assert_eq!((rating_for("secret.rs"), rating_for("other.rs")), (Some(Rating::Under), None));
    }

    #[test]
    fn what_is_cleared_is_taken_back_and_what_leaves_a_full_window_is_not() {
        let mut base = History::default();
        (0..WINDOW_LIMIT).for_each(|number| base.record(&run(number), true, None));
        let mut later = base.clone();
        later.record(&run(99), true, None);
        assert_eq!(sent(&later, &base).iter().map(|one| one.run.as_str()).collect::<Vec<_>>(), ["0099"]);
        assert_eq!(sent(&History::default(), &base).iter().filter(|one| one.body.is_none()).count(), WINDOW_LIMIT);
    }
}
