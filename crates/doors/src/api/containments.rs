//! Restraints on sessions, and the quarantine.

use axum::Json;
use axum::extract::Path;
use creel_guard::Restraint;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::reply::{Daemon, Reply, reply};
use super::words;
use crate::http::{Caller, Failure};
use crate::socket::Door;

#[derive(Serialize, ToSchema)]
pub(super) struct Containment {
    /// The key of the session that it binds, with its subagents. With none, it binds the machine.
    session: Option<String>,
    #[schema(value_type = words::Restraint)]
    restraint: Restraint,
    by: String,
    via: String,
    reason: Option<String>,
    #[schema(value_type = words::Time)]
    since: Timestamp,
    /// With none, it stands until it is lifted.
    #[schema(value_type = Option<words::Time>)]
    until: Option<Timestamp>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Contain {
    /// Its key or its id.
    session: String,
    /// `read-only`, `suspended` or `terminated`.
    #[schema(value_type = words::Restraint)]
    restraint: Restraint,
    #[schema(max_length = 2000)]
    reason: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Quarantine {
    #[schema(max_length = 2000)]
    reason: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Contained {
    /// How many running commands it stopped.
    stopped: usize,
}

/// The containments that stand
#[utoipa::path(get, path = "/v1/containments", responses(
    (status = OK, description = "Oldest first", body = [Containment]),
))]
pub(super) async fn list_containments(door: Daemon) -> Reply<Vec<Containment>> {
    reply(door, |door| Ok(listed(door.guard.containments()))).await
}

/// Restrains a session and its subagents
#[utoipa::path(post, path = "/v1/containments", request_body = Contain, responses(
    (status = OK, description = "It stands", body = Contained),
))]
pub(super) async fn contain(door: Daemon, caller: Caller, Json(wanted): Json<Contain>) -> Reply<Contained> {
    let Contain { session, restraint, reason } = wanted;
    reply(door, move |door| {
        Ok(Contained { stopped: caller.contain(door, Some(key(door, session)?), restraint, reason)? })
    })
    .await
}

/// Lifts what was set on a session
#[utoipa::path(
    delete,
    path = "/v1/containments/{session}",
    params(("session" = String, Path, description = "Its key or its id")),
    responses((status = OK, description = "Those that were lifted, if any", body = [Containment])),
)]
pub(super) async fn lift(
    door: Daemon,
    caller: Caller,
    Path(session): Path<String>,
) -> Reply<Vec<Containment>> {
    reply(door, move |door| caller.lift(door, Some(&key(door, session)?)).map(listed)).await
}

/// Locks the machine to a minimal toolset
#[utoipa::path(post, path = "/v1/quarantine", request_body = Option<Quarantine>, responses(
    (status = OK, description = "It stands", body = Contained),
))]
pub(super) async fn quarantine(
    door: Daemon,
    caller: Caller,
    wanted: Option<Json<Quarantine>>,
) -> Reply<Contained> {
    let reason = wanted.and_then(|Json(wanted)| wanted.reason);
    reply(door, move |door| {
        Ok(Contained { stopped: caller.contain(door, None, Restraint::Quarantined, reason)? })
    })
    .await
}

/// Lifts the quarantine
#[utoipa::path(delete, path = "/v1/quarantine", responses(
    (status = OK, description = "Those that were lifted, if any", body = [Containment]),
))]
pub(super) async fn lift_quarantine(door: Daemon, caller: Caller) -> Reply<Vec<Containment>> {
    reply(door, move |door| caller.lift(door, None).map(listed)).await
}

/// The guard knows sessions by their keys. An id is 32 hex digits, and a key is contained even while the index fails.
pub(super) fn key(door: &Door, name: String) -> Result<String, Failure> {
    let may_be_id = name.len() == 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    let known = if may_be_id { door.guard.recorder().index().session(&name)? } else { None };
    Ok(known.map_or(name, |session| session.key))
}

fn listed(containments: Vec<creel_guard::Containment>) -> Vec<Containment> {
    let shown = |creel_guard::Containment { session, restraint, by, via, reason, since, until, .. }| {
        Containment { session, restraint, by, via, reason, since, until }
    };
    containments.into_iter().map(shown).collect()
}
