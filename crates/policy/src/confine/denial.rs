//! What a sandbox refused.

use std::fmt;

use serde::{Deserialize, Serialize};

/// It is stored, so cases may be added but not changed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Denial {
    pub wanted: Wanted,
    pub object: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wanted {
    Read,
    Write,
    Delete,
    /// A Unix socket, by its path or `@name`.
    Socket,
    /// A host's name or address.
    Host,
    Listen,
    Signal,
    Run,
    Variable,
    /// More memory, processes or time.
    More,
}

impl Denial {
    /// The object when a program looks a name up by itself, under a filtered network.
    pub const NAME_SERVER: &str = "a name server";

    pub fn new(wanted: Wanted, object: impl Into<String>) -> Self {
        Self { wanted, object: object.into() }
    }

    /// Whether an answer can open it for later commands.
    pub fn can_be_opened(&self) -> bool {
        !matches!(self.wanted, Wanted::Listen | Wanted::Signal | Wanted::Run | Wanted::More)
    }
}

/// Words that follow "to", such as "write /etc/hosts".
impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.wanted {
            Wanted::Read => "read",
            Wanted::Write => "write",
            Wanted::Delete => "delete",
            Wanted::Socket => "connect to the socket",
            Wanted::Host => "connect to",
            Wanted::Listen => "listen on",
            Wanted::Signal => "signal",
            Wanted::Run => "run",
            Wanted::Variable => "use the variable",
            Wanted::More => "take more than",
        };
        write!(f, "{verb} {}", self.object)
    }
}
