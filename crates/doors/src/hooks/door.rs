//! What the daemon does for each event.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use creel_guard::{Outcome, Refusal, Said, Trace, kind};
use creel_policy::flow::texts_of;
use creel_policy::{Call, HoldSettings};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::event::{Event, command_in, denial};
use super::{Fired, HookClient};
use crate::fence::hook::workspace_for;
use crate::lent::Settled;
use crate::openclaw::{Spoken, ensure_owner, heed_prompt};
use crate::process;
use crate::socket::{Conclusion, Door, Next, Response, ensure_short};

/// More than run at once. A call that the client's own question stopped never reports back.
const MAX_PERMITTED: usize = 128;
/// A larger call is not kept to compare with what ran.
const MAX_KEPT_BYTES: usize = 16 << 10;

/// The calls that have not reported back, each by its id and with its decision.
#[derive(Default)]
pub(crate) struct Permitted(Mutex<VecDeque<(String, u64, Option<Call>)>>);

struct Hook<'a> {
    door: &'a Door,
    client: &'static HookClient,
    fired: &'a Fired,
    event: Event,
    asker: Option<u32>,
}

impl Door {
    /// Also gives how much of a hold's wait to leave out.
    pub(crate) fn hook(&self, fired: &Fired, asker: Option<u32>) -> Result<(Next, Duration)> {
        let client = super::client(&fired.client).context("the daemon knows no such client")?;
        let event = Event::parse(&fired.event).context("the event cannot be read")?;
        let ids = [&event.agent_id, &event.tool_use_id, &event.prompt_id, &event.tool_name];
        ensure_short(ids.into_iter().flatten().chain([&event.session_id]))?;
        let mut hook = Hook { door: self, client, fired, event, asker };
        // While a hook waits, the person in front of the client can neither see why nor type an answer.
        let skipped = if hook.is_attended() { HoldSettings::MAX_WAIT } else { Duration::ZERO };
        let answer = match &*hook.event.hook_event_name {
            "PreToolUse" => return Ok((hook.decide()?, skipped)),
            "PostToolUse" | "PostToolUseFailure" => hook.report()?,
            "UserPromptSubmit" => hook.hear()?,
            "Stop" => hook.reply().map(|()| Value::Null)?,
            // It can be resumed with all that it has read, so its marks stay.
            "SessionEnd" if hook.is_owners() => json!(self.guard.leave_session(&hook.session().0)?),
            _ => Value::Null,
        };
        Ok((Next::Done(Response::Ok(answer)), skipped))
    }
}

