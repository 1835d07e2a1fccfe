//! JSON-RPC with a child, one message a line, each sorted to the request or the session that it is for.

use std::collections::{HashMap, VecDeque};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::{io, thread};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::process;
use crate::process::piped::{GRACE, Parent, Piped};
use crate::words::shortened;

/// For one task, and apart from that for all that belongs to none.
const MAX_OUTPUT_BYTES: usize = 64 << 20;
const MAX_LOG_LINES: usize = 6;
const UNKNOWN_METHOD: i32 = -32601;

pub(super) enum Incoming {
    Update(Value),
    /// With the request's id.
    Permission(Value, Value),
    /// With the error's words.
    Response(Result<Value, String>),
    /// Its task may have been ended from outside.
    Wake,
    /// Nothing more comes.
    Ended(Ending),
}

#[derive(Clone)]
pub(super) enum Ending {
    Exited(Option<ExitStatus>),
    /// Words that follow "it", with the fix.
    Misbehaved(String),
}

pub(super) struct Line {
    child: Piped,
    routes: Mutex<Routes>,
    log: Mutex<VecDeque<String>>,
}

#[derive(Default)]
struct Routes {
    last_id: u64,
    requests: HashMap<u64, Sender<Incoming>>,
    /// Each with how much it has been sent.
    sessions: HashMap<String, (Sender<Incoming>, usize)>,
    stray_bytes: usize,
    ending: Option<Ending>,
}

impl Line {
    /// Also gives its process's id.
    pub(super) fn start(command: Command) -> io::Result<(u32, Arc<Self>)> {
        let this =
            Piped::start(command, |child| Self { child, routes: Mutex::default(), log: Mutex::default() })?;
        Ok((this.child.pid, this))
    }

    pub(super) fn is_open(&self) -> bool {
        self.routes.lock().ending.is_none()
    }

    /// What it has started may keep its output open after it has gone.
    pub(super) fn notice_exit(&self) {
        if self.child.has_exited() {
            // Its last lines are still being read.
            thread::sleep(GRACE);
            self.stop().inspect(|status| self.end(Ending::Exited(Some(*status))));
        }
    }

    /// Where what comes for a session goes. With `None` it is dropped.
    pub(super) fn route(&self, session: &str, to: Option<Sender<Incoming>>) {
        let sessions = &mut self.routes.lock().sessions;
        sessions.remove(session);
        sessions.extend(to.map(|to| (session.into(), (to, 0))));
    }

    pub(super) fn wake(&self, session: &str) {
        self.routes.lock().sessions.get(session).inspect(|(route, _)| _ = route.send(Incoming::Wake));
    }

    pub(super) fn sessions(&self) -> Vec<String> {
        self.routes.lock().sessions.keys().cloned().collect()
    }

    /// The end of its standard error.
    pub(super) fn last_words(&self) -> String {
        Vec::from(self.log.lock().clone()).join(" | ")
    }

    pub(super) fn ask(&self, method: &str, params: Value, sender: Sender<Incoming>) {
        let mut routes = self.routes.lock();
        if let Some(ending) = &routes.ending {
            return drop(sender.send(Incoming::Ended(ending.clone())));
        }
        let id = routes.last_id + 1;
        (routes.last_id, routes.stray_bytes) = (id, 0);
        routes.requests.insert(id, sender);
        drop(routes);
        self.send(json!({ "id": id, "method": method, "params": params }));
    }

    pub(super) fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        if self.child.send(message.to_string()).is_err() {
            self.reject("has stopped reading its input; run its command yourself to see why".into());
        }
    }

    fn reject(&self, how: String) {
        self.end(Ending::Misbehaved(how));
        self.stop();
    }

    /// The first ending counts.
    fn end(&self, ending: Ending) {
        let mut routes = self.routes.lock();
        let ending = routes.ending.get_or_insert(ending).clone();
        routes.requests.drain().for_each(|(_, waiting)| _ = waiting.send(Incoming::Ended(ending.clone())));
    }
}

impl Parent for Line {
    const MAX_MESSAGE_BYTES: usize = 8 << 20;

    fn receive(&self, text: Option<&str>) {
        const FLOOD: &str = "flooded Creel with output, and was ended; have it put large results in files";
        let Some(text) = text else { return self.reject(FLOOD.into()) };
        let mut routes = self.routes.lock();
        let Routes { sessions, requests, stray_bytes, ending: None, .. } = &mut *routes else { return };
        let parsed = if text.trim().is_empty() { Ok(json!({})) } else { serde_json::from_str(text) };
        let Some(mut message) = parsed.ok().filter(Value::is_object) else {
            drop(routes);
            return self.reject(format!(
                "printed \"{}\", which is no JSON-RPC message; have it write logs to standard error, and check that \
                 its `args` start its ACP mode",
                shortened(text.trim(), 200)
            ));
        };
        let (id, mut params) = (message["id"].take(), message["params"].take());
        let session = params["sessionId"].as_str().and_then(|session| sessions.get_mut(session));
        let (route, bytes) = session.map_or((None, stray_bytes), |(route, bytes)| (Some(&*route), bytes));
        // A message costs more than its bytes.
        *bytes += text.len().max(256);
        let is_flood = *bytes > MAX_OUTPUT_BYTES;
        let response = match (message["method"].as_str(), route) {
            _ if is_flood => None,
            (Some("session/update"), Some(route)) => {
                route.send(Incoming::Update(params["update"].take())).ok().and(None)
            }
            (Some("session/request_permission"), route) => {
                let is_routed = route.is_some_and(|route| route.send(Incoming::Permission(id.clone(), params)).is_ok());
                (!is_routed).then(|| json!({ "id": id, "result": { "outcome": { "outcome": "cancelled" } } }))
            }
            (Some(_), _) => (!id.is_null()).then(|| {
                json!({ "id": id, "error": { "code": UNKNOWN_METHOD, "message": "Creel does not offer this method" } })
            }),
            (None, _) => {
                let waiting = id.as_u64().and_then(|id| requests.remove(&id));
                waiting.and_then(|waiting| waiting.send(Incoming::Response(outcome(message))).ok()).and(None)
            }
        };
        drop(routes);
        response.into_iter().for_each(|response| self.send(response));
        if is_flood {
            self.reject(FLOOD.into());
        }
    }

    fn log(&self, text: Option<&str>) {
        let mut log = self.log.lock();
        log.extend(
            text.map(str::trim).filter(|text| !text.is_empty()).map(|text| shortened(text, 300).into()),
        );
        if log.len() > MAX_LOG_LINES {
            log.pop_front();
        }
    }

    fn stop(&self) -> Option<ExitStatus> {
        self.child.stop(|pid| {
            let below = process::descendants(pid);
            move || process::kill_all(pid, &below)
        })
    }

    fn exited(&self, status: Option<ExitStatus>) {
        self.end(Ending::Exited(status));
    }
}

fn outcome(mut response: Value) -> Result<Value, String> {
    let error = response["error"].take();
    if error.is_null() {
        return Ok(response["result"].take());
    }
    // The official SDKs say "Internal error", and put the cause here.
    let details =
        Some(&error["data"]["details"]).filter(|details| !details.is_null()).unwrap_or(&error["data"]);
    let words =
        [&error["message"], details].into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(": ");
    Err(shortened(&words, 500).into())
}
