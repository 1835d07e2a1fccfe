//! The destinations that the owner has named, in any session. Only keyed hashes are kept.

use std::collections::HashMap;

use creel_policy::flow::spellings;
use creel_store::{Batch, Recorder, Result};
use jiff::Timestamp;
use parking_lot::RwLock;
use serde_json::json;

const SPACE: &str = "named";
/// Past it, the one that was named longest ago goes.
const MAX_NAMED: usize = 2000;

/// Each with when it was named.
pub(super) struct Named(RwLock<HashMap<String, Timestamp>>);

impl Named {
    pub(super) fn open(recorder: &Recorder) -> Result<Self> {
        Ok(Self(RwLock::new(crate::stored::all(recorder, SPACE)?)))
    }

    pub(super) fn add(&self, recorder: &Recorder, batch: &mut Batch, destination: &str) {
        let (key, now, mut all) = (key(recorder, destination), Timestamp::now(), self.0.write());
        if all.get(&key).is_some_and(|then| now.duration_since(*then).as_hours() < 24) {
            return;
        }
        batch.put(SPACE, &key, json!(now).to_string());
        all.insert(key, now);
        let oldest = (all.len() > MAX_NAMED)
            .then(|| all.iter().min_by_key(|(_, time)| **time).map(|(key, _)| key.clone()));
        if let Some(oldest) = oldest.flatten() {
            batch.delete(SPACE, &oldest);
            all.remove(&oldest);
        }
    }

    pub(super) fn has(&self, recorder: &Recorder, destination: &str) -> bool {
        spellings(destination).any(|spelling| self.0.read().contains_key(&key(recorder, spelling)))
    }
}

fn key(recorder: &Recorder, destination: &str) -> String {
    hex::encode(&recorder.keyed_hash(SPACE, destination.as_bytes())[..12])
}
