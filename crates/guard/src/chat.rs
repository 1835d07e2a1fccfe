//! One request to an OpenAI-compatible chat endpoint.

use std::io::Read;
use std::time::Instant;

use creel_effects::{Host, Scope, visible};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::http_client;

/// Counted after decompression.
const MAX_REPLY_BYTES: u64 = 256 << 10;
const MAX_QUOTED_CHARS: usize = 300;

pub struct ChatEndpoint {
    /// What comes before `/chat/completions`.
    pub url: String,
    pub model: String,
    pub key: Option<String>,
    pub headers: Vec<(&'static str, String)>,
}

#[derive(Clone, Copy)]
pub struct ChatRequest<'a> {
    pub messages: &'a [Value],
    pub tools: &'a [Value],
    /// A `response_format`. It stays text, since a model writes a schema's fields in their order.
    pub format: Option<&'a RawValue>,
    pub max_tokens: u64,
}

pub struct ChatReply {
    /// With its `content` and any `tool_calls`.
    pub message: Value,
    /// What the endpoint says that the exchange used.
    pub tokens: Option<u64>,
    /// The model reached its limit of tokens.
    pub is_cut: bool,
}

/// Each reads after the endpoint's name, and none quotes the key.
#[derive(Debug, thiserror::Error)]
pub enum ChatError {
    #[error("gave no answer in time")]
    Timeout,
    #[error("cannot be reached ({0}); check that it is running, and its address")]
    Unreachable(String),
    #[error("answered {status} ({said}){}", fix(*status))]
    Status { status: u16, said: String },
    #[error("sent a reply that {0}")]
    Malformed(&'static str),
}

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    messages: &'a [Value],
    #[serde(skip_serializing_if = "<[Value]>::is_empty")]
    tools: &'a [Value],
    #[serde(skip_serializing_if = "Option::is_none")]
    response_format: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u64>,
}

impl ChatEndpoint {
    /// It waits for the network, until the deadline at most.
    pub fn complete(&self, request: ChatRequest<'_>, deadline: Instant) -> Result<ChatReply, ChatError> {
        let mut body = Body {
            model: &self.model,
            messages: request.messages,
            tools: request.tools,
            response_format: request.format,
            temperature: Some(0),
            max_tokens: Some(request.max_tokens),
            max_completion_tokens: None,
        };
        loop {
            match self.post("chat/completions", &self.headers, &body, MAX_REPLY_BYTES, deadline)? {
                (200, reply) => return read_reply(&reply),
                (400 | 422, complaint) if body.give_way(&complaint) => {}
                (status, complaint) => {
                    return Err(ChatError::Status { status, said: self.quoted(&complaint) });
                }
            }
        }
    }

    /// One vector for each text. The endpoint's own headers would name a chat model, so they stay out.
    pub fn embed(&self, model: &str, texts: &[&str], deadline: Instant) -> Result<Vec<Vec<f32>>, ChatError> {
        let (body, most) =
            (serde_json::json!({ "model": model, "input": texts }), MAX_REPLY_BYTES * texts.len() as u64);
        let (status, reply) = self.post("embeddings", &[], &body, most, deadline)?;
        if status != 200 {
            return Err(ChatError::Status { status, said: self.quoted(&reply) });
        }
        let reply: Value = serde_json::from_str(&reply).map_err(|_| ChatError::Malformed("is not JSON"))?;
        let mut items: Vec<&Value> = reply["data"].as_array().into_iter().flatten().collect();
        items.sort_by_key(|item| item["index"].as_u64());
        let vectors: Option<Vec<_>> =
            items.iter().map(|item| serde::Deserialize::deserialize(&item["embedding"]).ok()).collect();
        vectors.filter(|all| all.len() == texts.len()).ok_or(ChatError::Malformed("lacks an embedding"))
    }

