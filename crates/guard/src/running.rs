//! The sandboxes that have a process left in them, so that they can be stopped, also after a restart.

use std::collections::HashMap;

use creel_sandbox::Running as Sandbox;
use creel_store::{Batch, Recorder, Result};
use parking_lot::Mutex;
use serde_json::json;

const SPACE: &str = "running";

/// Each with its session.
pub(crate) struct Running(Mutex<HashMap<String, (Sandbox, Option<String>)>>);

impl Running {
    pub(crate) fn open(recorder: &Recorder) -> Result<Self> {
        Ok(Self(Mutex::new(crate::stored::all(recorder, SPACE)?)))
    }

    pub(crate) fn add(&self, recorder: &Recorder, sandbox: Sandbox, session: Option<String>) -> Result<()> {
        let (key, own, mut batch) = (sandbox.process.to_string(), (sandbox, session), Batch::new());
        batch.put(SPACE, &key, json!(own).to_string());
        self.0.lock().insert(key, own);
        recorder.commit_later(batch)
    }

    /// Gives how many were still running.
    pub(crate) fn stop(&self, is_chosen: impl Fn(Option<&str>) -> bool) -> usize {
        let all: Vec<_> = self.0.lock().values().cloned().collect();
        all.iter().filter(|(sandbox, session)| is_chosen(session.as_deref()) && sandbox.stop()).count()
    }

    pub(crate) fn prune(&self, recorder: &Recorder) -> Result<()> {
        let mut batch = Batch::new();
        for (key, _) in self.0.lock().extract_if(|_, (sandbox, _)| !sandbox.is_alive()) {
            batch.delete(SPACE, &key);
        }
        if batch.is_empty() { Ok(()) } else { recorder.commit_later(batch) }
    }
}
