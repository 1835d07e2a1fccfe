//! Approvals that last for a session.

use std::collections::BTreeMap;
use std::time::Duration;

use creel_store::{Batch, Recorder, Result};
use jiff::Timestamp;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::hold::from_now;
use crate::{AnswerError, Hold};

const SPACE: &str = "grant";

/// It is stored, so fields may be added but not changed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Grant {
    /// That of the hold that it answered.
    pub(crate) id: String,
    session: String,
    /// `[[rule]]` tables.
    pub(crate) rules: String,
    until: Timestamp,
}

pub(crate) struct Grants(RwLock<BTreeMap<String, Grant>>);

impl Grants {
    pub(crate) fn open(recorder: &Recorder) -> Result<Self> {
        Ok(Self(RwLock::new(crate::stored::all(recorder, SPACE)?)))
    }

    /// It counts once the batch is on disk and it is added.
    pub(crate) fn prepare(
        &self,
        hold: &Hold,
        rules: &str,
        lasts: Duration,
        batch: &mut Batch,
    ) -> std::result::Result<Grant, AnswerError> {
        let session = hold
            .session
            .clone()
            .ok_or(AnswerError::NotAllowed("this call belongs to no session; approve it once"))?;
        let grant = Grant { id: hold.id.clone(), session, rules: rules.into(), until: from_now(lasts) };
        batch.put(SPACE, &grant.id, json!(grant).to_string());
        Ok(grant)
    }

    pub(crate) fn add(&self, grant: Grant) {
        self.0.write().insert(grant.id.clone(), grant);
    }

    pub(crate) fn of(&self, session: &str) -> Vec<Grant> {
        let (grants, now) = (self.0.read(), Timestamp::now());
        grants.values().filter(|grant| grant.session == session && grant.until > now).cloned().collect()
    }

    /// Ends those of the chosen sessions, and those whose time is up.
    pub(crate) fn end(&self, recorder: &Recorder, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
        let (mut batch, now) = (Batch::new(), Timestamp::now());
        for (id, _) in
            self.0.write().extract_if(.., |_, grant| grant.until <= now || is_chosen(&grant.session))
        {
            batch.delete(SPACE, &id);
        }
        if batch.is_empty() { Ok(()) } else { recorder.commit(batch).map(drop) }
    }
}
