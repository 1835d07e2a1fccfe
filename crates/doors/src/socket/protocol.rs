//! What goes over the socket. Each line is a number, a space and JSON. A reply carries its
//! request's number, and a request numbered 0 gets none. A Gateway also gets news, numbered 0.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use creel_guard::{
    Ability, Alarm, Containment, Hold, Launch, ListStatus, Outcome, Permit, Said, Scope, Starting, Ticket,
    Trace,
};
use creel_policy::confine::{Denial, Enforced, Profile, Route};
use creel_policy::{Call, Mode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::openclaw::Spoken;

use crate::http::Role;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// The plugin's hooks are live in this process, until the connection closes or it says otherwise.
    CheckIn {
        pid: u32,
        active: bool,
        /// Of the plugin's files, as they were when it was loaded.
        version: Option<String>,
    },
    /// Keeps a connection over the network open.
    Alive,
    Decide(Box<Decide>),
    /// Ends the wait of an earlier `decide`.
    Release {
        request: u64,
        withdraw: bool,
    },
    Outcome(Box<Report>),
    /// The plugin let this through while the daemon was away.
    Unchecked(Box<Call>),
    /// The Gateway's variables, as lines of `NAME=value`.
    Environment(String),
    /// A tool's result as JSON text. The answer is that text masked, or null.
    Mask {
        tool: String,
        call_id: String,
        result: String,
    },
    Prompt(Said),
    /// The answer is the reply to show, or null when the turn goes on.
    Spoken(Spoken),
    SessionEnded(String),
    /// The senders that the Gateway takes for its owner.
    Owners(Vec<String>),
    Reply(Said),
    Spawned {
        session: String,
        parent: String,
    },

    /// One of the plugin's tools, with the voucher of its check among the parameters.
    RunTool {
        tool: String,
        params: Value,
    },
    /// From an exported plugin. The answer is the tool's result.
    UseDevice(Box<Decide>),
    /// The answer is the text to put ahead of this turn's prompt, or null while messaging is off.
    Inbox {
        session: String,
        run_id: String,
        /// The client does not keep this turn.
        #[serde(default)]
        is_passing: bool,
    },

    /// The folders in which the Gateway finds skills.
    Skills(Vec<PathBuf>),
    /// A command has run that the plugin did not get to confine.
    Unconfined(Box<Call>),
    /// A supervisor made this connection for a wrapped Gateway, under these rules.
    Within(String),

    /// From `creel hook`. The answer is what that prints, or null.
    Hook(Box<crate::hooks::Fired>),

    // From a command that starts, and then from its sandbox.
    Launch(Box<Launching>),
    /// With the process that supervises it.
    Entered(Box<Ticket>, Enforced, u32),
    Denied(Box<Ticket>, Denial),
    StartChild {
        ticket: Box<Ticket>,
        argv: Vec<String>,
        folder: String,
    },
    Route {
        ticket: Box<Ticket>,
        host: String,
        port: u16,
    },
    /// The command has failed after these. The answer is lines of advice.
    AskAbout(Box<Ticket>, Vec<Denial>),

    Device(crate::devices::DeviceOrder),

    Status,
    Holds,
    Openings,
    Containments,
    Marks,
    Gates,
    DeviceTools,
    BrainStats,
    /// Writes Creel's MCP servers into each wired client's settings.
    OfferServers,
    /// Writes the entries that nothing was waiting for.
    Flush,

    // Only the owner may ask for these.
    Undo(crate::undo::UndoOrder),
    Answer {
        id: String,
        approve: bool,
        note: Option<String>,
        by: String,
        #[serde(default)]
        scope: Scope,
    },
    Contain(Containment),
    Gate {
        order: creel_guard::GateOrder,
        by: String,
    },
    ClearMarks {
        session: String,
        by: String,
    },
    Lift {
        session: Option<String>,
        by: String,
    },
    Dismiss {
        by: String,
    },
    Forget {
        id: String,
        by: String,
    },
    Behaviour(crate::behaviour::Inquiry),
    Dispatch(crate::dispatch::Order),
    Erase(Erasure),
    RotateKey,
    /// The one with this name, or all.
    TestNotifiers(Option<String>),
    TestReviewer,
    Think(Box<crate::brain::Task>),
    /// The answer is a link to the console, and the same at `public-url`.
    LogIn {
        by: String,
    },
    CreateToken {
        role: Role,
        name: Option<String>,
        by: String,
    },
    RevokeToken {
        which: String,
        by: String,
    },
    Tokens,
}

/// The forms of one link, which logs the owner in once.
#[derive(Serialize, Deserialize)]
pub struct LoginLinks {
    pub local: String,
    /// At any `public-url`.
    pub public: Option<String>,
    /// It may be among a program's arguments.
    pub for_browser: String,
}

