//! Runs a command inside what its permit allows. This is the only crate with unsafe or macOS code.

mod environment;
mod proxy;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;

use creel_policy::confine::{Confinement, Denial, Enforced, Route};

pub use self::environment::IN_SANDBOX;

pub struct Job {
    pub confinement: Confinement,
    /// The program is looked for on the environment's `PATH`.
    pub argv: Vec<OsString>,
    /// As the owner has it, with nothing withheld yet.
    pub environment: Environment,
    /// The program is the shell that reads the call's text.
    pub is_shell: bool,
}

pub type Environment = BTreeMap<OsString, OsString>;

/// The sandbox's line to the guard. It is called from several threads, and may wait for a person.
pub trait Witness: Send + Sync {
    fn entered(&self, enforced: &Enforced);
    /// Gives a line to show to whoever reads the command's output, unless the denial is old or idle news.
    fn denied(&self, denial: Denial) -> Option<String>;
    /// Whether a process may start a program that a rule names, and if not, why.
    fn may_run(&self, argv: &[String], folder: &str) -> Result<(), String>;
    fn route(&self, host: &str, port: u16) -> Route;
    /// Gives last lines to show, such as how to ask for what was denied.
    fn ended(&self, ending: Ending) -> Vec<String>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Ending {
    Code(u8),
    Signal(i32),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// With what the machine lacks.
    #[error("this machine cannot confine commands: {0}")]
    Unable(String),
    /// With the restriction, and why it cannot hold.
    #[error("the sandbox cannot enforce {0}")]
    Unenforceable(String),
    #[error("the sandbox cannot {step}: {cause}")]
    Step { step: &'static str, cause: io::Error },
}
