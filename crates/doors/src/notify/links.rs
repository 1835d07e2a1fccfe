//! The links that answer a hold without a login. Each is for one hold, which takes one answer.

use std::collections::HashMap;
use std::time::Duration;

use creel_guard::{Hold, stored};
use creel_policy::{NotifySettings, link};
use creel_store::{Batch, Recorder, Result};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::http::Deadline;

const SPACE: &str = "link";
/// How long after its expiry a link can still say what happened.
const REMEMBERED: Duration = Duration::from_hours(7 * 24);
/// Past this, the link that expires first is forgotten.
const MAX_LINKS: usize = 20_000;

/// By the hash of the token.
pub(super) struct Links(Mutex<HashMap<String, Issued>>);

/// It is stored, so fields may be added but not changed.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Issued {
    pub(super) hold: String,
    /// When the hold was made. A later hold may get the same id.
    pub(super) held: Timestamp,
    pub(super) notifier: String,
    expires: Timestamp,
    #[serde(skip)]
    deadline: Option<Deadline>,
    /// It stays so, whatever the clock says later.
    #[serde(default)]
    pub(super) has_expired: bool,
    /// It has been within an agent's reach.
    #[serde(default)]
    pub(super) is_void: bool,
}

impl Links {
    pub(super) fn open(recorder: &Recorder) -> Result<Self> {
        let mut links: HashMap<String, Issued> = stored::all(recorder, SPACE)?;
        links.values_mut().for_each(|link| link.deadline = Some(Deadline::at(link.expires)));
        Ok(Self(Mutex::new(links)))
    }

    /// Gives the token. It is derived from the daemon's secret, so that a retry sends the same one.
    pub(super) fn issue(
        &self,
        recorder: &Recorder,
        settings: &NotifySettings,
        hold: &Hold,
    ) -> Result<String> {
        let (notifier, now) = (settings.name().to_owned(), Timestamp::now());
        let secret =
            recorder.keyed_hash("link", json!([notifier, hold.id, hold.created]).to_string().as_bytes());
        let token = [link::PREFIX, &hex::encode(&secret[..link::SECRET_BYTES])].concat();
        let expires = now.checked_add(settings.link_lasts).map_or(hold.expires, |end| end.min(hold.expires));
        let (key, mut links, mut batch) = (hash(token.as_bytes()), self.0.lock(), Batch::new());

        let crowded_out = links.values().map(|link| link.expires).min().filter(|_| links.len() >= MAX_LINKS);
        let oldest_kept = crowded_out.unwrap_or_default().max(now - REMEMBERED);
        links
            .extract_if(|_, link| link.expires <= oldest_kept)
            .for_each(|(key, _)| _ = batch.delete(SPACE, &key));

        let is_void = links.get(&key).is_some_and(|link| link.is_void);
        let link = Issued {
            hold: hold.id.clone(),
            held: hold.created,
            notifier,
            expires,
            deadline: Some(Deadline::at(expires)),
            has_expired: false,
            is_void,
        };
        batch.put(SPACE, &key, json!(link).to_string());
        recorder.commit(batch)?;
        links.insert(key, link);
        Ok(token)
    }

    pub(super) fn find(&self, recorder: &Recorder, token: &str) -> Option<Issued> {
        let (key, mut links) = (hash(token.as_bytes()), self.0.lock());
        let link = links.get_mut(&key)?;
        if !link.has_expired && link.deadline.is_some_and(Deadline::has_passed) {
            link.has_expired = true;
            link.store(recorder, &key);
        }
        Some(link.clone())
    }

    /// Makes every link in a text useless.
    pub(super) fn void_any_in(&self, recorder: &Recorder, text: &[u8]) {
        for key in link::tokens_in(text).map(|span| hash(&text[span])) {
            if let Some(link) = self.0.lock().get_mut(&key).filter(|link| !link.is_void) {
                link.is_void = true;
                link.store(recorder, &key);
            }
        }
    }
}

impl Issued {
    fn store(&self, recorder: &Recorder, key: &str) {
        let mut batch = Batch::new();
        batch.put(SPACE, key, json!(self).to_string());
        // It keeps its place ahead of any later permit, through a failed commit too.
        let _ = recorder.commit_later(batch);
    }
}

fn hash(token: &[u8]) -> String {
    hex::encode(Sha256::digest(token))
}
