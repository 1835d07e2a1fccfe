//! Where the reviewer's model is: at the owner's `url`, or behind the owner's Gateway.

use anyhow::{Context, Result, ensure};
use creel_guard::{ChatEndpoint, Guard, ReviewHost, Said};
use creel_policy::{REVIEWER_AGENT, ReviewerSettings};

use crate::credentials::{self, Credentials, address};
use crate::openclaw::Wiring;
use crate::socket::Door;

const NONCE_CHARS: usize = 16;

impl ReviewHost for Door {
    fn guard(&self) -> &Guard {
        &self.guard
    }

    fn endpoint(&self, settings: &ReviewerSettings) -> Result<ChatEndpoint, String> {
        self.model_endpoint(settings).map_err(|error| format!("{error:#}"))
    }
}

impl Door {
    fn model_endpoint(&self, settings: &ReviewerSettings) -> Result<ChatEndpoint> {
        self.endpoint_with(settings, self.model_key("reviewer")?)
    }

    pub(crate) fn model_key(&self, table: &str) -> Result<Option<String>> {
        let key = || {
            let credentials = Credentials::read(&self.home, &[table])?;
            credentials.allow_only(&["key"])?;
            anyhow::Ok(credentials.optional("key")?.map(str::to_owned))
        };
        key().with_context(|| format!("[{table}] in {}", credentials::file(&self.home).display()))
    }

    pub(crate) fn endpoint_with(
        &self,
        settings: &ReviewerSettings,
        key: Option<String>,
    ) -> Result<ChatEndpoint> {
        let agent = format!("openclaw/{REVIEWER_AGENT}");
        let mut endpoint = match &settings.url {
            Some(url) => {
                address(url)?;
                let model =
                    settings.model.clone().context("`url` needs a `model` beside it, under `[reviewer]`")?;
                ensure!(
                    model == agent || !model.starts_with("openclaw") && !model.starts_with("agent:"),
                    "`{model}` is an agent with tools; take out `url` and `model`, and run `creel reviewer setup`"
                );
                ChatEndpoint { url: url.clone(), model, key, headers: Vec::new() }
            }
            None => {
                let (url, key) = Wiring::read(&self.home).reviewers_gateway(key)?;
                let headers =
                    settings.model.iter().map(|model| ("x-openclaw-model", model.clone())).collect();
                ChatEndpoint { url, model: agent.clone(), key, headers }
            }
        };
        if endpoint.model == agent {
            let nonce = format!("{:0NONCE_CHARS$x}", getrandom::u64().map_err(creel_store::Error::Random)?);
            endpoint.headers.push(("x-openclaw-session-key", self.review_session(&nonce)));
        }
        Ok(endpoint)
    }

    pub(crate) fn is_review(&self, said: &Said) -> bool {
        self.is_own_turn(said.agent.as_deref(), said.session.as_deref())
    }

    /// Whether this Creel started the turn, to ask the Gateway's model. No other can be, since its key is signed.
    pub(crate) fn is_own_turn(&self, agent: Option<&str>, session: Option<&str>) -> bool {
        let session = session.filter(|_| agent == Some(REVIEWER_AGENT));
        let nonce = session.and_then(|session| session.rsplit_once('-')?.1.get(..NONCE_CHARS));
        nonce.is_some_and(|nonce| session == Some(&self.review_session(nonce)))
    }

    /// OpenClaw keeps a session of this form off the disk and out of its lists, and the plugin deletes it after its turn.
    fn review_session(&self, nonce: &str) -> String {
        let signature = hex::encode(self.guard.recorder().keyed_hash("review-session", nonce.as_bytes()));
        format!("agent:{REVIEWER_AGENT}:dashboard:incognito-{nonce}{}", &signature[..32])
    }
}
