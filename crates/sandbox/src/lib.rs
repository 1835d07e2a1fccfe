//! Runs a command inside what its permit allows. This is the only crate with unsafe or macOS code.

mod environment;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(target_os = "macos", test))]
mod macos;
mod proxy;
mod resources;
mod running;
mod steering;
#[cfg(target_os = "macos")]
mod unsupervised;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;

use creel_policy::confine::{Confinement, Denial, Enforced, Route};

pub use self::environment::IN_SANDBOX;
#[cfg(target_os = "linux")]
pub use self::linux::{is_another_users, is_confined, is_stand_in, is_supervisor, probe, run, stand_in};
#[cfg(target_os = "macos")]
pub use self::macos::{probe, run};
pub use self::resources::{claim_open_files, release_free_memory, share_heaps};
pub use self::running::Running;
#[cfg(target_os = "macos")]
pub use self::unsupervised::{is_another_users, is_confined, is_stand_in, is_supervisor, stand_in};

/// A wrapped Gateway's launcher gets each of the command's variables under a name that starts so.
pub const PASSED: &str = "CREEL_PASSED_";

pub struct Job {
    pub confinement: Confinement,
    /// The program is looked for on the environment's `PATH`.
    pub argv: Vec<OsString>,
    /// As the owner has it, with nothing withheld yet.
    pub environment: Environment,
    /// The program is the shell that reads the call's text.
    pub is_shell: bool,
    /// It gives up its terminal.
    pub starts_session: bool,
    pub gateway: Option<Gateway>,
}

/// What a wrapped Gateway needs of its sandbox: its plugin reaches the daemon, and its calls get sandboxes of their own.
#[derive(Clone)]
pub struct Gateway {
    pub daemon_socket: String,
    /// Sent first on each of its connections to the daemon.
    pub greeting: String,
    /// The arguments with which Creel, outside the sandbox, launches one call. That call's follow.
    pub launcher: Vec<OsString>,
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
    /// One of the above, from another process.
    #[error("{0}")]
    Reported(String),
}

impl Error {
    fn at<E: Into<io::Error>>(step: &'static str) -> impl Fn(E) -> Self {
        move |cause| Self::Step { step, cause: cause.into() }
    }
}

impl Ending {
    /// Ends this process as the command ended.
    pub fn imitate(self) -> ! {
        let code = match self {
            Self::Code(code) => code.into(),
            Self::Signal(signal) => {
                let none = rustix::process::Rlimit { current: Some(0), maximum: Some(0) };
                let _ = rustix::process::setrlimit(rustix::process::Resource::Core, none);
                // SAFETY: no handler is installed.
                unsafe {
                    libc::signal(signal, libc::SIG_DFL);
                    libc::raise(signal);
                }
                128 + signal
            }
        };
        std::process::exit(code)
    }
}
