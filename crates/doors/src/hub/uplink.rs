//! A host's requests to its hub. No message made here quotes its token.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use creel_effects::{Host, Scope};
use creel_guard::{Membership, SignedProfile, http_client_trusting};
use creel_record::{PublicKey, Witness};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use super::wire::{
    Asking, Envelope, Invitation, Joining, Knock, Orders, Peer, Received, Sealed, Standing, WAIT_SECONDS,
};
use crate::http::random_hex;
use crate::words::shortened;

const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
const USUAL_PATIENCE: Duration = Duration::from_secs(WAIT_SECONDS + 25);
/// A person waits for these.
const SHORT_PATIENCE: Duration = Duration::from_secs(5);
const MAX_RESPONSE_BYTES: u64 = 128 << 20;

pub struct Uplink {
    url: String,
    key: PublicKey,
    token: String,
    agent: ureq::Agent,
}

#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    #[error(
        "the hub no longer knows this machine, whose last profile stays in force; `creel leave` ends that"
    )]
    Revoked,
    /// The same request would fail again.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Away(String),
}

/// A hub's address as browsers write an origin.
pub(super) fn origin(text: &str) -> Result<String> {
    let url = Url::parse(text.trim()).ok().filter(|url| ["https", "http"].contains(&url.scheme()));
    let origin =
        url.filter(|url| url.as_str() == url.origin().ascii_serialization() + "/").map(|url| url.origin());
    let origin = origin
        .with_context(|| format!("`{text}` is not a URL without a path; try https://creel.example.com"))?;
    let origin = origin.ascii_serialization();
    ensure!(
        origin.starts_with("https:") || is_loopback(&origin),
        "{origin} has plain http, which is only for loopback; use https"
    );
    Ok(origin)
}

fn is_loopback(url: &str) -> bool {
    Host::of(url).is_some_and(|host| host.scope == Scope::Loopback)
}

impl Uplink {
    pub fn new(url: &str, key: PublicKey, token: String, authority: Option<&str>) -> Result<Self> {
        let mut client = http_client_trusting(USUAL_PATIENCE, authority)
            .timeout_connect(Some(CONNECT_PATIENCE))
            .max_idle_age(Duration::from_secs(WAIT_SECONDS))
            .http_status_as_error(false)
            .max_redirects(0);
        if is_loopback(url) {
            client = client.proxy(None);
        }
        Ok(Self { url: origin(url)?, key, token, agent: client.build().into() })
    }

    pub fn of(Membership { url, hub_key, token, authority, .. }: &Membership) -> Result<Self> {
        Self::new(url, hub_key.clone(), token.clone(), authority.as_deref())
    }

    pub(super) fn invitation(&self, invite: &str) -> Result<Invitation> {
        let knock = Knock { invite: invite.into(), nonce: random_hex::<16>()? };
        self.ask::<Sealed>("invitation", &knock)?.open(&self.key, &knock.nonce)
    }

    pub fn join(&self, invite: &str, name: &str, start: Witness) -> Result<SignedProfile> {
        let joining = Joining { invite: invite.into(), token: self.token.clone(), name: name.into(), start };
        let profile: SignedProfile = match self.ask("join", &joining) {
            // It may have counted, and the invite is then used up.
            Err(Trouble::Away(_)) => self.ask("join", &joining),
            answered => answered,
        }?;
        ensure!(
            profile.is_signed_by(&self.key),
            "the profile is not signed with the key that the invite names"
        );
        Ok(profile)
    }

    pub fn upload(&self, after: u64, lines: &[u8]) -> Result<Received> {
        let received =
            self.post(&format!("entries?after={after}"), "application/jsonl", lines, USUAL_PATIENCE)?;
        let is_forged = matches!(&received, Received::Witnessed(note) if !note.is_signed_by(&self.key));
        ensure!(
            !is_forged,
            "the checkpoint is not countersigned with the hub's key; another server has that address"
        );
        Ok(received)
    }

    pub(super) fn start_again(&self, start: &Witness) -> Result<(), Trouble> {
        self.ask("start", start)
    }

    pub fn report(&self, standing: &Standing) -> Result<(), Trouble> {
        self.ask("report", standing)
    }

    /// Waits for news.
    pub fn orders(&self, asking: &mut Asking) -> Result<Orders> {
        asking.nonce = random_hex::<16>()?;
        self.ask::<Sealed>("orders", asking)?.open(&self.key, &asking.nonce)
    }

    pub(super) fn send(&self, envelope: &Envelope) -> Result<(), Trouble> {
        self.ask("letters", envelope)
    }

    pub(super) fn peers(&self) -> Result<Vec<Peer>, Trouble> {
        self.post("peers", "application/json", b"", SHORT_PATIENCE)
    }

    pub(super) fn leave(&self) -> Result<(), Trouble> {
        self.post("leave", "application/json", b"", SHORT_PATIENCE)
    }

    fn ask<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> Result<T, Trouble> {
        self.post(route, "application/json", json!(body).to_string().as_bytes(), USUAL_PATIENCE)
    }

    fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        media_type: &str,
        body: &[u8],
        patience: Duration,
    ) -> Result<T, Trouble> {
        let away = |error: ureq::Error| {
            let fix = if error.to_string().contains("certificate") {
                "; for a private authority, join with `--ca-file`"
            } else {
                ""
            };
            Trouble::Away(format!("cannot reach the hub at {}: {error}{fix}", self.url))
        };
        let request = self.agent.post(format!("{}/hub/v1/{route}", self.url)).content_type(media_type);
        let request = request.header("authorization", format!("Bearer {}", self.token));
        let mut response =
            request.config().timeout_global(Some(patience)).build().send(body).map_err(away)?;
        let text =
            response.body_mut().with_config().limit(MAX_RESPONSE_BYTES).read_to_string().map_err(away)?;
        if response.status().is_success() {
            let odd =
                |_| Trouble::Away(format!("{} does not answer as a hub of this version does", self.url));
            return serde_json::from_str(&text).map_err(odd);
        }
        // A proxy in front of a hub that restarts answers for it, and not in these words.
        let said = serde_json::from_str::<Value>(&text)
            .ok()
            .and_then(|body| Some(shortened(body["error"].as_str()?, 500).into()));
        Err(match (response.status().as_u16(), said) {
            (401, Some(_)) => Trouble::Revoked,
            (400 | 404 | 409 | 413 | 422, Some(said)) => Trouble::Refused(said),
            (_, said) => Trouble::Away(format!(
                "the hub at {} answers {}: {}",
                self.url,
                response.status(),
                said.unwrap_or_default()
            )),
        })
    }
}
