//! Fathom's wire, as its server: each host's inbox, and its replies.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use creel_guard::{Lease, Task, TaskError, TaskState};
use creel_policy::helper::HelperSettings;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::own_session;
use crate::http::{Failure, bearer, blocking};
use crate::socket::Door;

/// With this tag a host says that it renews its lease, and that the task's marks bind its helper.
pub(super) const LEASE_TAG: &str = "task-lease";
const USUAL_LIMIT: usize = 50;
const MAX_LIMIT: usize = 200;
const MAX_WAIT_SECONDS: u64 = 50;
/// A host that has not asked for this long is away.
const ALIVE_SECONDS: i64 = 60;
const MAX_HOLDER_BYTES: usize = 256;
/// Further polls are answered at once, which leaves connections for the rest.
static WAITING: Semaphore = Semaphore::const_new(48);

pub(super) type Daemon = State<Arc<Door>>;
pub(super) type Created = Result<(StatusCode, Json<Value>), Failure>;

/// When a host last asked for tasks.
#[derive(Clone)]
pub(super) struct Poll {
    pub(super) time: Timestamp,
    pub(super) binds: bool,
    /// The roles that it serves, with commas, if it says.
    roles: Option<String>,
}

#[derive(Clone, Deserialize)]
struct Asked {
    since: Option<String>,
    limit: Option<i64>,
    role: Option<String>,
    // Creel's additions.
    wait: Option<u64>,
    roles: Option<String>,
    #[serde(default)]
    binds: bool,
}

#[derive(Deserialize)]
struct Reply {
    kind: String,
    content: String,
    #[serde(default)]
    extra_tags: Vec<String>,
}

pub(crate) fn routes() -> Router<Arc<Door>> {
    Router::new()
        .route("/v1/helpers/{host}/inbox", get(inbox))
        .route("/v1/helpers/{host}/inbox/{corr}/reply", post(reply))
        .merge(super::tokens::routes())
        .layer(middleware::map_response(crate::api::explain))
}

impl Poll {
    pub(super) fn serves(&self, role: &str) -> bool {
        Timestamp::now().duration_since(self.time).as_secs() < ALIVE_SECONDS && self.names(role)
    }

    fn names(&self, role: &str) -> bool {
        self.roles.as_ref().is_none_or(|roles| roles.split(',').any(|own| own == role))
    }
}

