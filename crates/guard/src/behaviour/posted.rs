//! What a client tells of a session in its own words. None of it is scored.

use creel_store::{Batch, Result};
use serde_json::{Value, json};

use crate::Guard;
use crate::entries::{body, kind};

/// Of a tool's name, an id, a role and the like.
const MAX_NAME_BYTES: usize = 256;

impl Guard {
    /// Gives the number of its entry.
    pub fn checkpoint(&self, session: &str, text: &str) -> Result<u64> {
        self.post(kind::CHECKPOINT, session, text)
    }

    /// Gives the number of its entry.
    pub fn agent_summary(&self, session: &str, text: &str) -> Result<u64> {
        self.post(kind::SUMMARY, session, text)
    }

    /// The session's work is done. The entry names nobody, so that no erasure can miss a name in it.
    pub fn end_summary(&self, session: &str) -> Result<()> {
        self.note(kind::END, Some(session), json!({}))
    }

    fn post(&self, kind: &str, session: &str, text: &str) -> Result<u64> {
        let mut entry = json!({ "session": session, "sender": self.sessions.sender(Some(session)) });
        if self.current_rules()?.policy.settings.record.conversations {
            self.put_text(&mut entry, text);
        }
        let mut batch = Batch::new();
        batch.entry(kind, Some(session), body(entry));
        Ok(self.recorder.commit(batch)?.first_seq())
    }

    /// Records each `{type, data}`, and gives the numbers of the first and the last entry, or zeros for none.
    /// Only known fields are kept, so that a tool's output cannot get in by another name.
    pub fn record_events(&self, session: &str, events: &[Value]) -> Result<(u64, u64)> {
        let Some(more) = (events.len() as u64).checked_sub(1) else { return Ok((0, 0)) };
        let (record, mut batch) = (self.current_rules()?.policy.settings.record, Batch::new());
        let known_sender = self.sessions.sender(Some(session));
        let text_of = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        for event in events {
            let data = &event["data"];
            let mut entry = json!({
                "session": session, "type": name(&event["type"]), "role": name(&data["role"]),
                "sender": name(&data["sender"]).or(known_sender.as_deref()),
                "tool": name(&data["tool"]), "call_id": name(&data["call_id"]),
                "is_error": data["is_error"].as_bool(), "duration_ms": data["durationMs"].as_f64(),
            });
            let told = match (event["type"].as_str(), data["role"].as_str()) {
                (Some("message"), Some("user" | "assistant")) => {
                    record.conversations.then_some(&data["text"])
                }
                (Some("tool_call"), _) => Some(&data["args"]),
                (Some("tool_result"), _)
                    if self.behaviour.awaited.is_withheld(session, data["audit_call_id"].as_str()) =>
                {
                    None
                }
                (Some("tool_result"), _) => {
                    let kept = [(record.output, "output"), (record.output || record.errors, "error")];
                    kept.into_iter()
                        .filter_map(|(is_kept, field)| data.get(field).filter(|_| is_kept))
                        .find(|told| !told.is_null())
                }
                _ => record.output.then_some(data),
            };
            if let Some(mut told) = told.filter(|told| !told.is_null()).cloned() {
                creel_record::redact_json(&mut told);
                self.put_text(&mut entry, &text_of(&told));
            }
            batch.entry(kind::EVENT, Some(session), body(entry));
        }
        let first = self.recorder.commit(batch)?.first_seq();
        Ok((first, first + more))
    }
}

fn name(value: &Value) -> Option<&str> {
    value.as_str().map(|name| &name[..name.floor_char_boundary(MAX_NAME_BYTES)])
}
