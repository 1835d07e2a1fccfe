//! Standard Webhooks 1.0.0, with symmetric signatures.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use serde_json::json;
use sha2::Sha256;
use url::Url;

use super::{JSON, Sender};
use crate::credentials::{Credentials, address};
use crate::notify::failure::{Failure, Next, post};
use crate::notify::notice::Notice;

const SECRET: &str =
    "`whsec_` and 24 to 64 random bytes in base64, as from `echo whsec_$(openssl rand -base64 32)`";

pub(super) struct Webhook {
    url: Url,
    /// While a secret is being replaced, the old one signs too.
    keys: Vec<Hmac<Sha256>>,
}

impl Webhook {
    pub(super) fn new(credentials: &Credentials) -> Result<Self> {
        credentials.allow_only(&["url", "secret", "old-secret"])?;
        let url = address(credentials.required("url", "the address that receives the webhook")?)?;
        let secrets = [Some(credentials.required("secret", SECRET)?), credentials.optional("old-secret")?];
        let keys: Option<_> = secrets.into_iter().flatten().map(key).collect();
        Ok(Self { url, keys: keys.with_context(|| format!("a secret must be {SECRET}"))? })
    }
}

impl Sender for Webhook {
    fn send(&self, notice: Notice) -> Result<(), Failure> {
        let text = notice.body();
        let Notice { id, kind, time, title, link, mut data, .. } = notice;
        (data["title"], data["text"], data["url"]) =
            (title.into(), text.into(), link.map(|link| link.url).into());
        let body = json!({ "type": kind, "timestamp": time, "data": data }).to_string();
        let now = Timestamp::now().as_second().to_string();
        let signatures: Vec<String> = self.keys.iter().map(|key| sign(key, &id, &now, &body)).collect();
        let signatures = signatures.join(" ");
        let headers =
            [JSON, ("webhook-id", &id), ("webhook-timestamp", &now), ("webhook-signature", &signatures)];
        let reply = post(&self.url, &headers, &body)?;
        match reply.status {
            _ if reply.is_success() => Ok(()),
            410 => Err(reply.failure(Some("it wants no more messages"), Next::Stop)),
            _ => Err(reply.failure(None, reply.retry())),
        }
    }
}

fn key(secret: &str) -> Option<Hmac<Sha256>> {
    let bytes = BASE64_STANDARD.decode(secret.strip_prefix("whsec_")?).ok()?;
    Hmac::new_from_slice(&bytes).ok().filter(|_| (24..=64).contains(&bytes.len()))
}

fn sign(key: &Hmac<Sha256>, id: &str, timestamp: &str, body: &str) -> String {
    let mac = key.clone().chain_update([id, timestamp, body].join("."));
    format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_published_test_vector_is_signed_alike() {
        let key = key(concat!("whsec_", "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"));
        let sign = |key| sign(&key, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", r#"{"test": 2432232314}"#);
        assert_eq!(key.map(sign).as_deref(), Some("v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="));
    }
}
