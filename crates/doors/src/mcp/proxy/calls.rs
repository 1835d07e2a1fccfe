//! A request that acts or brings text to the model: its one way through the pipeline, and its result's way back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use creel_guard::{Outcome, Permit, Refusal, Trace};
use creel_policy::mcp::PROXY_NAME;
use creel_policy::{Call, Verdict};
use serde_json::{Value, json};

use super::clients::Peer;
use super::errand::Errand;
use super::upstream::Upstream;
use super::wire::{self, Params, Reply};
use crate::http::random_hex;
use crate::openclaw::results;
use crate::socket::Door;

/// Clients give up after a minute, and the model should learn of the hold before that.
pub(crate) const MAX_HOLD_WAIT: Duration = Duration::from_secs(45);
const CALL: &str = "tools/call";

/// A request for one server, ready to be sent.
pub(crate) struct Order {
    upstream: Arc<Upstream>,
    method: &'static str,
    params: Params,
    /// As it is judged, without the proxy's name.
    tool: String,
}

/// A permit that the proxy has got by itself, so that recording the outcome and screening the result are its job too.
pub(crate) struct Judged {
    pub(crate) permit: Permit,
    pub(crate) session: String,
    pub(crate) call_id: String,
}

impl Order {
    /// `params` name the tool as it is offered.
    pub(crate) fn of_tool(door: &Arc<Door>, mut params: Params) -> Result<Self, String> {
        let tool = wire::text(&params, "name").to_owned();
        let unknown = || format!("Creel's proxy offers no tool `{tool}`; list the tools again");
        let (upstream, _) = door.proxy.owner_of(&tool).ok_or_else(unknown)?;
        if upstream.pins.lock().listed.is_none() {
            upstream
                .ready(door)
                .map_err(|why| format!("the MCP server `{}` {why}", upstream.settings.name))?;
        }
        let own = upstream.pins.lock().accepted.get(&tool).map(|accepted| accepted["name"].clone());
        params.insert("name".into(), own.ok_or_else(unknown)?);
        if !params.get("arguments").is_none_or(|arguments| arguments.is_object() || arguments.is_null()) {
            return Err("a tool's `arguments` are an object".into());
        }
        Ok(Self { upstream, method: CALL, params, tool })
    }

    /// OpenClaw offers a server's resources and prompts as tools, and `tool` is its name for that.
    pub(super) fn new(upstream: Arc<Upstream>, method: &'static str, params: Params, tool: &str) -> Self {
        Self { upstream, method, params, tool: tool.into() }
    }

    pub(crate) fn tool(&self) -> String {
        format!("{PROXY_NAME}__{}", self.tool)
    }

    pub(super) fn arguments(&self) -> Value {
        self.params.get("arguments").filter(|arguments| arguments.is_object()).cloned().unwrap_or(json!({}))
    }

    /// Uses up a hook's permit for the call with these `params`, or else judges it.
    pub(super) fn carry_out(
        mut self,
        door: &Arc<Door>,
        peer: &Peer,
        params: Value,
        errand: &Errand,
    ) -> Reply {
        if let Some((_used_up, call)) = door.proxy.permits.take(&self.tool, &params) {
            return match door.guard.restraint_since(&call) {
                Some(now) => self
                    .failure(&format!("Creel refused this call, since its session is now {}.", now.name())),
                None => self.send(door, errand),
            };
        }
        match self.judge(door, peer, params, errand) {
            Ok(judged) => self.run(door, judged, errand),
            Err(Refusal(why)) => self.failure(&why),
        }
    }

