//! What each request does.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use creel_guard::{Answer, Hold, Standing, kind};
use creel_store::Erase;
use serde_json::{Value, json};

use super::protocol::Report;
use super::{Answered, Door, Erasure, Request};
use crate::openclaw::{Wiring, ensure_gateway, ensure_owner, heed_prompt, is_hosted, results};

impl Door {
    /// Answers a request that belongs to no connection. `asker` is the process that made it.
    pub fn handle(self: &Arc<Self>, request: Request, asker: Option<u32>) -> Result<Value> {
        if matches!(
            request,
            Request::Answer { .. }
                | Request::Contain(_)
                | Request::Gate { .. }
                | Request::Lift { .. }
                | Request::ClearMarks { .. }
                | Request::Behaviour(_)
                | Request::Dispatch(_)
                | Request::Dismiss { .. }
                | Request::Forget { .. }
                | Request::Erase(_)
                | Request::Undo(_)
                | Request::RotateKey
                | Request::TestNotifiers(_)
                | Request::TestReviewer
                | Request::LogIn { .. }
                | Request::CreateToken { .. }
                | Request::RevokeToken { .. }
                | Request::Tokens
        ) {
            ensure_owner(&self.home, asker)?;
        }
        if matches!(
            request,
            Request::Prompt(_)
                | Request::Spoken(_)
                | Request::Inbox { .. }
                | Request::Owners(_)
                | Request::SessionEnded(_)
                | Request::Spawned { .. }
        ) {
            ensure_gateway(asker)?;
        }
        let (guard, recorder) = (&self.guard, self.guard.recorder());
        Ok(match request {
            Request::Outcome(report) => json!(self.report(*report)?),
            Request::Unchecked(call) => json!(guard.audit(&call, None)?),
            Request::Environment(lines) => json!(guard.note_environment(&lines)),
            Request::Mask { tool, call_id, result } => {
                let (masked, remarks) = self.take_result(&tool, &call_id, &result, true)?;
                json!(results::with_remarks(masked.as_ref().unwrap_or(&result), remarks).or(masked))
            }
            Request::Prompt(said) | Request::Reply(said) if self.is_review(&said) => Value::Null,
            Request::Prompt(said) => {
                let heeded = heed_prompt(guard, &said.text, said.session.as_ref(), said.sender.as_ref());
                guard.hear(kind::PROMPT, said)?;
                json!(heeded?)
            }
            Request::Spoken(spoken) => json!(spoken.obey(guard)?),
            Request::Owners(owners) => json!(guard.note_owners(&owners)?),
            Request::SessionEnded(session) => json!(guard.end_session(&session)?),
            Request::Reply(said) => json!(guard.hear(kind::REPLY, said)?),
            Request::Spawned { session, parent } => json!(guard.spawned(&session, parent)?),
            Request::RunTool { tool, params } => self.run_tool(&tool, params)?,
            Request::Inbox { session, run_id, is_passing } => {
                json!(self.inbox(&session, &run_id, is_passing)?)
            }
            Request::Undo(order) => self.obey_undo(order)?,
            Request::Dispatch(order) => self.obey(order)?,
            Request::OfferServers => {
                let mut wiring = Wiring::lock(&self.home)?;
                // What setup has just wired is protected before it says so.
                guard.keep_up(wiring.site())?;
                self.follow_listen();
                json!(self.offer_servers(&mut wiring, ensure_owner(&self.home, asker).is_ok())?)
            }
            Request::Skills(folders) => json!(self.skills.note_folders(folders)),
            Request::Unconfined(call) => {
                json!(guard.alarm("ran without passing Creel's sandbox", &call)?)
            }
            Request::Entered(ticket, enforced, supervisor) => {
                json!(guard.entered(*ticket, &enforced, supervisor)?)
            }
            Request::Denied(ticket, denial) => json!(guard.denied(&ticket, &denial)?),
            Request::AskAbout(ticket, denials) => json!(guard.ask_about(&ticket, &denials)?),
            Request::Openings => json!(guard.openings()),
            Request::Forget { id, by } => json!(guard.forget(&id, &by)?),
            Request::Status => json!(self.status()),
            Request::Holds => {
                let mut holds = guard.holds();
                // An agent may list the holds, but not read other conversations.
                if !holds.is_empty() && ensure_owner(&self.home, asker).is_err() {
                    holds.iter_mut().for_each(Hold::blank);
                }
                json!(holds)
            }
            Request::Flush => json!(guard.flush()?),
            Request::Gates => json!(guard.rules().map(|_| guard.gate_statuses(None))?),
            Request::Gate { order, by } => json!(guard.order_gates(&order, &by, "cli")?),
            Request::DeviceTools => json!(self.device_tools()),
            Request::BrainStats => json!(self.brain_stats()?),
            Request::Marks => json!(guard.marks()),
            Request::ClearMarks { session, by } => {
                guard.flush()?;
                let is_marked = guard.marks().iter().any(|marked| marked.session == session);
                ensure!(
                    is_marked || recorder.index().session(&session)?.is_some(),
                    "no session has that key; `creel session marks` lists the marked ones"
                );
                json!(guard.clear_marks(&session, &by, "cli")?)
            }
            Request::Behaviour(inquiry) => json!(self.inquire(inquiry)?),
            Request::Containments => json!(guard.containments()),
            Request::Contain(containment) => json!(guard.contain(containment)?),
            Request::Lift { session, by } => json!(guard.lift(session.as_deref(), &by, "cli")?),
            Request::Answer { id, approve, note, by, scope } => {
                let answer = Answer { approved: approve, by, via: "cli".into(), note, scope };
                let (hold, waiting) = self.answer(&id, answer, Standing::Admin)?;
                json!(Answered { hold, waiting })
            }
            Request::Dismiss { by } => json!(guard.dismiss_alarms(&by)?),
            Request::Erase(Erasure::Before(time)) => json!(self.erase(&Erase::Before(time))?),
            Request::Erase(Erasure::Session(session)) => json!(self.erase(&Erase::Session(session))?),
            Request::Erase(Erasure::Sender(sender)) => json!(self.erase(&Erase::Sender(sender))?),
            Request::TestNotifiers(name) => json!(self.test_notifiers(name.as_deref())?),
            Request::TestReviewer => json!(guard.rules().map(|_| guard.test_reviewer())?),
            Request::RotateKey => json!(recorder.rotate_key()?),
            Request::LogIn { by } => json!(self.login_link(by)?),
            Request::CreateToken { role, name, by } => {
                json!(self.access.tokens.create(recorder, role, name, &by)?)
            }
            Request::RevokeToken { which, by } => json!(self.access.tokens.revoke(recorder, &which, &by)?),
            Request::Tokens => json!(self.access.tokens.list()),
            Request::CheckIn { .. }
            | Request::Alive
            | Request::Decide(_)
            | Request::Release { .. }
            | Request::Within(_)
            | Request::Hook(_)
            | Request::Device(_)
            | Request::UseDevice(_)
            | Request::Think(_)
            | Request::Launch(_)
            | Request::StartChild { .. }
            | Request::Route { .. } => {
                bail!("that request needs a connection")
            }
        })
    }

    fn erase(&self, selector: &Erase) -> creel_store::Result<u64> {
        self.intaris.erase(self.guard.recorder(), selector)?;
        self.devices.chronicle()?.erase(selector)?;
        self.guard.erase(selector)
    }

    fn report(
        &self,
        Report { mut outcome, ran, checked, started, is_deferred }: Report,
    ) -> creel_store::Result<()> {
        outcome.decision.filter(|_| !is_deferred).inspect(|decision| self.permits.discard(*decision));
        outcome.decision.inspect(|decision| self.proxy.permits.discard(*decision));
        outcome.is_still_running = started.is_some() || is_deferred;
        if let Some((id, params)) = started {
            self.receivers.started(&id, &params);
        }
        if let Some(ran) = ran.filter(|ran| !is_hosted(&ran.tool)) {
            self.guard.audit(&ran, checked.as_ref())?;
        }
        self.guard.outcome(outcome)
    }
}