    /// No redirect is followed, since the key and the request would go along.
    fn post(
        &self,
        path: &str,
        headers: &[(&'static str, String)],
        body: &impl Serialize,
        most_bytes: u64,
        deadline: Instant,
    ) -> Result<(u16, String), ChatError> {
        let left = deadline.checked_duration_since(Instant::now()).ok_or(ChatError::Timeout)?;
        let client = http_client(left).max_redirects(0).http_status_as_error(false);
        let is_near =
            Host::of(&self.url).is_some_and(|host| matches!(host.scope, Scope::Loopback | Scope::Private));
        let client = if is_near { client.proxy(None) } else { client };
        let request = client.build().new_agent().post(format!("{}/{path}", self.url));
        let bearer = self.key.as_ref().map(|key| ("authorization", format!("Bearer {key}")));
        let request = headers
            .iter()
            .chain(&bearer)
            .fold(request, |request, (name, value)| request.header(*name, value));
        let failure = |error| match error {
            ureq::Error::Timeout(_) => ChatError::Timeout,
            error => ChatError::Unreachable(self.quoted(&error.to_string())),
        };
        let body = serde_json::to_string(body).unwrap_or_default();
        let mut response = request.content_type("application/json").send(body).map_err(failure)?;
        let mut reply = Vec::new();
        let read = response.body_mut().as_reader().take(most_bytes + 1).read_to_end(&mut reply);
        if read.map_err(|error| failure(error.into()))? as u64 > most_bytes {
            return Err(ChatError::Malformed("is larger than 256 KiB"));
        }
        Ok((response.status().as_u16(), String::from_utf8_lossy(&reply).into_owned()))
    }

    /// An endpoint may repeat the key that it refuses.
    fn quoted(&self, text: &str) -> String {
        let json: Value = serde_json::from_str(text).unwrap_or_default();
        let said = json["error"]["message"].as_str().or(json["error"].as_str()).unwrap_or(text).trim();
        let said = self.key.as_ref().map_or_else(|| said.to_owned(), |key| said.replace(key, "[redacted]"));
        visible(&creel_record::redact_text(&said)).chars().take(MAX_QUOTED_CHARS).collect()
    }
}

impl Body<'_> {
    /// Endpoints differ in the options that they take, and name the one that they refuse. Tells whether one went.
    fn give_way(&mut self, complaint: &str) -> bool {
        if complaint.contains("max_completion_tokens") && self.max_tokens.is_some() {
            self.max_completion_tokens = self.max_tokens.take();
            return true;
        }
        let names_format = ["response_format", "json_schema"].iter().any(|name| complaint.contains(name));
        complaint.contains("temperature") && self.temperature.take().is_some()
            || names_format && self.response_format.take().is_some()
    }
}

/// Some endpoints give a list of parts, with the model's thoughts among them.
fn text_of(content: &Value) -> String {
    let parts = content.as_array().into_iter().flatten().filter(|part| part["type"] == "text");
    parts.map(|part| &part["text"]).filter_map(Value::as_str).collect()
}

fn read_reply(text: &str) -> Result<ChatReply, ChatError> {
    let reply: Value = serde_json::from_str(text).map_err(|_| ChatError::Malformed("is not JSON"))?;
    let message = Some(&reply["choices"][0]["message"]).filter(|message| message.is_object());
    let mut message = message.ok_or(ChatError::Malformed("has no message"))?.clone();
    if message["content"].is_array() {
        message["content"] = text_of(&message["content"]).into();
    }
    Ok(ChatReply {
        message,
        is_cut: reply["choices"][0]["finish_reason"] == "length",
        tokens: reply["usage"]["total_tokens"].as_u64().filter(|tokens| *tokens > 0),
    })
}

fn fix(status: u16) -> &'static str {
    match status {
        300..=399 => "; give the address that it redirects to",
        401 | 403 => "; check the key",
        404 | 405 => "; check the address and the model, and that chat completions are enabled",
        429 => "; check the account's limits",
        _ => "",
    }
}
