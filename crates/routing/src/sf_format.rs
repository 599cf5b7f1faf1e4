//! Moving a history to and from SF's format, which has counts where Forge has a queue.

use std::collections::BTreeMap;

use forge_models::Tier;
use forge_sf::sf_history::{Counts, SfFeedback, SfHistory, VERSION};
use jiff::Timestamp;

use crate::history::{FEEDBACK_LIMIT, Feedback, History};
use crate::window::{Sample, WINDOW_LIMIT, Window};

impl History {
    pub fn export(&self, now: Timestamp) -> SfHistory {
        let tiers = |window| Tier::ALL.into_iter().map(|tier| (tier, counts(window, tier))).collect();
        SfHistory {
            version: VERSION,
            patterns: self.patterns.iter().map(|(pattern, window)| (pattern.clone(), tiers(window))).collect(),
            feedback: self.feedback.iter().filter(|feedback| feedback.turn.is_none()).map(exported).collect(),
            updated_at: format!("{now:.3}"),
        }
    }

    /// Adds what the file counts beyond this history, so a file that Forge wrote itself adds nothing.
    ///
    /// Its ratings go to the log alone, since SF has already folded them into its counts.
    pub fn import(&mut self, file: &SfHistory) {
        for (pattern, tiers) in &file.patterns {
            let pattern = pattern.trim().to_lowercase();
            for outcome in missing_outcomes(self.patterns.get(&pattern).unwrap_or(&Window::default()), tiers) {
                self.patterns.entry(pattern.clone()).or_default().push(outcome);
            }
        }
        let known: Vec<_> = self.feedback.iter().map(exported).collect();
        let latest = &file.feedback[file.feedback.len().saturating_sub(FEEDBACK_LIMIT)..];
        let new = latest.iter().filter_map(imported).filter(|feedback| !known.contains(&exported(feedback)));
        new.for_each(|feedback| self.log(feedback));
    }
}

/// SF has no place for a rating in its counts, so an `under` is written as the failures that it weighs.
fn counts(window: &Window, tier: Tier) -> Counts {
    let tally = window.tally(&tier);
    Counts { success: tally.successes, fail: tally.failure_weight() }
}

/// Counts have no order, so each kind of outcome is spread evenly. At most a window's worth, in proportion.
fn missing_outcomes(window: &Window, tiers: &BTreeMap<Tier, Counts>) -> Vec<Sample> {
    let mut kinds = Vec::new();
    for (&tier, theirs) in tiers {
        let ours = counts(window, tier);
        kinds.push((tier, true, i64::from(theirs.success.saturating_sub(ours.success)), 0));
        kinds.push((tier, false, i64::from(theirs.fail.saturating_sub(ours.fail)), 0));
    }
    let total: i64 = kinds.iter().map(|(_, _, count, _)| count).sum();
    // Smooth weighted round robin: each turn goes to the kind that is owed the most.
    let next = |_| {
        kinds.iter_mut().for_each(|(_, _, count, owed)| *owed += *count);
        let (tier, success, _, owed) = kinds.iter_mut().max_by_key(|(.., owed)| *owed)?;
        *owed -= total;
        Some(Sample { tier: *tier, success: *success, ..Sample::default() })
    };
    (0..total.min(WINDOW_LIMIT as i64)).filter_map(next).collect()
}

fn exported(feedback: &Feedback) -> SfFeedback {
    SfFeedback {
        unit_type: feedback.unit_type.clone(),
        unit_id: feedback.unit_id.clone(),
        tier: feedback.tier,
        rating: feedback.rating.to_string(),
        timestamp: format!("{:.3}", feedback.at),
    }
}

fn imported(feedback: &SfFeedback) -> Option<Feedback> {
    Some(Feedback {
        run: String::new(),
        unit_type: feedback.unit_type.clone(),
        unit_id: feedback.unit_id.clone(),
        tier: feedback.tier,
        rating: feedback.rating.parse().ok()?,
        at: feedback.timestamp.parse().unwrap_or_default(),
        choice: None,
        turn: None,
    })
}
