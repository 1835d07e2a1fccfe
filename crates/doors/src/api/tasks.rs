//! Helpers, and their tasks.

use axum::Json;
use axum::extract::Path;

use creel_guard::TaskState;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::reply::{Daemon, Problem, Reply, reply};
use super::words;
use crate::dispatch::Helper;
use crate::http::{Caller, Failure};

/// A piece of work for a helper. All of it is redacted.
#[derive(Serialize, ToSchema)]
pub(super) struct Task {
    id: String,
    host: String,
    role: String,
    title: Option<String>,
    /// Empty in a list, as is `reply`.
    text: String,
    #[schema(value_type = words::TaskState)]
    state: TaskState,
    reply: String,
    /// Why it is not done, with the fix.
    problem: Option<String>,
    /// Whoever dispatched or approved it.
    by: Option<String>,
    /// The hold that was its proposal.
    hold: Option<String>,
    /// The keys of the session that asked, and of the one in which the helper works.
    session: Option<String>,
    helper_session: Option<String>,
    #[schema(value_type = words::Time)]
    created: Timestamp,
    #[schema(value_type = Option<words::Time>)]
    ended: Option<Timestamp>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewTask {
    role: String,
    host: Option<String>,
    task: String,
    title: Option<String>,
}

impl From<creel_guard::Task> for Task {
    fn from(task: creel_guard::Task) -> Self {
        let creel_guard::Task {
            id,
            host,
            role,
            title,
            text,
            state,
            reply,
            problem,
            by,
            hold,
            created,
            ended,
            ..
        } = task;
        let (session, helper_session) = (task.asker.map(|asker| asker.session), task.session);
        Self {
            id,
            host,
            role,
            title,
            text,
            state,
            reply,
            problem,
            by,
            hold,
            session,
            helper_session,
            created,
            ended,
        }
    }
}

/// The helpers, and which are alive
#[utoipa::path(get, path = "/v1/helpers", responses((status = OK, description = "As they are declared", body = [Helper])))]
pub(super) async fn list_helpers(door: Daemon) -> Reply<Vec<Helper>> {
    reply(door, |door| Ok(door.survey_helpers()?)).await
}

/// The open and the recent tasks
#[utoipa::path(get, path = "/v1/tasks", responses((status = OK, description = "Oldest first", body = [Task])))]
pub(super) async fn list_tasks(door: Daemon) -> Reply<Vec<Task>> {
    reply(door, |door| Ok(door.guard.tasks(|task| Some(task.without_texts().into())))).await
}

/// One task, with its reply
#[utoipa::path(get, path = "/v1/tasks/{id}", params(("id" = String, Path)), responses(
    (status = OK, description = "It is open or recent", body = Task),
    (status = NOT_FOUND, description = "It is unknown, or only in the record", body = Problem),
))]
pub(super) async fn get_task(door: Daemon, Path(id): Path<String>) -> Reply<Task> {
    reply(door, move |door| door.guard.task(&id).map(Task::from).map_err(Failure::of_task)).await
}

/// Hands a task to a helper, with no further approval
#[utoipa::path(post, path = "/v1/tasks", request_body = NewTask, responses(
    (status = OK, description = "It is queued, and on disk", body = Task),
    (status = UNPROCESSABLE_ENTITY, description = "There is no such helper, or the task is refused", body = Problem),
))]
pub(super) async fn dispatch(door: Daemon, caller: Caller, Json(new): Json<NewTask>) -> Reply<Task> {
    let NewTask { role, host, task: text, title } = new;
    let task = creel_guard::Task { role, host: host.unwrap_or_default(), text, title, ..Default::default() };
    reply(door, move |door| caller.dispatch(door, task).map(Task::from)).await
}

/// Cancels a task
#[utoipa::path(delete, path = "/v1/tasks/{id}", params(("id" = String, Path)), responses(
    (status = OK, description = "It is cancelled", body = Task),
    (status = NOT_FOUND, description = "It is unknown, or only in the record", body = Problem),
    (status = CONFLICT, description = "It had ended", body = Problem),
))]
pub(super) async fn cancel(door: Daemon, caller: Caller, Path(id): Path<String>) -> Reply<Task> {
    reply(door, move |door| caller.cancel(door, &id).map(Task::from)).await
}
