//! The proxy's address, which speaks streamable HTTP. An answer is plain JSON, unless something is to be told before it.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::future::{Either, select};
use futures_util::{Stream, StreamExt, stream};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::clients::{Peer, new_session_id};
use super::errand::{Errand, cancel};
use super::methods;
use super::wire::{self, Message, Params};
use crate::http::{Caller, Failure, blocking, header};
use crate::socket::Door;

pub(crate) const SESSION_HEADER: &str = "mcp-session-id";
/// Clients and the proxies between give up on a connection that is silent for minutes.
const SIGN_OF_LIFE: Duration = Duration::from_mins(1);
const MAX_QUEUED_PROGRESS: usize = 64;

/// A request that is being served. It gives no response if it is cancelled.
struct Serving {
    door: Arc<Door>,
    errand: Arc<Errand>,
    progress: mpsc::Receiver<String>,
    work: Option<JoinHandle<Option<String>>>,
}

pub(super) async fn post(
    State(door): State<Arc<Door>>,
    caller: Caller,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Failure> {
    let (id, method, params) = match read(&body) {
        Ok(message) => message,
        Err(error) => {
            return Ok(
                (StatusCode::BAD_REQUEST, json(wire::response(&Value::Null, &Err(error)))).into_response()
            );
        }
    };
    let new_id = (method == "initialize").then(|| new_session_id(&door.guard, &caller)).transpose()?;
    let peer = match &new_id {
        Some(id) => door.proxy.clients.find(&door.guard, &caller, id)?,
        None => peer(&door, &caller, &headers)?,
    };
    let Some(id) = id.filter(|_| !method.is_empty()) else {
        if let Some(id) = wire::cancelled_id(&method, &params) {
            cancel(&door, &peer.session, Some(id)).await?;
        }
        return Ok(StatusCode::ACCEPTED.into_response());
    };
    let mut serving = Serving::begin(door, peer, (id, method, params), body).await?;
    let first = timeout(SIGN_OF_LIFE, serving.next()).await.ok().flatten();
    let mut response = match first {
        Some(response) if serving.work.is_none() => json(response),
        first => {
            let rest = stream::unfold(serving, async |mut serving| Some((serving.next().await?, serving)));
            events(stream::iter(first).chain(rest))
        }
    };
    if let Some(id) = new_id {
        response.headers_mut().insert(SESSION_HEADER, id.parse()?);
    }
    Ok(response)
}

pub(super) async fn get(
    State(door): State<Arc<Door>>,
    caller: Caller,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    let news = door.proxy.clients.open_stream(&peer(&door, &caller, &headers)?.session);
    // A client takes this status to mean that it must do without.
    let mut news =
        news.ok_or_else(|| Failure::new(StatusCode::METHOD_NOT_ALLOWED, "too many streams are open"))?;
    Ok(events(stream::poll_fn(move |context| news.poll_recv(context)).take_until(caller.ended())))
}

pub(super) async fn delete(
    State(door): State<Arc<Door>>,
    caller: Caller,
    headers: HeaderMap,
) -> Result<(), Failure> {
    let Peer { session, .. } = peer(&door, &caller, &headers)?;
    door.proxy.clients.end(&session);
    cancel(&door, &session, None).await?;
    if door.guard.knows(&session) {
        blocking(move || Ok(door.guard.end_session(&session)?)).await?;
    }
    Ok(())
}

impl Serving {
    async fn begin(
        door: Arc<Door>,
        peer: Peer,
        (id, method, params): (Value, String, Params),
        body: Bytes,
    ) -> Result<Self, Failure> {
        let (sender, progress) = mpsc::channel(MAX_QUEUED_PROGRESS);
        let errand = door.proxy.errands.begin(&peer.session, id.clone(), Errand::new(sender));
        let mut this = Self { door: door.clone(), errand: errand.clone(), progress, work: None };
        let turn = errand.unless_cancelled(door.proxy.place_for(wire::text(&params, "name")));
        let Some(place) = turn.await.transpose()? else { return Ok(this) };
        this.work = Some(tokio::task::spawn_blocking(move || {
            door.notifiers.void_links_in(&door.guard, &body);
            let reply = methods::serve(&door, &peer, &method, params, &errand);
            drop(place);
            (!errand.is_cancelled()).then(|| wire::response(&id, &reply))
        }));
        Ok(this)
    }

    /// Its notifications, and last its response.
    async fn next(&mut self) -> Option<String> {
        let work = self.work.as_mut()?;
        let response = match select(pin!(self.progress.recv()), work).await {
            Either::Left((notification, _)) => return notification,
            Either::Right((response, _)) => response.ok().flatten(),
        };
        self.work = None;
        response
    }
}

/// A lost connection cancels nothing that runs. But a held call must not start with nobody there to learn that it has.
impl Drop for Serving {
    fn drop(&mut self) {
        if self.work.is_some() {
            self.door.guard.release(&self.errand.waiter, false);
        }
    }
}

/// Gives its id, its method and its parameters. A response has no method.
pub(crate) fn read(body: &[u8]) -> Result<(Option<Value>, String, Params), String> {
    if body.trim_ascii_start().starts_with(b"[") {
        return Err(wire::error(wire::INVALID_REQUEST, "batches are not served; send one message at a time"));
    }
    let unreadable = |error| wire::error(wire::PARSE_ERROR, format!("the message cannot be read: {error}"));
    let Message { id, method, params, result, error } = serde_json::from_slice(body).map_err(unreadable)?;
    if method.is_none() && result.or(error).is_none() {
        return Err(wire::error(wire::INVALID_REQUEST, "the message has no `method`"));
    }
    let params = params.map(|params| serde_json::from_str(params.get())).transpose().map_err(unreadable)?;
    Ok((id, method.unwrap_or_default(), params.unwrap_or_default()))
}

fn peer(door: &Door, caller: &Caller, headers: &HeaderMap) -> Result<Peer, Failure> {
    let version = header(headers, "mcp-protocol-version");
    if !version.is_empty() && !wire::VERSIONS.contains(&version) {
        let message =
            format!("the proxy speaks MCP {}; send `initialize` to agree on one", wire::VERSIONS.join(", "));
        return Err(Failure::new(StatusCode::BAD_REQUEST, message));
    }
    door.proxy.clients.find(&door.guard, caller, header(headers, SESSION_HEADER))
}

fn json(text: String) -> Response {
    ([(CONTENT_TYPE, "application/json")], text).into_response()
}

fn events(messages: impl Stream<Item = String> + Send + 'static) -> Response {
    // In JSON a line can only break between values.
    let event =
        |message: String| Ok::<_, Infallible>(Event::default().data(message.replace(['\r', '\n'], " ")));
    Sse::new(messages.map(event)).keep_alive(KeepAlive::new().interval(SIGN_OF_LIFE)).into_response()
}
