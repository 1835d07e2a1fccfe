//! The requests of commands that start, and of their sandboxes.

use std::sync::Arc;

use anyhow::{Result, ensure};
use creel_effects::{Launch as Command, below};
use creel_guard::{Contact, Permit, Refusal, Ticket, Trace, Waiter};
use creel_policy::Call;
use creel_policy::confine::{Denial, Route, Wanted};
use serde_json::{Value, json};

use super::Door;
use super::protocol::{Launching, Origin, Response};
use crate::openclaw::{assigned, ensure_owner, unwrapped};

/// What is left to do for a request.
pub(crate) enum Next {
    Done(Response),
    /// The call goes through the pipeline, where it may wait. The function then makes the response.
    Admit(Box<(Call, Trace)>, Conclusion),
    /// It takes long, so it gets a thread.
    Work(Work),
}

/// The function that it is given tells the client of each step.
pub(crate) type Work = Box<dyn FnOnce(&Arc<Door>, &Waiter, &dyn Fn(Value)) -> Result<Value> + Send>;

pub(crate) type Conclusion =
    Box<dyn FnOnce(&Door, Call, Trace, std::result::Result<Permit, Refusal>) -> Result<Response> + Send>;

impl Door {
    pub(super) fn launch(&self, launching: Launching, asker: Option<u32>) -> Result<Next> {
        // It could name any workspace.
        ensure!(
            !asker.is_some_and(creel_sandbox::is_confined),
            "a confined command cannot start a sandbox of its own"
        );
        let Launching { origin, folder, overlay, starting } = launching;
        if starting.is_gateway {
            ensure_owner(&self.home, asker)?;
        }
        let mut trace = Trace { overlay, is_agreed: starting.is_gateway, ..Trace::default() };
        let declared =
            if let Origin::Server { declared, .. } = &origin { declared.clone() } else { Vec::new() };
        let conclude: Conclusion = Box::new(move |door, call, trace, admitted| {
            let permit = match admitted {
                Ok(permit) => permit,
                Err(Refusal(why)) => return Ok(Response::Refusal(why)),
            };
            let (assigned, skills) = (
                [assigned(&call), declared].concat(),
                door.skills.all(&door.guard.places(), &call.workspace),
            );
            let launch =
                door.guard.confine(permit, (call, trace), &starting, &assigned, &skills, door.port())?;
            Ok(Response::Launch(launch.into()))
        });
        let call_of = |command: &str, mut call: Call| {
            call.params = json!({ "command": command });
            if folder != *call.folder.as_ref().unwrap_or(&call.workspace) {
                call.params["workdir"] = folder.clone().into();
            }
            Call { tool: "exec".into(), ..call }
        };
        let mut call = match origin {
            Origin::Run { command, workspace } => call_of(&command, Call { workspace, ..Call::default() }),
            Origin::Server { command, workspace, .. } => {
                let is_child = |pid| crate::process::lineage(pid).nth(1) == Some(std::process::id());
                ensure!(asker.is_none_or(is_child), "only the daemon starts an MCP server");
                trace.is_agreed = true;
                call_of(&command, Call { workspace, ..Call::default() })
            }
            Origin::Job { command, workspace, agent, id, assigned } => {
                // The job's folder was agreed to with the job, but all of home is no workspace.
                let own = Some(folder.clone()).filter(|folder| {
                    *folder != workspace && below(&self.guard.places().home, folder).is_none()
                });
                let mut call = call_of(
                    &command,
                    Call {
                        workspace,
                        folder: own,
                        agent,
                        session: Some(format!("cron:{id}")),
                        ..Call::default()
                    },
                );
                if !assigned.is_empty() {
                    call.params["env"] = json!(assigned);
                }
                (trace.job, trace.is_agreed) = (Some(id), true);
                call
            }
            Origin::Shell { text, session } => {
                let whence = (session.as_deref(), folder.as_str());
                let command = unwrapped(&text);
                if let Some(waiting) =
                    self.permits.take(&text, whence).or_else(|| self.permits.take(&command, whence))
                {
                    return conclude(self, waiting.call, waiting.trace, Ok(waiting.permit)).map(Next::Done);
                }
                // Whatever it is now, it is checked as that.
                let Some(mut likely) = self.permits.take_likely(&command, whence) else {
                    let workspace = self
                        .permits
                        .last_workspace()
                        .unwrap_or_else(|| self.home.usual_workspace().to_string_lossy().into_owned());
                    return Ok(Next::Admit(
                        Box::new((call_of(&command, Call { workspace, session, ..Call::default() }), trace)),
                        conclude,
                    ));
                };
                likely.call.params["command"] = command.into();
                if self.guard.transfer(&mut likely.permit, &likely.call, &likely.trace)? {
                    return conclude(self, likely.call, likely.trace, Ok(likely.permit)).map(Next::Done);
                }
                trace = likely.trace;
                likely.call
            }
        };
        if let Err(why) = self.guard.ability() {
            // Confining is what `creel run` is for.
            ensure!(call.session.is_some() || !self.guard.confines(&trace)?, why);
            call.is_unconfined = true;
        }
        Ok(Next::Admit(Box::new((call, trace)), conclude))
    }

    pub(super) fn start_child(&self, ticket: &Ticket, argv: &[String], folder: String) -> Result<Next> {
        let command = Command::of_words(argv.iter().map(String::as_str)).command;
        let (mut call, trace) = ticket.asking(Denial::new(Wanted::Run, &*command));
        call.folder = Some(folder);
        if self.guard.lets_child_run(ticket, &call, &trace)? {
            return Ok(Next::Done(Response::Permit(None)));
        }
        let conclude: Conclusion = Box::new(|_, _, _, admitted| {
            Ok(admitted.map_or_else(
                |Refusal(why)| Response::Refusal(why),
                |permit| Response::Permit(Some(permit.decision())),
            ))
        });
        Ok(Next::Admit(Box::new((call, trace)), conclude))
    }

    pub(super) fn route(&self, ticket: Ticket, host: &str, port: u16) -> Result<Next> {
        Ok(match self.guard.contact(&ticket, host, port)? {
            Contact::Settled(route) => Next::Done(Response::Route(route)),
            Contact::Ask(asked, host) => Next::Admit(
                asked,
                Box::new(move |door, _, _, admitted| match admitted {
                    Ok(permit) => Ok(Response::Route(door.guard.route(&permit, &ticket, &host, port)?)),
                    Err(Refusal(why)) => Ok(Response::Route(Route::Refused(why))),
                }),
            ),
        })
    }
}
