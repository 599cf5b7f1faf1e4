//! Claude Code's titles, suggestions, recaps and summaries have no line in a transcript, but are in the total that it
//! writes as it leaves. What that holds beyond a session's [`Tally`] is booked as one more call for each model.

use std::collections::BTreeMap;

use forge_models::{Tokens, Usage};
use forge_replay::{Recorded, Thread, Total, identity};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::book::Reader;
use crate::error::Error;
use crate::ledger::Change;
use crate::store::Batch;

/// What has been booked from a session's transcripts.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Tally {
    by_model: BTreeMap<String, Usage>,
    /// Some of its total is booked elsewhere: it is metered, or it began with another session's calls.
    is_shared: bool,
}

fn less(whole: Usage, part: Usage) -> Usage {
    // Older totals do not tell the two lifetimes apart.
    let (written, long) = (whole.cache_write() - part.cache_write(), whole.cache_write_long - part.cache_write_long);
    Usage {
        input: whole.input - part.input,
        cache_read: whole.cache_read - part.cache_read,
        cache_write_short: written - long,
        cache_write_long: long.min(written),
        output: whole.output - part.output,
    }
}

impl Reader<'_> {
    pub fn tally(&self, thread: &Thread, change: &Change<'_>, batch: &mut Batch) {
        let tallies = &self.transcripts.tallies;
        let key = tallies.key([thread.session.as_str()]);
        let mut tally = tallies.value(&key);
        if self.place.agent != "claude" || tally.is_shared {
            return;
        }
        tally.is_shared = change.is_metered || !change.now.sessions.contains(&thread.session);
        for charge in &change.now.charges {
            *tally.by_model.entry(charge.model.clone()).or_default() += charge.usage;
        }
        for charge in change.earlier.iter().flat_map(|earlier| &earlier.charges) {
            tally.by_model.entry(charge.model.clone()).and_modify(|usage| *usage = less(*usage, charge.usage));
        }
        tallies.put(batch, key, tally);
    }

    pub fn book_remainder(&mut self, total: &Total, at: Timestamp) -> Result<(), Error> {
        let (thread, tallies) = (&total.thread, &self.transcripts.tallies);
        let owners = &self.transcripts.owners;
        let began = owners.key([total.began.to_string().as_str()]);
        match owners.get(&began) {
            // A fork goes on from its origin's total, though after a compaction it copies none of the calls.
            Some(owner) if owner.value != thread.session => return Ok(()),
            Some(_) => {}
            None => drop(owners.save(began, thread.session.clone())),
        }
        let tally = tallies.get(&tallies.key([thread.session.as_str()])).filter(|row| !row.value.is_shared);
        let Some(tally) = tally else { return Ok(()) };
        let (settings, mut rest) = (self.session(thread)?.project.settings(), BTreeMap::<_, (&String, Usage)>::new());
        for (model, usage) in &total.by_model {
            rest.entry(settings.catalog.model(model).name).or_insert((model, Usage::default())).1 += *usage;
        }
        for (model, booked) in &tally.value.by_model {
            // Under another name in the total, its calls would pass for unrecorded ones.
            let Some((_, usage)) = rest.get_mut(&settings.catalog.model(model).name) else { return Ok(()) };
            *usage = less(*usage, *booked);
        }
        for (model, usage) in rest.into_values().filter(|(_, usage)| usage.total() > Tokens::ZERO) {
            let identity = identity((&thread.session, model, &total.by_model));
            let (thread, model) = (thread.clone(), model.clone());
            self.book(&Recorded { thread, identity, at, model, usage, aside: true, ..Recorded::default() })?;
        }
        Ok(())
    }
}