#[derive(Serialize, Deserialize)]
pub struct Launching {
    pub(crate) origin: Origin,
    /// The working folder.
    pub(crate) folder: String,
    pub(crate) overlay: String,
    pub(crate) starting: Starting,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Run {
        command: String,
        workspace: String,
    },
    /// OpenClaw has started its shell with this text, for a call that has a permit already.
    Shell {
        text: String,
        session: Option<String>,
    },
    Job {
        command: String,
        workspace: String,
        agent: Option<String>,
        id: String,
        assigned: BTreeMap<String, String>,
    },
    /// The daemon has started an MCP server, with the variables that are declared for it.
    Server {
        command: String,
        workspace: String,
        declared: Vec<String>,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Decide {
    pub(super) call: Call,
    #[serde(default)]
    pub(super) trace: Trace,
    /// How long it waited on a connection that was lost.
    #[serde(default)]
    pub(super) waited_ms: u64,
    /// For a call to one of Creel's own tools, the word that it will come with.
    pub(super) voucher: Option<String>,
    /// The client that carries it out, when OpenClaw runs the turn in one.
    pub(super) client: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub(super) outcome: Outcome,
    /// The call as it ran, when that is not what was checked.
    pub(super) ran: Option<Call>,
    pub(super) checked: Option<Call>,
    /// The id and the parameters of a command that goes on running.
    pub(super) started: Option<(String, Value)>,
    /// The command waits for OpenClaw's own approval, and may start yet.
    #[serde(default)]
    pub(super) is_deferred: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Erasure {
    /// Unix milliseconds.
    Before(i64),
    Session(String),
    Sender(String),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Response {
    /// With the number of the decision's entry. A wrapper has none: the call inside it gets its own.
    Permit(Option<u64>),
    /// A permit for the call with these parameters, which a gate has cut.
    Cut {
        decision: u64,
        params: Value,
    },
    Refusal(String),
    /// With the hold's id. A permit or a refusal follows.
    Held(String),
    /// Of a long piece of work. Its end follows.
    Step(Value),
    Launch(Box<Launch>),
    Route(Route),
    Ok(Value),
    Error(String),
}

impl Request {
    pub(crate) fn outcome(outcome: Outcome) -> Self {
        Self::Outcome(Report { outcome, ran: None, checked: None, started: None, is_deferred: false }.into())
    }
}

impl Response {
    /// For a Gateway's hook.
    pub(super) fn of_permit(permit: &Permit, call: &Call) -> Self {
        match permit.adjusted() {
            Some(_) => Self::Cut { decision: permit.decision(), params: call.params.clone() },
            None => Self::Permit(Some(permit.decision())),
        }
    }

    pub(crate) fn into_value<T: DeserializeOwned>(self) -> anyhow::Result<T> {
        match self {
            Self::Ok(value) => serde_json::from_value(value).context(OTHER_VERSION),
            other => Err(other.into_error()),
        }
    }

    /// For a response of another kind than was expected.
    pub(crate) fn into_error(self) -> anyhow::Error {
        anyhow!(if let Self::Error(error) = self { error } else { OTHER_VERSION.into() })
    }
}

pub(super) const OTHER_VERSION: &str = "the daemon is of another version; run `creel setup` to restart it";

#[derive(Serialize, Deserialize)]
pub struct Answered {
    #[serde(flatten)]
    pub hold: Hold,
    /// The call was still waiting, and need not be sent again.
    pub waiting: bool,
}

#[derive(Serialize, Deserialize)]
pub struct DaemonStatus {
    pub pid: u32,
    /// Tells one build of the binary from another.
    pub build: String,
    pub url: Option<String>,
    /// Why there is no `url`.
    pub http_problem: Option<String>,
    pub mode: Mode,
    pub profile: Profile,
    pub is_filtered: bool,
    pub ability: Ability,
    pub rules: usize,
    /// Why the settings on disk are not the ones in force.
    pub settings_problem: Option<String>,
    pub record_problem: Option<String>,
    pub lists: Vec<ListStatus>,
    pub holds: usize,
    pub alarms: Vec<Alarm>,
    #[serde(default)]
    pub notifiers: Vec<crate::notify::NotifierStatus>,
    #[serde(default)]
    pub reviewer: Option<creel_guard::ReviewerStatus>,
    /// What does not work as its owner means it to, though every call is checked.
    #[serde(default)]
    pub notes: Vec<String>,
    #[serde(default)]
    pub watch: Option<crate::brain::WatchStatus>,
    #[serde(default)]
    pub containments: Vec<Containment>,
    /// The open sessions of Intaris's clients.
    #[serde(default)]
    pub intaris_sessions: usize,
    /// Stops, and links that are down.
    #[serde(default)]
    pub device_notes: Vec<String>,
    /// The Gateways on other machines that have checked in.
    #[serde(default)]
    pub remotes: Vec<super::remote::RemoteStatus>,
    /// The processes in which the plugin's hooks are live.
    pub checked_in: Vec<u32>,
    pub hub: Option<crate::hub::HubStatus>,
}

/// For the names and ids that a client makes up, which the daemon keeps in tables.
pub(crate) fn ensure_short<'a>(names: impl IntoIterator<Item = &'a String>) -> anyhow::Result<()> {
    const MAX_BYTES: usize = 512;
    let is_short = names.into_iter().all(|name| name.len() <= MAX_BYTES);
    anyhow::ensure!(is_short, "an id or a name is longer than {MAX_BYTES} bytes");
    Ok(())
}
