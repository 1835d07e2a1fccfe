//! A piece of work for a helper.

use creel_policy::Call;
use creel_policy::flow::Marks;
use creel_policy::helper::{LOCAL, name_of};
use creel_policy::own_tools::{DISPATCH, DISPATCH_HELPER};
use creel_store::Batch;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::SPACE;
use crate::entries::{body, kind};

/// All of it is redacted. It is stored, so fields may be added but not changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    pub id: String,
    pub host: String,
    pub role: String,
    pub title: Option<String>,
    pub text: String,
    pub state: TaskState,
    /// Whoever dispatched or approved it. With none, a rule allowed it.
    pub by: Option<String>,
    pub asker: Option<Asker>,
    /// The hold that was its proposal.
    pub hold: Option<String>,
    /// Whoever approved it changed its text.
    pub is_edited: bool,
    /// Theirs, for the agent that asked.
    pub note: Option<String>,
    /// The entry that permitted it, if it had no hold.
    pub decision: Option<u64>,
    /// 1, and one more for each helper that handed it on.
    pub depth: u8,
    /// What its text was written under.
    pub marks: Marks,
    /// The inbox that it was taken from, and its id there.
    pub inbox: Option<(String, String)>,
    /// The seconds after which that inbox gives it up, unless it hears of it.
    pub inbox_lease: Option<u64>,
    pub created: Timestamp,
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    /// The key of the session in which the helper works.
    pub session: Option<String>,
    pub lease: Option<Lease>,
    pub reply: String,
    /// Why it is not done, with the fix.
    pub problem: Option<String>,
    /// The turn that was woken for its reply, and the prompt's turn that got it.
    pub announced: Option<String>,
    pub delivered: Option<String>,
    /// The reply as it came, where that differs. Only the owner's terminal gets it.
    #[serde(skip)]
    pub stream: String,
    /// What the helper is doing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activity: Option<String>,
    /// A thread is about to start it.
    #[serde(skip)]
    pub is_taken: bool,
    /// The end of its lease by [`crate::Guard::steady_ms`]. After a restart only the clock tells.
    #[serde(skip)]
    pub lease_ends: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskState {
    /// No helper has seen it start.
    #[default]
    Queued,
    Running,
    Done,
    Failed,
    Cancelled,
    /// It may have run, in whole or in part.
    Interrupted,
}

/// The session that proposed a task.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Asker {
    pub session: String,
    /// The conversation that it belongs to, which is itself unless it is a subagent.
    pub root: String,
    pub agent: Option<String>,
    pub sender: Option<String>,
    pub channel: Option<String>,
    pub owner: Option<bool>,
    pub folder: String,
}

/// Who has a running task. One on this machine has it for as long as the daemon runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lease {
    pub holder: String,
    pub until: Option<Timestamp>,
    /// The helper's process, and when that started.
    pub process: Option<(u32, Option<u64>)>,
    /// Creel checks what the helper does, so that a restraint binds it.
    pub is_bound: bool,
}

/// What a hold that is a proposal knows of its task, besides its parameters. It is stored with the hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Draft {
    pub id: String,
    pub depth: u8,
    pub marks: Marks,
    pub root: String,
}

impl TaskState {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Interrupted => "interrupted",
        }
    }

    /// Words that follow a task's name.
    pub fn told(self) -> &'static str {
        match self {
            Self::Queued => "is queued",
            Self::Running => "is running",
            Self::Done => "is done",
            Self::Failed => "has failed",
            Self::Cancelled => "was cancelled",
            Self::Interrupted => "was interrupted",
        }
    }
}

impl Task {
    /// Of the sessions that Creel names for helpers, and for inboxes.
    pub const KEY_PREFIX: &str = "task:";

    /// From the parameters of `dispatch_helper`.
    pub(super) fn of(params: &Value, Draft { id, depth, marks, .. }: Draft, asker: Asker) -> Self {
        let text = |name: &str| params[name].as_str().map(str::to_owned);
        let [host, role, task] = ["host", "role", "task"].map(|name| text(name).unwrap_or_default());
        let (title, asker) = (text("title"), Some(asker));
        Self { id, host, role, text: task, title, depth, marks, asker, ..Self::default() }
    }

    pub fn helper(&self) -> String {
        name_of(&self.host, &self.role)
    }

    pub fn is_local(&self) -> bool {
        self.host == LOCAL
    }

    /// The session whose limits bind it.
    pub fn parent(&self) -> Option<String> {
        let of_inbox = || self.inbox.as_ref().map(|_| format!("{}inbox-{}", Self::KEY_PREFIX, self.id));
        self.asker.as_ref().map(|asker| asker.session.clone()).or_else(of_inbox)
    }

    /// As the rules judge it.
    pub(super) fn call(&self) -> Call {
        let mut params = json!({ "host": self.host, "role": self.role, "task": self.text });
        self.title.iter().for_each(|title| params["title"] = json!(title));
        let Some(Asker { session, agent, sender, channel, owner, folder, .. }) = self.asker.clone() else {
            return Call { tool: DISPATCH.into(), params, workspace: "/".into(), ..Call::default() };
        };
        let (tool, session) = (DISPATCH_HELPER.into(), Some(session));
        Call { tool, params, session, agent, sender, channel, owner, workspace: folder, ..Call::default() }
    }

    pub(super) fn put(&self, batch: &mut Batch) {
        batch.put(SPACE, &self.id, json!(self).to_string());
    }

    /// With an entry for the state that it has reached.
    pub(super) fn store(&self, batch: &mut Batch, with_reply: bool) {
        let asker = self.asker.as_ref();
        let session = asker.map(|asker| &asker.session).or(self.session.as_ref());
        let text = match self.state {
            TaskState::Queued => self.is_edited.then_some(&self.text),
            _ => Some(&self.reply).filter(|reply| with_reply && !reply.is_empty()),
        };
        let entry = json!({
            "session": session, "sender": asker.map(|asker| &asker.sender), "task": self.id, "state": self.state,
            "host": self.host, "role": self.role, "hold": self.hold, "decision": self.decision, "by": self.by.as_ref().filter(|_| self.state == TaskState::Queued),
            "text": text, "error": self.problem, "helper_session": self.session, "inbox": self.inbox,
        });
        batch.entry(kind::TASK, session.map(String::as_str), body(entry));
        self.put(batch);
    }
}
