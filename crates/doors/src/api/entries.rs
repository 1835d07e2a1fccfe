//! The record's entries, by session, kind, number or text.

use axum::extract::{Path, Query};
use axum::http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::reply::{Daemon, Page, Paging, Problem, Reply, of_query, reply, time};
use super::words;
use crate::http::Failure;

#[derive(Serialize, ToSchema)]
pub(super) struct Entry {
    seq: u64,
    #[schema(value_type = words::Time)]
    time: Timestamp,
    kind: String,
    /// The session's id.
    session: Option<String>,
    /// Its fields depend on the kind. Null once erased.
    #[schema(value_type = Option<Object>)]
    body: Option<Box<RawValue>>,
}

impl From<creel_store::Entry<'_>> for Entry {
    fn from(entry: creel_store::Entry<'_>) -> Self {
        Self {
            seq: entry.seq,
            time: time(entry.time_ms),
            kind: entry.kind.into(),
            session: (!entry.session.is_empty()).then(|| entry.session.into()),
            body: entry.content.and_then(|content| RawValue::from_string(content.body.into()).ok()),
        }
    }
}

/// An entry that holds the text, with an excerpt in three parts.
#[derive(Serialize, ToSchema)]
pub(super) struct Hit {
    seq: u64,
    #[schema(value_type = words::Time)]
    time: Timestamp,
    kind: String,
    /// The session's id.
    session: Option<String>,
    session_key: Option<String>,
    tool: Option<String>,
    verdict: Option<String>,
    before: String,
    matched: String,
    after: String,
}

impl From<creel_store::Hit> for Hit {
    fn from(hit: creel_store::Hit) -> Self {
        let creel_store::Hit {
            seq,
            time_ms,
            kind,
            session,
            session_key,
            tool,
            verdict,
            before,
            matched,
            after,
        } = hit;
        Self { seq, time: time(time_ms), kind, session, session_key, tool, verdict, before, matched, after }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Kind {
    /// Such as `decision`, `answer` or `prompt`.
    kind: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Search {
    /// Literal text, in any case, of at most 256 bytes.
    q: String,
    /// Only in the session with this key or id.
    session: Option<String>,
}

/// A session's timeline
#[utoipa::path(
    get,
    path = "/v1/sessions/{session}/entries",
    params(("session" = String, Path, description = "Its key or its id"), Paging),
    responses((status = OK, description = "One page, which is empty for an unknown session", body = Page<Entry>)),
)]
pub(super) async fn timeline(
    door: Daemon,
    Path(session): Path<String>,
    Query(paging): Query<Paging>,
) -> Reply<Page<Entry>> {
    reply(door, move |door| Ok(door.guard.recorder().index().timeline(&session, paging.into())?.into())).await
}

/// The entries of one kind
#[utoipa::path(get, path = "/v1/entries", params(Kind, Paging), responses(
    (status = OK, description = "One page", body = Page<Entry>),
))]
pub(super) async fn list_entries(
    door: Daemon,
    Query(Kind { kind }): Query<Kind>,
    Query(paging): Query<Paging>,
) -> Reply<Page<Entry>> {
    reply(door, move |door| Ok(door.guard.recorder().index().latest(&kind, paging.into())?.into())).await
}

/// One entry
#[utoipa::path(get, path = "/v1/entries/{seq}", params(("seq" = u64, Path)), responses(
    (status = OK, description = "The entry", body = Entry),
    (status = NOT_FOUND, description = "The record is shorter", body = Problem),
))]
pub(super) async fn get_entry(door: Daemon, Path(seq): Path<u64>) -> Reply<Entry> {
    let unknown = move || Failure::new(StatusCode::NOT_FOUND, format_args!("the record has no entry {seq}"));
    reply(door, move |door| door.guard.recorder().index().entry(seq)?.map(Entry::from).ok_or_else(unknown))
        .await
}

/// Searches prompts, replies, calls, the paths that they touch, and answers
#[utoipa::path(get, path = "/v1/search", params(Search, Paging), responses(
    (status = OK, description = "One page", body = Page<Hit>),
))]
pub(super) async fn search(
    door: Daemon,
    Query(Search { q, session }): Query<Search>,
    Query(paging): Query<Paging>,
) -> Reply<Page<Hit>> {
    reply(door, move |door| {
        door.guard
            .recorder()
            .index()
            .search(&q, session.as_deref(), paging.into())
            .map(Page::from)
            .map_err(of_query)
    })
    .await
}
