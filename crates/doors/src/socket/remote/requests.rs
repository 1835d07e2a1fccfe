//! The requests that a remote Gateway may make. Its agent is not confined and may have read the token, so none
//! of them answers for a person, and every name in them is put under the token's own.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Result, bail};
use creel_guard::{Refusal, Said, Trace};
use creel_policy::Call;
use parking_lot::Mutex;
use serde_json::json;

use super::Remote;
use crate::openclaw::{News, is_wrapper, results};
use crate::socket::protocol::{Decide, Report};
use crate::socket::{Conclusion, Door, Next, Request, Response, ensure_short};

/// More than run at once.
const MAX_DECISIONS: usize = 1024;

/// The permits that have had no outcome yet, each with its Gateway's prefix.
#[derive(Default)]
pub(super) struct Decisions(Mutex<VecDeque<(String, u64)>>);

impl Remote {
    pub(in crate::socket) fn handle(&self, door: &Arc<Door>, request: Request) -> Result<Next> {
        ensure_short(names_in(&request))?;
        let request = match request {
            Request::Decide(decide) => return Ok(self.decide(door, *decide)),
            Request::UseDevice(asked) => {
                let call_id = asked.trace.call_id.map(|id| self.call_id(&id));
                let trace = Trace { call_id, is_by_token: true, ..Trace::default() };
                return Ok(door.take_device_call(self.call(asked.call), trace));
            }
            Request::Alive => return Ok(Next::Done(Response::Ok(().into()))),
            Request::Mask { tool, call_id, result } => {
                let (masked, remarks) = door.take_result(&tool, &self.call_id(&call_id), &result, false)?;
                let shown = results::with_remarks(masked.as_ref().unwrap_or(&result), remarks).or(masked);
                return Ok(Next::Done(Response::Ok(json!(shown))));
            }
            Request::SessionEnded(session) => Request::SessionEnded(self.key(&session)),
            Request::Outcome(report) => Request::Outcome(self.report(door, *report).into()),
            Request::Unchecked(call) => Request::Unchecked(self.call(*call).into()),
            Request::Prompt(said) => Request::Prompt(self.said(said)),
            Request::Reply(said) => Request::Reply(self.said(said)),
            Request::Spawned { session, parent } => {
                Request::Spawned { session: self.key(&session), parent: self.key(&parent) }
            }
            Request::Spoken(spoken) if spoken.only_restrains() => {
                Request::Spoken(spoken.under(self.prefix()))
            }
            _ => {
                bail!("a Gateway that is not on Creel's machine may not; use Creel's console or command line")
            }
        };
        Ok(Next::Done(Response::Ok(door.handle(request, None)?)))
    }

    pub(in crate::socket) fn prefix(&self) -> &str {
        &self.elsewhere.prefix
    }

    pub(in crate::socket) fn check_in(&self, is_active: bool) {
        self.is_active.store(is_active, Ordering::Relaxed);
    }

    /// With the names that the Gateway knows.
    pub(in crate::socket) fn news(&self, news: News) -> Option<News> {
        news.for_remote(self.prefix(), &self.agent(""))
    }

    fn decide(&self, door: &Door, Decide { call, mut trace, .. }: Decide) -> Next {
        if is_wrapper(&call.tool) {
            return Next::Done(Response::Permit(None));
        }
        if call.tool == creel_policy::own_tools::DISPATCH_HELPER {
            return Next::Done(Response::Refusal(
                "A Gateway that is not on Creel's machine cannot dispatch.".into(),
            ));
        }
        let (mut call, prefix) = (self.call(call), self.prefix().to_owned());
        if let Some(settled) = door.settle_device_call(&mut call) {
            return settled.into();
        }
        door.proxy.bring_here(door, &mut call);
        door.complete(&mut call);
        trace.is_by_token = true;
        (trace.call_id, trace.job) = (trace.call_id.map(|id| self.call_id(&id)), None);
        trace.takes_cuts = true;
        let conclude: Conclusion = Box::new(move |door, call, trace, admitted| {
            let permit = match admitted {
                Ok(permit) => permit,
                Err(Refusal(message)) => return Ok(Response::Refusal(message)),
            };
            door.note_permit(&permit, &call, &trace);
            let (decision, response) = (permit.decision(), Response::of_permit(&permit, &call));
            door.proxy.permits.keep(permit, call);
            let mut decisions = door.remotes.decisions.0.lock();
            decisions.truncate(MAX_DECISIONS - 1);
            decisions.push_front((prefix, decision));
            Ok(response)
        });
        Next::Admit(Box::new((call, trace)), conclude)
    }

