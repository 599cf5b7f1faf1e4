//! Turns a finished draft into a plan: the edits, the explanation and the next state.

use forge_models::Tokens;

use super::{Draft, care::Care, forecast::Unexpired};
use crate::{Change, Mask, Plan, State, Technique, mask::Masks, text};

const SUBJECT_CHARS: usize = 160;

impl Draft<'_> {
    pub(super) fn conclude(
        mut self,
        prior: Option<&State>,
        care: Care,
        unexpired: Option<Unexpired>,
        refetch: bool,
    ) -> Plan {
        let conversation = self.conversation;
        let (clearing, expected) = self.clearing_edit().unzip();
        let mut forecast = self.forecast(&care, unexpired, refetch);
        forecast.clearing = expected;
        let changed: Vec<_> = (0..self.masks.len()).filter(|n| self.masks[*n] != self.was(*n)).collect();
        let mut changes: Vec<_> = changed.iter().filter_map(|number| self.describe(*number)).collect();
        changes.append(&mut self.changes);

        let used = [
            (Technique::Clearing, clearing.is_some()),
            (Technique::CacheKey, care.cache_key.is_some()),
            (Technique::Lifetime, self.state.ttl != self.own_ttl()),
            (Technique::Breakpoints, care.breakpoints != conversation.breakpoints),
            (Technique::Masks, self.masks.iter().any(|mask| !matches!(mask, Mask::Whole | Mask::Cleared))),
        ];
        let setting = conversation.setting(&self.call.model.id);
        let loose = !changed.is_empty() || prior.is_none_or(|prior| prior.setting != setting);
        let (own_key, whole) = (conversation.keys(&self.call.model.id).take(1), conversation.tokens().as_f64());
        Plan {
            keys: own_key.chain(conversation.loose_key().filter(|_| loose)).collect(),
            must_persist: !changed.is_empty(),
            breakpoints: care.breakpoints,
            clearing,
            cache_key: care.cache_key,
            lifetime: care.lifetime,
            techniques: used.into_iter().filter_map(|(technique, used)| used.then_some(technique)).collect(),
            changes,
            removed_tokens: Tokens(((whole - self.sizes.total()) * self.scale.ratio) as u64),
            forecast,
            preamble: conversation.preamble().clone(),
            newly_hidden: changed.into_iter().filter(|number| self.masks[*number].hides()).collect(),
            state: State {
                calls: self.state.calls + 1,
                at: self.call.now.as_secs(),
                setting,
                blocks: conversation.entries().len(),
                prefix: conversation.entries().last().map_or(0, |last| last.prefix),
                replies: conversation.replies(),
                masks: Masks(self.masks.clone()),
                ..self.state
            },
            masks: self.masks,
            reasons: self.reasons,
        }
    }

    fn was(&self, number: usize) -> Mask {
        self.before.get(number).copied().unwrap_or_default()
    }

    fn describe(&self, number: usize) -> Option<Change> {
        let (result, source) =
            (&self.conversation.results()[number], self.conversation.shown_by(number, self.masks[number]));
        let (kind, what) = match self.masks[number] {
            Mask::Whole => return None,
            Mask::Stub { .. } => ("mask", "became a stub"),
            Mask::Pointer { .. } => ("pointer", "repeat a result that is still in sight"),
            Mask::Trimmed { .. } => ("trim", "were trimmed"),
            Mask::Restored => ("restore", "were put back for a \"file unchanged\" reply"),
            Mask::Cleared => ("clear", "are cleared by the provider"),
        };
        let call = format!("{} {}", result.call.tool, text::shorten(&result.call.subject, SUBJECT_CHARS));
        Some(Change {
            kind,
            detail: format!("{} (reply {}): {} characters {what}", call.trim(), result.reply, source.output().chars),
            reference: self.masks[number].hides().then_some(source.output().reference),
        })
    }
}
