//! Approvals that last for a session.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use creel_store::{Batch, Recorder, Result};
use jiff::Timestamp;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::clock::is_yet_to_come;
use crate::hold::from_now;
use crate::rules::rule_tables;
use crate::{AnswerError, Hold};

const SPACE: &str = "grant";

/// It is stored, so fields may be added but not changed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Grant {
    /// That of the hold that it answered.
    id: String,
    session: String,
    /// `[[rule]]` tables.
    rules: String,
    until: Timestamp,
    #[serde(default)]
    since: Option<Timestamp>,
    #[serde(default)]
    sender: Option<String>,
    #[serde(default)]
    is_from_hub: bool,
}

impl Grant {
    fn is_over(&self) -> bool {
        self.until <= Timestamp::now() || is_yet_to_come(self.since)
    }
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
        let grant = Grant {
            id: hold.id.clone(),
            session,
            rules: rules.into(),
            until: from_now(lasts),
            since: Some(Timestamp::now()),
            sender: hold.sender.clone(),
            is_from_hub: hold.answer.as_ref().is_some_and(|answer| answer.via == crate::Answer::HUB),
        };
        batch.put(SPACE, &grant.id, json!(grant).to_string());
        Ok(grant)
    }

    pub(crate) fn add(&self, grant: Grant) {
        self.0.write().insert(grant.id.clone(), grant);
    }

    /// The id of the session's latest, and the rules of all.
    pub(crate) fn of(&self, session: &str, needs_hub: bool) -> Option<(String, String)> {
        let grants = self.0.read();
        let own = grants.values().filter(|grant| {
            grant.session == session && !grant.is_over() && (grant.is_from_hub || !needs_hub)
        });
        let tables: BTreeSet<&str> = own.clone().flat_map(|grant| rule_tables(&grant.rules)).collect();
        let rules = tables.into_iter().map(|table| ["[[rule]]\n", table, "\n"].concat()).collect();
        Some((own.max_by_key(|grant| grant.until)?.id.clone(), rules))
    }

    /// Ends those of the chosen sessions and senders, and those whose time is up.
    pub(crate) fn end(
        &self,
        recorder: &Recorder,
        is_chosen: impl Fn(&String, Option<&String>) -> bool,
    ) -> Result<()> {
        let mut batch = Batch::new();
        for (id, _) in self
            .0
            .write()
            .extract_if(.., |_, grant| grant.is_over() || is_chosen(&grant.session, grant.sender.as_ref()))
        {
            batch.delete(SPACE, &id);
        }
        if batch.is_empty() { Ok(()) } else { recorder.commit(batch).map(drop) }
    }
}
