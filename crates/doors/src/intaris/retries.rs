//! Intaris's plugin sends `/mcp/call` again when no answer comes, and nothing tells a retry from a new call. So an
//! identical call is taken for a retry until the first one's result has been handed over.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use creel_guard::stored;
use creel_store::{Batch, Recorder, Result};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

pub(super) const UNKNOWN: &str = "Creel stopped while an identical call was running. It may have run, so Creel has not \
    repeated it. Find out whether it did before you send it again.";
/// The calls that have started and whose results have not been handed over, with when they started.
const SPACE: &str = "intaris-mcp-call";
/// The plugin's three tries take three minutes.
const REMEMBERED: Duration = Duration::from_mins(5);
/// Of the results that wait to be fetched. For one that is dropped, a retry is told that it may have run.
const MAX_RESULTS: usize = 64;

/// With when it came.
type Outcome = Option<(Value, Instant)>;

/// By the keyed hash of the session and the call.
#[derive(Default)]
pub(super) struct Attempts(Mutex<HashMap<String, watch::Receiver<Outcome>>>);

pub(super) enum Turn {
    /// With where its result goes.
    First(watch::Sender<Outcome>),
    Retry,
}

impl Attempts {
    pub(super) fn join(&self, key: &str) -> (Turn, watch::Receiver<Outcome>) {
        let mut open = self.0.lock();
        if open.len() > MAX_RESULTS {
            open.retain(|own, result| own == key || result.borrow().is_none());
        }
        open.retain(|_, result| result.borrow().as_ref().is_none_or(|(_, came)| came.elapsed() < REMEMBERED));
        if let Some(result) = open.get(key) {
            return (Turn::Retry, result.clone());
        }
        let (done, result) = watch::channel(None);
        open.insert(key.into(), result.clone());
        (Turn::First(done), result)
    }

    /// Whether such a call has started lately, and its result is lost.
    pub(super) fn was_cut_off(&self, recorder: &Recorder, key: &str) -> Result<bool> {
        // The last one's end may not be written yet.
        recorder.flush()?;
        let (mut started, mut batch) =
            (stored::all::<Timestamp, HashMap<_, _>>(recorder, SPACE)?, Batch::new());
        let is_old = |since: &Timestamp| Timestamp::now().duration_since(*since).unsigned_abs() > REMEMBERED;
        let open = self.0.lock();
        for (own, _) in
            started.extract_if(|own, since| is_old(since) && (own == key || !open.contains_key(own)))
        {
            batch.delete(SPACE, &own);
        }
        drop(open);
        if !batch.is_empty() {
            recorder.commit_later(batch)?;
        }
        Ok(started.contains_key(key))
    }

    pub(super) fn note_start(&self, recorder: &Recorder, key: &str) -> Result<()> {
        let mut batch = Batch::new();
        batch.put(SPACE, key, json!(Timestamp::now()).to_string());
        recorder.commit(batch).map(drop)
    }

    /// From now on an identical call is a new one.
    pub(super) fn deliver(&self, recorder: &Recorder, key: &str) {
        let (mut open, mut batch) = (self.0.lock(), Batch::new());
        // An identical call may have begun since another request handed the same result over.
        if open.get(key).is_some_and(|result| result.borrow().is_some() || result.has_changed().is_err()) {
            batch.delete(SPACE, key);
            // At worst the next is refused once.
            let _ = recorder.commit_later(batch);
            open.remove(key);
        }
    }
}
