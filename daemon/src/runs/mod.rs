//! The life of a unit of work: route, start, finish, rate.

mod decide;
mod finish;
pub mod history;
mod rate;
mod start;

pub use decide::{Ask, route};
pub use finish::finish;
pub use rate::rate;
pub use start::start;

use forge_sf::{Unit, UnitId};

pub fn id_of(unit: &Unit) -> String {
    unit.id.as_ref().map_or("", UnitId::as_str).to_owned()
}