impl Hook<'_> {
    fn decide(&mut self) -> Result<Next> {
        self.door.guard.note_environment(&self.fired.environment.join("\n"));
        let (mut call, run_id) = (self.call()?, self.event.prompt_id.clone());
        match self.door.settle_device_call(&mut call) {
            Some(Settled::Passed) => return Ok(Next::Done(Response::Ok(Value::Null))),
            Some(Settled::Refused(why)) => return Ok(Next::Done(Response::Ok(denial(&why)))),
            None => self.door.complete(&mut call),
        }
        let trace = Trace { call_id: self.event.tool_use_id.clone(), run_id, ..Trace::default() };
        let conclude: Conclusion = Box::new(|door, call, trace, admitted| {
            Ok(Response::Ok(match admitted {
                Ok(permit) => {
                    door.note_permit(&permit, &call, &trace);
                    trace
                        .call_id
                        .into_iter()
                        .for_each(|id| door.permitted.keep(id, permit.decision(), &call));
                    door.proxy.permits.keep(permit, call);
                    Value::Null
                }
                Err(Refusal(reason)) => denial(&reason),
            }))
        });
        Ok(Next::Admit(Box::new((call, trace)), conclude))
    }

    fn report(&mut self) -> Result<Value> {
        let (door, ran) = (self.door, self.call()?);
        let Event { tool_use_id, tool_response, error, duration_ms, .. } = &self.event;
        let id = tool_use_id.as_deref().unwrap_or_default();
        let (decision, checked) = door.permitted.take(id).unzip();
        decision.inspect(|decision| door.proxy.permits.discard(*decision));
        // Another hook may have rewritten it.
        if let Some(checked) = checked.flatten().filter(|checked| checked.params != ran.params) {
            door.guard.audit(&ran, Some(&checked))?;
        }
        let result = tool_response.as_ref().map_or_else(|| json!(error).to_string(), |raw| raw.get().into());
        let (masked, mut remarks) = door.take_result(&ran.tool, id, &result, true)?;
        remarks.extend(door.newsroom.take_late_answers(&self.session().0));
        door.guard.outcome(Outcome {
            tool: ran.tool,
            session: ran.session,
            call_id: tool_use_id.clone(),
            decision,
            success: error.is_none(),
            duration_ms: *duration_ms,
            error: error.clone().map(|error| door.guard.without_secrets(&error).unwrap_or(error)),
            ..Outcome::default()
        })?;
        let mut answer = self.event.with_context(&remarks);
        // The protocol has no way to change the text of a failure.
        if let Some(masked) = masked.filter(|_| tool_response.is_some()) {
            answer["hookSpecificOutput"]["hookEventName"] = "PostToolUse".into();
            answer["hookSpecificOutput"]["updatedToolOutput"] = serde_json::from_str(&masked)?;
        }
        Ok(answer)
    }

    fn hear(&self) -> Result<Value> {
        let (guard, (session, _)) = (&self.door.guard, self.session());
        let text = self.event.prompt.clone().unwrap_or_default();
        let is_typed = self.event.source.as_deref().is_none_or(|source| ["user", "sdk"].contains(&source))
            && !text.trim_start().starts_with('<');
        let is_owner = is_typed && self.is_owners();
        let mut lines = Vec::new();
        if let Some((command, args)) = command_in(&text) {
            let spoken = Spoken::typed(command, args, &session, self.client.name, is_owner);
            let reply =
                spoken.obey(guard).unwrap_or_else(|error| Some(format!("Creel did not do that: {error:#}.")));
            // After an answer the turn goes on, so that the agent sends its call again.
            lines = self.door.newsroom.take_late_answers(&session);
            if let Some(reply) = reply.filter(|_| lines.is_empty()) {
                return Ok(json!({ "decision": "block", "reason": reply }));
            }
        }
        heed_prompt(guard, &text, Some(&session), None)?;
        lines.extend(self.door.newsroom.take_late_answers(&session));
        let said = Said { owner: is_owner.then_some(true), is_internal: !is_typed, ..self.said(text) };
        guard.hear(kind::PROMPT, said)?;
        Ok(self.event.with_context(&lines))
    }

    fn reply(&self) -> Result<()> {
        let Some(text) = self.event.last_assistant_message.clone() else { return Ok(()) };
        Ok(self.door.guard.hear(kind::REPLY, self.said(text))?)
    }

    fn said(&self, text: String) -> Said {
        let (session, agent) = (Some(self.session().0), Some(self.client.name.into()));
        Said { text, session, agent, run_id: self.event.prompt_id.clone(), ..Said::default() }
    }

    fn call(&mut self) -> Result<Call> {
        let (home, client, (session, parent)) = (&self.door.home, self.client, self.session());
        let Event { tool_name, tool_input, cwd, .. } = &mut self.event;
        let name = tool_name.as_deref().context("the event has no `tool_name`")?;
        ensure!(cwd.starts_with('/'), "the event's `cwd` is not an absolute path");
        let state = client.state(home, self.fired.variable(client.folder_variable));
        let call = client.call(name, tool_input.take().unwrap_or_default(), cwd, &state);
        // The working folder follows each `cd`, so it is no workspace.
        let project = self.fired.variable(client.project_variable).filter(|path| path.starts_with('/'));
        let workspace = workspace_for(home, project.unwrap_or(cwd).as_ref()).to_string_lossy().into_owned();
        let (agent, session, runs) = (Some(client.name.into()), Some(session), call.is_local_exec());
        Ok(Call { agent, session, parent, workspace, is_unconfined: runs, expects_no_sandbox: runs, ..call })
    }

    /// Its key, and for a subagent its parent's.
    fn session(&self) -> (String, Option<String>) {
        let own = format!("{}:{}", self.client.name, self.event.session_id);
        match &self.event.agent_id {
            Some(agent) => (format!("{own}:{agent}"), Some(own)),
            None => (own, None),
        }
    }

    fn is_attended(&self) -> bool {
        !self.fired.environment.iter().any(|line| line.starts_with(self.client.unattended_mark))
    }

    /// Whether a person started the client, and the client this hook. An agent can start either.
    fn is_owners(&self) -> bool {
        let Some(hook) = self.asker else { return true };
        let is_wired_shell = |pid: &u32| {
            let script = process::last_argument(*pid);
            script.contains(&format!(" hook {} --home ", self.client.name))
                && [" || exit 1", " || exit 2"].iter().any(|end| script.ends_with(end))
        };
        let mut above = process::lineage(hook).skip(1).peekable();
        let has_shell = above.next_if(is_wired_shell).is_some();
        ensure_owner(&self.door.home, above.next().filter(|_| has_shell).or(Some(hook))).is_ok()
    }
}

impl Permitted {
    fn keep(&self, id: String, decision: u64, call: &Call) {
        let is_small = texts_of(&call.params).iter().map(|text| text.len()).sum::<usize>() <= MAX_KEPT_BYTES;
        let mut calls = self.0.lock();
        calls.truncate(MAX_PERMITTED - 1);
        calls.push_front((id, decision, is_small.then(|| call.clone())));
    }

    fn take(&self, id: &str) -> Option<(u64, Option<Call>)> {
        let mut calls = self.0.lock();
        let index = calls.iter().position(|(own, ..)| own == id)?;
        calls.remove(index).map(|(_, decision, call)| (decision, call))
    }
}
