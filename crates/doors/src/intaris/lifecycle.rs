//! Declaring a session, describing it, and setting its status.

use std::collections::BTreeMap;

use axum::body::Bytes;
use axum::extract::Path;
use axum::http::StatusCode;
use creel_guard::{Containment, Fault, Restraint};
use creel_record::{redact_json, redact_text};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::KEY_PREFIX;
use super::client::{Client, Reply, invalid, kept, name};
use super::policy::Policy;
use super::sessions::{Session, Status};
use crate::fence::hook::workspace_for;
use crate::http::Failure;

const MAX_ID_BYTES: usize = 256;
/// Of an intention, and of a status's reason.
const MAX_TEXT_CHARS: usize = 500;
const MAX_DETAILS_BYTES: usize = 4 << 10;

#[derive(Deserialize)]
struct Declared {
    session_id: String,
    parent_session_id: Option<String>,
    #[serde(flatten)]
    described: Described,
}

#[derive(Deserialize)]
struct Described {
    intention: Option<String>,
    details: Option<Map<String, Value>>,
    policy: Option<BTreeMap<String, Value>>,
}

#[derive(Deserialize)]
struct Wanted {
    status: Status,
    status_reason: Option<String>,
}

pub(super) async fn begin(client: Client, body: Bytes) -> Reply {
    client.serve_body(body, declare).await
}

fn declare(client: &Client, declared: Declared) -> Result<Value, Failure> {
    let Declared { session_id: id, parent_session_id: parent, described } = declared;
    let (door, guard) = (&client.door, &client.door.guard);
    // It becomes part of commands that people copy.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:@/=+".contains(c);
    if !(1..=MAX_ID_BYTES).contains(&id.len()) || !id.chars().all(is_plain) || redact_text(&id) != id {
        return Err(invalid(format!(
            "a session's id is 1 to {MAX_ID_BYTES} letters, digits and `-_.:@/=+`, and no secret"
        )));
    }
    let parent = parent.map(|parent| client.own_session(&parent)).transpose()?;
    let inherited = parent.as_ref().map(|parent| &parent.policy);
    let policy = Policy::read(described.policy.unwrap_or_default(), inherited).map_err(invalid)?;
    guard.check_overlay(policy.rules()).map_err(|fault| match fault {
        Fault::Overlay(problem) => {
            invalid(format!("the policy has a pattern that no rule can take: {problem}"))
        }
        other => other.into(),
    })?;
    let (details, intention, now) =
        (checked(described.details)?, specific(described.intention), Timestamp::now());
    let session = Session {
        key: client.key(&id),
        id,
        token: client.caller.token.clone(),
        sender: format!("{KEY_PREFIX}{}", client.caller.name),
        user: client.user.clone(),
        parent: parent.as_ref().map(|parent| parent.id.clone()),
        agent: client.agent.clone().or_else(|| detail(&details, "agent_id").map(name)),
        channel: detail(&details, "channel").map(name),
        workspace: workspace(client, &details).or_else(|| parent.as_ref()?.workspace.clone()),
        intention: intention.clone().unwrap_or_default(),
        details,
        policy,
        status: Status::Active,
        created: now,
        used: now,
    };
    let key = session.key.clone();
    if !door.intaris.sessions.add(guard.recorder(), session, &door.access.tokens.list())? {
        return Err(Failure::new(StatusCode::CONFLICT, "that session exists already; go on with it"));
    }
    parent.map(|parent| guard.spawned(&key, parent.key.clone())).transpose()?;
    intention.inspect(|intention| guard.set_intention(&key, intention));
    Ok(json!({ "ok": true }))
}

pub(super) async fn show(client: Client, Path(id): Path<String>) -> Reply {
    client.serve(move |client| Ok(shown(client, &*client.any_session(&id)?))).await
}

/// What the rules match on is filled in if it was missing, and never replaced.
pub(super) async fn update(client: Client, Path(id): Path<String>, body: Bytes) -> Reply {
    let work = move |client: &Client, described: Described| {
        let (session, guard) = (client.own_session(&id)?, &client.door.guard);
        if described.policy.is_some() {
            return Err(invalid("a session's policy cannot be changed; declare a new session"));
        }
        let (details, intention) = (checked(described.details)?, specific(described.intention));
        let session = client.door.intaris.sessions.change(guard.recorder(), &session, |session| {
            session.agent = session.agent.take().or_else(|| detail(&details, "agent_id").map(name));
            session.channel = session.channel.take().or_else(|| detail(&details, "channel").map(name));
            session.workspace = session.workspace.take().or_else(|| workspace(client, &details));
            if let Some(intention) = &intention {
                session.intention.clone_from(intention);
            }
            if !details.is_empty() {
                session.details = details;
            }
        })?;
        intention.inspect(|intention| guard.set_intention(&session.key, intention));
        Ok(shown(client, &session))
    };
    client.serve_body(body, work).await
}

