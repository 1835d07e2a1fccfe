//! What a client writes to its hook, and what it reads back.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

/// An event on its way from `creel hook` to the daemon.
#[derive(Serialize, Deserialize)]
pub struct Fired {
    pub client: String,
    /// The hook's variables, as `NAME=value`.
    pub environment: Vec<String>,
    /// JSON text.
    pub event: String,
}

#[derive(Deserialize)]
pub(super) struct Event {
    pub(super) hook_event_name: String,
    pub(super) session_id: String,
    pub(super) cwd: String,
    pub(super) prompt_id: Option<String>,
    /// Only inside a subagent.
    pub(super) agent_id: Option<String>,
    pub(super) tool_name: Option<String>,
    pub(super) tool_input: Option<Map<String, Value>>,
    pub(super) tool_use_id: Option<String>,
    pub(super) tool_response: Option<Box<RawValue>>,
    pub(super) error: Option<String>,
    pub(super) duration_ms: Option<f64>,
    pub(super) prompt: Option<String>,
    /// Who wrote the prompt.
    pub(super) source: Option<String>,
    pub(super) last_assistant_message: Option<String>,
}

impl Fired {
    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        self.environment.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
    }
}

impl Event {
    pub(super) fn parse(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(&well_formed(json))
    }

    /// Text for the model, beside the prompt or the result.
    pub(super) fn with_context(&self, lines: &[String]) -> Value {
        if lines.is_empty() {
            return Value::Null;
        }
        let context = lines.join("\n");
        json!({ "hookSpecificOutput": { "hookEventName": self.hook_event_name, "additionalContext": context } })
    }
}

/// JavaScript cuts long output anywhere, and writes half of an emoji as an escape that no Rust string can hold.
fn well_formed(json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut whole, mut rest) = (String::with_capacity(json.len()), json);
    while let Some((before, escape)) = rest.find('\\').map(|at| rest.split_at(at)) {
        let (length, is_half) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (12, false),
            (Some(0xd800..0xe000), _) => (6, true),
            _ => (if escape.starts_with("\\\\") { 2 } else { 1 }, false),
        };
        whole.extend([before, if is_half { "\u{fffd}" } else { &escape[..length] }]);
        rest = &escape[length..];
    }
    whole + rest
}

/// There is no counterpart: `allow` would skip the client's own question, so a permit is silence.
pub(super) fn denial(reason: &str) -> Value {
    json!({
        "hookSpecificOutput": {
            "hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason,
        },
    })
}

/// Whether the event must not go ahead unseen. One that cannot be read may be a call.
pub fn blocks_on_failure(event: &str) -> bool {
    #[derive(Deserialize)]
    struct Named {
        hook_event_name: String,
    }
    let named = serde_json::from_str::<Named>(event);
    named.map_or(true, |named| ["PreToolUse", "UserPromptSubmit"].contains(&&*named.hook_event_name))
}

/// `safely` or `creel`, and what follows it.
pub(super) fn command_in(prompt: &str) -> Option<(&str, &str)> {
    let line = prompt.trim().strip_prefix('/')?;
    Some(line.split_once(char::is_whitespace).unwrap_or((line, "")))
        .filter(|(word, _)| ["safely", "creel"].contains(word))
}
