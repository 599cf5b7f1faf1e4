//! Budget periods, under a clock that may jump. The [`Calendar`] says which days count now.

use forge_config::Period;
use jiff::ToSpan;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

/// A week starts on Monday.
pub fn start_of(period: Period, day: Date) -> Date {
    match period {
        Period::Day => day,
        Period::Week => day.saturating_sub(i64::from(day.weekday().to_monday_zero_offset()).days()),
        Period::Month => day.first_of_month(),
        Period::Total => Date::MIN,
    }
}

/// The first day of the period after this day's.
pub fn next_after(period: Period, day: Date) -> Option<Date> {
    let length = match period {
        Period::Day => 1.day(),
        Period::Week => 1.week(),
        Period::Month => 1.month(),
        Period::Total => return None,
    };
    start_of(period, day).checked_add(length).ok()
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Calendar {
    pub today: Date,
    /// The days that the clock last went back from and to.
    set_back: Option<(Date, Date)>,
}

impl Calendar {
    pub fn turn_to(&mut self, today: Date) {
        if today < self.today {
            self.set_back = Some((self.today, today));
        }
        self.today = today;
    }

    /// The first days of the periods whose spend counts now.
    ///
    /// Nobody can tell whether a clock that went back was wrong before or is wrong now. So the period that it left counts
    /// too, which frees nothing, but only until the one that it came to ends, which holds nothing back for long.
    pub fn periods(&self, period: Period) -> impl Iterator<Item = Date> + use<> {
        let present = start_of(period, self.today);
        let came_here = self.set_back.filter(|(_, to)| start_of(period, *to) == present);
        [present].into_iter().chain(came_here.map(|(from, _)| start_of(period, from)).filter(|left| *left != present))
    }
}
