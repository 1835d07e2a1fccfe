//! The bodies that the guard writes. `docs/record.md` lists their fields, which are users' data.

use std::borrow::Cow;

use creel_effects::{Access, Action, Question};
use creel_policy::{Call, Decision, Finding, Verdict};
use creel_record::{redact_json, redact_settings, redact_text};
use creel_store::Batch;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::gates::Gated;

pub mod kind {
    pub const DECISION: &str = "decision";
    pub const ANSWER: &str = "answer";
    pub const REVIEW: &str = "review";
    pub const OUTCOME: &str = "outcome";
    pub const PROMPT: &str = "prompt";
    pub const REPLY: &str = "reply";
    pub const SPAWN: &str = "spawn";
    pub const OUTPUT: &str = "output";
    pub const CHECKPOINT: &str = "checkpoint";
    pub const SUMMARY: &str = "summary";
    pub const NARRATIVE: &str = "narrative";
    pub const EVENT: &str = "event";
    pub const END: &str = "end";
    pub const SCRIPT: &str = "script";
    pub const ALARM: &str = "alarm";
    pub const SANDBOX: &str = "sandbox";
    pub const DEVICE: &str = "device";
    pub const MARK: &str = "mark";
    pub const DENIAL: &str = "denial";
    pub const CONTAINMENT: &str = "containment";
    pub const MESSAGE: &str = "message";
    pub const TASK: &str = "task";
    pub const TOKEN: &str = "token";
    pub const GATE: &str = "gate";
    pub const UNDO: &str = "undo";
    pub const HUB: &str = creel_store::team::ACT;
    pub use creel_record::kind::{ERASURE, KEY, POLICY, RESTORE};

    pub const ALL: [&str; 30] = [
        DECISION,
        MARK,
        ANSWER,
        REVIEW,
        SANDBOX,
        DENIAL,
        DEVICE,
        OUTCOME,
        PROMPT,
        REPLY,
        SPAWN,
        OUTPUT,
        CHECKPOINT,
        SUMMARY,
        NARRATIVE,
        EVENT,
        END,
        SCRIPT,
        ALARM,
        CONTAINMENT,
        GATE,
        MESSAGE,
        TASK,
        TOKEN,
        UNDO,
        HUB,
        POLICY,
        KEY,
        ERASURE,
        RESTORE,
    ];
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
    /// Tells apart the conversations that one session key has had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    /// The scheduled job that runs it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// The task for a helper that it proposes or starts. The record has its id.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none", serialize_with = "task_id")]
    pub task: Option<crate::Draft>,
    /// The owner has agreed to the command's own text, as to a job's when it was made. A script may have changed since.
    #[serde(skip)]
    pub is_agreed: bool,
    /// Rules that hold for this call besides the owner's. The record has them with the policy.
    #[serde(skip)]
    pub overlay: String,
    /// The door hands the tool the call as the gates have cut it. Otherwise too much is refused.
    #[serde(skip)]
    pub takes_cuts: bool,
    /// A person is to be asked before a device acts.
    #[serde(skip)]
    pub confirms: bool,
    /// How much of the wait for a hold its client has no patience for.
    #[serde(skip)]
    pub skipped_wait: std::time::Duration,
    /// Its client has only a token, and may not tell the owner from a guest.
    #[serde(skip)]
    pub is_by_token: bool,
    /// Creel's own tool will know who calls it.
    #[serde(skip)]
    pub is_vouched: bool,
}

fn task_id<S: serde::Serializer>(task: &Option<crate::Draft>, serializer: S) -> Result<S::Ok, S::Error> {
    task.as_ref().map(|task| &task.id).serialize(serializer)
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
    /// A client with only a token says that the owner spoke. That counts for this session's marks alone.
    #[serde(skip)]
    pub claims_owner: bool,
    /// For a subagent.
    #[serde(skip_serializing)]
    pub parent: Option<String>,
    /// The session that sent it, if an agent did.
    pub from: Option<String>,
    /// The client itself wrote it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_internal: bool,
    /// Others read along in its chat.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_group: bool,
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
    /// Its command goes on in the background.
    #[serde(skip)]
    pub is_still_running: bool,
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
    /// Known secrets as the call spells them, which no pattern would find.
    pub(crate) secrets: Vec<String>,
    pub(crate) gated: Option<Gated>,
    pub(crate) undo: Option<crate::Outlook>,
}

