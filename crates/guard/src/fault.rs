//! Why the guard could not decide.

use creel_policy::Problem;

pub(crate) type Result<T> = std::result::Result<T, Fault>;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("it cannot write its record: {0}")]
    Record(#[from] creel_store::Error),
    #[error("the rules of this run are not valid: {0}")]
    Overlay(#[from] Problem),
    #[error("the command may not start, since its session or the machine is now {}", .0.name())]
    Restrained(creel_policy::Restraint),
}
