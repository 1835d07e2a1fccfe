//! The device tools, as they are lent to other agents: over MCP, and in an exported plugin. A client's hook may have
//! checked a call on its way here, and then that permit is used, so that no call is charged twice.

mod export;
mod mcp;

use std::sync::Arc;

use creel_guard::{Trace, Waiter};
use creel_policy::Call;
use creel_policy::gates::Reach;
use serde_json::{Value, json};

pub use self::export::{PLUGIN_ID, export_devices};
pub(crate) use self::mcp::{PATH, SERVER, SESSION_PREFIX, route};
use crate::socket::{Door, Next, Response};

/// What a hook says of a call that is not to be admitted.
pub(crate) enum Settled {
    Passed,
    Refused(String),
}

impl Door {
    /// Gives a device's tool its own name. The emergency stop acts here already, since a later hook could veto it.
    pub(crate) fn settle_device_call(&self, call: &mut Call) -> Option<Settled> {
        let served = call.tool.strip_prefix("mcp__").unwrap_or(&call.tool).strip_prefix(SERVER);
        let own = served.and_then(|rest| rest.strip_prefix("__")).unwrap_or(&call.tool);
        self.guard.reach_of(own)?;
        call.tool = own.into();
        // The Gateway only hands such a call back to the brain, which then makes it.
        if self.is_own_turn(call.agent.as_deref(), call.session.as_deref())
            || self.stop_by_tool(call).is_some()
        {
            return Some(Settled::Passed);
        }
        self.vet_device(call).err().map(|result| Settled::Refused(result.to_string()))
    }

    /// For an exported plugin. The stop waits for no thread.
    pub(crate) fn take_device_call(&self, call: Call, trace: Trace) -> Next {
        match self.stop_by_tool(&call) {
            Some(result) => Next::Done(Response::Ok(result)),
            None => Next::Work(Box::new(move |door, waiter, _| Ok(door.use_device(call, trace, waiter)))),
        }
    }

    fn use_device(self: &Arc<Self>, call: Call, trace: Trace, waiter: &Waiter) -> Value {
        if self.guard.reach_of(&call.tool).is_none() {
            let error =
                "Creel has no such device tool now; the owner can see its devices with `creel device`";
            return json!({ "ok": false, "error": error });
        }
        match self.proxy.permits.take(&call.tool, &call.params) {
            Some((permit, checked)) if self.guard.is_current(&permit, &checked) => {
                self.run_device(&checked, permit)
            }
            Some((permit, checked)) => {
                self.guard.refund(permit, "its call came late, and was checked again");
                self.call_device(checked, trace, waiter)
            }
            None => self.call_device(call, trace, waiter),
        }
    }

    /// Whether a device's tool is one that an observer gets.
    pub(crate) fn only_reads(&self, tool: &str) -> bool {
        self.guard.reach_of(tool) == Some(Reach::Reading)
    }
}

impl From<Settled> for Next {
    fn from(settled: Settled) -> Self {
        Self::Done(match settled {
            Settled::Passed => Response::Permit(None),
            Settled::Refused(why) => Response::Refusal(why),
        })
    }
}