/// Written field by field, since it is on the path of every call.
#[derive(Serialize)]
struct DecisionBody<'a> {
    #[serde(flatten)]
    call: Call,
    #[serde(flatten)]
    trace: &'a Trace,
    /// A replay of such a call may decide otherwise.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    redacted: bool,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    gates: Option<&'a Gated>,
}

#[derive(Serialize)]
struct EffectBody<'a> {
    kind: &'static str,
    object: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<&'a str>,
}

impl Judged<'_> {
    /// A batch that starts with this decision's entry. For a permit it also charges the gates.
    pub(crate) fn batch(&self, result: Fate, hold: Option<&str>) -> Batch {
        let gated = self.gated.as_ref().filter(|_| result == Fate::Permitted);
        let mut batch = gated.map_or_else(Batch::new, |gated| gated.changes.clone());
        batch.entry(kind::DECISION, self.call.session.as_deref(), self.body(result, hold));
        batch
    }

    /// The gates that want a person. Only an answer to this very call will do for them.
    pub(crate) fn asking_gates(&self) -> &[String] {
        self.gated.as_ref().map_or(&[], |gated| &gated.passage.asks)
    }

    fn body(&self, result: Fate, hold: Option<&str>) -> String {
        let Decision { ruling, reason, findings, .. } = &self.decision;
        let effects = self.decision.telling(MAX_EFFECTS).map(|Finding { effect, ruling }| EffectBody {
            kind: effect.action.kind(),
            object: redact_text(&effect.action.object()).into_owned(),
            rule: ruling.as_ref().map(|ruling| &*ruling.rule),
        });
        let call = redacted(self.call, &self.decision);
        let body = DecisionBody {
            redacted: call.params != self.call.params || !self.secrets.is_empty(),
            call,
            trace: self.trace,
            verdict: ruling.verdict,
            result,
            rule: &ruling.rule,
            reason: redact_text(reason),
            hold,
            effects: effects.collect(),
            more_effects: findings.len().checked_sub(MAX_EFFECTS).filter(|more| *more > 0),
            policy: self.policy,
            gates: self.gated.as_ref(),
            facts: self
                .facts
                .iter()
                .map(|(question, subject, answer)| (*question, redact_text(subject), redact_text(answer)))
                .collect(),
        };
        // It has no map with odd keys, so this cannot fail. An empty body would be refused.
        self.without_secrets(serde_json::to_string(&body).unwrap_or_default())
    }

    pub(crate) fn without_secrets(&self, json: String) -> String {
        let escaped = self.secrets.iter().map(|secret| json!(secret).to_string());
        escaped.fold(json, |json, secret| json.replace(&secret[1..secret.len() - 1], "[redacted:known]"))
    }
}

/// Only the parameters and the receiver come from the agent. The rest are the client's names for things.
pub(crate) fn redacted(call: &Call, decision: &Decision) -> Call {
    let mut call = call.clone();
    redact_json(&mut call.params);
    let writes_secrets = |finding: &Finding| matches!(&finding.effect.action, Action::File(Access::Write, target) if target.holds_secrets());
    if decision.findings.iter().any(writes_secrets) {
        mask_settings(&mut call.params);
    }
    if let Some(wants) = &mut call.wants {
        wants.object = redact_text(&wants.object).into_owned();
    }
    call.receiver = call.receiver.and_then(|receiver| {
        let mut value = json!({ "launch": receiver.launch });
        redact_json(&mut value);
        serde_json::from_value(value).ok()
    });
    call
}

fn mask_settings(value: &mut Value) {
    match value {
        Value::String(text) => *text = redact_settings(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(mask_settings),
        Value::Object(fields) => fields.values_mut().for_each(mask_settings),
        _ => {}
    }
}

/// Every other body passes through here, so none is hashed with a secret in it.
pub(crate) fn body(mut entry: Value) -> String {
    if let Some(fields) = entry.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    redact_json(&mut entry);
    entry.to_string()
}

/// A call's parameters for a person: a lone one bare, and several by name, the shortest first.
pub fn summary(params: &Value) -> String {
    let is_telling = |(name, _): &(&String, &Value)| {
        !["timeout", "timeoutSeconds", "yieldMs", "title"].contains(&name.as_str())
    };
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let mut fields: Vec<_> = params
        .as_object()
        .into_iter()
        .flatten()
        .filter(is_telling)
        .map(|(name, value)| (name, text(value)))
        .collect();
    fields.sort_by_key(|(_, text)| text.len());
    match fields.as_mut_slice() {
        [(_, only)] => std::mem::take(only),
        several => {
            several.iter().map(|(name, text)| format!("{name}: {text}")).collect::<Vec<_>>().join("\n")
        }
    }
}
