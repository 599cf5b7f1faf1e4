//! What `forge.exchange` takes and gives: an [`Ask`], and the [`News`].

use forge_models::{Tokens, Usd};
use forge_routing::Lesson;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::ledger::shared::{Claim, Known, Line, Others, Rule};

#[derive(Default, Serialize)]
pub struct Ask {
    pub version: usize,
    pub machine: String,
    /// Stands for this daemon's leases.
    pub holder: u64,
    /// In seconds.
    pub now: i64,
    /// The last change that was heard of.
    pub since: i64,
    /// These go apart from the rest, so that the server reads them once.
    #[serde(skip)]
    pub entries: Vec<Placed>,
    pub lessons: Vec<Taught>,
    pub orders: Vec<Order>,
    /// `None` leaves them as they are.
    pub leases: Option<Vec<Claim>>,
    pub scopes: Vec<Since>,
    /// The earliest quarter of an hour whose count is wanted.
    pub quarter: i64,
    pub histories: Vec<Since>,
    pub days: Option<DaysAsk>,
    /// Whether to list the person's machines.
    pub machines: bool,
}

#[derive(Serialize)]
pub struct Placed {
    #[serde(flatten)]
    pub line: Line,
    pub project: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub was: Option<String>,
    /// The projects whose repositories hold this one's.
    pub within: Vec<String>,
}

#[derive(Serialize)]
pub struct Taught {
    #[serde(flatten)]
    pub lesson: Lesson,
    pub project: String,
    /// The time that orders it, in microseconds.
    pub place: i64,
    pub revision: i64,
}

/// Sets a ceiling, or with none starts a new count.
#[derive(Clone, Serialize)]
pub struct Order {
    pub scope: String,
    pub set: Option<Rule>,
    /// One that is another person's is passed over, and not refused.
    pub optional: bool,
}

impl Order {
    /// For a database that has lost changes, the ceilings that this person set. It takes those that are the later.
    pub fn restoring(known: &Known) -> impl Iterator<Item = Self> {
        let own =
            known.rules.iter().filter(|(_, it)| known.seq == 0 && it.person == known.person && it.set_at.is_some());
        own.map(|(scope, rule)| Self { scope: scope.clone(), set: Some(rule.clone()), optional: true })
    }
}

/// Asks what is new of a scope, or of a project's history.
#[derive(Serialize)]
pub struct Since {
    pub name: String,
    pub since: i64,
}

/// The totals of each day that has changed: the person's own, or everyone else's.
#[derive(Serialize)]
pub struct DaysAsk {
    pub own: bool,
    pub since: i64,
    pub after: Option<Date>,
    pub limit: Option<usize>,
}

/// It is read by itself, so that one that cannot be read spoils no other.
pub type Row = Box<RawValue>;

#[derive(Deserialize)]
pub struct News {
    pub seq: i64,
    /// How many seconds this machine's clock is behind the server's.
    pub skew: i64,
    pub scopes: Vec<ScopeNews>,
    /// As they were asked for. `None` has not changed.
    pub histories: Vec<Option<Vec<Row>>>,
    pub days: Vec<(Row, Vec<Row>)>,
    pub machines: Vec<Row>,
}

#[derive(Deserialize)]
pub struct ScopeNews {
    pub scope: String,
    pub limit: Option<Row>,
    /// Each is a [`Quarter`].
    pub counts: Vec<Row>,
    pub leases: Others,
}

/// Its number, and for what was billed and what subscriptions covered: which, the cost, the guess and the tokens of that.
pub type Quarter = (i64, Vec<(bool, Usd, Usd, Tokens)>);
pub type Machine = (String, Timestamp);
