//! Tells open pages when to look again. The stream carries no data, so a page has one way to render.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::response::sse::Event;
use axum::response::{IntoResponse, Sse};
use axum::routing::get;
use futures_util::{StreamExt, stream};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use super::Visit;
use crate::http::{Caller, Failure, UNBUFFERED};
use crate::socket::Door;

/// Nothing announces a Gateway's start or stop, and a proxy drops a silent stream.
const LONGEST_SILENCE: Duration = Duration::from_secs(5);
/// Leaves connections for the answers.
const MAX_STREAMS: usize = 64;
static STREAMS: Semaphore = Semaphore::const_new(MAX_STREAMS);

pub(super) fn routes() -> Router<Arc<Door>> {
    Router::new().route("/events", get(events))
}

async fn events(Visit { door, caller, .. }: Visit) -> Result<impl IntoResponse, Failure> {
    stream(&STREAMS, door.changes.subscribe(&door), caller)
}

pub(super) fn stream(
    places: &'static Semaphore,
    mut changes: watch::Receiver<()>,
    caller: Caller,
) -> Result<impl IntoResponse, Failure> {
    let full = |_| Failure::new(StatusCode::TOO_MANY_REQUESTS, "too many pages are open; close some");
    let place = places.try_acquire().map_err(full)?;
    // Something may have changed since the page was made.
    changes.mark_changed();
    let events = stream::unfold((changes, place), async |(mut changes, place)| {
        let _ = timeout(LONGEST_SILENCE, changes.changed()).await;
        Some((Ok::<_, Infallible>(Event::default().data("look")), (changes, place)))
    });
    Ok(([UNBUFFERED], Sse::new(events.take_until(caller.ended()))))
}
