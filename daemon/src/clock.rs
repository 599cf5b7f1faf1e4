//! The one place that reads the date. A [`Clock`] is handed to whatever needs it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

#[derive(Clone, Debug, Default)]
pub struct Clock {
    next_id: Arc<AtomicU64>,
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    /// As files are stamped.
    pub fn file_time(&self) -> SystemTime {
        SystemTime::now()
    }

    pub fn zone(&self) -> TimeZone {
        TimeZone::system()
    }

    pub fn day_of(&self, at: Timestamp) -> Date {
        self.zone().to_datetime(at).date()
    }

    pub fn today(&self) -> Date {
        self.day_of(self.now())
    }

    /// An id for a run, a call or an entry: the time in microseconds, made unique. Later ids sort later.
    pub fn new_id(&self) -> String {
        self.next_id.fetch_max(self.now().as_microsecond().unsigned_abs(), Ordering::Relaxed);
        format!("{:013x}", self.next_id.fetch_add(1, Ordering::Relaxed))
    }
}
