//! Forgetting old runs. What they cost stays in the ledger, and what they taught stays in the history.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

use crate::ledger::Run;
use crate::store::{Batch, Keys, Store};

/// How long after its last activity a closed run can still be finished, rated or booked to.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);
/// Each finish closes one run and looks at this many, so a backlog shrinks and no finish is slow.
const AT_A_TIME: usize = 32;

/// Queues the deletion of the oldest closed runs, but for those in `recent`.
pub(super) fn closed_runs(store: &Store, keys: &Keys, recent: &VecDeque<String>, now: Timestamp, batch: &mut Batch) {
    let oldest = store.scan::<Run>(&keys.closed_runs()).take(AT_A_TIME).flatten();
    for (key, run) in oldest.filter(|(_, run)| run.lease_until + KEPT_FOR < now && !recent.contains(&run.id)) {
        let pointer = keys.last_run(&run.session.name);
        if store.get(&pointer).is_ok_and(|last| last == Some(run.work.id)) {
            batch.delete(pointer);
        }
        batch.delete(key);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn an_old_run_goes_with_its_sessions_pointer_unless_it_is_among_the_latest() {
        let dir = tempfile::tempdir().unwrap();
        let (store, keys) = (Store::open(dir.path().join("store")).unwrap(), Keys::of(dir.path()));
        let (then, mut batch) = (Timestamp::UNIX_EPOCH, Batch::default());
        for (id, lease_until) in [("old", then), ("listed", then), ("young", then + KEPT_FOR)] {
            let run = json!({
                "id": id, "session": id, "lease_until": lease_until, "started_at": then, "unit": {"type": "run-uat"},
                "tags": [], "tier": "light", "routed": true, "reserved": 0,
            });
            batch.put(keys.closed_runs().with(id), &run);
            batch.put(keys.last_run(id), &id);
        }
        store.commit(std::mem::take(&mut batch)).wait().unwrap();

        closed_runs(&store, &keys, &["listed".to_owned()].into(), then + KEPT_FOR * 2, &mut batch);
        store.commit(batch).wait().unwrap();

        for table in [keys.closed_runs(), keys.last_runs()] {
            let left: Vec<_> = store.scan::<Value>(&table).map(|row| row.unwrap().0.last_part().to_owned()).collect();
            assert_eq!(left, ["listed", "young"]);
        }
    }
}
