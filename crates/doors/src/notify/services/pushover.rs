//! Pushover's Message API.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::Value;
use url::Url;
use url::form_urlencoded::Serializer;

use super::Sender;
use crate::credentials::{Credentials, address};
use crate::notify::failure::{Failure, Next, post};
use crate::notify::notice::Notice;

const USUAL_URL: &str = "https://api.pushover.net/1/messages.json";
const KEY_BYTES: usize = 30;
const MAX_LINK_BYTES: usize = 512;

pub(super) struct Pushover {
    url: Url,
    /// The form's fields that say who sends, and to whom.
    fields: Vec<(&'static str, String)>,
}

impl Pushover {
    pub(super) fn new(credentials: &Credentials) -> Result<Self> {
        credentials.allow_only(&["token", "user", "device", "url"])?;
        let mut fields = Vec::new();
        for (key, what) in
            [("token", "your application's API token"), ("user", "your user key or a group key")]
        {
            let value = credentials.required(key, what)?;
            let is_key = value.len() == KEY_BYTES && value.bytes().all(|byte| byte.is_ascii_alphanumeric());
            ensure!(is_key, "`{key}` must be {KEY_BYTES} letters and digits; set it to {what}");
            fields.push((key, value.into()));
        }
        fields.extend(credentials.optional("device")?.map(|device| ("device", device.into())));
        Ok(Self { url: address(credentials.optional("url")?.unwrap_or(USUAL_URL))?, fields })
    }
}

impl Sender for Pushover {
    fn send(&self, notice: Notice) -> Result<(), Failure> {
        let notice = notice.without_addresses();
        let mut form = Serializer::new(String::new());
        form.extend_pairs(&self.fields).extend_pairs([
            ("title", notice.title.as_str()),
            ("message", &notice.body()),
            ("timestamp", &notice.time.as_second().to_string()),
            // 1 sounds in the quiet hours too.
            ("priority", if notice.is_urgent { "1" } else { "0" }),
        ]);
        if let Some(link) = notice.link.filter(|link| link.url.len() <= MAX_LINK_BYTES) {
            form.append_pair("url", &link.url).append_pair("url_title", link.label);
        }
        if let Some(expires) = notice.expires {
            form.append_pair("ttl", &Timestamp::now().duration_until(expires).as_secs().max(1).to_string());
        }
        let reply =
            post(&self.url, &[("content-type", "application/x-www-form-urlencoded")], &form.finish())?;
        let answer = reply.json();
        let errors: Vec<&str> =
            answer["errors"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        let next = match reply.status {
            200 if answer["status"] == 1 => return Ok(()),
            // Even 429 is final here: it means that the month's quota is spent. Repeats get the sender blocked.
            200 | 400..500 => Next::Drop,
            _ => reply.retry(),
        };
        Err(reply.failure(Some(errors.join(", ")).filter(|said| !said.is_empty()).as_deref(), next))
    }
}
