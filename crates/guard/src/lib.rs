//! The pipeline: a call gets its verdict, perhaps waits for a person, is recorded, and only then
//! has a permit.

mod alarms;
mod answers;
mod checker;
mod confine;
mod containment;
mod disk;
mod egress;
mod entries;
mod events;
mod fault;
mod grants;
mod guard;
mod hold;
mod holds;
mod home;
mod lists;
mod openings;
mod pace;
mod replace;
mod rules;
mod running;
mod scripts;
mod secrets;
mod sessions;
mod stored;

pub use alarms::Alarm;
pub use answers::{Answer, AnswerError, Scope, Standing};
pub use checker::Checker;
pub use confine::{Ability, Launch, Starting, Ticket, ability};
pub use containment::Containment;
pub use creel_policy::{AskRoute, Restraint};
pub use disk::{Disk, Stamp, real};
pub use egress::Contact;
pub use entries::{Outcome, Said, Trace, kind, summary};
pub use events::Event;
pub use fault::Fault;
pub use guard::{Admission, Guard, Permit, Refusal};
pub use hold::{Hold, Stop};
pub use holds::Waiter;
pub use home::{Home, HomeError};
pub use lists::ListStatus;
pub use openings::Opening;
pub use replace::replace_file;
pub use rules::{LoadError, Site};
pub use secrets::MASK;