    fn report(&self, door: &Door, Report { mut outcome, ran, checked, started, .. }: Report) -> Report {
        let mut decisions = door.remotes.decisions.0.lock();
        let is_own =
            |(prefix, own): &(String, u64)| prefix == self.prefix() && Some(*own) == outcome.decision;
        let own = decisions.iter().position(is_own).and_then(|index| decisions.remove(index));
        outcome.decision = own.map(|(_, decision)| decision);
        outcome.session = Some(self.key(&outcome.session.unwrap_or_default()));
        outcome.call_id = outcome.call_id.map(|id| self.call_id(&id));
        let [ran, checked] = [ran, checked].map(|call| call.map(|call| self.call(call)));
        let started = started.map(|(id, params)| (self.key(&id), params));
        Report { outcome, ran, checked, started, is_deferred: false }
    }

    fn call(&self, given: Call) -> Call {
        let Call { tool, params, tool_kind, sender, channel, workspace, folder, .. } = given;
        let mut call = Call {
            agent: Some(self.agent(&given.agent.unwrap_or_default())),
            session: Some(self.key(&given.session.unwrap_or_default())),
            parent: given.parent.map(|parent| self.key(&parent)),
            owner: given.owner.filter(|is_owner| !is_owner),
            elsewhere: Some(self.elsewhere.clone().into()),
            ..Call { tool, params, tool_kind, sender, channel, workspace, folder, ..Call::default() }
        };
        call.is_unconfined = call.is_local_exec();
        call.expects_no_sandbox = call.is_unconfined;
        call
    }

    /// An owner's prompt would speak to the reviewer, and name destinations for every session.
    fn said(&self, said: Said) -> Said {
        Said {
            session: Some(self.key(&said.session.unwrap_or_default())),
            agent: said.agent.map(|agent| self.agent(&agent)),
            parent: said.parent.map(|parent| self.key(&parent)),
            from: said.from.map(|from| self.key(&from)),
            owner: said.owner.filter(|is_owner| !is_owner),
            claims_owner: said.owner == Some(true),
            ..said
        }
    }

    fn key(&self, session: &str) -> String {
        [self.prefix(), session].concat()
    }

    /// Risks and approved rules go by the agent's name.
    fn agent(&self, agent: &str) -> String {
        format!("{agent}@{}", self.name)
    }

    /// Each part counts as an id of its own.
    fn call_id(&self, id: &str) -> String {
        let mark = self.prefix().replace(':', "/");
        id.split(':').map(|part| [&mark, part].concat()).collect::<Vec<_>>().join(":")
    }
}

fn names_in(request: &Request) -> Vec<&String> {
    fn of_call(call: &Call) -> impl Iterator<Item = &String> {
        [&call.session, &call.parent, &call.agent, &call.sender, &call.channel]
            .into_iter()
            .flatten()
            .chain([&call.tool])
    }
    match request {
        Request::Decide(decide) | Request::UseDevice(decide) => {
            of_call(&decide.call).chain(&decide.trace.call_id).collect()
        }
        Request::Unchecked(call) => of_call(call).collect(),
        Request::Outcome(report) => {
            let calls = report.ran.iter().chain(&report.checked).flat_map(of_call);
            calls.chain(&report.outcome.session).chain(report.started.iter().map(|(id, _)| id)).collect()
        }
        Request::Prompt(said) | Request::Reply(said) => {
            [&said.session, &said.parent, &said.from, &said.agent, &said.sender]
                .into_iter()
                .flatten()
                .collect()
        }
        Request::Spawned { session, parent } => vec![session, parent],
        Request::SessionEnded(session) => vec![session],
        _ => Vec::new(),
    }
}