pub(super) async fn set_status(client: Client, Path(id): Path<String>, body: Bytes) -> Reply {
    let work = move |client: &Client, Wanted { status, status_reason }| {
        let (session, guard) = (client.any_session(&id)?, &client.door.guard);
        let (key, by) = (Some(session.key.clone()), &client.caller.name);
        if !client.owns(&session.key) {
            client.needs_say_over(&session.key)?;
        }
        let is_set = |restraint| {
            guard.containments().iter().any(|one| one.session == key && one.restraint == restraint)
        };
        if let Status::Suspended | Status::Terminated = status {
            let restraint =
                if status == Status::Suspended { Restraint::Suspended } else { Restraint::Terminated };
            // One that stands keeps its author and its reason.
            if !is_set(restraint) {
                let reason = status_reason.map(|reason: String| kept(&reason, MAX_TEXT_CHARS));
                guard.contain(Containment::new(key, restraint, by, client.caller.via, reason))?;
            }
            return Ok(json!({ "ok": true }));
        }
        let stops_all = |restraint| restraint >= Restraint::RateLimited;
        if status == Status::Active && guard.restraint(key.as_deref()).is_some_and(stops_all) {
            client.needs_say_over(&session.key)?;
            guard.lift_some(|one| one.session == key && stops_all(one.restraint), by, client.caller.via)?;
        }
        if status == Status::Completed {
            guard.end_summary(&session.key)?;
        }
        // Marks outlast `completed`, since the client can make the session active again.
        client.door.intaris.sessions.change(guard.recorder(), &session, |session| session.status = status)?;
        Ok(json!({ "ok": true }))
    };
    client.serve_body(body, work).await
}

fn shown(client: &Client, session: &Session) -> Value {
    let (status, status_reason) = session.standing(&client.door.guard);
    json!({
        "session_id": session.id, "key": session.key, "parent_session_id": session.parent,
        "user_id": session.user.as_ref().unwrap_or(&session.sender), "agent_id": session.agent,
        "intention": session.intention, "details": session.details, "policy": session.policy,
        "status": status, "status_reason": status_reason,
        "created_at": session.created, "updated_at": session.used, "last_activity_at": session.used,
    })
}

/// `None` for the plugin's "OpenClaw agent NAME session in FOLDER", which it sends again after the third call.
fn specific(intention: Option<String>) -> Option<String> {
    let intention = kept(&intention?, MAX_TEXT_CHARS);
    let words: Vec<&str> = intention.split(' ').collect();
    let is_generic = matches!(
        words[..],
        [""] | ["OpenClaw", "session"]
            | ["OpenClaw", "session", "in", ..]
            | ["OpenClaw", "agent", _, "session"]
            | ["OpenClaw", "agent", _, "session", "in", ..]
    );
    (!is_generic).then_some(intention)
}

fn checked(details: Option<Map<String, Value>>) -> Result<Map<String, Value>, Failure> {
    let mut details = Value::Object(details.unwrap_or_default());
    if details.to_string().len() > MAX_DETAILS_BYTES {
        return Err(invalid(format!(
            "a session's details may have {} KiB; send fewer",
            MAX_DETAILS_BYTES >> 10
        )));
    }
    redact_json(&mut details);
    Ok(details.as_object().cloned().unwrap_or_default())
}

fn detail<'a>(details: &'a Map<String, Value>, key: &str) -> Option<&'a str> {
    details.get(key)?.as_str().filter(|text| !text.is_empty())
}

fn workspace(client: &Client, details: &Map<String, Value>) -> Option<String> {
    let folder = client.door.home.expand(detail(details, "working_directory")?.as_ref());
    let is_narrow = folder.is_absolute() && workspace_for(&client.door.home, &folder) == folder;
    is_narrow.then(|| folder.to_string_lossy().into_owned())
}
