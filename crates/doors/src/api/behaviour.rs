//! Agents' profiles, and sessions' summaries, checkpoints and marks.

use axum::extract::{Path, Query};
use axum::http::StatusCode;
use creel_guard::SessionMarks;
use creel_store::Whose;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::containments::key;
use super::reply::{Daemon, Page, Paging, Problem, Reply, reply};
use crate::behaviour::{Checkpoint, Profile, Span, Summary};
use crate::http::{Caller, Failure};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Trend {
    /// `week` unless given. Its steps are six hours long, a day's one, and a month's 24.
    #[serde(default)]
    #[param(inline, required = false)]
    last: Span,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Choice {
    /// Only those in which something was stopped or found.
    eventful: Option<bool>,
}

/// Each mark says where it came from.
#[derive(Serialize, ToSchema)]
pub(super) struct Marks {
    /// Its key.
    session: String,
    /// Its own of the last minutes, from 0 to 10.
    risk: u8,
    untrusted: Option<String>,
    injected: Option<String>,
    private: Option<String>,
    local: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Cleared {
    /// Its key.
    session: String,
}

/// Agents with their profiles, by their latest activity
#[utoipa::path(get, path = "/v1/agents", params(Paging), responses(
    (status = OK, description = "One page", body = Page<Profile>),
))]
pub(super) async fn list_agents(door: Daemon, Query(paging): Query<Paging>) -> Reply<Page<Profile>> {
    reply(door, move |door| Ok(door.profiles(paging.into())?.into())).await
}

/// One agent's profile
#[utoipa::path(get, path = "/v1/agents/{agent}", params(("agent" = String, Path), Trend), responses(
    (status = OK, description = "The profile", body = Profile),
    (status = NOT_FOUND, description = "It is unknown, erased or not indexed yet", body = Problem),
))]
pub(super) async fn get_agent(
    door: Daemon,
    Path(agent): Path<String>,
    Query(Trend { last }): Query<Trend>,
) -> Reply<Profile> {
    let unknown =
        || Failure::new(StatusCode::NOT_FOUND, "no such agent is indexed; /v1/agents lists those that are");
    reply(door, move |door| door.profile(&agent, last)?.ok_or_else(unknown)).await
}

/// The summaries of all of an agent's sessions
#[utoipa::path(get, path = "/v1/agents/{agent}/summaries", params(("agent" = String, Path), Choice, Paging), responses(
    (status = OK, description = "One page", body = Page<Summary>),
))]
pub(super) async fn agent_summaries(
    door: Daemon,
    Path(agent): Path<String>,
    Query(Choice { eventful }): Query<Choice>,
    Query(paging): Query<Paging>,
) -> Reply<Page<Summary>> {
    reply(door, move |door| {
        let whose = if eventful == Some(true) { Whose::AgentEventful(&agent) } else { Whose::Agent(&agent) };
        Ok(door.summaries(whose, paging.into())?.into())
    })
    .await
}

/// A session's summaries
#[utoipa::path(
    get,
    path = "/v1/sessions/{session}/summaries",
    params(("session" = String, Path, description = "Its key or its id"), Paging),
    responses((status = OK, description = "One page", body = Page<Summary>)),
)]
pub(super) async fn session_summaries(
    door: Daemon,
    Path(session): Path<String>,
    Query(paging): Query<Paging>,
) -> Reply<Page<Summary>> {
    reply(door, move |door| Ok(door.summaries(Whose::Session(&session), paging.into())?.into())).await
}

/// A session's checkpoints
#[utoipa::path(
    get,
    path = "/v1/sessions/{session}/checkpoints",
    params(("session" = String, Path, description = "Its key or its id"), Paging),
    responses((status = OK, description = "One page", body = Page<Checkpoint>)),
)]
pub(super) async fn session_checkpoints(
    door: Daemon,
    Path(session): Path<String>,
    Query(paging): Query<Paging>,
) -> Reply<Page<Checkpoint>> {
    reply(door, move |door| Ok(door.checkpoints(&session, paging.into())?.into())).await
}

/// The sessions that have taken in untrusted content, or whose risk is raised
#[utoipa::path(get, path = "/v1/marks", responses((status = OK, description = "Latest first", body = [Marks])))]
pub(super) async fn list_marks(door: Daemon) -> Reply<Vec<Marks>> {
    let shown = |SessionMarks { session, marks, risk }| {
        let all = [marks.untrusted, marks.injected, marks.private, marks.local];
        let [untrusted, injected, private, local] = all.map(|mark| Some(mark?.from));
        Marks { session, risk, untrusted, injected, private, local }
    };
    reply(door, move |door| Ok(door.guard.marks().into_iter().map(shown).collect())).await
}

/// Clears a session's marks and risk, and the marks on the files that it wrote
#[utoipa::path(
    delete,
    path = "/v1/marks/{session}",
    params(("session" = String, Path, description = "Its key or its id")),
    responses((status = OK, description = "It has none now", body = Cleared)),
)]
pub(super) async fn clear_marks(door: Daemon, caller: Caller, Path(session): Path<String>) -> Reply<Cleared> {
    reply(door, move |door| {
        let session = key(door, session)?;
        caller.clear_marks(door, &session).map(|()| Cleared { session })
    })
    .await
}
