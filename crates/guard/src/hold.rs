//! An `ask` that awaits its answer.

use std::time::Duration;

use creel_policy::confine::Denial;
use creel_policy::{Finding, Verdict};
use creel_record::redact_text;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::entries::{Judged, redacted, summary};

/// Larger parameters are only in the record, where `creel log --hold` finds them.
const MAX_SHOWN_BYTES: usize = 16 << 10;
const MAX_STOPS: usize = 20;

/// All of it is redacted. It is stored, so fields may be added but not changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hold {
    pub id: String,
    pub created: Timestamp,
    /// When it is denied for want of an answer; once answered, when the answer lapses.
    pub expires: Timestamp,
    pub tool: String,
    pub summary: String,
    /// `None` when they are too large to show.
    pub params: Option<Value>,
    pub rule: String,
    pub reason: String,
    pub stops: Vec<Stop>,
    pub session: Option<String>,
    pub agent: Option<String>,
    pub sender: Option<String>,
    pub channel: Option<String>,
    pub folder: String,
    /// What its sandbox refused, with the workspace in which the answer is remembered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opens: Option<(Denial, String)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<Answer>,
}

/// An effect that a rule asks about.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stop {
    pub effect: String,
    pub rule: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    pub approved: bool,
    pub by: String,
    /// The way that it came, such as `cli`.
    pub via: String,
    /// Passed on to the model with a denial.
    pub note: Option<String>,
}

impl Hold {
    pub(crate) fn new(id: String, judged: &Judged<'_>, lifetime: Duration) -> Self {
        let (call, decision) = (judged.call, &judged.decision);
        let params = redacted(call, decision).params;
        let mut summary = summary(&params);
        let is_whole = summary.len() <= MAX_SHOWN_BYTES;
        summary.truncate(summary.floor_char_boundary(MAX_SHOWN_BYTES));
        let stop = |Finding { effect, ruling }: &Finding| Stop {
            effect: redact_text(&effect.action.to_string()).into_owned(),
            rule: ruling.as_ref().map(|ruling| ruling.rule.to_string()).unwrap_or_default(),
        };
        Self {
            id,
            created: Timestamp::now(),
            expires: from_now(lifetime),
            tool: call.tool.clone(),
            summary,
            params: is_whole.then_some(params),
            rule: decision.ruling.rule.to_string(),
            reason: redact_text(&decision.reason).into_owned(),
            stops: decision.stops().take(MAX_STOPS).map(stop).collect(),
            session: call.session.clone(),
            agent: call.agent.clone(),
            sender: call.sender.clone(),
            channel: call.channel.clone(),
            folder: call.folder.clone().unwrap_or_else(|| call.workspace.clone()),
            opens: judged.opens(),
            answer: None,
        }
    }
}

impl Judged<'_> {
    fn opens(&self) -> Option<(Denial, String)> {
        Some((self.call.wants.clone().filter(Denial::can_be_opened)?, self.call.workspace.clone()))
    }

    /// What an approval is for: the unredacted call, and what it was found to do. If a link or a
    /// script changes while the hold waits, the approval no longer fits.
    pub(crate) fn identity(&self) -> String {
        debug_assert_eq!(self.decision.ruling.verdict, Verdict::Ask);
        if let Some(opens) = self.opens() {
            return json!(opens).to_string();
        }
        let stops: Vec<String> =
            self.decision.stops().map(|finding| finding.effect.action.to_string()).collect();
        let scripts: Vec<_> =
            self.facts.iter().filter(|(question, ..)| *question == creel_effects::Question::Script).collect();
        let mut identity = json!([self.call, stops, scripts]);
        identity.sort_all_objects();
        identity.to_string()
    }
}

pub(crate) fn from_now(period: Duration) -> Timestamp {
    Timestamp::now().checked_add(period).unwrap_or(Timestamp::MAX)
}
