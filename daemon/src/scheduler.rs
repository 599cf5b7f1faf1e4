//! Timers. One [`Scheduler`] runs them on each [`Timeline`]: the clock's, and those of recordings that state the time.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::clock;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Timeline {
    Real,
    /// It moves only by [`Scheduler::advance`]. The number is that of the session that plays the recording.
    Recorded(u64),
}

struct Timer {
    timeline: Timeline,
    due: Timestamp,
    task: Box<dyn FnOnce(Timestamp) -> BoxFuture<'static, ()> + Send>,
}

#[derive(Default)]
pub struct Scheduler {
    timers: Mutex<HashMap<String, Timer>>,
    changed: Notify,
}

impl Scheduler {
    /// Sets a timer, in place of any with this name. Its task is told the time at which it runs, which on the real
    /// timeline is long past `due` if the machine has slept.
    pub fn set<F: Future<Output = ()> + Send + 'static>(
        &self,
        name: String,
        timeline: Timeline,
        due: Timestamp,
        task: impl FnOnce(Timestamp) -> F + Send + 'static,
    ) {
        let is_real = timeline == Timeline::Real;
        self.timers.lock().insert(name, Timer { timeline, due, task: Box::new(|now| task(now).boxed()) });
        if is_real {
            self.changed.notify_one();
        }
    }

    pub fn cancel(&self, name: &str) {
        let _dropped_unlocked = self.timers.lock().remove(name);
    }

    /// Runs what has fallen due in a recording, in order and each at its own time, with the timers that those set.
    pub async fn advance(&self, timeline: &Timeline, now: Timestamp) {
        while let Ok(Timer { due, task, .. }) = self.take_due(timeline, now) {
            task(due).await;
        }
    }

    /// Runs the real timers, for ever.
    pub async fn run(self: Arc<Self>) {
        loop {
            let now = clock::now();
            match self.take_due(&Timeline::Real, now) {
                Ok(timer) => drop(tokio::spawn((timer.task)(now))),
                Err(Some(next)) => {
                    let _ =
                        tokio::time::timeout(next.duration_since(now).unsigned_abs(), self.changed.notified()).await;
                }
                Err(None) => self.changed.notified().await,
            }
        }
    }

    /// The earliest timer if it is due, else when it will be.
    fn take_due(&self, timeline: &Timeline, now: Timestamp) -> Result<Timer, Option<Timestamp>> {
        let mut timers = self.timers.lock();
        let own = timers.iter().filter(|(_, timer)| timer.timeline == *timeline);
        let (due, name) = own.map(|(name, timer)| (timer.due, name)).min().ok_or(None)?;
        let name = (due <= now).then(|| name.clone()).ok_or(Some(due))?;
        timers.remove(&name).ok_or(None)
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;

    use super::*;

    #[tokio::test]
    async fn a_recording_runs_its_own_timers_in_order_and_the_clock_runs_only_real_ones() {
        let (scheduler, (fired, mut seen)) = (Arc::<Scheduler>::default(), mpsc::unbounded_channel());
        let at = |second| Timestamp::from_second(second).unwrap();
        let (own, other) = (Timeline::Recorded(1), Timeline::Recorded(2));
        let timers = [("b", &own, 5), ("a", &own, 10), ("b", &own, 20), ("late", &own, 99), ("other", &other, 1)];
        for (name, timeline, due) in timers.into_iter().chain([("real", &Timeline::Real, 1)]) {
            let fired = fired.clone();
            scheduler.set(name.into(), timeline.clone(), at(due), move |now| async move {
                fired.send((name, now)).unwrap();
            });
        }
        scheduler.advance(&own, at(60)).await;
        assert_eq!([seen.try_recv().unwrap(), seen.try_recv().unwrap()], [("a", at(10)), ("b", at(20))]);

        tokio::spawn(scheduler.run());
        let (name, now) = seen.recv().await.unwrap();
        assert!(name == "real" && now > at(1), "a late timer is told that it is late");
        assert!(seen.try_recv().is_err());
    }
}
