//! A call's sandbox, as the daemon knows it from outside.

use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
use crate::linux::{birth, stop_all};
#[cfg(target_os = "macos")]
use crate::unsupervised::{birth, stop_all};

/// It is stored, so fields may be added but not changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Running {
    /// The one that called [`crate::Witness::entered`].
    pub process: u32,
    /// Tells it from a later process with the same id.
    birth: String,
}

impl Running {
    /// `None` when it has ended, or is a Gateway's.
    pub fn of(process: u32) -> Option<Self> {
        Some(Self { process, birth: birth(process)? })
    }

    pub fn is_alive(&self) -> bool {
        birth(self.process).is_some_and(|birth| birth == self.birth)
    }

    /// Ends all that runs in it, and tells whether anything did.
    pub fn stop(&self) -> bool {
        self.is_alive() && stop_all(self.process)
    }
}
