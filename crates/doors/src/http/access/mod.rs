//! Who may use the HTTP address. `docs/console.md` explains the design.

mod accounts;
mod caller;
mod deadline;
mod logins;
mod screen;
pub(crate) mod secret;
mod tokens;

use std::fmt;
use std::str::FromStr;

use creel_store::Recorder;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

pub(crate) use self::accounts::gather_at_hub;
pub(crate) use self::caller::{Caller, bearer, text as header};
pub(crate) use self::deadline::Deadline;
pub(crate) use self::logins::Credentials;
use self::logins::Logins;
pub(crate) use self::screen::{Site, screen};
pub(crate) use self::secret::random_hex;
pub use self::tokens::Token;
use self::tokens::Tokens;
pub(crate) use self::tokens::ensure_name;

pub(crate) struct Access {
    pub(crate) tokens: Tokens,
    pub(crate) logins: Logins,
}

/// Each may do all that those before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Opens one host's inbox, and nothing else.
    Helper,
    /// Has its calls checked. It neither reads the console nor answers.
    Agent,
    Viewer,
    /// Answers holds, and contains sessions.
    Approver,
    /// Writes rules from answers, and lifts a quarantine.
    Admin,
}

impl Access {
    pub(crate) fn open(recorder: &Recorder) -> creel_store::Result<Self> {
        Ok(Self { tokens: Tokens::open(recorder)?, logins: Logins::default() })
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for Role {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(text.into_deserializer())
    }
}
