//! Numbers and times for people.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

/// What a subscription's dollars are called.
pub const LIST_PRICES: &str = "list-price equivalent";

/// A limit's bar turns yellow and then red at these shares.
pub const CAUTION_AT: f64 = 0.75;
pub const ALARM_AT: f64 = 0.9;

/// Cents, or four places for an amount that would otherwise look like nothing. A loss keeps its sign.
pub fn usd(dollars: f64) -> String {
    let (sign, size) = (if dollars < 0.0 { "-" } else { "" }, dollars.abs());
    if size > 0.0 && size < 0.01 { format!("{sign}${size:.4}") } else { format!("{sign}${size:.2}") }
}

/// From a share between 0 and 1.
pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// `950`, `12.3k`, `4.5M`.
pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        1000..999_950 => format!("{:.1}k", number as f64 / 1e3),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

pub fn plural(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A dash stands for what there is none of.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

/// In the local zone, to the second.
pub fn date_and_time(at: Timestamp) -> String {
    TimeZone::system().to_datetime(at).strftime("%F %T").to_string()
}

/// A length of time, either way: `20s`, `45m`, `2h 10m`, `3d 4h`.
pub fn duration(length: SignedDuration) -> String {
    let seconds = length.as_secs().abs();
    match (seconds + 30) / 60 {
        0 => format!("{seconds}s"),
        minutes @ ..60 => format!("{minutes}m"),
        minutes @ ..1440 => format!("{}h {}m", minutes / 60, minutes % 60),
        minutes => format!("{}d {}h", minutes / 1440, minutes / 60 % 24),
    }
}

/// `in 2h 10m`, `5m ago`, or for a time more than a week off `on 2027-03-09`.
pub fn moment(at: Timestamp, now: Timestamp) -> String {
    let length = now.duration_until(at);
    match length.as_secs() {
        -30..30 => "just now".to_owned(),
        -604_800..-30 => format!("{} ago", duration(length)),
        30..=604_800 => format!("in {}", duration(length)),
        _ => format!("on {}", TimeZone::system().to_datetime(at).date()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn losses_and_small_amounts_stay_visible() {
        assert_eq!([-1.5, 0.0012, -0.0].map(usd), ["-$1.50", "$0.0012", "$0.00"]);
    }

    #[test]
    fn a_length_of_time_is_short_at_every_size() {
        let lengths = [-5, 40, 720, 7500, 300_000].map(SignedDuration::from_secs);
        assert_eq!(lengths.map(duration), ["5s", "1m", "12m", "2h 5m", "3d 11h"]);
    }
}
