//! What a monitor asks.

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use creel_policy::Mode;
use serde::Serialize;
use utoipa::ToSchema;

use super::reply::{Daemon, Problem, Reply, reply};
use super::words;
use crate::http::{Failure, blocking};
use crate::status::ClientStatus;

#[derive(Serialize, ToSchema)]
pub(super) struct Status {
    /// Whether every client is guarded, and nothing else is wrong.
    ok: bool,
    version: &'static str,
    #[schema(value_type = Option<words::Mode>)]
    mode: Option<Mode>,
    /// How many wait for an answer.
    holds: usize,
    clients: Vec<Client>,
    /// Why `ok` is false, for a person.
    problems: Vec<String>,
    notes: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Client {
    name: &'static str,
    /// Its state folder.
    state: String,
    guarded: bool,
    /// Why the plugin will not be loaded.
    obstacle: Option<String>,
}

/// Whether the daemon answers
#[utoipa::path(get, path = "/healthz", responses((status = OK, description = "It does", body = String)))]
pub(super) async fn alive() -> &'static str {
    "ok\n"
}

/// Whether the daemon can record, and so permit calls
#[utoipa::path(get, path = "/readyz", responses(
    (status = OK, description = "It can", body = String),
    (status = SERVICE_UNAVAILABLE, description = "Every call is refused", body = Problem),
))]
pub(super) async fn ready(State(door): Daemon) -> Result<&'static str, Failure> {
    // Anyone may ask, and the cause names paths.
    let message = "the record cannot be written, so calls are refused; `creel status` says why";
    let unready = move |_| Failure::new(StatusCode::SERVICE_UNAVAILABLE, message);
    blocking(move || door.guard.recorder().health().map(|()| "ok\n").map_err(unready)).await
}

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", responses((status = OK, description = "Text format 0.0.4", body = String)))]
pub(super) async fn metrics(State(door): Daemon) -> Result<impl IntoResponse, Failure> {
    let text = blocking(move || Ok(door.guard.metrics()?)).await?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

/// Whether each client is guarded right now
#[utoipa::path(get, path = "/v1/status", responses((status = OK, description = "The status", body = Status)))]
pub(super) async fn status(door: Daemon) -> Reply<Status> {
    reply(door, |door| {
        let crate::status::Status { ok, version, mode, holds, clients, problems, notes, .. } =
            crate::status::Status::of(door);
        let client = |ClientStatus { name, state, guarded, obstacle, .. }| Client {
            name,
            state: state.display().to_string(),
            guarded,
            obstacle,
        };
        Ok(Status {
            ok,
            version,
            mode,
            holds,
            clients: clients.into_iter().map(client).collect(),
            problems,
            notes,
        })
    })
    .await
}
