//! The things that a call can do.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::hole::show;
use crate::{Host, Target};

#[derive(Clone, Debug, PartialEq)]
pub struct Effect {
    pub action: Action,
    /// The part of the command that caused it. Empty for a tool's own doing.
    pub source: Arc<str>,
    /// The position of the [`Action::Run`] that does it. A redirection has none.
    pub cause: Option<usize>,
    /// The position of the [`Action::Run`] whose script file holds it.
    pub script: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Run(Run),
    File(Access, Target),
    /// A command connects to a host.
    Reach(Host),
    /// A tool brings a page straight to the model.
    Fetch(Host),
    /// Data leaves for a host or a recipient.
    Send(String),
    /// With what happens, in words that follow "it".
    Hazard(Hazard, Cow<'static, str>),
    /// With what could not be worked out, in words that follow "it".
    Unknown(Doubt, String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// As it was named, with any folder.
    pub program: String,
    pub args: Vec<String>,
    pub venue: Venue,
    /// Where it starts.
    pub folder: String,
    /// It is in a job that the shell does not wait for.
    pub is_background: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Venue {
    Local,
    /// Another machine, or a container that lives on.
    Remote,
    NewContainer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// The content can reach the model or a copy.
    Read,
    /// A program uses the file itself, as `ssh -i` uses a key.
    Load,
    Write,
    Delete,
}

/// Harm that is not a matter of one path or host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hazard {
    DiscardWork,
    RewriteRemote,
    DestroyData,
    DestroyResource,
    WipeDisk,
    Privilege,
    Persistence,
    Publish,
    Spend,
    RevealSecret,
    SendSecret,
    NetworkCode,
    OpenAccess,
    ChangeSystem,
    ChangeTools,
    Dispatch,
    Tamper,
    /// It matters only after untrusted content.
    StandingChange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The call is not well formed.
    Malformed,
    /// A value that decides what is run is not known.
    Unresolved,
    /// The call is past a stated limit.
    Limit,
}

impl Run {
    /// The program without its folder.
    pub fn name(&self) -> &str {
        crate::paths::base_name(&self.program)
    }
}

impl Action {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Run(_) => "run",
            Self::File(Access::Read, _) => "read",
            Self::File(Access::Load, _) => "load",
            Self::File(Access::Write, _) => "write",
            Self::File(Access::Delete, _) => "delete",
            Self::Reach(_) => "reach",
            Self::Fetch(_) => "fetch",
            Self::Send(_) => "send",
            Self::Hazard(..) => "hazard",
            Self::Unknown(..) => "unknown",
        }
    }

    /// What is acted on. It never holds a program's arguments, which may be secrets.
    pub fn object(&self) -> Cow<'_, str> {
        show(match self {
            Self::Run(run) => &run.program,
            Self::File(_, target) => &target.path,
            Self::Reach(host) | Self::Fetch(host) => &host.name,
            Self::Send(text) | Self::Unknown(_, text) => text,
            Self::Hazard(_, what) => what,
        })
    }
}

/// Words that follow "it", such as "deletes /srv and all in it".
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let object = self.object();
        match self {
            Self::Hazard(..) | Self::Unknown(..) => f.write_str(&object),
            Self::Reach(_) => write!(f, "connects to {object}"),
            Self::Fetch(_) => write!(f, "fetches from {object}"),
            Self::Send(_) => write!(f, "sends data to {object}"),
            Self::Run(_) => write!(f, "runs {object}"),
            Self::File(_, target) => {
                let tree = if target.tree { " and all in it" } else { "" };
                let remote = if target.zone == crate::Zone::Remote { ", on another machine" } else { "" };
                write!(f, "{}s {object}{tree}{remote}", self.kind())
            }
        }
    }
}
