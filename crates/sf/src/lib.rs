//! Reading a project's `.sf/` folder, which may be named `.gsd/`.
//!
//! [`locate`] finds the project, and [`SfDir`] is the one way to its files. A [`Unit`] is a piece of work, whose
//! [`Milestone`] gives the paths of its artifacts in either layout; an [`Outline`] splits one into sections. Only
//! `locate` and `SfDir` do I/O: every parser takes text.

mod folder;
mod locate;
pub mod markdown;
pub mod metrics;
mod milestone;
mod phases;
mod plan;
mod sf_dir;
pub mod sf_history;
mod unit;

pub use folder::FOLDERS;
pub use locate::{LocateError, Location, branch, locate, locate_outer};
pub use markdown::{Outline, Section};
pub use milestone::{LAYOUTS, Milestone, TaskFile, natural_order};
pub use plan::{Defect, TaskPlan, entries};
pub use sf_dir::{FileError, MAX_ARTIFACT_BYTES, SfDir, decode, names_in, read_text};
pub use unit::{Phase, Tag, Unit, UnitError, UnitId, UnitType, shortened};
