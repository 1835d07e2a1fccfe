//! An entry of the record, in words.

use creel_guard::{kind, summary};
use creel_policy::confine::Denial;
use creel_policy::gates::Passage;
use creel_store::Entry;
use serde::Deserialize;
use serde_json::Value;

use crate::words::shortened;

/// The entry's own page has the rest.
const MAX_SHOWN_CHARS: usize = 1200;

#[derive(Default)]
pub(super) struct Moment {
    pub(super) seq: u64,
    pub(super) time_ms: i64,
    /// The session's id, or nothing.
    pub(super) session: String,
    pub(super) title: String,
    pub(super) tone: &'static str,
    pub(super) badge: String,
    /// What someone said.
    pub(super) speech: String,
    pub(super) code: String,
    pub(super) detail: String,
    pub(super) hold: Option<String>,
    pub(super) is_cut: bool,
    /// Its code is what a tool gave back.
    pub(super) is_output: bool,
    /// It only follows up on a call.
    pub(super) is_minor: bool,
    /// At a hub, the log that it is in.
    log: Option<i32>,
}

#[derive(Clone, Copy)]
struct Body<'a>(&'a Value);

impl Moment {
    pub(super) fn of(entry: &Entry) -> Self {
        Self::within(entry, MAX_SHOWN_CHARS)
    }

    pub(super) fn at_hub(entry: &Entry, log: i32) -> Self {
        let mut moment = Self { log: Some(log), ..Self::of(entry) };
        if entry.content.is_none() {
            moment.title = format!("{}: not shared, or erased", entry.kind);
        }
        moment
    }

    pub(super) fn link(&self) -> String {
        format!("/record/{}{}", self.seq, self.log.map(|log| format!("?log={log}")).unwrap_or_default())
    }

    pub(super) fn within(entry: &Entry, max_chars: usize) -> Self {
        let parsed: Value = entry.body().and_then(|body| serde_json::from_str(body).ok()).unwrap_or_default();
        let body = Body(&parsed);
        let mut moment = match &*entry.kind {
            other if parsed.is_null() => Self::minor("plain", format!("An erased {other}")),
            kind::PROMPT => {
                let from = body.with(" from ", "sender") + &body.with(" on ", "channel");
                Self { speech: body.text("text"), ..Self::new("said", format!("Prompt{from}")) }
            }
            kind::REPLY => Self { speech: body.text("text"), ..Self::new("plain", "Reply") },
            kind::DECISION => body.decision(),
            kind::ANSWER => body.answer(),
            kind::OUTCOME => body.outcome(),
            kind::SANDBOX if parsed["confined"] == true => Self::minor("plain", "Confined in a sandbox"),
            kind::SANDBOX => Self { detail: body.text("why"), ..Self::new("ask", "Ran with no sandbox") },
            kind::DENIAL => {
                let wanted = denial(&parsed).unwrap_or_default();
                Self { detail: format!("It was not let {wanted}."), ..Self::new("deny", "Sandbox denial") }
            }
            kind::SPAWN => {
                Self::minor("plain", format!("Started as a subagent{}", body.with(" of ", "parent")))
            }
            kind::SCRIPT => Self { code: body.text("text"), ..Self::new("plain", "A script that it runs") },
            kind::MARK => body.mark(),
            kind::REVIEW => body.review(),
            kind::OUTPUT => body.output(),
            kind::EVENT => body.event(),
            kind::CHECKPOINT => body.speech("Checkpoint from the client"),
            kind::SUMMARY => body.speech("Summary from the client"),
            kind::NARRATIVE => body.speech("The reviewer's narrative"),
            kind::MESSAGE => {
                let title = format!(
                    "A message{}{} is {}",
                    body.with(" from ", "from"),
                    body.with(" to ", "to"),
                    body.text("state")
                );
                Self {
                    detail: format!("Its text is in entry {}.", body.text("decision")),
                    ..Self::new("plain", title)
                }
            }
            kind::DEVICE if parsed["action"] == "stop" => {
                Self { detail: body.text("reason"), ..Self::new("deny", "Emergency stop") }
            }
            kind::DEVICE if parsed["error"].is_null() => Self::minor("plain", "Sent to the device"),
            kind::DEVICE => Self { detail: body.text("error"), ..Self::new("ask", "Sent to the device") },
            kind::TASK => {
                let helper = creel_policy::helper::name_of(&body.text("host"), &body.text("role"));
                let state: creel_guard::TaskState =
                    serde_json::from_value(parsed["state"].clone()).unwrap_or_default();
                let title = format!("Task {} for {helper} {}", body.text("task"), state.told());
                let tone = if parsed["error"].is_null() { "plain" } else { "ask" };
                Self { speech: body.text("text"), detail: body.text("error"), ..Self::new(tone, title) }
            }
            kind::UNDO => {
                let title =
                    format!("Undone{}: {} paths were put back", body.with(" by ", "by"), body.text("paths"));
                Self::new("allow", title)
            }
            kind::HUB => {
                let tone = if parsed["action"] == "alarm" { "deny" } else { "plain" };
                let title = format!("{} {}", body.text("by"), body.text("text").replace('`', ""));
                Self { speech: body.text("reason") + &body.text("note"), ..Self::new(tone, title) }
            }
            kind::END => Self::new("plain", "The conversation ended"),
            kind::CONTAINMENT => body.containment(),
            kind::ALARM if parsed["dismissed_by"].is_null() => {
                let title = format!("Alarm: a call {}", body.text("cause"));
                Self { code: summary(&parsed["params"]), ..Self::new("deny", title) }
            }
            other => Self {
                code: format!("{parsed:#}"),
                ..Self::new("plain", format!("An entry of the kind {other}"))
            },
        };
        for text in [&mut moment.title, &mut moment.speech, &mut moment.code, &mut moment.detail] {
            if let std::borrow::Cow::Owned(start) = shortened(text, max_chars) {
                (*text, moment.is_cut) = (start, true);
            }
        }
        Self { seq: entry.seq, time_ms: entry.time_ms, session: entry.session.to_string(), ..moment }
    }

