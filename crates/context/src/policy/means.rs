//! How results can be hidden from this model, and what stands in the way of hiding more.

use forge_models::Vendor;
use forge_wire::{Format, Kind};
use xxhash_rust::xxh3::xxh3_64;

use super::Draft;
use crate::{Mask, Technique, state::Binding};

/// Half of the largest request that a provider takes. Hidden results still make the client's request grow.
const HEAVY_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Means {
    Stubs,
    Clearing,
    /// With the reason.
    None(&'static str),
}

impl Draft<'_> {
    /// The binding of the model that last answered under this name, if one has.
    fn answered(&self) -> Option<Binding> {
        let asked = xxh3_64(self.call.model.id.as_bytes());
        self.state.observed.answered.filter(|(name, _)| *name == asked).map(|(_, binding)| binding)
    }

    pub(super) fn binding(&self) -> Binding {
        Binding::of(self.call.model).max(self.answered().unwrap_or(Binding::Accepts))
    }

    pub(super) fn means(&self) -> Means {
        let conversation = self.conversation;
        // A model that turns out to bind its thinking has signed it over the stubs that it was shown, so those stay.
        let stubbed = || self.masks.iter().any(|mask| !matches!(mask, Mask::Whole | Mask::Cleared));
        let takes_stubs = self.binding() < Binding::Rejects || !self.call.model.binds_thinking && stubbed();
        Means::None(match takes_stubs {
            _ if self.call.observe => "Observing only: nothing is changed.",
            _ if conversation.hides_history => "The provider holds this history, so it is left alone.",
            _ if self.too_heavy() => "This history is near the size limit, so it goes whole, for the agent to compact.",
            true if self.allows(Technique::Masks) => return Means::Stubs,
            true => "The provider rejected masked results here.",
            false if conversation.manages_context => "The client manages its own context, so it is left to.",
            false if conversation.format != Format::Anthropic => {
                "This model binds thinking to its history, and only the Messages API can clear results for it."
            }
            false if self.allows(Technique::Clearing) => return Means::Clearing,
            false => "This model binds thinking to its history, and the provider's clearing is not in use here.",
        })
    }

    /// Agents compact on the usage that they are told of. Masks must not put that off until the request is too large.
    fn too_heavy(&self) -> bool {
        let overdue = || self.raw_tokens() > self.call.abilities.limit(self.call.model).as_f64();
        self.conversation.bytes > HEAVY_BYTES && overdue() && !self.compacting()
    }

    pub(super) fn allows(&self, technique: Technique) -> bool {
        !self.call.refused.contains(&technique) && !self.state.observed.stood_down.contains(&technique)
    }

    /// Why nothing new can be hidden in this call, if so.
    pub(super) fn obstacle(&self) -> Option<&'static str> {
        let call = self.call;
        Some(match self.means {
            Means::None(reason) => reason,
            _ if !call.settings.observation_masking => "observation_masking is off.",
            Means::Stubs if self.binding() == Binding::Rejects => {
                "The model that answers binds thinking to its history, so there are no new masks."
            }
            _ if call.hold_masks => "The provider rejected hidden results here, so there are no new masks.",
            _ if !call.can_store => "Originals cannot be stored, so there are no new masks.",
            _ if self.overflows() => return None,
            _ if self.compacting() => "This is the agent's compaction request, and it fits with no new masks.",
            _ if self.may_bind() => "This model may bind thinking to its history, so masks wait for its first answer.",
            _ => return None,
        })
    }

    /// A history with thinking in it comes for the first time, under a name that tells nothing of its model.
    fn may_bind(&self) -> bool {
        let model = self.call.model;
        let unknown = self.state.calls == 0 && model.vendor == Vendor::Other && !model.id.is_empty();
        unknown && self.conversation.entries().iter().any(|entry| entry.facts.kind == Kind::Thinking)
    }

    pub(super) fn compacting(&self) -> bool {
        let asked = || self.conversation.tail().iter().any(|entry| entry.facts.asks_for_summary);
        self.call.compaction || self.conversation.replies() > 0 && asked()
    }
}
