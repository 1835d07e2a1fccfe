//! The bodies that the guard writes. `docs/record.md` lists their fields, which are users' data.

use std::borrow::Cow;

use creel_effects::Question;
use creel_policy::{Call, Decision, Finding, Verdict};
use creel_record::{redact_json, redact_text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub mod kind {
    pub const DECISION: &str = "decision";
    pub const ANSWER: &str = "answer";
    pub const OUTCOME: &str = "outcome";
    pub const PROMPT: &str = "prompt";
    pub const REPLY: &str = "reply";
    pub const SPAWN: &str = "spawn";
    pub const ALARM: &str = "alarm";
    pub use creel_record::kind::{ERASURE, KEY, POLICY, RESTORE};

    pub const ALL: [&str; 11] =
        [DECISION, ANSWER, OUTCOME, PROMPT, REPLY, SPAWN, ALARM, POLICY, KEY, ERASURE, RESTORE];
}

/// A long script has thousands of effects. A replay finds them again from the call and the facts.
const MAX_EFFECTS: usize = 100;

/// The client's own names for a call and its turn.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trace {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
}

/// A prompt or a reply.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Said {
    pub text: String,
    pub session: Option<String>,
    pub agent: Option<String>,
    pub sender: Option<String>,
    pub channel: Option<String>,
    pub run_id: Option<String>,
    /// What started the turn, such as `user` or `cron`.
    pub trigger: Option<String>,
    /// Whether the client knows the sender as its owner.
    pub owner: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    pub tool: String,
    pub session: Option<String>,
    pub sender: Option<String>,
    pub call_id: Option<String>,
    /// The entry that permitted the call.
    pub decision: Option<u64>,
    pub success: bool,
    pub duration_ms: Option<f64>,
    pub exit_code: Option<i64>,
    pub error: Option<String>,
}

/// What became of a call.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Fate {
    Permitted,
    Held,
    Refused,
}

/// A decision with all that went into it.
pub(crate) struct Judged<'a> {
    pub(crate) call: &'a Call,
    pub(crate) trace: &'a Trace,
    pub(crate) decision: Decision,
    pub(crate) policy: &'a str,
    pub(crate) facts: Vec<(Question, String, String)>,
}

/// Written field by field, since it is on the path of every call.
#[derive(Serialize)]
struct DecisionBody<'a> {
    #[serde(flatten)]
    call: Call,
    #[serde(flatten)]
    trace: &'a Trace,
    verdict: Verdict,
    result: Fate,
    rule: &'a str,
    reason: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hold: Option<&'a str>,
    effects: Vec<EffectBody<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    more_effects: Option<usize>,
    policy: &'a str,
    facts: Vec<(Question, Cow<'a, str>, Cow<'a, str>)>,
}

#[derive(Serialize)]
struct EffectBody<'a> {
    kind: &'static str,
    object: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<&'a str>,
}

impl Judged<'_> {
    pub(crate) fn body(&self, result: Fate, hold: Option<&str>) -> String {
        let Decision { ruling, reason, findings } = &self.decision;
        let effects = self.decision.telling(MAX_EFFECTS).map(|Finding { effect, ruling }| EffectBody {
            kind: effect.action.kind(),
            object: redact_text(&effect.action.object()).into_owned(),
            rule: ruling.as_ref().map(|ruling| &*ruling.rule),
        });
        let body = DecisionBody {
            call: redacted(self.call),
            trace: self.trace,
            verdict: ruling.verdict,
            result,
            rule: &ruling.rule,
            reason: redact_text(reason),
            hold,
            effects: effects.collect(),
            more_effects: findings.len().checked_sub(MAX_EFFECTS).filter(|more| *more > 0),
            policy: self.policy,
            facts: self
                .facts
                .iter()
                .map(|(question, subject, answer)| (*question, redact_text(subject), redact_text(answer)))
                .collect(),
        };
        // It has no map with odd keys, so this cannot fail. An empty body would be refused.
        serde_json::to_string(&body).unwrap_or_default()
    }
}

/// Only the parameters and what was typed come from the agent. The rest are the client's names for things.
fn redacted(call: &Call) -> Call {
    let mut call = call.clone();
    redact_json(&mut call.params);
    if let Some(receiver) = &mut call.receiver {
        let mut value = json!(receiver);
        redact_json(&mut value);
        *receiver = serde_json::from_value(value).unwrap_or_default();
    }
    call
}

/// Every other body passes through here, so none is hashed with a secret in it.
pub(crate) fn body(mut entry: Value) -> String {
    if let Some(fields) = entry.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    redact_json(&mut entry);
    entry.to_string()
}

/// A call's parameters on one line: the one that matters, when it is the only one.
pub fn summary(params: &Value) -> String {
    let fields = params.as_object().into_iter().flatten();
    let mut telling = fields
        .filter(|(name, _)| !["timeout", "timeoutSeconds", "yieldMs", "title"].contains(&name.as_str()));
    match (telling.next(), telling.next()) {
        (Some((_, Value::String(text))), None) => text.clone(),
        (None, _) => String::new(),
        _ => params.to_string(),
    }
}
