//! ntfy, published to as JSON, which keeps every text out of the headers.

use anyhow::{Result, ensure};
use serde_json::json;
use url::Url;

use super::{JSON, Sender};
use crate::credentials::{Credentials, address};
use crate::notify::failure::{Failure, post};
use crate::notify::notice::Notice;

const URL: &str = "the server and a topic that nobody can guess, as in https://ntfy.sh/TOPIC";
const MAX_TOPIC_BYTES: usize = 64;
/// There a topic is public unless it is reserved, which a token does not show. Whoever guesses it can read the calls
/// and answer them.
const PUBLIC_SERVER: &str = "ntfy.sh";
/// As long as those that ntfy's own apps make up.
const MIN_PUBLIC_TOPIC_BYTES: usize = 16;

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
        ensure!(
            !is_guessable(&server, topic),
            "anyone can read a topic on {PUBLIC_SERVER}, and this one could be guessed; take one from `openssl rand -hex 16`"
        );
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

fn is_guessable(server: &Url, topic: &str) -> bool {
    server.host_str().is_some_and(|host| host.trim_end_matches('.') == PUBLIC_SERVER)
        && topic.len() < MIN_PUBLIC_TOPIC_BYTES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_topic_is_only_for_a_server_of_ones_own_whatever_the_token() {
        for token in ["", "token = 'tk_1'"] {
            let is_taken = |url| Ntfy::new(&Credentials::of(&format!("url = '{url}'\n{token}"))).is_ok();
            assert!(!is_taken("https://NTFY.sh/creel-alerts") && !is_taken("https://ntfy.sh./creel-alerts"));
            assert!(is_taken("https://ntfy.sh/0123456789abcdef"));
            assert!(is_taken("https://ntfy.example.com/creel-alerts"));
        }
    }
}
