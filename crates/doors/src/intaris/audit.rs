//! What became of a call, and a person's answer to it.

use axum::body::Bytes;
use axum::extract::Path;
use axum::http::StatusCode;
use creel_guard::{HoldProgress, Scope};
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::{Client, Reply, invalid};
use super::escalations::{Escalation, Settled};
use super::verdicts::{Decision, Verdict};
use crate::http::{Failure, Role};

#[derive(Deserialize)]
struct Decided {
    call_id: String,
    decision: Decision,
    note: Option<String>,
}

pub(super) async fn audit(client: Client, Path(id): Path<String>) -> Reply {
    client.serve(move |client| look_up(client, &id)).await
}

fn look_up(client: &Client, id: &str) -> Result<Value, Failure> {
    let (guard, intaris) = (&client.door.guard, &client.door.intaris);
    let Some(found) = intaris.escalations.find(id).filter(|found| client.may_read(&found.verdict.session))
    else {
        let verdict = intaris.verdicts.find(id).filter(|verdict| client.may_read(&verdict.session));
        return Ok(shown(client, &*verdict.ok_or_else(unknown_call)?, None, None));
    };
    let Escalation { verdict, hold, settled, .. } = if client.owns(&found.verdict.session) {
        let session = intaris.sessions.get(&found.verdict.session);
        intaris.escalations.poll(guard, id, session.as_deref())?.ok_or_else(unknown_call)?
    } else {
        // Someone who only looks must not use the answer up.
        let answer = || match guard.hold_progress(&found.hold) {
            HoldProgress::Answered(answer) => Some(Settled::of(answer)),
            _ => None,
        };
        let settled = found.settled.clone().or_else(answer);
        return Ok(shown(client, &found.verdict, Some(&found.hold), settled.as_ref()));
    };
    Ok(shown(client, &verdict, Some(&hold), settled.as_ref()))
}

pub(super) async fn decide(client: Client, body: Bytes) -> Reply {
    client.caller.needs(Role::Approver)?;
    let work = |client: &Client, Decided { call_id, decision, note }| {
        if decision == Decision::Escalate {
            return Err(invalid("a person's `decision` is `approve` or `deny`"));
        }
        let message = "no call of that id was escalated lately; `creel holds` lists those that wait";
        let found = client.door.intaris.escalations.find(&call_id);
        let Escalation { verdict, hold, .. } =
            found.ok_or_else(|| Failure::new(StatusCode::NOT_FOUND, message))?;
        client.needs_say_over(&verdict.session)?;
        client.caller.answer(&client.door, &hold, decision == Decision::Approve, note, Scope::Once, None)?;
        Ok(json!({ "ok": true }))
    };
    client.serve_body(body, work).await
}

fn shown(client: &Client, verdict: &Verdict, hold: Option<&str>, settled: Option<&Settled>) -> Value {
    let session = client.door.intaris.sessions.get(&verdict.session);
    let session = session.as_deref();
    json!({
        "id": verdict.call_id, "call_id": verdict.call_id, "record_type": "tool_call", "timestamp": verdict.time,
        "session_id": session.map(|session| &session.id), "agent_id": session.map(|session| &session.agent),
        "tool": verdict.tool, "decision": verdict.decision, "reasoning": verdict.reasoning, "risk": verdict.risk,
        "evaluation_path": verdict.path, "hold": hold,
        "user_decision": settled.map(|settled| settled.decision), "user_note": settled.map(|settled| &settled.note),
        "resolved_by": settled.map(|settled| &settled.by), "resolved_at": settled.map(|settled| settled.time),
    })
}

fn unknown_call() -> Failure {
    Failure::new(StatusCode::NOT_FOUND, "this token has made no such call lately; `creel log` has them all")
}
