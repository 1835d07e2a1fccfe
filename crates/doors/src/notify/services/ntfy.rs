//! ntfy, published to as JSON, which keeps every text out of the headers.

use anyhow::{Result, ensure};
use serde_json::json;
use url::Url;

use super::{JSON, Sender};
use crate::credentials::{Credentials, address};
use crate::notify::notice::Notice;
use crate::notify::post::{Failure, post};

const URL: &str = "the server and a topic that nobody can guess, as in https://ntfy.sh/TOPIC";
const MAX_TOPIC_BYTES: usize = 64;

pub(super) struct Ntfy {
    server: Url,
    topic: String,
    authorization: Option<String>,
}

impl Ntfy {
    pub(super) fn new(credentials: &Credentials) -> Result<Self> {
        credentials.allow_only(&["url", "token"])?;
        let mut server = address(credentials.required("url", URL)?)?;
        let path = server.path().trim_end_matches('/').to_owned();
        let (root, topic) = path.rsplit_once('/').unwrap_or_default();
        ensure!(
            (1..=MAX_TOPIC_BYTES).contains(&topic.len())
                && topic.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)),
            "`url` must end in a topic of up to {MAX_TOPIC_BYTES} letters, digits, `-` and `_`; set it to {URL}"
        );
        server.set_path(&format!("{root}/"));
        let authorization = credentials.optional("token")?.map(|token| format!("Bearer {token}"));
        Ok(Self { server, topic: topic.into(), authorization })
    }
}

impl Sender for Ntfy {
    fn send(&self, notice: Notice) -> Result<(), Failure> {
        let notice = notice.without_addresses();
        let (priority, tag) = if notice.is_urgent { (5, "rotating_light") } else { (4, "raised_hand") };
        let mut message = json!({
            "topic": self.topic, "title": notice.title, "message": notice.body(), "priority": priority,
            "tags": [tag], "markdown": false,
            // A repeat, after a reply that was lost, takes the first one's place on the phone.
            "sequence_id": notice.id,
        });
        if let Some(link) = &notice.link {
            message["click"] = json!(link.url);
            message["actions"] =
                json!([{ "action": "view", "label": link.label, "url": link.url, "clear": true }]);
        }
        let mut headers = vec![JSON];
        headers.extend(self.authorization.as_deref().map(|value| ("authorization", value)));
        let reply = post(&self.server, &headers, &message.to_string())?;
        if reply.is_success() {
            return Ok(());
        }
        Err(reply.failure(reply.json()["error"].as_str(), reply.usual_next()))
    }
}
