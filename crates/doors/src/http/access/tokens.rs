//! Bearer tokens. Only their hashes are kept, and each change is on disk with its entry before it counts.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use creel_effects::visible;
use creel_guard::kind;
use creel_policy::helper;
use creel_record::redact_text;
use creel_store::{Batch, Recorder};
use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::watch;

use super::{Caller, Role, secret};

const SPACE: &str = "token";
const MAX_TOKENS: usize = 1000;
const MAX_NAME_CHARS: usize = 64;

/// All of a token but its secret. It is stored, so fields may be added but not changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    pub id: String,
    /// Its answers are recorded under this.
    pub name: String,
    pub role: Role,
    pub created: Timestamp,
    /// For a helper's token, the one whose inbox it opens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

pub(crate) struct Tokens {
    /// By the secret's hash. Dropping a sender ends all that was opened with its token.
    valid: RwLock<HashMap<String, (Token, watch::Sender<()>)>>,
    /// Held over a commit, for which no request should wait.
    changing: Mutex<()>,
}

impl Tokens {
    pub(super) fn open(recorder: &Recorder) -> creel_store::Result<Self> {
        let stored = recorder.state(SPACE)?.into_iter();
        let valid = stored.filter_map(|(hash, token)| {
            Some((hash, (serde_json::from_str(&token).ok()?, watch::Sender::new(()))))
        });
        Ok(Self { valid: RwLock::new(valid.collect()), changing: Mutex::default() })
    }

    /// Also gives the secret, this once.
    pub(crate) fn create(
        &self,
        recorder: &Recorder,
        role: Role,
        name: Option<String>,
        by: &str,
    ) -> Result<(Token, String)> {
        ensure!(role != Role::Helper, "a helper's token is for one machine; add `--host NAME`");
        self.add(recorder, role, None, name, by)
    }

    pub(crate) fn create_for_host(
        &self,
        recorder: &Recorder,
        host: &str,
        name: Option<String>,
        by: &str,
    ) -> Result<(Token, String)> {
        ensure!(
            helper::is_name(host) && host != helper::LOCAL,
            "a host's name is up to 64 letters, digits, `.`, `_` and `-`, other than `local`"
        );
        self.add(recorder, Role::Helper, Some(host.into()), name, by)
    }

    fn add(
        &self,
        recorder: &Recorder,
        role: Role,
        host: Option<String>,
        name: Option<String>,
        by: &str,
    ) -> Result<(Token, String)> {
        let _changing = self.changing.lock();
        let (id, secret, known) = (secret::random_hex::<4>()?, secret::generate()?, self.list());
        let name = name.map_or_else(|| format!("{role}-{id}"), |name| name.trim().to_owned());
        ensure_name(&name)?;
        ensure!(
            !known.iter().any(|token| token.is_called(&name) || token.is_called(&id)),
            "there is a token `{name}` already; choose another name, or revoke that one"
        );
        ensure!(known.len() < MAX_TOKENS, "there are {MAX_TOKENS} tokens already; revoke one first");
        let (token, hash) =
            (Token { id, name, role, created: Timestamp::now(), host }, secret::hash(&secret));
        let mut batch = token.entry("created", by);
        batch.put(SPACE, &hash, json!(token).to_string());
        recorder.commit(batch)?;
        self.valid.write().insert(hash, (token.clone(), watch::Sender::new(())));
        Ok((token, secret))
    }

    /// `which` is an id, a name, or the token itself.
    pub(crate) fn revoke(&self, recorder: &Recorder, which: &str, by: &str) -> Result<Token> {
        let (_changing, given) = (self.changing.lock(), secret::hash(which));
        let found = self.valid.read().iter().find_map(|(hash, (token, _))| {
            (token.is_called(which.trim()) || *hash == given).then(|| (hash.clone(), token.clone()))
        });
        let Some((hash, token)) = found else {
            bail!("there is no token `{}`; `creel token list` shows ids and names", redact_text(which));
        };
        let mut batch = token.entry("revoked", by);
        batch.delete(SPACE, &hash);
        recorder.commit(batch)?;
        self.valid.write().remove(&hash);
        Ok(token)
    }

    /// Oldest first.
    pub(crate) fn list(&self) -> Vec<Token> {
        let mut tokens: Vec<Token> = self.valid.read().values().map(|(token, _)| token.clone()).collect();
        tokens.sort_by_key(|token| token.created);
        tokens
    }

    pub(crate) fn find(&self, secret: &str) -> Option<Token> {
        self.valid.read().get(&secret::hash(secret)).map(|(token, _)| token.clone())
    }

    /// A helper's token makes nobody a caller.
    pub(crate) fn holder(&self, secret: &str) -> Option<Caller> {
        let valid = self.valid.read();
        let (token, alive) =
            valid.get(&secret::hash(secret)).filter(|(token, _)| token.role != Role::Helper)?;
        let caller = Caller::new(token.name.clone(), token.role, vec![alive.subscribe()]);
        Some(Caller { token: token.id.clone(), ..caller })
    }
}

/// For a token or an account, whose acts are recorded under it.
pub(crate) fn ensure_name(name: &str) -> Result<()> {
    ensure!(
        (1..=MAX_NAME_CHARS).contains(&name.chars().count())
            && visible(name) == name
            && redact_text(name) == name,
        "a name is 1 to {MAX_NAME_CHARS} visible characters, and no secret"
    );
    Ok(())
}

impl Token {
    fn is_called(&self, word: &str) -> bool {
        self.id == word || self.name == word
    }

    fn entry(&self, action: &str, by: &str) -> Batch {
        let Self { id, name, role, .. } = self;
        let mut body =
            json!({ "action": action, "id": id, "name": name, "role": role, "by": redact_text(by) });
        self.host.iter().for_each(|host| body["host"] = json!(host));
        let mut batch = Batch::new();
        batch.entry(kind::TOKEN, None, body.to_string());
        batch
    }
}
