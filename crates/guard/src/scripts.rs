//! The text of a script is recorded once for a session, and its decisions name it by a hash.

use std::collections::HashSet;

use creel_policy::Call;
use creel_store::{Batch, Recorder, Result};
use parking_lot::Mutex;
use serde_json::json;

use crate::entries::{body, kind};

/// Past this, or after a restart, a text is recorded again.
const MAX_KNOWN: usize = 4096;

#[derive(Default)]
pub(crate) struct Scripts(Mutex<HashSet<(Option<String>, String)>>);

impl Scripts {
    /// Gives the hash. The entry is queued, and so reaches the disk no later than the decision.
    pub(crate) fn keep(&self, recorder: &Recorder, text: &str, call: &Call) -> Result<String> {
        let hash = hex::encode(recorder.keyed_hash("script", text.as_bytes()));
        let (key, mut known) = ((call.session.clone(), hash.clone()), self.0.lock());
        if !known.contains(&key) {
            let entry =
                json!({ "script": hash, "text": text, "session": call.session, "sender": call.sender });
            let mut batch = Batch::new();
            batch.entry(kind::SCRIPT, call.session.as_deref(), body(entry));
            recorder.commit_later(batch)?;
            if known.len() >= MAX_KNOWN {
                known.clear();
            }
            known.insert(key);
        }
        Ok(hash)
    }

    pub(crate) fn forget(&self) {
        self.0.lock().clear();
    }
}
