//! What the owner's command line asks of the dispatcher.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use creel_guard::{Answer, Scope, Standing, Task, TaskState};
use creel_policy::helper::HelperSettings;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::http::random_hex;
use crate::socket::Door;

/// Shorter than a client waits, and short enough for it to notice a signal.
const FOLLOW_PATIENCE: Duration = Duration::from_millis(500);
const MAX_LENT: usize = 256;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Helpers,
    /// Without their texts.
    Tasks,
    Show(String),
    /// Of the task, `role`, `host`, `title`, `text`, `by`, `inbox`, `depth` and `marks` count.
    Dispatch(Box<Task>),
    /// The answer comes when there is more than `seen` has, or soon.
    Follow {
        id: String,
        seen: Progress,
    },
    Cancel {
        id: String,
        by: String,
    },
    /// Approves a proposal with another text.
    Edit {
        hold: String,
        text: String,
        note: Option<String>,
        by: String,
    },
    /// Helpers that count until the daemon stops.
    Lend(Vec<HelperSettings>),
    /// The inbox that the task came from has its reply.
    Returned(String),
    Token {
        host: String,
        name: Option<String>,
        by: String,
    },
}

/// How far a task has come.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub state: TaskState,
    /// Of its reply.
    pub bytes: usize,
    pub activity: Option<String>,
    /// The ids of the holds that it waits for.
    pub holds: Vec<String>,
}

impl Door {
    pub(crate) fn obey(self: &Arc<Self>, order: Order) -> Result<Value> {
        let guard = &self.guard;
        Ok(match order {
            Order::Helpers => json!(self.survey_helpers()?),
            Order::Tasks => json!(guard.tasks(|task| Some(task.without_texts()))),
            Order::Show(id) => json!(guard.task(&id)?),
            Order::Dispatch(task) => json!(self.dispatch(*task)?),
            Order::Follow { id, seen } => json!(self.follow(&id, &seen)?),
            Order::Cancel { id, by } => json!(guard.cancel_task(&id, &by)?),
            Order::Edit { hold, text, note, by } => {
                let answer = Answer { approved: true, by, via: "cli".into(), note, scope: Scope::Once };
                json!(guard.answer_edited(&hold, answer, Standing::Admin, Some(&text))?.0)
            }
            Order::Lend(helpers) => {
                if let Some((helper, mistake)) =
                    helpers.iter().find_map(|own| Some((own.name(), own.mistake()?)))
                {
                    bail!("the helper `{helper}` {mistake}");
                }
                let mut lent = self.dispatcher.lent.lock();
                lent.retain(|old| helpers.iter().all(|new| new.role != old.role));
                lent.splice(..0, helpers);
                json!(lent.truncate(MAX_LENT))
            }
            Order::Returned(id) => json!(guard.note_returned(&id).map(drop)?),
            Order::Token { host, name, by } => {
                json!(self.access.tokens.create_for_host(guard.recorder(), &host, name, &by)?)
            }
        })
    }

    /// A person's own task, which needs no approval.
    pub(crate) fn dispatch(&self, given: Task) -> Result<Task> {
        let Task { title, text, by, inbox, inbox_lease, depth, marks, .. } = given;
        let HelperSettings { host, role, .. } = self.find_helper(Some(&given.host), &given.role)?;
        // One inbox may have several addresses.
        let id = inbox.as_ref().map_or_else(random_hex::<6>, |(_, corr)| Ok(self.guard.task_id(corr)))?;
        let task = Task {
            id,
            host,
            role,
            title,
            text,
            by,
            inbox,
            inbox_lease,
            depth: depth.max(1),
            marks,
            ..Task::default()
        };
        Ok(self.guard.dispatch(task)?)
    }

    /// Also gives the part of the reply that is new.
    fn follow(&self, id: &str, seen: &Progress) -> Result<(Progress, String)> {
        let is_news = |task: &Task| {
            task.state != seen.state || task.stream.len() > seen.bytes || task.activity != seen.activity
        };
        let task =
            self.guard.await_task(id.trim(), FOLLOW_PATIENCE, is_news).context("cannot follow the task")?;
        let text = if task.stream.is_empty() { &task.reply } else { &task.stream };
        let new = text.get(seen.bytes..).unwrap_or_default();
        let holds = self
            .guard
            .holds()
            .into_iter()
            .filter(|hold| task.session.is_some() && hold.session == task.session);
        let (bytes, holds) = (seen.bytes + new.len(), holds.map(|hold| hold.id).collect());
        Ok((Progress { state: task.state, bytes, activity: task.activity.clone(), holds }, new.into()))
    }
}
