//! The proxy's clients: their sessions, and the streams on which they hear of changes.

use std::collections::{BTreeSet, HashMap, VecDeque};

use axum::http::StatusCode;
use creel_guard::{Guard, Hold};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::mpsc;

use super::wire::{self, MAX_URI_BYTES, Params};
use crate::http::{Caller, Failure, random_hex};

const KEY_PREFIX: &str = "mcp:";
/// Each keeps one of the HTTP server's connections.
const MAX_STREAMS: usize = 32;
const MAX_QUEUED: usize = 64;
const MAX_SUBSCRIPTIONS: usize = 1024;
const MAX_ENDED: usize = 256;

#[derive(Default)]
pub(super) struct Clients(Mutex<State>);

#[derive(Default)]
struct State {
    streams: HashMap<String, mpsc::Sender<String>>,
    /// Each is a session, a server and a URI. The oldest give way, since few clients say that they leave.
    subscriptions: VecDeque<(String, String, String)>,
    ended: VecDeque<String>,
}

#[derive(Clone)]
pub(super) struct Peer {
    /// The guard's key.
    pub(super) session: String,
    /// Its token's.
    pub(super) name: String,
}

/// Whether the hold is of a call that came with no hook's permit, and so from no conversation that Creel could ask in.
pub(crate) fn is_own(hold: &Hold) -> bool {
    hold.session.as_ref().is_some_and(|key| key.starts_with(KEY_PREFIX))
}

/// An id proves itself, so that sessions take no memory, and keep their marks when the daemon restarts.
pub(super) fn new_session_id(guard: &Guard, caller: &Caller) -> anyhow::Result<String> {
    Ok(sealed(guard, caller, &random_hex::<6>()?))
}

fn sealed(guard: &Guard, caller: &Caller, name: &str) -> String {
    let seal = guard.recorder().keyed_hash("mcp-session", format!("{}:{name}", caller.token).as_bytes());
    format!("{name}-{}", &hex::encode(seal)[..32])
}

impl Clients {
    pub(super) fn find(&self, guard: &Guard, caller: &Caller, id: &str) -> Result<Peer, Failure> {
        let name = id.split('-').next().unwrap_or_default();
        let session = format!("{KEY_PREFIX}{}:{name}", caller.token);
        if id.is_empty() {
            return Err(Failure::new(
                StatusCode::BAD_REQUEST,
                "`Mcp-Session-Id` is missing; send `initialize` first",
            ));
        }
        if sealed(guard, caller, name) != id || self.0.lock().ended.contains(&session) {
            return Err(Failure::new(
                StatusCode::NOT_FOUND,
                "this token has no such session; send `initialize` again",
            ));
        }
        Ok(Peer { session, name: caller.name.clone() })
    }

    pub(super) fn end(&self, session: &str) {
        let state = &mut *self.0.lock();
        state.streams.remove(session);
        state.subscriptions.retain(|(own, ..)| own != session);
        state.ended.push_front(session.into());
        state.ended.truncate(MAX_ENDED);
    }

    /// It takes the place of the session's earlier one. `None` when too many are open.
    pub(super) fn open_stream(&self, session: &str) -> Option<mpsc::Receiver<String>> {
        let streams = &mut self.0.lock().streams;
        streams.retain(|own, stream| own != session && !stream.is_closed());
        let (sender, receiver) = (streams.len() < MAX_STREAMS).then(|| mpsc::channel(MAX_QUEUED))?;
        streams.insert(session.into(), sender);
        Some(receiver)
    }

    pub(super) fn tell_all(&self, method: &str) {
        for stream in self.0.lock().streams.values() {
            let _ = stream.try_send(wire::notification(method, json!({})));
        }
    }

    /// The update may be of a part of what was subscribed to.
    pub(super) fn tell_subscribers(&self, server: &str, method: &str, params: Params) {
        let (state, uri) = (self.0.lock(), wire::text(&params, "uri"));
        let wanting =
            state.subscriptions.iter().filter(|(_, own, wanted)| own == server && uri.starts_with(wanted));
        let sessions: BTreeSet<&String> = wanting.map(|(session, ..)| session).collect();
        for stream in sessions.into_iter().filter_map(|session| state.streams.get(session)) {
            let _ = stream.try_send(wire::notification(method, params.clone().into()));
        }
    }

    pub(super) fn subscribe(&self, session: &str, server: &str, uri: &str) -> Result<(), String> {
        if uri.len() > MAX_URI_BYTES {
            return Err(format!("a URI that is subscribed to may have {MAX_URI_BYTES} bytes"));
        }
        self.unsubscribe(session, uri);
        let subscriptions = &mut self.0.lock().subscriptions;
        subscriptions.push_front((session.into(), server.into(), uri.into()));
        subscriptions.truncate(MAX_SUBSCRIPTIONS);
        Ok(())
    }

    pub(super) fn unsubscribe(&self, session: &str, uri: &str) {
        self.0.lock().subscriptions.retain(|(own, _, wanted)| own != session || wanted != uri);
    }

    pub(super) fn subscribed_at(&self, server: &str) -> BTreeSet<String> {
        self.0
            .lock()
            .subscriptions
            .iter()
            .filter(|(_, own, _)| own == server)
            .map(|(.., uri)| uri.clone())
            .collect()
    }
}
