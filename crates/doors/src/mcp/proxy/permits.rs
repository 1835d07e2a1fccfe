//! The permits that a client's hook has got for calls that are still on their way to the proxy. MCP tells of no
//! session, so the hook's judgement is the better one, and the proxy makes no second.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use creel_guard::Permit;
use creel_policy::Call;
use creel_policy::mcp::behind_proxy;
use parking_lot::Mutex;
use serde_json::Value;

/// More than are on their way at once.
const MAX_PERMITS: usize = 64;
/// The client may ask a person too, before it sends the call.
const LIFE: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(crate) struct Permits(Mutex<VecDeque<(Permit, Call, Instant)>>);

impl Permits {
    /// Drops the permit of a call that is neither for the proxy nor for a device.
    pub(crate) fn keep(&self, permit: Permit, call: Call) {
        if served(&call).is_some() {
            let mut kept = self.0.lock();
            kept.push_back((permit, call, Instant::now()));
            if kept.len() > MAX_PERMITS {
                kept.pop_front();
            }
        }
    }

    /// The oldest for exactly this call, with the call as the hook gave it.
    pub(crate) fn take(&self, tool: &str, params: &Value) -> Option<(Permit, Call)> {
        let mut kept = self.0.lock();
        kept.retain(|(.., since)| since.elapsed() < LIFE);
        let index =
            kept.iter().position(|(_, call, _)| served(call) == Some(tool) && call.params == *params)?;
        kept.remove(index).map(|(permit, call, _)| (permit, call))
    }

    /// The call has ended. It is not refunded, since another provider of a tool of that name may have run it.
    pub(crate) fn discard(&self, decision: u64) {
        self.0.lock().retain(|(permit, ..)| permit.decision() != decision);
    }
}

fn served(call: &Call) -> Option<&str> {
    call.device.map(|_| call.tool.as_str()).or_else(|| behind_proxy(&call.tool))
}
