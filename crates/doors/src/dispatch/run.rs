//! One task on a helper of this machine.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use creel_guard::{Lease, MAX_REPLY_BYTES, Said, Task, TaskError, TaskState, kind};
use creel_policy::helper::HelperSettings;
use serde_json::{Map, Value, json};

use super::bridge::Bridge;
use super::line::{Ending, Incoming};
use super::own_session;
use super::permission::Requests;
use super::slot::Place;
use crate::process;
use crate::socket::Door;

/// How long a helper has to confirm a cancellation.
const CANCEL_PATIENCE: Duration = Duration::from_secs(3);
/// Of one task. Further ones are not put in its timeline.
const MAX_TOOL_CALLS: usize = 1000;

struct Run<'a> {
    door: &'a Arc<Door>,
    place: &'a Place,
    task: &'a Task,
    bridge: &'a Arc<Bridge>,
    /// The helper's id for the session, and Creel's key.
    session: &'a str,
    key: &'a str,
    requests: Requests,
    /// By id, all that it has said of each.
    tool_calls: HashMap<String, Map<String, Value>>,
    reply: String,
    /// Text that follows a tool call starts a new paragraph.
    needs_break: bool,
}

/// The state to end in, and why it is not done.
type Outcome = (TaskState, Option<String>);

pub(super) fn run(door: &Arc<Door>, helper: &HelperSettings, place: &Place, task: &Task) {
    let (guard, id) = (&door.guard, &*task.id);
    let end = |(state, problem): Outcome, reply: Option<&str>| {
        // A task that is taken has no other thread to end it, so this one waits for the record.
        while !place.0.is_closed()
            && let Err(TaskError::Store(_)) = guard.end_task(id, state, reply, problem.as_deref())
        {
            std::thread::sleep(Duration::from_secs(1));
        }
    };
    // No helper is started for a task that is refused anyway, as in a quarantine.
    if let Err(TaskError::Refused(_)) = guard.vet_task(task, true) {
        return;
    }
    let (bridge, session) = match place.0.open(door, helper, id) {
        Ok(opened) => opened,
        Err(error) => return end((TaskState::Failed, Some(format!("{error:#}"))), None),
    };
    let gateway_key = bridge.session_key(id).or(helper.pinned_key().filter(|_| helper.is_own_openclaw()));
    let key = gateway_key.clone().unwrap_or_else(|| own_session(id));
    let process = Some((bridge.pid, process::start_time(bridge.pid)));
    let lease = Lease { holder: session.clone(), process, is_bound: door.binds(helper), until: None };
    match guard.start_task(id, &key, lease) {
        Ok(_) => {
            let (requests, (tool_calls, reply, needs_break)) =
                (Requests::new(door, &bridge, &key), Default::default());
            let (bridge, session, key) = (&bridge, &*session, &*key);
            let mut run =
                Run { door, place, task, bridge, session, key, requests, tool_calls, reply, needs_break };
            // The Gateway's plugin tells of its sessions itself.
            let outcome = run.follow(helper.timeout, !helper.is_own_openclaw());
            run.requests.call_off();
            end(outcome, Some(&bridge.masked(run.reply)));
            let _ = guard.task(id).map(|task| guard.withdraw_holds_of(&task));
        }
        Err(error) => end((TaskState::Failed, Some(error.to_string())), None),
    }
    bridge.close_session(&session);
}

