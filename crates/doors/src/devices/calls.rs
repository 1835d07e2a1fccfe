//! A call to a device's tool: its way through the pipeline, and its result. Every result is an object with `ok`.

use std::sync::Arc;
use std::time::Instant;

use creel_guard::{Outcome, Permit, Refusal, Trace, Waiter};
use creel_policy::Call;
use creel_policy::device::Tool;
use serde_json::{Value, json};

use super::commands::{Unsent, new_id};
use super::episode;
use super::live::Live;
use super::tools::{self, Use};
use crate::socket::Door;

pub(crate) const NO_DEVICES: &str =
    "no device is declared; add a `[[device]]` table to creel.toml, or run `creel device simulate`";

/// Why a tool gave no answer.
pub(super) enum Fault {
    /// Nothing has happened, so nothing is spent.
    Unsent(Unsent),
    Failed(String),
}

impl From<Unsent> for Fault {
    fn from(unsent: Unsent) -> Self {
        Self::Unsent(unsent)
    }
}

impl From<creel_store::Error> for Fault {
    fn from(error: creel_store::Error) -> Self {
        Self::Failed(format!("Creel {error}."))
    }
}

impl Fault {
    fn result(&self) -> Value {
        const ADVICE: &str = "Tell the owner. Do not retry this call, or try the same thing another way.";
        match self {
            Self::Unsent(Unsent::Absent(why)) => {
                json!({ "ok": false, "available": false, "error": why, "advice": ADVICE })
            }
            Self::Unsent(Unsent::Refused(why)) => {
                json!({ "ok": false, "applied": false, "refused": why, "gate": "subsystem", "advice": ADVICE })
            }
            Self::Failed(why) => json!({ "ok": false, "error": why }),
        }
    }
}

impl Door {
    /// Decides, waits for any hold, acts, and records the outcome. The stop skips all but the acting.
    pub(crate) fn call_device(&self, mut call: Call, mut trace: Trace, waiter: &Waiter) -> Value {
        if let Some(result) = self.meet_device_call(&mut call, &mut trace) {
            return result;
        }
        // The hardware may have taken seconds to connect.
        if waiter.has_left() {
            return Fault::Failed("the call was called off, and has not run".into()).result();
        }
        let admitted = self.guard.admit_and_wait(&mut call, &trace, waiter);
        self.conclude_device_call(call, trace, admitted)
    }

    /// Gives the result of a call that needs no decision: a stop, or one that could not run.
    pub(super) fn meet_device_call(&self, call: &mut Call, trace: &mut Trace) -> Option<Value> {
        self.stop_by_tool(call).or_else(|| {
            trace.takes_cuts = true;
            trace.call_id.get_or_insert_with(new_id);
            // A broken record refuses the call later.
            let _ = self.guard.rules();
            self.follow_devices();
            self.stop_by_tool(call).or_else(|| self.vet_device(call).err())
        })
    }

    pub(super) fn conclude_device_call(
        &self,
        call: Call,
        trace: Trace,
        admitted: Result<Permit, Refusal>,
    ) -> Value {
        let (permit, started) = match admitted {
            Ok(permit) => (permit, Instant::now()),
            Err(refusal) => return refusal.result(),
        };
        let (decision, result) = (permit.decision(), self.run_device(&call, permit));
        // It has acted, so its caller must learn that, whatever becomes of the record.
        let _ = self.guard.outcome(Outcome {
            tool: call.tool,
            session: call.session,
            call_id: trace.call_id,
            decision: Some(decision),
            success: result["ok"] == true,
            duration_ms: Some(started.elapsed().as_secs_f64() * 1000.0),
            error: result["error"].as_str().map(str::to_owned),
            ..Outcome::default()
        });
        result
    }

    /// Whether the call is well formed and its hardware is ready, so that nobody is asked in vain. The error is its result.
    pub(crate) fn vet_device(&self, call: &Call) -> Result<(), Value> {
        self.with_tool(call, |live, tool| {
            live.settle();
            tools::ensure_ready(self, live, tool, &call.params)
        })
    }

    /// Acts on the call as its permit has it, and records no outcome.
    pub(crate) fn run_device(&self, call: &Call, permit: Permit) -> Value {
        if let Some(stopped) = self.stop_by_tool(call) {
            return stopped;
        }
        let mut is_spent = false;
        let ran = self.with_tool(call, |live, tool| {
            if call.device.is_none() {
                return Err(Fault::Failed(
                    "the device came after this call's check, so no gate saw it; send it again".into(),
                ));
            }
            let ran = Use { door: self, live, tool, call, permit: &permit }.run();
            is_spent = !matches!(ran, Err(Fault::Unsent(_)));
            ran
        });
        match ran {
            Ok(mut result) => {
                result["ok"] = (result["ok"] != false).into();
                result
            }
            Err(result) => {
                if !is_spent {
                    self.guard.refund(
                        permit,
                        result["refused"].as_str().or(result["error"].as_str()).unwrap_or_default(),
                    );
                }
                result
            }
        }
    }

    fn with_tool<T>(
        &self,
        call: &Call,
        work: impl FnOnce(&Arc<Live>, &Tool) -> Result<T, Fault>,
    ) -> Result<T, Value> {
        let (name, live) = (&call.tool, self.devices.owner_of(&call.tool));
        let done = match live.as_ref().and_then(|live| Some((live, live.device.tool(name)?))) {
            Some((live, tool)) => {
                tool.vet(&call.params).map_err(Fault::Failed).and_then(|()| work(live, tool))
            }
            None if self.devices.all().is_empty() => Err(Fault::Failed(NO_DEVICES.into())),
            None => {
                let names: Vec<String> = self.device_tools().into_iter().map(|tool| tool.name).collect();
                Err(Fault::Failed(format!("there is no tool `{name}`; the tools are {}", names.join(", "))))
            }
        };
        done.map_err(|fault| {
            if let Fault::Unsent(Unsent::Refused(why)) = &fault {
                self.chronicle_call(episode::REFUSAL, call, why.clone());
            }
            fault.result()
        })
    }
}
