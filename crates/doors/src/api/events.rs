//! The record as it grows. Every hold, answer and containment is an entry, so a client that reconnects misses none.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use tokio::sync::{Semaphore, SemaphorePermit, watch};
use utoipa::IntoParams;

use super::entries::Entry;
use super::reply::Daemon;
use crate::http::{Caller, Failure, UNBUFFERED, blocking, encode};
use crate::socket::Door;

/// Each keeps one of the server's connections.
const MAX_STREAMS: usize = 32;
static STREAMS: Semaphore = Semaphore::const_new(MAX_STREAMS);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Wanted {
    /// Starts after the entry with this number. Without it, or a `Last-Event-ID` header, it starts now.
    after: Option<u64>,
    /// Only these kinds, with commas between them.
    kinds: Option<String>,
}

struct Follower {
    door: Arc<Door>,
    changes: watch::Receiver<()>,
    kinds: Option<Arc<str>>,
    next_seq: u64,
    _place: SemaphorePermit<'static>,
}

impl Follower {
    /// Waits for entries. After an error the stream ends, and the client resumes it.
    async fn next(mut self) -> Option<(Vec<Event>, Self)> {
        loop {
            let (door, kinds, first) = (self.door.clone(), self.kinds.clone(), self.next_seq);
            let (events, last) = blocking(move || read(&door, first, kinds.as_deref())).await.ok()?;
            match last {
                Some(last) => return Some((events, Self { next_seq: last + 1, ..self })),
                None => self.changes.changed().await.ok()?,
            }
        }
    }
}

/// Also gives the number of the last entry that it read.
fn read(door: &Door, first: u64, kinds: Option<&str>) -> Result<(Vec<Event>, Option<u64>), Failure> {
    let entries = door.guard.recorder().index().entries_from(first)?;
    let last = entries.last().map(|entry| entry.seq);
    let mut events = Vec::new();
    for entry in entries {
        if kinds.is_none_or(|kinds| kinds.split(',').any(|kind| kind == entry.kind)) {
            events.push(Event::default().id(entry.seq.to_string()).data(encode(&Entry::from(entry))?));
        }
    }
    Ok((events, last))
}

/// Follows the record
///
/// Each server-sent event has an entry's number as its id, and the `Entry` as its data.
#[utoipa::path(get, path = "/v1/events", params(Wanted), responses(
    (status = OK, description = "It ends when the token is revoked", body = String, content_type = "text/event-stream"),
))]
pub(super) async fn events(
    State(door): Daemon,
    caller: Caller,
    headers: HeaderMap,
    Query(Wanted { after, kinds }): Query<Wanted>,
) -> Result<impl IntoResponse, Failure> {
    let _place = STREAMS.try_acquire().map_err(|_| {
        Failure::new(StatusCode::TOO_MANY_REQUESTS, format_args!("{MAX_STREAMS} streams are open; close one"))
    })?;
    let after = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok()).or(after);
    let follower = blocking(move || {
        let (changes, end) = (door.changes.subscribe(&door), door.guard.recorder().index().progress()?.total);
        // A restore can leave a client's number past the end.
        let next_seq = after.map_or(end, |after: u64| after.saturating_add(1).min(end));
        Ok(Follower { door, changes, kinds: kinds.map(Arc::from), next_seq, _place })
    });
    let events = stream::unfold(follower.await?, Follower::next).flat_map(stream::iter);
    let events = events.take_until(caller.ended()).map(Ok::<_, std::convert::Infallible>);
    Ok(([UNBUFFERED], Sse::new(events).keep_alive(KeepAlive::default())))
}
