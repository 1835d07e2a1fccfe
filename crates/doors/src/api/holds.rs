//! The queue of holds.

use axum::Json;
use axum::extract::Path;
use creel_guard::{AskRoute, Scope};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::reply::{Daemon, Problem, Reply, reply};
use super::words;
use crate::http::{Caller, Failure};

/// A call that waits for an answer. All of it is redacted.
#[derive(Serialize, ToSchema)]
pub(super) struct Hold {
    id: String,
    #[schema(value_type = words::Time)]
    created: Timestamp,
    /// When it is denied for want of an answer.
    #[schema(value_type = words::Time)]
    expires: Timestamp,
    #[schema(value_type = words::AskRoute)]
    route: AskRoute,
    tool: String,
    /// The parameters as a person reads them.
    summary: String,
    /// Null when they are too large to show. The record has them.
    #[schema(value_type = Value)]
    params: Option<Value>,
    folder: String,
    rule: String,
    reason: String,
    stops: Vec<Stop>,
    /// In words that follow "it".
    effects: Vec<String>,
    /// The start of the prompt that led to it.
    asked: Option<String>,
    /// The reviewer's opinion: `aligned`, `risk`, `decision` and `reasoning`.
    #[schema(value_type = Value)]
    review: Option<creel_guard::Review>,
    /// The rules, in TOML, that the scopes `session` and `always` stand for. With none, it can only be approved once.
    proposal: Option<String>,
    /// For a proposal to a helper, the id of the task that approving it queues.
    task: Option<String>,
    /// The session's key.
    session: Option<String>,
    parent: Option<String>,
    agent: Option<String>,
    sender: Option<String>,
    channel: Option<String>,
}

/// An effect that a rule asks about.
#[derive(Serialize, ToSchema)]
struct Stop {
    effect: String,
    rule: String,
    /// The part of the command that causes it.
    source: String,
    object: String,
}

impl From<creel_guard::Hold> for Hold {
    fn from(hold: creel_guard::Hold) -> Self {
        let stop =
            |creel_guard::Stop { effect, rule, source, object, .. }| Stop { effect, rule, source, object };
        Self {
            id: hold.id,
            created: hold.created,
            expires: hold.expires,
            route: hold.route,
            tool: hold.tool,
            summary: hold.summary,
            params: hold.params,
            folder: hold.folder,
            rule: hold.rule,
            reason: hold.reason,
            stops: hold.stops.into_iter().map(stop).collect(),
            effects: hold.effects,
            asked: hold.asked,
            review: hold.review,
            proposal: hold.proposal,
            task: hold.task.map(|task| task.id),
            session: hold.session,
            parent: hold.parent,
            agent: hold.agent,
            sender: hold.sender,
            channel: hold.channel,
        }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Answer {
    approve: bool,
    /// How far an approval reaches: `once` unless given. `always` needs the role `admin`.
    #[serde(default)]
    #[schema(value_type = words::Scope)]
    scope: Scope,
    /// The model receives it.
    #[schema(max_length = 2000)]
    note: Option<String>,
    /// For a proposal: the text that its helper gets in place of the agent's.
    task: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Answered {
    hold: Hold,
    /// Whether the call was still waiting. If not, the agent must send it again.
    waiting: bool,
}

/// The holds that wait
#[utoipa::path(get, path = "/v1/holds", responses((status = OK, description = "Oldest first", body = [Hold])))]
pub(super) async fn list_holds(door: Daemon) -> Reply<Vec<Hold>> {
    reply(door, |door| Ok(door.guard.holds().into_iter().map(Hold::from).collect())).await
}

/// One hold
#[utoipa::path(get, path = "/v1/holds/{id}", params(("id" = String, Path)), responses(
    (status = OK, description = "It waits", body = Hold),
    (status = NOT_FOUND, description = "It is unknown, or ended long ago", body = Problem),
    (status = CONFLICT, description = "It has ended, and `error` says how", body = Problem),
))]
pub(super) async fn get_hold(door: Daemon, Path(id): Path<String>) -> Reply<Hold> {
    reply(door, move |door| door.guard.find_hold(&id).map(Hold::from).map_err(Failure::of_answer)).await
}

/// Approves or denies a hold
#[utoipa::path(post, path = "/v1/holds/{id}/answer", params(("id" = String, Path)), request_body = Answer, responses(
    (status = OK, description = "The answer is on disk, and counts", body = Answered),
    (status = NOT_FOUND, description = "The hold is unknown, or ended long ago", body = Problem),
    (status = CONFLICT, description = "Another answer was first, or the hold expired", body = Problem),
))]
pub(super) async fn answer(
    door: Daemon,
    caller: Caller,
    Path(id): Path<String>,
    Json(Answer { approve, scope, note, task }): Json<Answer>,
) -> Reply<Answered> {
    reply(door, move |door| {
        let (hold, waiting) = caller.answer(door, &id, approve, note, scope, task.as_deref())?;
        Ok(Answered { hold: hold.into(), waiting })
    })
    .await
}
