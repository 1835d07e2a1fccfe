//! What each session was asked for, and what it did last.

use std::collections::{HashMap, VecDeque};

use creel_store::{Batch, Erase, Recorder, Result};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

const SPACE: &str = "intention";
/// Past it, the one that was used longest ago is forgotten.
const MAX_SESSIONS: usize = 1000;
/// "Yes, go on" means nothing without the prompts before it.
const MAX_REQUESTS: usize = 5;
const MAX_RECENT_CALLS: usize = 10;
const MAX_DENIED: usize = 32;

pub(super) struct Trails(Mutex<HashMap<String, Trail>>);

/// It is stored, so fields may be added but not changed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Trail {
    /// Oldest first.
    pub(super) requests: VecDeque<Request>,
    /// Someone else has spoken since the owner did.
    pub(super) is_strangers_turn: bool,
    used: Timestamp,
    #[serde(skip)]
    pub(super) schedule: Option<String>,
    #[serde(skip)]
    pub(super) recent: VecDeque<RecentCall>,
    /// Keyed hashes of the calls that a person has denied since the owner last spoke.
    #[serde(skip)]
    pub(super) denied: VecDeque<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Request {
    pub(super) text: String,
    sender: Option<String>,
    time: Timestamp,
}

#[derive(Clone, Serialize)]
pub(super) struct RecentCall {
    pub(super) tool: String,
    pub(super) params: String,
    pub(super) result: &'static str,
}

impl Trails {
    pub(super) fn open(recorder: &Recorder) -> Result<Self> {
        Ok(Self(Mutex::new(crate::stored::all(recorder, SPACE)?)))
    }

    pub(super) fn of(&self, session: Option<&String>) -> Trail {
        session.and_then(|session| self.0.lock().get(session).cloned()).unwrap_or_default()
    }

    /// With `is_stored`, the session's requests outlive the daemon.
    pub(super) fn change(
        &self,
        recorder: &Recorder,
        session: &str,
        is_stored: bool,
        change: impl FnOnce(&mut Trail),
    ) {
        let (mut trails, mut batch) = (self.0.lock(), Batch::new());
        let trail = trails.entry(session.into()).or_default();
        change(trail);
        trail.used = Timestamp::now();
        if is_stored {
            batch.put(SPACE, session, json!(trail).to_string());
        }
        if trails.len() > MAX_SESSIONS
            && let Some(oldest) =
                trails.iter().min_by_key(|(_, trail)| trail.used).map(|(key, _)| key.clone())
        {
            trails.remove(&oldest);
            batch.delete(SPACE, &oldest);
        }
        if !batch.is_empty() {
            // A request that is lost only sends a hold to a person.
            let _ = recorder.commit_later(batch);
        }
    }

    pub(super) fn erase(&self, recorder: &Recorder, selector: &Erase) -> Result<()> {
        let is_chosen = |session: &String, trail: &mut Trail| match selector {
            Erase::Session(key) => session == key,
            Erase::Sender(id) => trail.requests.iter().any(|request| request.sender.as_ref() == Some(id)),
            Erase::Before(time) => trail.requests.iter().any(|request| request.time.as_millisecond() < *time),
        };
        let mut batch = Batch::new();
        self.0.lock().extract_if(is_chosen).for_each(|(session, _)| _ = batch.delete(SPACE, &session));
        if batch.is_empty() { Ok(()) } else { recorder.commit_later(batch) }
    }
}

impl Trail {
    pub(super) fn add_request(&mut self, text: String, sender: Option<String>) {
        self.add_claim(text, sender);
        (self.schedule, self.is_strangers_turn) = (None, false);
        self.denied.clear();
    }

    /// A request by a client's word, which takes back no person's denial.
    pub(super) fn add_claim(&mut self, text: String, sender: Option<String>) {
        push(&mut self.requests, Request { text, sender, time: Timestamp::now() }, MAX_REQUESTS);
    }

    pub(super) fn add_call(&mut self, call: RecentCall, denied: Option<String>) {
        push(&mut self.recent, call, MAX_RECENT_CALLS);
        denied.into_iter().for_each(|hash| push(&mut self.denied, hash, MAX_DENIED));
    }
}

pub(super) fn push<T>(latest: &mut VecDeque<T>, item: T, limit: usize) {
    if latest.len() >= limit {
        latest.pop_front();
    }
    latest.push_back(item);
}
