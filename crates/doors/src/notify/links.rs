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
    pub(super) expires: Timestamp,
    /// It has been within an agent's reach.
    #[serde(default)]
    pub(super) is_void: bool,
}

impl Links {
    pub(super) fn open(recorder: &Recorder) -> Result<Self> {
        Ok(Self(Mutex::new(stored::all(recorder, SPACE)?)))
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
        let link = Issued { hold: hold.id.clone(), held: hold.created, notifier, expires, is_void };
        batch.put(SPACE, &key, json!(link).to_string());
        recorder.commit(batch)?;
        links.insert(key, link);
        Ok(token)
    }

    pub(super) fn find(&self, token: &str) -> Option<Issued> {
        self.0.lock().get(&hash(token.as_bytes())).cloned()
    }

    /// Makes every link in a text useless.
    pub(super) fn void_any_in(&self, recorder: &Recorder, text: &[u8]) {
        for key in link::tokens_in(text).map(|span| hash(&text[span])) {
            if let Some(link) = self.0.lock().get_mut(&key).filter(|link| !link.is_void) {
                link.is_void = true;
                let mut batch = Batch::new();
                batch.put(SPACE, &key, json!(link).to_string());
                // It keeps its place ahead of any later permit, through a failed commit too.
                let _ = recorder.commit_later(batch);
            }
        }
    }
}

fn hash(token: &[u8]) -> String {
    hex::encode(Sha256::digest(token))
}
