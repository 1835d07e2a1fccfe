//! The helpers, and their tasks.

use std::sync::Arc;

use askama::Template;
use axum::extract::Path;

use axum::routing::{get, post};
use axum::{Form, Router};
use creel_guard::{Task, TaskState};
use serde::Deserialize;

use super::{Frame, Shown, Told, Visit, filters, told};
use crate::dispatch::{Helper, Liveness};
use crate::http::{Failure, blocking};
use crate::socket::Door;
use crate::words::shortened;

/// The latest ones.
const MAX_CARDS: usize = 30;
/// A task's own page has the rest.
const MAX_SHOWN_CHARS: usize = 4000;

#[derive(Template)]
#[template(path = "helpers.html")]
struct Helpers {
    frame: Frame,
    helpers: Vec<Helper>,
    tasks: Vec<TaskCard>,
    /// The page is about one task.
    is_one: bool,
}

pub(super) struct TaskCard {
    pub(super) task: Task,
    pub(super) is_cut: bool,
    /// The ids of the session that asked, and of the helper's.
    pub(super) conversations: [Option<String>; 2],
    /// A hold of the helper's that waits.
    pub(super) hold: Option<String>,
}

#[derive(Deserialize)]
struct Given {
    helper: String,
    task: String,
}

pub(super) fn routes() -> Router<Arc<Door>> {
    Router::new()
        .route("/helpers", get(page).post(dispatch))
        .route("/helpers/{id}", get(one))
        .route("/helpers/{id}/cancel", post(cancel))
}

impl TaskCard {
    /// The chosen tasks, latest first.
    pub(super) fn latest(door: &Door, is_chosen: impl Fn(&Task) -> bool) -> Vec<Self> {
        let ids = door.guard.tasks(|task| is_chosen(task).then(|| task.id.clone()));
        let tasks = ids.iter().rev().take(MAX_CARDS).filter_map(|id| door.guard.task(id).ok());
        tasks.map(|task| Self::new(door, task, MAX_SHOWN_CHARS)).collect()
    }

    fn new(door: &Door, mut task: Task, max_chars: usize) -> Self {
        let mut hold = None;
        if task.state == TaskState::Running {
            task.reply = door.guard.cleaned(&task.stream);
            hold =
                door.guard.holds().into_iter().find(|hold| hold.session == task.session).map(|hold| hold.id);
        }
        let mut is_cut = false;
        for text in [&mut task.text, &mut task.reply] {
            if let std::borrow::Cow::Owned(start) = shortened(text, max_chars) {
                (*text, is_cut) = (start, true);
            }
        }
        let id = |key: Option<&String>| Some(door.guard.recorder().index().session(key?).ok()??.id);
        let conversations = [task.asker.as_ref().map(|asker| &asker.session), task.session.as_ref()].map(id);
        Self { task, is_cut, conversations, hold }
    }

    pub(super) fn tone(&self) -> &str {
        match self.task.state {
            TaskState::Done => "allow",
            TaskState::Failed => "deny",
            TaskState::Running | TaskState::Interrupted => "ask",
            TaskState::Queued | TaskState::Cancelled => "plain",
        }
    }
}

async fn page(visit: Visit) -> Shown {
    visit
        .show(|door, frame| {
            Ok(Helpers {
                frame,
                helpers: door.survey_helpers()?,
                tasks: TaskCard::latest(door, |_| true),
                is_one: false,
            })
        })
        .await
}

async fn one(visit: Visit, Path(id): Path<String>) -> Shown {
    visit
        .show(move |door, frame| {
            let card = TaskCard::new(door, door.guard.task(&id).map_err(Failure::of_task)?, usize::MAX);
            Ok(Helpers { frame, helpers: Vec::new(), tasks: vec![card], is_one: true })
        })
        .await
}

async fn dispatch(Visit { door, caller, .. }: Visit, Form(Given { helper, task }): Form<Given>) -> Told {
    let task = Task { role: helper, text: task.replace("\r\n", "\n"), ..Task::default() };
    told(format!("Task {} is queued.", blocking(move || caller.dispatch(&door, task)).await?.id))
}

async fn cancel(Visit { door, caller, .. }: Visit, Path(id): Path<String>) -> Told {
    blocking(move || caller.cancel(&door, &id)).await?;
    told("The task is cancelled.")
}
