//! All that one run of a server says comes through here. It loses its credentials, and goes to whoever waits for it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::Sender;
use std::time::Instant;

use creel_guard::{Masker, mask_links};
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::wire::{self, Message, Params, Reply};

pub(super) const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
const MAX_NOTIFICATION_BYTES: usize = 64 << 10;
const MAX_LOG_BYTES: usize = 4 << 10;

pub(super) struct Inbox {
    masker: Masker,
    state: Mutex<State>,
    /// Counts the times that its tools may have changed.
    changes: AtomicU64,
    on_notice: Box<dyn Fn(Notice) + Send + Sync>,
}

#[derive(Default)]
struct State {
    last_id: u64,
    waiting: HashMap<u64, Sender<Incoming>>,
    ending: Option<(String, Instant)>,
    /// The end of what it wrote besides messages.
    log: String,
}

pub(super) enum Incoming {
    Progress(Params),
    Done(Result<Reply, Failed>),
}

/// Why a request has no reply, in words that follow the server's name.
pub(super) enum Failed {
    NotRun(String),
    /// It did not run, and neither would the next in this session.
    Unreachable(String),
    /// It did not run, since the server has forgotten its session.
    Expired,
    MayHaveRun(String),
    Cancelled,
}

/// What belongs to no request.
pub(super) enum Notice {
    Notification(String, Params),
    Ended(String),
}

impl Inbox {
    pub(super) fn new(masker: Masker, on_notice: impl Fn(Notice) + Send + Sync + 'static) -> Self {
        Self { masker, state: Mutex::default(), changes: 1.into(), on_notice: Box::new(on_notice) }
    }

    /// Gives the id for a new request.
    pub(super) fn expect(&self, sender: Sender<Incoming>) -> Result<u64, Failed> {
        let state = &mut *self.state.lock();
        if let Some((why, _)) = &state.ending {
            return Err(Failed::NotRun(why.clone()));
        }
        state.last_id += 1;
        state.waiting.insert(state.last_id, sender);
        Ok(state.last_id)
    }

    pub(super) fn awaits(&self, id: u64) -> bool {
        self.state.lock().waiting.contains_key(&id)
    }

    pub(super) fn finish(&self, id: u64, end: Result<Reply, Failed>) {
        let sender = self.state.lock().waiting.remove(&id);
        sender.inspect(|sender| _ = sender.send(Incoming::Done(end)));
    }

    /// Gives the response to send back, if the server has asked for something.
    pub(super) fn receive(&self, text: &str) -> Option<String> {
        let Ok(Message { id, method, params, result, error }) = serde_json::from_str(text) else {
            self.log(text);
            return None;
        };
        match (id, method) {
            (Some(id), Some(method)) => {
                let refusal =
                    || wire::error(wire::UNKNOWN_METHOD, "Creel's proxy relays no requests to its clients");
                return Some(wire::response(
                    &id,
                    &(method == "ping").then(|| "{}".into()).ok_or_else(refusal),
                ));
            }
            (Some(id), None) => {
                let reply = match (result, error) {
                    (_, Some(error)) => self.cleaned(error).map(Err),
                    (result, None) => result.and_then(|result| self.cleaned(result)).map(Ok),
                };
                let unusable = || Failed::MayHaveRun("gave an answer that cannot be passed on".into());
                self.finish(id.as_u64()?, reply.ok_or_else(unusable));
            }
            (None, Some(method)) if text.len() <= MAX_NOTIFICATION_BYTES => {
                let params = params.and_then(|params| serde_json::from_str(&self.cleaned(params)?).ok());
                self.notify(method, params.unwrap_or_default());
            }
            _ => {}
        }
        None
    }

    pub(super) fn notify(&self, method: String, params: Params) {
        if method == "notifications/progress" {
            let token = params.get("progressToken").and_then(|token| token.as_u64());
            let state = self.state.lock();
            token
                .and_then(|id| state.waiting.get(&id))
                .inspect(|call| _ = call.send(Incoming::Progress(params)));
            return;
        }
        if method == TOOLS_CHANGED {
            self.changes.fetch_add(1, Ordering::SeqCst);
        }
        (self.on_notice)(Notice::Notification(method, params));
    }

    pub(super) fn changes(&self) -> u64 {
        self.changes.load(Ordering::SeqCst)
    }

    /// `None` if it is no JSON without its secrets, as when one is a number.
    fn cleaned(&self, json: &RawValue) -> Option<String> {
        let masked = self.masker.mask(json.get());
        match mask_links(masked.as_deref().unwrap_or(json.get())).or(masked) {
            Some(masked) => serde_json::from_str::<IgnoredAny>(&masked).is_ok().then_some(masked),
            None => Some(json.get().into()),
        }
    }

    pub(super) fn masked(&self, text: &str) -> String {
        self.masker.mask(text).unwrap_or_else(|| text.into())
    }

    pub(super) fn log(&self, line: &str) {
        let (line, log) = (self.masked(line.trim_end()), &mut self.state.lock().log);
        log.extend([&line[..line.floor_char_boundary(MAX_LOG_BYTES)], "\n"]);
        log.drain(..log.ceil_char_boundary(log.len().saturating_sub(MAX_LOG_BYTES)));
    }

    pub(super) fn logged(&self) -> String {
        creel_record::redact_text(self.state.lock().log.trim()).into_owned()
    }

    /// Fails all that wait. The first reason counts.
    pub(super) fn end(&self, why: &str) {
        let (why, mut state) = (self.masked(why), self.state.lock());
        if state.ending.is_some() {
            return;
        }
        state.ending = Some((why.clone(), Instant::now()));
        for (_, call) in state.waiting.drain() {
            let _ = call.send(Incoming::Done(Err(Failed::MayHaveRun(why.clone()))));
        }
        drop(state);
        (self.on_notice)(Notice::Ended(why));
    }

    pub(super) fn ending(&self) -> Option<(String, Instant)> {
        self.state.lock().ending.clone()
    }
}
