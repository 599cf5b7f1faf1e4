//! Spend against each ceiling, and use against each subscription's quota.

use forge_config::{Counts, Enforcement, Period, Setter};
use jiff::Timestamp;

use super::*;
use crate::ledger::{Holder, Standing, Window};

const NO_CEILING: &str = "`forgectl budget set 25` caps this project, and with --user all of them together.";

/// The first of `all` is the project's own. If that `inherits` the user's ceiling, it is shown as having none.
pub fn budget(all: &[Standing], inherits: bool, now: Timestamp) -> Document {
    let part = |(place, standing): (usize, &Standing)| {
        let is_inherited = inherits && place == 0;
        let mut meter = ceiling(standing, is_inherited, now);
        let then = match standing.limit.enforcement {
            Enforcement::Warn => "Past the ceiling Forge warns, and work goes on.",
            _ => "At the ceiling Forge refuses new work.",
        };
        let rest = if place == 0 { remaining(all) } else { standing.left() };
        match rest.filter(|_| meter.used.is_some()) {
            Some(left) if left < Usd::ZERO => meter.facts.insert(0, format!("{} is over the ceiling. {then}", -left)),
            Some(left) => meter.facts.insert(0, format!("{left} is left. {then}")),
            None => {}
        }
        meter.facts.extend(standing.reset_at.map(|at| format!("Counted since the reset at {}.", date_and_time(at))));
        if all.len() > 1 {
            meter.name = whose(&standing.holder);
        } else if meter.used.is_none() {
            meter.facts.push(NO_CEILING.into());
        }
        Section::Meter(meter)
    };
    all.iter().enumerate().map(part).collect()
}

/// What is neither spent nor reserved under the tightest of them.
pub fn remaining(all: &[Standing]) -> Option<Usd> {
    all.iter().filter_map(Standing::left).min()
}

/// One line, for the ceiling of which most is spent.
pub fn brief(all: &[Standing], inherits: bool, now: Timestamp) -> Document {
    let used = |one: &&Standing| one.used().unwrap_or(-1.0);
    let binding = all[1..].iter().chain(all.first().filter(|_| !inherits)).max_by(|a, b| used(a).total_cmp(&used(b)));
    let mut meter = ceiling(binding.unwrap_or(&all[0]), binding.is_none(), now);
    if let Some(other) = binding.filter(|it| !matches!(it.holder, Holder::Project(_))) {
        meter.detail +=
            &format!(", {}", whose(&other.holder).replacen("All", "in all", 1).replacen("This", "in this", 1));
    }
    vec![Section::Meter(Meter { facts: Vec::new(), ..meter })]
}

fn whose(holder: &Holder) -> String {
    match holder {
        Holder::User | Holder::SharedUser => "All your projects".into(),
        Holder::Session | Holder::OuterSession(_) => "This session".into(),
        Holder::Outer(path, _) => format!("{path} and the repositories in it"),
        Holder::Project(Setter::Shared) => "This project, for everyone".into(),
        Holder::Project(Setter::ProjectFile) => "This project, by its preferences".into(),
        Holder::Project(Setter::EachProject | Setter::SharedEach) => "This project, as each of yours".into(),
        Holder::Project(Setter::Command) => "This project".into(),
    }
}

/// `today`, `this week`.
pub fn period(period: Period) -> Option<String> {
    match period {
        Period::Total => None,
        Period::Day => Some("today".into()),
        period => Some(format!("this {period}")),
    }
}

/// Its name is the caller's to give.
pub fn ceiling(standing: &Standing, is_inherited: bool, now: Timestamp) -> Meter {
    let Standing { limit, spent, subscription, reserved, guessed, unpriced, pace, .. } = *standing;
    let (is_billed, is_covered) = (limit.counts == Counts::Billed, subscription > Usd::ZERO);
    let (ceiling, used) = limit.ceiling.zip(standing.used()).filter(|_| !is_inherited).unzip();
    let detail = those([
        (true, if is_billed { "billed" } else { "spent" }.into()),
        (limit.period != Period::Total, format!(" {}", period(limit.period).unwrap_or_default())),
        (used.is_some(), format!(" ({})", percent(used.unwrap_or_default()))),
        (is_covered && !is_billed, format!(", of which {subscription} is a subscription's {LIST_PRICES}")),
        (reserved > Usd::ZERO, format!(", {reserved} reserved")),
        (unpriced.0 > 0, format!(", and {} unpriced tokens, which count at a guess of {guessed}", count(unpriced.0))),
        (used.is_none(), if is_inherited { "; no ceiling of its own" } else { "; no ceiling" }.into()),
    ]);
    let rate = format!("At the recent pace, {} a day", pace.per_day);
    let outlook = match (pace.reached_at.filter(|_| !is_inherited), pace.projected) {
        (Some(at), _) => format!("{rate}, the ceiling is reached {}.", moment(at, now)),
        (None, Some(total)) => format!("{rate}, the {} ends at {total}.", limit.period),
        (None, None) => format!("The recent pace is {} a day.", pace.per_day),
    };
    let mut facts = those([
        (pace.per_day > Usd::ZERO, outlook),
        (is_covered && is_billed, format!("Subscriptions covered {subscription} more ({LIST_PRICES}).")),
    ]);
    facts.extend(pace.renews_at.map(|at| format!("It starts again {}.", moment(at, now))));
    let figure = ceiling.map_or(spent.to_string(), |ceiling| format!("{spent} of {ceiling}"));
    let reserved = ceiling.filter(|it| *it > Usd::ZERO).map_or(0.0, |it| reserved.dollars() / it.dollars());
    Meter { name: String::new(), figure, detail: detail.concat(), used, reserved, facts }
}

pub fn quota(windows: &[Window], now: Timestamp) -> Document {
    if windows.is_empty() {
        let none = "No quota is known. It shows after your next call on a Claude or ChatGPT subscription.";
        return vec![Section::Text(none.into())];
    }
    windows.iter().map(|one| Section::Meter(window(one, windows, now))).collect()
}

/// One of `all`.
pub fn window(window: &Window, all: &[Window], now: Timestamp) -> Meter {
    let outlook = match window.runs_out_at {
        Some(at) => format!("At this pace it runs out {}.", moment(at, now)),
        None if window.used_share >= 1.0 => "It is used up.".into(),
        None => "At this pace it lasts.".into(),
    };
    let resets = window.resets_at.map(|at| format!(" It resets {}.", moment(at, now))).unwrap_or_default();
    let has_others = all.iter().filter(|other| other.subscription == window.subscription).count() > 1;
    Meter {
        name: format!("{}, {} quota", window.subscription, window.name),
        figure: format!("{} used", percent(window.used_share)),
        detail: format!("(reported {})", moment(window.seen_at, now)),
        used: Some(window.used_share),
        reserved: 0.0,
        facts: those([
            (true, outlook + &resets),
            (window.binding && has_others, "This window is the one that limits you.".into()),
            (window.overage, "The plan is used up, so calls are billed.".into()),
        ]),
    }
}