impl Run<'_> {
    fn follow(&mut self, timeout: Duration, records: bool) -> Outcome {
        let (guard, id) = (&self.door.guard, &self.task.id);
        if records {
            let (text, session, agent) =
                (self.task.text.clone(), Some(self.key.into()), Some(self.requests.agent()));
            let owner = self.task.parent().is_none().then_some(true);
            let _ = guard.hear(kind::PROMPT, Said { text, session, agent, owner, ..Said::default() });
        }
        let incoming = self.bridge.prompt(self.session, &self.task.text);
        let (mut spent, mut last, mut was_held) = (Duration::ZERO, Instant::now(), false);
        loop {
            match self.bridge.receive(&incoming) {
                Some(Incoming::Update(update)) => self.take(update, records),
                Some(Incoming::Permission(request, mut params)) => {
                    let call = self.merged(params["toolCall"].take());
                    self.requests.answer(request, call, params["options"].take());
                }
                Some(Incoming::Response(Ok(result))) => return self.ended(result["stopReason"].as_str()),
                Some(Incoming::Response(Err(said))) => return failed(self.bridge.explain_error(&said)),
                Some(Incoming::Ended(ending @ Ending::Misbehaved(_))) => {
                    return failed(self.bridge.explain(&ending));
                }
                Some(Incoming::Ended(ending)) => {
                    let problem = format!("it may have run in part: {}", self.bridge.explain(&ending));
                    return (TaskState::Interrupted, Some(problem));
                }
                Some(Incoming::Wake) | None => {}
            }
            // A person's time to answer is not the helper's.
            let passed = std::mem::replace(&mut last, Instant::now()).elapsed();
            let is_held = self.requests.waiting() > 0 || guard.is_holding(self.key);
            if !std::mem::replace(&mut was_held, is_held) && !is_held {
                spent += passed;
            }
            let problem = match () {
                _ if guard.read_task(id, |task| task.state) != Some(TaskState::Running) => None,
                _ if self.reply.len() > MAX_REPLY_BYTES => Some(format!(
                    "the helper flooded Creel with a reply of over {} KiB, and was stopped; ask for less, or for a file",
                    MAX_REPLY_BYTES >> 10
                )),
                _ if spent > timeout => Some(format!(
                    "the helper had not finished after {} s, and was stopped; raise its `timeout`, or split the task",
                    timeout.as_secs()
                )),
                _ => continue,
            };
            self.stop(&incoming, problem.is_some());
            return (TaskState::Failed, problem);
        }
    }

    /// A helper that does not confirm is ended at once. With `retires`, one that does is ended after its other tasks.
    fn stop(&mut self, incoming: &Receiver<Incoming>, retires: bool) {
        self.bridge.cancel(self.session);
        self.requests.call_off();
        let until = Instant::now() + CANCEL_PATIENCE;
        let is_confirmed = loop {
            match until
                .checked_duration_since(Instant::now())
                .and_then(|left| incoming.recv_timeout(left).ok())
            {
                Some(Incoming::Response(_) | Incoming::Ended(_)) => break true,
                Some(Incoming::Permission(request, _)) => self.requests.cancel(&request),
                Some(Incoming::Update(_) | Incoming::Wake) => {}
                None => break false,
            }
        };
        if retires || !is_confirmed {
            self.place.0.retire(self.bridge);
        }
        if !is_confirmed {
            self.bridge.stop();
        }
    }

    fn ended(&self, reason: Option<&str>) -> Outcome {
        failed(match reason.unwrap_or("end_turn") {
            "cancelled" => {
                return (TaskState::Cancelled, Some("it was cancelled on the helper's side".into()));
            }
            "refusal" => "the helper's model refused the task; word it another way".into(),
            limit @ ("max_tokens" | "max_turn_requests") => {
                format!("the helper stopped at its limit `{limit}`; split the task")
            }
            _ if !self.reply.trim().is_empty() => return (TaskState::Done, None),
            _ if self.bridge.is_openclaw() => {
                "the helper's reply is empty, as it is when OpenClaw's model fails or a \
                plugin blocks the turn; see `openclaw logs` and `openclaw models status`"
                    .into()
            }
            _ => "the helper's reply is empty; check its model and its login, and ask it to say what it did"
                .into(),
        })
    }

    fn take(&mut self, update: Value, records: bool) {
        let (guard, id) = (&self.door.guard, &self.task.id);
        match update["sessionUpdate"].as_str().unwrap_or_default() {
            "agent_message_chunk" => {
                let Some(text) = update["content"]["text"].as_str().filter(|text| !text.is_empty()) else {
                    return;
                };
                let (start, needs_break) = (self.reply.len(), std::mem::take(&mut self.needs_break));
                if needs_break && !self.reply.is_empty() && !self.reply.ends_with(char::is_whitespace) {
                    self.reply += "\n\n";
                }
                self.reply += text;
                if self.reply.len() <= MAX_REPLY_BYTES {
                    guard.stream_task(id, &self.bridge.masked(self.reply[start..].into()), None);
                }
            }
            step @ ("tool_call" | "tool_call_update") if self.tool_calls.len() < MAX_TOOL_CALLS => {
                let (is_new, status) = (step == "tool_call", update["status"].clone());
                // It is kept as it came, since a request for permission must be seen to have a secret.
                let text = self.merged(update).to_string();
                let call: Value = serde_json::from_str(&self.bridge.masked(text)).unwrap_or_default();
                let (tool, call_id) = (&call["title"], &call["toolCallId"]);
                let mut events = Vec::new();
                if is_new {
                    self.needs_break = true;
                    guard.stream_task(id, "", tool.as_str());
                    let data = json!({ "tool": tool, "call_id": call_id, "args": call["rawInput"] });
                    events.push(json!({ "type": "tool_call", "data": data }));
                }
                if status == "completed" || status == "failed" {
                    let output =
                        Some(&call["rawOutput"]).filter(|raw| !raw.is_null()).unwrap_or(&call["content"]);
                    let data = json!({ "tool": tool, "call_id": call_id, "output": output, "is_error": status == "failed" });
                    events.push(json!({ "type": "tool_result", "data": data }));
                }
                if records {
                    let _ = guard.record_events(self.key, &events);
                }
            }
            _ => return,
        }
        self.door.changes.tell();
    }

    /// An update has only the fields that have changed.
    fn merged(&mut self, update: Value) -> Value {
        let id = update["toolCallId"].as_str().unwrap_or_default().to_owned();
        let mut call = self.tool_calls.remove(&id).unwrap_or_default();
        if let Value::Object(fields) = update {
            call.extend(fields.into_iter().filter(|(_, value)| !value.is_null()));
        }
        let is_over = call.get("status").is_some_and(|status| status == "completed" || status == "failed");
        self.tool_calls.insert(id, if is_over { Map::new() } else { call.clone() });
        call.into()
    }
}

fn failed(problem: String) -> Outcome {
    (TaskState::Failed, Some(problem))
}
