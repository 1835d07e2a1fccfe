//! The running commands that an agent can type into, and what each was given so far. A command that
//! is typed a piece at a time is judged as a whole.

use std::collections::VecDeque;

use creel_effects::Launch;
use creel_policy::{Call, Receiver, usual_tool_name};
use parking_lot::Mutex;
use serde_json::Value;

use super::tools::{Params, launches, typed_text};

/// More than run at once. The one that was used longest ago is forgotten.
const MAX_RECEIVERS: usize = 256;
/// Past this the earlier half of what was typed is forgotten, and with it the variables that it set.
const MAX_EARLIER_BYTES: usize = 32 << 10;

#[derive(Default)]
pub(crate) struct Receivers(Mutex<VecDeque<(String, Receiver)>>);

impl Receivers {
    /// An `exec` with these parameters went on running under this id.
    pub(crate) fn started(&self, id: &str, params: &Value) {
        if let Some(launch) =
            launches(Params(params)).pop().filter(|launch| launch.command.len() <= MAX_EARLIER_BYTES)
        {
            self.keep(format!("process {id}"), Receiver { launch, earlier: String::new() });
        }
    }

    /// Who gets what the call types, if it types anything.
    pub(crate) fn of(&self, call: &Call) -> Option<Receiver> {
        let key = key(call)?;
        let known =
            self.0.lock().iter().find(|(known, _)| *known == key).map(|(_, receiver)| receiver.clone());
        Some(known.unwrap_or_else(|| assumed(&call.tool)))
    }

    /// The call was permitted.
    pub(crate) fn typed(&self, call: &Call) {
        let (Some(key), Some(mut receiver)) = (key(call), self.of(call)) else { return };
        let earlier = &mut receiver.earlier;
        earlier.push_str(&typed_text(Params(&call.params)).unwrap_or_default());
        if earlier.len() > MAX_EARLIER_BYTES {
            let middle = earlier.ceil_char_boundary(earlier.len() - MAX_EARLIER_BYTES / 2);
            earlier.drain(..earlier[middle..].find('\n').map_or(middle, |end| middle + end + 1));
        }
        self.keep(key, receiver);
    }

    fn keep(&self, key: String, receiver: Receiver) {
        let mut receivers = self.0.lock();
        receivers.retain(|(known, _)| *known != key);
        receivers.truncate(MAX_RECEIVERS - 1);
        receivers.push_front((key, receiver));
    }
}

/// With no word of who listens, a terminal has a shell, and a process may have one.
pub(super) fn assumed(tool: &str) -> Receiver {
    Receiver {
        launch: Launch::new(if tool == "terminal" { "sh" } else { "a-running-command" }),
        earlier: String::new(),
    }
}

fn key(call: &Call) -> Option<String> {
    let (params, tool) = (Params(&call.params), usual_tool_name(&call.tool));
    let types = matches!(tool.as_str(), "process" | "terminal") && typed_text(params).is_some();
    let id = params
        .values(&["sessionId"])
        .next()
        .map(|id| id.as_str().map_or_else(|| id.to_string(), |id| id.trim().into()));
    types.then(|| format!("{tool} {}", call.qualified(&id.unwrap_or_default())))
}