    fn new(tone: &'static str, title: impl Into<String>) -> Self {
        Self { tone, title: title.into(), ..Self::default() }
    }

    fn minor(tone: &'static str, title: impl Into<String>) -> Self {
        Self { is_minor: true, ..Self::new(tone, title) }
    }
}

impl Body<'_> {
    fn text(self, name: &str) -> String {
        match &self.0[name] {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        }
    }

    /// Nothing, if the field has no value.
    fn with(self, label: &str, name: &str) -> String {
        if self.0[name].is_null() { String::new() } else { label.to_owned() + &self.text(name) }
    }

    fn decision(self) -> Moment {
        let hold = self.0["hold"].as_str().map(str::to_owned);
        let (tone, badge) = match (&*self.text("result"), &*self.text("verdict"), &hold) {
            ("held", ..) => ("ask", "Held"),
            ("refused", ..) => ("deny", "Refused"),
            (_, "allow", _) => ("allow", "Allowed"),
            (.., Some(_)) => ("allow", "Allowed by an answer"),
            _ => ("ask", "Ran without asking"),
        };
        let title = denial(&self.0["wants"]).map_or(self.text("tool"), |wanted| format!("Wants to {wanted}"));
        let is_explained = self.0["rule"] != "ordinary" && (hold.is_none() || self.0["result"] == "held");
        Moment {
            badge: badge.into(),
            code: summary(&self.0["params"]),
            detail: if is_explained {
                format!("{} Rule `{}`.", self.text("reason"), self.text("rule"))
            } else {
                Passage::deserialize(&self.0["gates"])
                    .ok()
                    .and_then(|passage| passage.adjusted())
                    .unwrap_or_default()
            },
            hold: hold.filter(|_| self.0["result"] == "held"),
            ..Moment::new(tone, title)
        }
    }

    fn answer(self) -> Moment {
        let (tone, what) = match (&*self.text("answer"), &*self.text("scope")) {
            ("approved", "session") => ("allow", "Approved for the session"),
            ("approved", "always") => ("allow", "Approved from now on"),
            ("approved", _) => ("allow", "Approved"),
            ("denied", _) => ("deny", "Denied"),
            ("expired", _) => ("deny", "Expired unanswered"),
            ("lapsed", _) => ("plain", "The answer lapsed unused"),
            ("forgotten", _) => ("plain", "The answer was taken back"),
            _ => ("plain", "Withdrawn"),
        };
        let call = format!("`{}`, held by `{}`.", self.text("tool"), self.text("rule"));
        Moment {
            speech: self.text("note"),
            detail: if self.0["rule"].is_null() { String::new() } else { call },
            ..Moment::new(tone, format!("{what}{}{}", self.with(" by ", "by"), self.with(", via ", "via")))
        }
    }

    fn outcome(self) -> Moment {
        let (tone, ended) =
            if self.0["success"] == true { ("plain", "succeeded") } else { ("deny", "failed") };
        let took = match self.0["duration_ms"].as_f64() {
            Some(ms) if ms >= 1000.0 => format!(" in {:.1} s", ms / 1000.0),
            Some(ms) => format!(" in {ms:.0} ms"),
            None => String::new(),
        };
        let code =
            if self.0["exit_code"] == 0 { String::new() } else { self.with(", exit code ", "exit_code") };
        Moment {
            code: self.text("error"),
            ..Moment::minor(tone, format!("{} {ended}{took}{code}", self.text("tool")))
        }
    }

    fn speech(self, title: &str) -> Moment {
        Moment { speech: self.text("text"), ..Moment::new("plain", title) }
    }

    fn mark(self) -> Moment {
        let (from, mark) = (self.with(" from ", "from"), self.text("mark"));
        match &*mark {
            "untrusted" => Moment::new("ask", format!("Took in untrusted content{from}")),
            "injected" => Moment {
                detail: format!("The result {}.", self.text("finding")),
                ..Moment::new("deny", format!("Possible injected instructions{from}"))
            },
            "another-route" => Moment {
                detail: format!(
                    "By `{}`. The session's risk is now {}.",
                    self.text("from"),
                    self.text("risk")
                ),
                ..Moment::new("deny", "Went after a refused thing by another route")
            },
            "cleared" => Moment::new(
                "allow",
                format!("Marks cleared{}{}", self.with(" by ", "by"), self.with(", via ", "via")),
            ),
            _ => Moment::new("ask", format!("Marked as {mark}{from}")),
        }
    }

    fn review(self) -> Moment {
        let (review, tool) = (Body(&self.0["review"]), self.with(" of ", "tool"));
        let (tone, badge) = match &*review.text("decision") {
            "approve" => ("allow", "Approve"),
            "deny" => ("deny", "Deny"),
            "escalate" => ("ask", "Ask a person"),
            _ => {
                return Moment {
                    detail: self.text("problem"),
                    ..Moment::new("ask", format!("No review{tool}"))
                };
            }
        };
        let fit = if review.0["aligned"] == true { "It serves" } else { "It does not serve" };
        let what = if self.0["purpose"] == "advise" { "Advisory review" } else { "Review" };
        Moment {
            badge: badge.into(),
            speech: review.text("reasoning"),
            detail: format!("{fit} the intention, at {} risk.", review.text("risk")),
            ..Moment::new(tone, format!("{what}{tool}"))
        }
    }

    fn output(self) -> Moment {
        let detail = match (&self.0["withheld"], self.0["cut"].as_u64()) {
            (Value::Bool(true), _) => "It was not recorded, since the call was let show a credential.".into(),
            (_, Some(bytes)) => format!("{bytes} bytes from its middle were not recorded."),
            _ => String::new(),
        };
        let title = format!("Output{}", self.with(" of ", "tool"));
        Moment { code: self.text("text"), detail, is_output: true, ..Moment::minor("plain", title) }
    }

    fn event(self) -> Moment {
        let (tool, text) = (self.with(" of ", "tool"), self.text("text"));
        match &*self.text("type") {
            "message" => self.speech(&format!("Reported message{}", self.with(" from the ", "role"))),
            "tool_call" => Moment { code: text, ..Moment::minor("plain", format!("Reported call{tool}")) },
            "tool_result" if self.0["is_error"] == true => {
                Moment { title: format!("Reported failure{tool}"), tone: "deny", ..self.output() }
            }
            "tool_result" => Moment { title: format!("Reported result{tool}"), ..self.output() },
            _ => Moment { title: format!("Reported event{}", self.with(": ", "type")), ..self.output() },
        }
    }

    fn containment(self) -> Moment {
        let (tone, what) = if self.0["action"] == "set" { ("deny", "Now") } else { ("allow", "No longer") };
        let title = format!("{what} {}{}", self.text("restraint"), self.with(", by ", "by"));
        Moment { speech: self.text("reason"), ..Moment::new(tone, title) }
    }
}

/// Words that follow "to".
fn denial(value: &Value) -> Option<String> {
    Denial::deserialize(value).ok().map(|denial| denial.to_string())
}