    pub(crate) fn run(
        &self,
        door: &Arc<Door>,
        Judged { permit, session, call_id }: Judged,
        errand: &Errand,
    ) -> Reply {
        let (guard, tool, started) = (&door.guard, self.tool(), Instant::now());
        let reply = self.send(door, errand);
        let duration_ms = Some(started.elapsed().as_secs_f64() * 1000.0);
        let (Ok(text) | Err(text)) = &reply;
        let read = serde_json::from_str::<Value>(text);
        let success = reply.is_ok() && read.as_ref().is_ok_and(|result| result["isError"] != true);
        let taken = guard.take_result(|id| id == call_id, || results::text_of(text)).and_then(|warning| {
            guard.record_output(&tool, |id| id == call_id, || results::shown(text))?;
            let (session, call_id, decision) = (Some(session), Some(call_id), Some(permit.decision()));
            let error = (!success).then(|| crate::words::shortened(&results::shown(text), 2000).into_owned());
            guard.outcome(Outcome {
                tool,
                session,
                call_id,
                decision,
                success,
                duration_ms,
                error,
                ..Outcome::default()
            })?;
            Ok(warning)
        });
        let warning = match taken {
            Ok(warning) => warning,
            Err(error) => {
                return self
                    .failure(&format!("The call has run, but Creel withholds its result because {error}."));
            }
        };
        let remarks = crate::openclaw::remark_on(&permit);
        reply.map(|result| {
            results::with_remarks(&result, remarks.into_iter().chain(warning).collect()).unwrap_or(result)
        })
    }

    fn judge(&mut self, door: &Door, peer: &Peer, params: Value, errand: &Errand) -> Result<Judged, Refusal> {
        let call_id = random_hex::<8>()
            .map_err(|error| Refusal(format!("Creel refused this call because {error}.")))?;
        let mut call = Call {
            tool: self.tool(),
            params,
            agent: Some(peer.name.clone()),
            session: Some(peer.session.clone()),
            workspace: self.upstream.workspace(door),
            ..Call::default()
        };
        door.proxy.annotate(&mut call);
        let skipped_wait = door.guard.settings(|settings| settings.holds.wait).saturating_sub(MAX_HOLD_WAIT);
        let trace =
            Trace { call_id: Some(call_id.clone()), skipped_wait, is_by_token: true, ..Trace::default() };
        let permit = door.guard.admit_and_wait(&mut call, &trace, &errand.waiter)?;
        if permit.adjusted().is_some() {
            let arguments = if self.method == CALL { call.params } else { call.params["arguments"].take() };
            self.params.insert("arguments".into(), arguments);
        }
        Ok(Judged { permit, session: peer.session.clone(), call_id })
    }

    fn send(&self, door: &Arc<Door>, errand: &Errand) -> Reply {
        let check = || if self.method == CALL { self.ensure_pinned(door) } else { self.ensure_offered() };
        self.upstream
            .request(door, (self.method, &self.params), errand, check)
            .unwrap_or_else(|why| self.failure(&why))
            .inspect(|result| door.proxy.linked.note(&self.upstream.settings.name, result))
    }

    /// Rules know resources and prompts by one name, whichever server has them.
    fn ensure_offered(&self) -> Result<(), String> {
        let settings = &self.upstream.settings;
        match settings.verdict(&settings.offered_name(&self.tool)) {
            Some(Verdict::Deny) => {
                Err(format!("may not be asked for that, since the owner denies `{}`", self.tool))
            }
            _ => Ok(()),
        }
    }

    fn ensure_pinned(&self, door: &Door) -> Result<(), String> {
        if self.upstream.pins.lock().changed.contains_key(&self.tool) {
            // Its hold may have expired.
            self.upstream
                .change_pins(door, |_| Ok(()))
                .map_err(|error| format!("cannot be used, since {error}"))?;
        }
        let pins = self.upstream.pins.lock();
        match (pins.changed.contains_key(&self.tool), &pins.hold) {
            (true, Some(hold)) => {
                Err(format!("has changed this tool, and the owner must first approve hold {hold}"))
            }
            (true, None) => Err("has changed this tool, and the owner has not accepted that".into()),
            _ if pins.listed.iter().flatten().any(|listed| *listed == self.tool) => Ok(()),
            _ => Err("no longer has this tool".into()),
        }
    }

    /// A model is shown a tool's result, but may not be shown an error.
    fn failure(&self, why: &str) -> Reply {
        if self.method == CALL {
            Ok(wire::failed_call(why))
        } else {
            Err(wire::error(wire::INTERNAL_ERROR, why))
        }
    }
}
