//! The pipeline: a call gets its verdict, perhaps waits for a person, is recorded, and only then
//! has a permit.

mod alarms;
mod checker;
mod disk;
mod entries;
mod guard;
mod hold;
mod holds;
mod home;
mod lists;
mod replace;
mod rules;
mod scripts;
mod secrets;
mod sessions;

pub use alarms::Alarm;
pub use checker::Checker;
pub use disk::{Disk, Stamp, real};
pub use entries::{Outcome, Said, Trace, kind, summary};
pub use guard::{Admission, Guard, Permit, Refusal};
pub use hold::{Answer, Hold, Stop};
pub use holds::{AnswerError, Waiter};
pub use home::{Home, HomeError};
pub use lists::ListStatus;
pub use replace::replace_file;
pub use rules::{LoadError, Site};
pub use secrets::MASK;
