//! The resources that results have linked to. A server need not list those.

use std::collections::VecDeque;

use parking_lot::Mutex;
use serde::Deserialize;

use super::wire::MAX_URI_BYTES;

const KIND: &str = "resource_link";
/// The oldest give way.
const MAX_LINKS: usize = 4096;

/// Each is a URI and its server, the latest first.
#[derive(Default)]
pub(super) struct Linked(Mutex<VecDeque<(String, String)>>);

/// A tool's result or a prompt.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Said {
    content: Vec<Block>,
    messages: Vec<Message>,
}

#[derive(Deserialize)]
struct Message {
    content: Block,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    r#type: String,
    uri: Option<String>,
}

impl Linked {
    pub(super) fn note(&self, server: &str, result: &str) {
        // Most results have none, and some are large.
        if !result.contains(KIND) {
            return;
        }
        let Said { content, messages } = serde_json::from_str(result).unwrap_or_default();
        let blocks = content.into_iter().chain(messages.into_iter().map(|message| message.content));
        let uris = blocks.filter(|block| block.r#type == KIND).filter_map(|block| block.uri);
        let mut links = self.0.lock();
        for uri in uris.filter(|uri| uri.len() <= MAX_URI_BYTES) {
            links.truncate(MAX_LINKS - 1);
            links.push_front((uri, server.into()));
        }
    }

    pub(super) fn server_of(&self, uri: &str) -> Option<String> {
        self.0.lock().iter().find(|(own, _)| own == uri).map(|(_, server)| server.clone())
    }
}
