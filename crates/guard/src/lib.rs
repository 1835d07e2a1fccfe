//! The pipeline: a call gets its verdict, perhaps waits for a person, is recorded, and only then
//! has a permit.

mod alarms;
mod checker;
mod confine;
mod disk;
mod egress;
mod entries;
mod fault;
mod guard;
mod hold;
mod holds;
mod home;
mod lists;
mod openings;
mod replace;
mod rules;
mod scripts;
mod secrets;
mod sessions;

pub use alarms::Alarm;
pub use checker::Checker;
pub use confine::{Ability, Launch, Starting, Ticket, ability};
pub use disk::{Disk, Stamp, real};
pub use egress::Contact;
pub use entries::{Outcome, Said, Trace, kind, summary};
pub use fault::Fault;
pub use guard::{Admission, Guard, Permit, Refusal};
pub use hold::{Answer, Hold, Stop};
pub use holds::{AnswerError, Waiter};
pub use home::{Home, HomeError};
pub use lists::ListStatus;
pub use openings::Opening;
pub use replace::replace_file;
pub use rules::{LoadError, Site};
pub use secrets::MASK;