impl Failure {
    pub(crate) fn of_task(error: TaskError) -> Self {
        let status = match error {
            TaskError::Unknown(_) => StatusCode::NOT_FOUND,
            TaskError::Past { .. } | TaskError::Refused(_) => StatusCode::CONFLICT,
            TaskError::Store(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}

async fn inbox(
    State(door): Daemon,
    Path(host): Path<String>,
    headers: HeaderMap,
    Query(asked): Query<Asked>,
) -> Result<Json<Value>, Failure> {
    let (place, mut changes) = (WAITING.try_acquire(), door.dispatcher.changes.subscribe());
    let wait = asked.wait.filter(|_| place.is_ok()).unwrap_or(0).min(MAX_WAIT_SECONDS);
    let until = Instant::now() + Duration::from_secs(wait);
    loop {
        ensure_host(&door, &headers, &host)?;
        let (door, own, given) = (door.clone(), host.clone(), asked.clone());
        let tasks = blocking(move || door.pending(&own, &given)).await?;
        let is_news = tasks.iter().any(|(state, _)| *state == TaskState::Queued);
        if is_news || timeout_at(until, changes.changed()).await.is_err() {
            let items: Vec<Value> = tasks.into_iter().map(|(_, item)| item).collect();
            let cursor = items
                .last()
                .map_or_else(|| json!(asked.since.unwrap_or_default()), |item| item["ts"].clone());
            return Ok(Json(json!({ "items": items, "cursor": cursor })));
        }
    }
}

async fn reply(
    State(door): Daemon,
    Path((host, id)): Path<(String, String)>,
    headers: HeaderMap,
    Json(reply): Json<Reply>,
) -> Created {
    ensure_host(&door, &headers, &host)?;
    let mistake = match &*reply.kind {
        "update" | "error" if reply.content.trim().is_empty() => {
            Some("only a `complete` may have no `content`")
        }
        "update" | "complete" | "error" => None,
        _ => Some("`kind` is `update`, `complete` or `error`"),
    };
    if let Some(mistake) = mistake {
        return Err(Failure::new(StatusCode::BAD_REQUEST, mistake));
    }
    let delta = format!("{id}-{}", reply.kind);
    blocking(move || door.take_reply(&host, &id, &reply).map_err(Failure::of_task)).await?;
    Ok((StatusCode::CREATED, Json(json!({ "delta_id": delta }))))
}

impl Door {
    /// `since` hides only what has started, so that a host which was away misses nothing.
    fn pending(&self, host: &str, asked: &Asked) -> Result<Vec<(TaskState, Value)>, Failure> {
        self.guard.rules()?;
        let poll = Poll { time: Timestamp::now(), binds: asked.binds, roles: asked.roles.clone() };
        self.dispatcher.polls.lock().insert(host.into(), poll.clone());
        let is_wanted = |helper: &HelperSettings| {
            helper.host == host
                && poll.names(&helper.role)
                && asked.role.as_ref().is_none_or(|role| *role == helper.role)
        };
        let mut offered = Vec::new();
        for helper in self.helpers().into_iter().filter(is_wanted) {
            let ids = |state| {
                let is_its =
                    |task: &Task| task.state == state && task.host == host && task.role == helper.role;
                self.guard.tasks(|task| is_its(task).then(|| task.id.clone()))
            };
            let (running, whole) = (ids(TaskState::Running), |id: &String| self.guard.task(id).ok());
            let is_fit =
                |task: &Task| self.guard.vet_task(task, helper.asks_permission || asked.binds).is_ok();
            let room = helper.concurrency.saturating_sub(running.len());
            offered.extend(ids(TaskState::Queued).iter().filter_map(whole).filter(is_fit).take(room));
            offered.extend(
                running
                    .iter()
                    .filter(|_| asked.since.as_ref().is_none_or(String::is_empty))
                    .filter_map(whole),
            );
        }
        offered.sort_by_key(|task| task.created);
        let limit = asked.limit.and_then(|limit| usize::try_from(limit).ok());
        offered.truncate(limit.filter(|limit| (1..=MAX_LIMIT).contains(limit)).unwrap_or(USUAL_LIMIT));
        let lease = self.guard.settings(|settings| settings.dispatch.lease);
        Ok(offered.iter().map(|task| (task.state, item(task, lease))).collect())
    }

    /// A host's first word about a task starts it, and takes its lease.
    fn take_reply(&self, host: &str, id: &str, reply: &Reply) -> Result<(), TaskError> {
        let guard = &self.guard;
        let mut task =
            guard.task(id).ok().filter(|task| task.host == host).ok_or(TaskError::Unknown(id.into()))?;
        let helper = self.find_helper(Some(host), &task.role).unwrap_or_default();
        let has = |wanted: &str| reply.extra_tags.iter().any(|tag| tag.split(':').next() == Some(wanted));
        let holder = reply.extra_tags.iter().find_map(|tag| {
            let holder = tag.strip_prefix("helper-session:").or(tag.strip_prefix("claude-code-session:"))?;
            Some(&holder[..holder.floor_char_boundary(MAX_HOLDER_BYTES)])
        });
        let lasts =
            if has(LEASE_TAG) { guard.settings(|settings| settings.dispatch.lease) } else { helper.timeout };
        let (until, session) =
            (Timestamp::now().checked_add(lasts).unwrap_or(Timestamp::MAX), own_session(id));
        if task.state == TaskState::Queued {
            let (holder, is_bound) =
                (holder.unwrap_or_default().into(), helper.asks_permission || has(LEASE_TAG));
            task = guard.start_task(
                id,
                &session,
                Lease { holder, until: Some(until), process: None, is_bound },
            )?;
        }
        let known = task.lease.as_ref().map_or("", |lease| &lease.holder);
        if holder.is_some_and(|holder| !known.is_empty() && holder != known) {
            return Err(TaskError::Refused(format!("another worker has task {id}; leave it to that one")));
        }
        let content = reply.content.trim();
        let (state, text, problem) = match &*reply.kind {
            _ if has("task-abandoned") => (TaskState::Interrupted, "", Some(content)),
            "error" => (TaskState::Failed, "", Some(content)),
            "complete" if content.is_empty() => (
                TaskState::Failed,
                "",
                Some("the helper's reply is empty; check its model and its login on its host"),
            ),
            "complete" => (TaskState::Done, content, None),
            _ => {
                guard.renew_lease(id, until)?;
                if !has(LEASE_TAG) && !has("task-spawn") {
                    guard.stream_task(id, "", Some(content));
                    let data = json!({ "role": "assistant", "text": content });
                    guard.record_events(&session, &[json!({ "type": "message", "data": data })])?;
                }
                return Ok(());
            }
        };
        guard.end_task(id, state, Some(text), problem).map(drop)
    }
}

fn item(task: &Task, lease: Duration) -> Value {
    let mut item = json!({
        "delta_id": task.id, "corr": task.id, "role": task.role, "task": task.text, "ts": task.created, "kind": "dispatch",
        "lease_seconds": lease.as_secs(), "depth": task.depth, "marks": task.marks,
    });
    task.hold.iter().for_each(|hold| item["proposal_id"] = json!(hold));
    item
}

fn ensure_host(door: &Door, headers: &HeaderMap, host: &str) -> Result<(), Failure> {
    let fix = format!("the owner can run `creel token create --role helper --host {host}`");
    let (status, why) = match bearer(headers).and_then(|secret| door.access.tokens.find(secret)) {
        Some(token) if token.host.as_deref() == Some(host) => return Ok(()),
        Some(_) => (StatusCode::FORBIDDEN, "that token does not open this host's inbox"),
        None => (StatusCode::UNAUTHORIZED, "the token is missing, unknown or revoked"),
    };
    Err(Failure::new(status, format_args!("{why}; {fix}")))
}
