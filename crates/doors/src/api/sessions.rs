//! Sessions and their subagents.

use axum::extract::{Path, Query};
use axum::http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::reply::{Daemon, Page, Paging, Problem, Reply, reply, time};
use super::statistics::Verdicts;
use super::words;
use crate::http::Failure;

#[derive(Serialize, ToSchema)]
pub(super) struct Session {
    /// The pseudonym that its entries carry.
    id: String,
    /// The client's name for it.
    key: String,
    /// The id of the session that started it.
    parent: Option<String>,
    /// How many subagents it started.
    children: u64,
    agent: Option<String>,
    channel: Option<String>,
    /// The latest.
    sender: Option<String>,
    /// The start of the latest.
    prompt: Option<String>,
    #[schema(value_type = words::Time)]
    first: Timestamp,
    /// A subagent's activity counts too.
    #[schema(value_type = words::Time)]
    last: Timestamp,
    entries: u64,
    verdicts: Verdicts,
}

impl From<creel_store::Session> for Session {
    fn from(session: creel_store::Session) -> Self {
        let (first, last, verdicts) =
            (time(session.first_ms), time(session.last_ms), session.verdicts.into());
        let creel_store::Session {
            id, key, parent, children, agent, channel, sender, prompt, entries, ..
        } = session;
        Self { id, key, parent, children, agent, channel, sender, prompt, first, last, entries, verdicts }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Family {
    /// The key or id of the session whose subagents to list. Without it, those that have no parent are listed.
    parent: Option<String>,
}

/// Sessions, by their latest activity
#[utoipa::path(get, path = "/v1/sessions", params(Family, Paging), responses(
    (status = OK, description = "One page", body = Page<Session>),
))]
pub(super) async fn list_sessions(
    door: Daemon,
    Query(Family { parent }): Query<Family>,
    Query(paging): Query<Paging>,
) -> Reply<Page<Session>> {
    reply(door, move |door| {
        Ok(door.guard.recorder().index().sessions(parent.as_deref(), paging.into())?.into())
    })
    .await
}

/// One session
#[utoipa::path(
    get,
    path = "/v1/sessions/{session}",
    params(("session" = String, Path, description = "Its key or its id")),
    responses(
        (status = OK, description = "The session", body = Session),
        (status = NOT_FOUND, description = "It is unknown, erased or not indexed yet", body = Problem),
    ),
)]
pub(super) async fn get_session(door: Daemon, Path(session): Path<String>) -> Reply<Session> {
    let unknown = || {
        Failure::new(StatusCode::NOT_FOUND, "no such session is indexed; /v1/sessions lists those that are")
    };
    reply(door, move |door| {
        door.guard.recorder().index().session(&session)?.map(Session::from).ok_or_else(unknown)
    })
    .await
}
