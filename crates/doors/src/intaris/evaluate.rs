//! `POST /evaluate`: one call through the pipeline.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use creel_guard::{Admission, HoldProgress, Permit, Review, ReviewRisk, Trace};
use creel_policy::Call;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::client::{Client, Reply, encoded, invalid};
use super::escalations::Escalation;
use super::policy::denial;
use super::sessions::{Session, Status};
use super::verdicts::{Decision, Verdict, Way};
use crate::http::{Failure, random_hex};
use crate::socket::Door;

const MAX_TOOL_BYTES: usize = 256;
/// OpenClaw gives a hook 15 seconds.
const REVIEW_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
pub(super) struct Asked {
    pub(super) session_id: String,
    pub(super) tool: String,
    pub(super) args: Option<Map<String, Value>>,
    pub(super) minimum_outcome: Option<Decision>,
}

#[derive(Serialize)]
pub(super) struct Evaluation {
    pub(super) call_id: String,
    pub(super) decision: Decision,
    pub(super) reasoning: String,
    risk: ReviewRisk,
    path: Way,
    latency_ms: u128,
    injection_detected: bool,
    session_status: Option<Status>,
    status_reason: Option<String>,
}

pub(super) async fn evaluate(client: Client, body: Bytes) -> Reply {
    let started = Instant::now();
    match client.serve_body(body, move |client, asked| Ok(judge(client, asked, started)?.0)).await {
        // A client that fails open would run the call after a 5xx.
        Err(Failure { status, message }) if status.is_server_error() => encoded(&Evaluation {
            call_id: String::new(),
            decision: Decision::Deny,
            reasoning: format!(
                "Creel refused this call because it could not be checked: {message}. Tell the owner."
            ),
            risk: ReviewRisk::Critical,
            path: Way::Critical,
            latency_ms: started.elapsed().as_millis(),
            injection_detected: false,
            session_status: None,
            status_reason: None,
        }),
        reply => reply,
    }
}

pub(super) fn judge(
    client: &Client,
    asked: Asked,
    started: Instant,
) -> Result<(Evaluation, Option<Permit>), Failure> {
    let (guard, intaris) = (&client.door.guard, &client.door.intaris);
    if !(1..=MAX_TOOL_BYTES).contains(&asked.tool.len()) {
        return Err(invalid(format!("a tool's name has 1 to {MAX_TOOL_BYTES} bytes")));
    }
    if asked.minimum_outcome.is_some_and(|least| least != Decision::Approve) {
        return Err(invalid("Creel cannot enforce `minimum_outcome`; write it as a rule in creel.toml"));
    }
    let session = intaris.sessions.note_use(guard.recorder(), client.own_session(&asked.session_id)?)?;
    let mut call = Call {
        tool: asked.tool,
        params: asked.args.unwrap_or_default().into(),
        agent: session.agent.clone().or_else(|| client.agent.clone()),
        session: Some(session.key.clone()),
        parent: session.parent.as_ref().map(|parent| client.key(parent)),
        sender: Some(session.sender.clone()),
        channel: session.channel.clone(),
        workspace: (session.workspace.clone())
            .unwrap_or_else(|| client.door.home.usual_workspace().to_string_lossy().into_owned()),
        ..Call::default()
    };
    call.is_unconfined = call.is_local_exec();
    call.expects_no_sandbox = call.is_unconfined;
    client.door.proxy.annotate(&mut call);
    let call_id = random_hex::<16>()?;
    let (admission, review) = admit(&client.door, &mut call, &trace(&session, &call_id));
    let verdict = Arc::new(Verdict::new(call_id, (&session.key, &call.tool), &admission, review));
    let injection_detected = call.history.marks.injected.is_some();
    match &admission {
        Admission::Held(hold) => {
            intaris.escalations.add(guard.recorder(), Escalation::new(&verdict, &session, call, hold))?
        }
        _ => intaris.verdicts.keep(verdict.clone()),
    }
    let (status, status_reason) = session.standing(guard);
    let evaluation = Evaluation {
        call_id: verdict.call_id.clone(),
        decision: verdict.decision,
        reasoning: verdict.reasoning.clone(),
        risk: verdict.risk,
        path: verdict.path,
        latency_ms: started.elapsed().as_millis(),
        injection_detected,
        session_status: Some(status),
        status_reason,
    };
    Ok((evaluation, if let Admission::Permit(permit) = admission { Some(permit) } else { None }))
}

/// A hold that the reviewer answers soon is settled in the same request, since a client's polls are seconds apart.
fn admit(door: &Door, call: &mut Call, trace: &Trace) -> (Admission, Option<Review>) {
    let guard = &door.guard;
    let admission = guard.admit(call, trace);
    let Admission::Held(hold) = &admission else { return (admission, None) };
    door.await_review(&hold.id, REVIEW_PATIENCE);
    let review = guard.review_of(&hold.id);
    match guard.hold_progress(&hold.id) {
        HoldProgress::Answered(_) => (guard.admit(call, trace), review),
        _ => (admission, review),
    }
}

pub(super) fn trace(session: &Session, call_id: &str) -> Trace {
    let overlay = match session.status {
        Status::Completed => {
            denial("session-completed", "tool", vec!["*".into()], "The client has ended this session.")
        }
        _ => session.policy.rules(),
    };
    Trace { call_id: Some(call_id.into()), overlay, is_by_token: true, ..Trace::default() }
}
