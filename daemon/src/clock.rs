//! The one place that reads the date.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};

pub fn now() -> Timestamp {
    Timestamp::now()
}

/// As files are stamped.
pub fn file_time() -> SystemTime {
    SystemTime::now()
}

pub fn zone() -> TimeZone {
    TimeZone::system()
}

pub fn day_of(at: Timestamp) -> Date {
    zone().to_datetime(at).date()
}

pub fn today() -> Date {
    day_of(now())
}

/// The moment that a user's `--since` names. The error says what it takes.
pub fn since(text: &str) -> Result<Timestamp, String> {
    moment(&text.trim().to_lowercase(), &now().to_zoned_datetime(zone())).ok_or_else(|| {
        format!("cannot read {text:?} as a time; use today, yesterday, a date such as 2026-03-02, or 12h, 7d, 2w")
    })
}

/// The first day that `--since` names. Seven days are today and the six before it.
pub fn first_day(text: &str) -> Result<Date, String> {
    let day = day_of(since(text)?);
    let is_days = |span: Span| span.get_hours() == 0 && span.get_minutes() == 0 && span.get_seconds() == 0;
    let counts_days = day < today() && text.trim().to_lowercase().parse().is_ok_and(is_days);
    Ok(day.tomorrow().ok().filter(|_| counts_days).unwrap_or(day))
}

/// An id for a run, a call or an entry: the time in microseconds, made unique. Later ids sort later.
pub fn new_id() -> String {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_max(now().as_microsecond().unsigned_abs(), Ordering::Relaxed);
    format!("{:013x}", NEXT.fetch_add(1, Ordering::Relaxed))
}

fn moment(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let local = match text {
        "today" => now.start_of_day(),
        "yesterday" => now.yesterday().ok()?.start_of_day(),
        _ => match (text.parse::<Timestamp>(), text.parse::<DateTime>()) {
            (Ok(exact), _) => return Some(exact),
            (_, Ok(civil)) => civil.to_zoned_datetime(now.time_zone().clone()),
            _ => now.checked_sub(text.parse::<Span>().ok()?.abs()),
        },
    };
    Some(local.ok()?.timestamp())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_a_day_a_time_or_a_span_back_from_now() {
        let now = "2026-03-10T09:00:00Z"
            .parse::<Timestamp>()
            .unwrap()
            .to_zoned_datetime(TimeZone::fixed(jiff::tz::offset(2)));
        for (text, right) in [
            ("today", "2026-03-09T22:00:00Z"),
            ("yesterday", "2026-03-08T22:00:00Z"),
            ("2026-03-02", "2026-03-01T22:00:00Z"),
            ("2026-03-02t10:00:00z", "2026-03-02T10:00:00Z"),
            ("7d", "2026-03-03T09:00:00Z"),
            ("2 weeks ago", "2026-02-24T09:00:00Z"),
        ] {
            assert_eq!(moment(text, &now).unwrap().to_string(), right, "{text}");
        }
        assert_eq!(["", "7", "soon", "2026-13-01"].map(|text| moment(text, &now)), [None; 4]);
    }
}
