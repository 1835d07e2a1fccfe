//! The sessions that clients have declared.

use std::collections::HashMap;
use std::sync::Arc;

use creel_guard::{Containment, Guard, Restraint, stored};
use creel_store::{Batch, Erase, Recorder, Result};
use jiff::{SignedDuration, Timestamp};
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::is_erased;
use super::policy::Policy;
use crate::http::Token;

const SPACE: &str = "intaris-session";
/// Ten times what Intaris's plugin keeps. Past it, a completed one goes, or else the one that was used longest ago.
const MAX_PER_TOKEN: usize = 1000;
/// How closely `used` is kept, so that a call seldom writes it.
const USE_PRECISION: SignedDuration = SignedDuration::from_mins(1);

pub(super) struct Sessions {
    /// By key.
    all: RwLock<HashMap<String, Arc<Session>>>,
    /// Held over a commit, for which no other session's call should wait.
    changing: Mutex<()>,
}

/// It is redacted. It is stored, so fields may be added but not changed.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Session {
    pub(super) key: String,
    /// The client's name for it.
    pub(super) id: String,
    /// The id of its token.
    pub(super) token: String,
    pub(super) sender: String,
    pub(super) user: Option<String>,
    /// The parent's id.
    pub(super) parent: Option<String>,
    pub(super) agent: Option<String>,
    pub(super) channel: Option<String>,
    pub(super) workspace: Option<String>,
    pub(super) intention: String,
    pub(super) details: Map<String, Value>,
    pub(super) policy: Policy,
    /// Never `Suspended` or `Terminated`, which only a containment makes it.
    pub(super) status: Status,
    pub(super) created: Timestamp,
    pub(super) used: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    Active,
    Idle,
    Completed,
    Suspended,
    Terminated,
}

impl Sessions {
    pub(super) fn open(recorder: &Recorder) -> Result<Self> {
        let stored: Vec<(String, Session)> = stored::all(recorder, SPACE)?;
        let all = stored.into_iter().map(|(key, session)| (key, Arc::new(session)));
        Ok(Self { all: RwLock::new(all.collect()), changing: Mutex::default() })
    }

    pub(super) fn get(&self, key: &str) -> Option<Arc<Session>> {
        self.all.read().get(key).cloned()
    }

    /// Those of any token with this id or key.
    pub(super) fn called(&self, name: &str) -> Vec<Arc<Session>> {
        self.chosen(|session| session.id == name || session.key == name)
    }

    pub(super) fn count_open(&self, tokens: &[Token]) -> usize {
        self.chosen(|session| session.status != Status::Completed && session.has_token_among(tokens)).len()
    }

    fn chosen(&self, is_chosen: impl Fn(&Session) -> bool) -> Vec<Arc<Session>> {
        self.all.read().values().filter(|session| is_chosen(session)).cloned().collect()
    }

    /// `false` if its key is taken. What the guard knows of a dropped session stays, so dropping clears no mark.
    pub(super) fn add(&self, recorder: &Recorder, session: Session, tokens: &[Token]) -> Result<bool> {
        let _changing = self.changing.lock();
        if self.get(&session.key).is_some() {
            return Ok(false);
        }
        let mut dropped = self.chosen(|other| !other.has_token_among(tokens));
        let own = self.chosen(|other| other.token == session.token);
        if own.len() >= MAX_PER_TOKEN {
            dropped
                .extend(own.into_iter().min_by_key(|other| (other.status != Status::Completed, other.used)));
        }
        let mut batch = session.stored();
        dropped.iter().for_each(|other| _ = batch.delete(SPACE, &other.key));
        recorder.commit(batch)?;
        let mut all = self.all.write();
        dropped.iter().for_each(|other| _ = all.remove(&other.key));
        all.insert(session.key.clone(), session.into());
        Ok(true)
    }

    /// Gives the session as it then is.
    pub(super) fn change(
        &self,
        recorder: &Recorder,
        session: &Arc<Session>,
        change: impl FnOnce(&mut Session),
    ) -> Result<Arc<Session>> {
        let _changing = self.changing.lock();
        let Some(mut session) = self.get(&session.key) else { return Ok(session.clone()) };
        change(Arc::make_mut(&mut session));
        recorder.commit(session.stored())?;
        self.all.write().insert(session.key.clone(), session.clone());
        Ok(session)
    }

    /// A call ends idleness. Intaris's plugin may never say so, and after a suspension it waits for `active`.
    pub(super) fn note_use(&self, recorder: &Recorder, session: Arc<Session>) -> Result<Arc<Session>> {
        let now = Timestamp::now();
        if session.status != Status::Idle && now.duration_since(session.used).abs() < USE_PRECISION {
            return Ok(session);
        }
        self.change(recorder, &session, |session| {
            session.used = now;
            if session.status == Status::Idle {
                session.status = Status::Active;
            }
        })
    }

    pub(super) fn erase(&self, recorder: &Recorder, selector: &Erase) -> Result<()> {
        let has_text = |session: &Session| !(session.intention.is_empty() && session.details.is_empty());
        let is_chosen =
            |one: &Session| has_text(one) && is_erased(selector, (&one.key, &one.sender), one.created);
        for session in self.chosen(is_chosen) {
            self.change(recorder, &session, |one| {
                (one.intention, one.details, one.user) = Default::default()
            })?;
        }
        Ok(())
    }
}

impl Session {
    /// Its status as a client sees it, and why.
    pub(super) fn standing(&self, guard: &Guard) -> (Status, Option<String>) {
        let Some(Containment { restraint, by, reason, .. }) = guard.containment_of(Some(&self.key)) else {
            return (self.status, None);
        };
        let status = match restraint {
            Restraint::Terminated => Status::Terminated,
            // A client would wait for it to be active again.
            _ if self.status == Status::Completed => Status::Completed,
            Restraint::Suspended | Restraint::RateLimited => Status::Suspended,
            // Some calls still pass.
            Restraint::ReadOnly | Restraint::Quarantined => self.status,
        };
        let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        (status, Some(format!("{} by {by}{reason}", restraint.name())))
    }

    fn has_token_among(&self, tokens: &[Token]) -> bool {
        tokens.iter().any(|token| token.id == self.token)
    }

    fn stored(&self) -> Batch {
        let mut batch = Batch::new();
        batch.put(SPACE, &self.key, json!(self).to_string());
        batch
    }
}
