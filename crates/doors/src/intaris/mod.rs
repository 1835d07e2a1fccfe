//! Intaris's HTTP API, for its clients. They ask before each call and run it themselves, so nothing here is confined.

mod audit;
mod client;
mod escalations;
mod evaluate;
mod lifecycle;
mod mcp;
mod policy;
mod reports;
mod retries;
mod sessions;
mod verdicts;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::{get, patch, post};
use creel_guard::Hold;
use creel_store::{Erase, Recorder, Result};

use self::escalations::Escalations;
use self::reports::Messages;
use self::sessions::Sessions;
use self::verdicts::Verdicts;
use crate::http::Failure;
use crate::socket::Door;

/// OpenClaw's keys start with `agent:`, so no client can name one of its sessions.
const KEY_PREFIX: &str = "intaris:";

pub(crate) struct Intaris {
    sessions: Sessions,
    escalations: Escalations,
    verdicts: Verdicts,
    messages: Messages,
    attempts: retries::Attempts,
}

impl Intaris {
    pub(crate) fn open(recorder: &Recorder) -> Result<Self> {
        let (sessions, escalations) = (Sessions::open(recorder)?, Escalations::open(recorder)?);
        Ok(Self {
            sessions,
            escalations,
            verdicts: Verdicts::default(),
            messages: Messages::default(),
            attempts: Default::default(),
        })
    }

    /// Erases what repeats the chosen bodies of the record. A session keeps its policy, or erasing would loosen it.
    pub(crate) fn erase(&self, recorder: &Recorder, selector: &Erase) -> Result<()> {
        self.verdicts.forget();
        self.escalations.erase(recorder, selector)?;
        self.sessions.erase(recorder, selector)
    }
}

/// How many sessions can still make calls.
pub(crate) fn open_sessions(door: &Door) -> usize {
    door.intaris.sessions.count_open(&door.access.tokens.list())
}

/// Whether the hold's client asks for the answer by itself. It needs no prompt, and no waking.
pub(crate) fn is_polled(hold: &Hold) -> bool {
    hold.session.as_ref().is_some_and(|key| key.starts_with(KEY_PREFIX))
}

pub(crate) fn routes() -> Router<Arc<Door>> {
    let unserved = |status| {
        async move || {
            Failure::new(status, "Creel does not serve that part of Intaris's API; see docs/intaris.md")
        }
    };
    let served = Router::new()
        .route("/intention", post(lifecycle::begin))
        .route("/session/{id}", get(lifecycle::show).patch(lifecycle::update))
        .route("/session/{id}/status", patch(lifecycle::set_status))
        .route("/evaluate", post(evaluate::evaluate))
        .route("/mcp/tools", get(mcp::tools))
        .route("/mcp/call", post(mcp::call))
        .route("/audit/{id}", get(audit::audit))
        .route("/decision", post(audit::decide))
        .route("/reasoning", post(reports::reasoning))
        .route("/checkpoint", post(reports::checkpoint))
        .route("/session/{id}/agent-summary", post(reports::agent_summary))
        .route("/session/{id}/events", post(reports::events))
        .method_not_allowed_fallback(unserved(StatusCode::METHOD_NOT_ALLOWED))
        .fallback(unserved(StatusCode::NOT_FOUND));
    Router::new().nest("/api/v1", served)
}

/// For what a session and a sender said at that time.
fn is_erased(selector: &Erase, (session, sender): (&str, &str), time: jiff::Timestamp) -> bool {
    match selector {
        Erase::Session(key) => key == session,
        Erase::Sender(id) => id == sender,
        Erase::Before(limit) => time.as_millisecond() < *limit,
    }
}
