//! What a client tells of its conversation: prompts, checkpoints, summaries and events.

use std::collections::VecDeque;

use axum::body::Bytes;
use axum::extract::Path;
use creel_guard::{Outcome, Said, kind};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::{Client, Reply, invalid};
use super::sessions::Session;
use crate::http::{Failure, random_hex};
use crate::openclaw::heed_prompt;

const USER_PREFIX: &str = "User message:";
const MAX_EVENTS: usize = 1000;
/// A client names its message right after it has sent it.
const MAX_UNNAMED: usize = 16;

/// The latest user messages that came as events, by session, until `from_events` names them as prompts.
#[derive(Default)]
pub(super) struct Messages(Mutex<VecDeque<(String, String)>>);

#[derive(Deserialize)]
struct Reasoning {
    session_id: String,
    #[serde(default)]
    content: String,
    /// The reply before it.
    context: Option<String>,
    #[serde(default)]
    from_events: bool,
}

#[derive(Deserialize)]
struct Checkpoint {
    session_id: String,
    content: String,
}

#[derive(Deserialize)]
struct Summary {
    summary: String,
}

pub(super) async fn reasoning(client: Client, body: Bytes) -> Reply {
    let work = |client: &Client, Reasoning { session_id, content, context, from_events }| {
        let session = client.own_session(&session_id)?;
        context.map(|context: String| hear_reply(client, &session, &context)).transpose()?;
        let named = || client.door.intaris.messages.take(&session.key).filter(|_| from_events);
        match content.strip_prefix(USER_PREFIX).map(str::to_owned).or_else(named) {
            Some(prompt) => hear_prompt(client, &session, prompt.trim())?,
            None => hear_reply(client, &session, &content)?,
        }
        Ok(json!({ "ok": true, "call_id": random_hex::<16>()? }))
    };
    client.serve_body(body, work).await
}

pub(super) async fn checkpoint(client: Client, body: Bytes) -> Reply {
    let work = |client: &Client, Checkpoint { session_id, content }| {
        let entry = client.door.guard.checkpoint(&client.own_session(&session_id)?.key, &content)?;
        Ok(json!({ "ok": true, "call_id": entry.to_string() }))
    };
    client.serve_body(body, work).await
}

pub(super) async fn agent_summary(client: Client, Path(id): Path<String>, body: Bytes) -> Reply {
    let work = move |client: &Client, Summary { summary }| {
        client.door.guard.agent_summary(&client.own_session(&id)?.key, &summary)?;
        Ok(json!({ "ok": true }))
    };
    client.serve_body(body, work).await
}

pub(super) async fn events(client: Client, Path(id): Path<String>, body: Bytes) -> Reply {
    let work = move |client: &Client, given: Value| {
        let session = client.own_session(&id)?;
        let events = given.as_array().map_or(std::slice::from_ref(&given), Vec::as_slice);
        if events.len() > MAX_EVENTS || !events.iter().all(|event| event["type"].is_string()) {
            return Err(invalid(format!("send a list of at most {MAX_EVENTS} events, each with a `type`")));
        }
        let (first, last) = client.door.guard.record_events(&session.key, events)?;
        for event in events {
            let data = &event["data"];
            match (event["type"].as_str(), data["role"].as_str(), data["text"].as_str()) {
                (Some("message"), Some("user"), Some(text)) => {
                    client.door.intaris.messages.keep(&session.key, text)
                }
                (Some("tool_result"), ..) => take_result(client, &session, data)?,
                _ => {}
            }
        }
        Ok(json!({ "ok": true, "count": events.len(), "first_seq": first, "last_seq": last }))
    };
    client.serve_body(body, work).await
}

/// It is never taken as the owner's. The client leaves out who spoke, and an agent may have read its key.
fn hear_prompt(client: &Client, session: &Session, text: &str) -> Result<(), Failure> {
    let guard = &client.door.guard;
    heed_prompt(guard, text, Some(&session.key), Some(&session.sender))?;
    guard.hear(kind::PROMPT, said(session, text))?;
    guard.add_to_intention(&session.key, text);
    Ok(())
}

fn hear_reply(client: &Client, session: &Session, text: &str) -> Result<(), Failure> {
    if !text.trim().is_empty() {
        client.door.guard.hear(kind::REPLY, said(session, text))?;
    }
    Ok(())
}

fn said(Session { key, agent, sender, channel, .. }: &Session, text: &str) -> Said {
    let (session, sender) = (Some(key.clone()), Some(sender.clone()));
    Said {
        text: text.into(),
        session,
        sender,
        agent: agent.clone(),
        channel: channel.clone(),
        ..Said::default()
    }
}

/// The model has read it already, so a finding only marks the session.
fn take_result(client: &Client, session: &Session, data: &Value) -> Result<(), Failure> {
    let (guard, intaris) = (&client.door.guard, &client.door.intaris);
    let Some(id) = data["audit_call_id"].as_str() else { return Ok(()) };
    let verdict = intaris.verdicts.find(id).or_else(|| Some(intaris.escalations.find(id)?.verdict.into()));
    let Some(verdict) = verdict.filter(|verdict| verdict.session == session.key && verdict.permit.is_some())
    else {
        return Ok(());
    };
    if let Some(output) = data["output"].as_str() {
        guard.take_result(|awaited| awaited == id, || output.into())?;
    }
    Ok(guard.outcome(Outcome {
        tool: verdict.tool.clone(),
        session: Some(session.key.clone()),
        sender: Some(session.sender.clone()),
        call_id: Some(id.into()),
        decision: verdict.permit,
        success: data["is_error"] != true,
        duration_ms: data["durationMs"].as_f64(),
        error: data["error"].as_str().map(str::to_owned),
        ..Outcome::default()
    })?)
}

impl Messages {
    fn keep(&self, session: &str, text: &str) {
        let mut messages = self.0.lock();
        messages.retain(|(own, _)| own != session);
        messages.push_front((session.into(), text.into()));
        messages.truncate(MAX_UNNAMED);
    }

    fn take(&self, session: &str) -> Option<String> {
        let mut messages = self.0.lock();
        let index = messages.iter().position(|(own, _)| own == session)?;
        messages.remove(index).map(|(_, text)| text)
    }
}
