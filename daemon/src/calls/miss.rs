//! Finding the call that a booked one goes on from, so that its record says whether it missed the cache.

use forge_context::Analyzer;
use forge_context::inspect::{self, Cause, CauseKind, Earlier, Survey};
use forge_models::{Catalog, Model, Usage};
use forge_wire::Request;
use jiff::SignedDuration;

use super::{Call, Journal};

/// A session's conversations may take turns. This many of its calls are looked through for the right one.
const LOOK_BACK: usize = 8;

impl Call {
    /// As the provider gave it.
    pub fn reported(&self) -> Option<Usage> {
        self.charge.as_ref().filter(|charge| !charge.estimated).map(|charge| charge.usage)
    }

    /// Where no request showed it, the bill does, or else a read renews what the call before had.
    fn note_lifetime(&mut self, model: &Model, earlier: Option<SignedDuration>) {
        let Some(usage) = self.reported().filter(|usage| usage.input < usage.prompt()) else { return };
        let billed = || inspect::billed_lifetime(model, &usage)?.try_into().ok();
        self.cached_for = self.cached_for.or_else(billed).or(earlier);
    }
}

impl Journal {
    /// Fills in `goes_on` and `miss`.
    pub(super) fn classify(&self, call: &mut Call, catalog: &Catalog, analyzer: &Analyzer) {
        let is_in_line = |call: &Call| !call.hints.aside && call.reported().is_some();
        let Some(usage) = call.reported().filter(|_| is_in_line(call)) else { return };
        let is_before = |other: &Call| {
            let is_same_agent = other.session() == call.session() && other.hints.subagent == call.hints.subagent;
            is_same_agent && other.id != call.id && other.time <= call.time && is_in_line(other)
        };
        let model = catalog.model_at(&call.model, call.time);
        // `None` unless both requests are held.
        let compare = |before: &Call| {
            let bodies = [self.request(&before.id)?, self.request(&call.id)?];
            let [was, is] = bodies.each_ref().map(|body| Request::parse(body, Some(call.endpoint.dialect)).ok());
            let (was, is) = was.zip(is).filter(|(_, is)| !is.hides_history())?;
            let [was, is] = [&was, &is].map(|request| Survey::new(request, &model, &analyzer.read(request)));
            Some((inspect::continues(&was, &is), inspect::edits(&was, &is)))
        };
        let goes_on_from = |before: &Call| match (&before.conversation, &call.conversation) {
            (Some(was), Some(is)) if was == is => true,
            (None, None) => call.agent_session.is_some(),
            _ => {
                compare(before).map_or(call.agent_session.is_some() && before.is_main && call.is_main, |(does, _)| does)
            }
        };
        let line = self.latest(LOOK_BACK, is_before);
        // A summary replaces all that came before it.
        let used = line.iter().find(|before| goes_on_from(before)).filter(|used| !used.hints.compaction);
        let Some(used) = used else { return call.note_lifetime(&model, None) };
        let worked = || {
            self.latest(1, |other| {
                is_before(other) && !other.hints.keep_alive && other.conversation == used.conversation
            })
            .pop()
        };
        let before = used.hints.keep_alive.then(worked).flatten().unwrap_or_else(|| used.clone());
        let earlier = Earlier {
            model: &catalog.model(&before.model),
            usage: before.reported().unwrap_or_default(),
            gap: call.time.duration_since(used.time).unsigned_abs(),
            lifetime: before.cached_for.map(|lifetime| lifetime.unsigned_abs()),
        };
        let changes = || {
            let masked =
                call.has_new_masks.then(|| Cause::new(CauseKind::Masking, "Forge masked a batch of old results"));
            let edits = compare(&before).map(|(_, edits)| edits).or_else(|| masked.as_ref().map(|_| Vec::new()))?;
            Some(edits.into_iter().chain(masked).collect())
        };
        let miss = inspect::classify(&earlier, &model, &usage, changes);
        (call.goes_on, call.miss) = (true, miss);
        call.note_lifetime(&model, before.cached_for);
    }
}
