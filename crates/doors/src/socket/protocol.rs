//! What goes over the socket. Each line is a number, a space and JSON. A reply carries its
//! request's number, and a request numbered 0 gets none.

use creel_guard::{Alarm, Hold, ListStatus, Outcome, Said, Trace};
use creel_policy::{Call, Mode};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// The plugin's hooks are live in this process, until the connection closes or it says otherwise.
    CheckIn {
        pid: u32,
        active: bool,
    },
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
    Reply(Said),
    Spawned {
        session: String,
        parent: String,
    },

    Status,
    Holds,
    /// Writes the entries that nothing was waiting for.
    Flush,

    // Only the owner may ask for these.
    Answer {
        id: String,
        approve: bool,
        note: Option<String>,
        by: String,
    },
    Dismiss {
        by: String,
    },
    Erase(Erasure),
    RotateKey,
}

#[derive(Serialize, Deserialize)]
pub struct Decide {
    pub(super) call: Call,
    #[serde(default)]
    pub(super) trace: Trace,
    /// How long it waited on a connection that was lost.
    #[serde(default)]
    pub(super) waited_ms: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub(super) outcome: Outcome,
    /// The call as it ran, when that is not what was checked.
    pub(super) ran: Option<Call>,
    pub(super) checked: Option<Call>,
    /// The id and the parameters of a command that goes on running.
    pub(super) started: Option<(String, Value)>,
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
pub(super) enum Response {
    /// With the number of the decision's entry. A wrapper has none: the call inside it gets its own.
    Permit(Option<u64>),
    Refusal(String),
    /// With the hold's id. A permit or a refusal follows.
    Held(String),
    Ok(Value),
    Error(String),
}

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
    pub rules: usize,
    /// Why the settings on disk are not the ones in force.
    pub settings_problem: Option<String>,
    pub record_problem: Option<String>,
    pub lists: Vec<ListStatus>,
    pub holds: usize,
    pub alarms: Vec<Alarm>,
    /// The processes in which the plugin's hooks are live.
    pub checked_in: Vec<u32>,
}
