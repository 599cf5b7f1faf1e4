//! Reading a project's `.sf/` folder.
//!
//! [`locate`] finds the project, and [`SfDir`] is the one way to its files. A [`Unit`] is a piece of work, whose
//! [`UnitId`] gives the paths of its artifacts; an [`Outline`] splits one into sections. Only
//! `locate` and `SfDir` do I/O: every parser takes text.

pub mod anchor;
mod locate;
pub mod markdown;
pub mod metrics;
mod plan;
mod sf_dir;
pub mod sf_history;
mod unit;

pub use locate::{LocateError, Location, locate};
pub use markdown::{Outline, Section};
pub use plan::{Defect, TaskPlan};
pub use sf_dir::{FileError, MAX_ARTIFACT_BYTES, SF_FOLDER, SfDir, Stamp, decode, names_in, read_text};
pub use unit::{Phase, Tag, Unit, UnitError, UnitId, UnitType, shortened};
