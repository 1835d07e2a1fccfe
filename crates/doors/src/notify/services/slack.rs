//! Slack's incoming webhooks.

use anyhow::Result;
use serde_json::{Value, json};
use url::Url;

use super::{JSON, Sender};
use crate::credentials::{Credentials, address};
use crate::notify::failure::{Failure, post};
use crate::notify::notice::Notice;

pub(super) struct Slack(Url);

impl Slack {
    pub(super) fn new(credentials: &Credentials) -> Result<Self> {
        credentials.allow_only(&["url"])?;
        address(credentials.required("url", "the incoming webhook's address, from your Slack app")?).map(Self)
    }
}

impl Sender for Slack {
    fn send(&self, notice: Notice) -> Result<(), Failure> {
        let reply = post(&self.0, &[JSON], &message(&notice.without_addresses()).to_string())?;
        if reply.is_success() {
            return Ok(());
        }
        // Slack names the cause in one word, such as `channel_is_archived`. Anything else is some server's page.
        let is_code =
            |text: &&str| !text.is_empty() && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'_'));
        Err(reply.failure(Some(reply.body.trim()).filter(is_code), reply.usual_next()))
    }
}

/// In rich text, a mention, a link and a style are each an element, so no text can make one. The link is not
/// a button, since Slack reports a button's press to the app and warns when nothing answers.
fn message(notice: &Notice) -> Value {
    let text = |text: &str| json!({ "type": "text", "text": text });
    let part = |kind: &str, element: Value| json!({ "type": kind, "elements": [element] });
    let section = |element| part("rich_text_section", element);
    let parts = [
        Some(section(json!({ "type": "text", "text": notice.title, "style": { "bold": true } }))),
        Some(section(text(&notice.why))),
        notice.call.as_ref().map(|call| part("rich_text_preformatted", text(call))),
        Some(section(text(&notice.footer))),
        notice
            .link
            .as_ref()
            .map(|link| section(json!({ "type": "link", "url": link.url, "text": link.label }))),
    ];
    // A phone's banner shows this in place of the blocks.
    let banner = format!("{}\n{}", notice.title, notice.body());
    json!({
        "text": banner.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        "mrkdwn": false, "unfurl_links": false, "unfurl_media": false,
        "blocks": [{ "type": "rich_text", "elements": parts.into_iter().flatten().collect::<Vec<_>>() }],
    })
}
