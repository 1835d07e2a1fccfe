//! What a client is told of a call. The latest are remembered, for `/audit` and for the events that name them.

use std::collections::VecDeque;
use std::sync::Arc;

use creel_guard::{Admission, Refusal, Review, ReviewRisk};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::client::kept;

/// The record has the rest.
const MAX_REMEMBERED: usize = 1024;
const MAX_REASONING_CHARS: usize = 4000;

#[derive(Default)]
pub(super) struct Verdicts(Mutex<VecDeque<Arc<Verdict>>>);

/// It is redacted. An escalation's is stored, so fields may be added but not changed.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Verdict {
    pub(super) call_id: String,
    /// The session's key.
    pub(super) session: String,
    pub(super) tool: String,
    pub(super) time: Timestamp,
    pub(super) decision: Decision,
    pub(super) reasoning: String,
    pub(super) risk: ReviewRisk,
    pub(super) path: Way,
    /// The entry that permitted the call.
    pub(super) permit: Option<u64>,
}

/// A client takes any other word as an approval.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Decision {
    Approve,
    Deny,
    Escalate,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Way {
    Fast,
    Critical,
    Llm,
}

impl Verdict {
    pub(super) fn new(
        call_id: String,
        (session, tool): (&str, &str),
        admission: &Admission,
        review: Option<Review>,
    ) -> Self {
        let mut permit = None;
        let (decision, risk, path, reasoning) = match admission {
            Admission::Permit(given) => {
                permit = Some(given.decision());
                let (risk, reasoning) = match &given.answer {
                    Some(answer) => {
                        (ReviewRisk::High, format!("This call was held, and approved.{}", answer.remark()))
                    }
                    None => (ReviewRisk::Low, "Creel allowed this call.".into()),
                };
                (Decision::Approve, risk, Way::Fast, reasoning)
            }
            Admission::Refusal(Refusal(why)) => {
                (Decision::Deny, ReviewRisk::Critical, Way::Critical, why.clone())
            }
            Admission::Held(hold) => {
                let reasoning = format!(
                    "Creel holds this call (rule `{}`). {} It is answered in Creel's console, or with `creel approve {}`.",
                    hold.rule, hold.reason, hold.id
                );
                (Decision::Escalate, ReviewRisk::High, Way::Fast, reasoning)
            }
        };
        let (risk, path) = review.map_or((risk, path), |review| (review.risk, Way::Llm));
        let reasoning = if permit.is_some() { reasoning } else { kept(&reasoning, MAX_REASONING_CHARS) };
        let (session, tool, time) = (session.into(), tool.into(), Timestamp::now());
        Self { call_id, session, tool, time, decision, reasoning, risk, path, permit }
    }
}

impl Verdicts {
    pub(super) fn keep(&self, verdict: Arc<Verdict>) {
        let mut latest = self.0.lock();
        latest.truncate(MAX_REMEMBERED - 1);
        latest.push_front(verdict);
    }

    pub(super) fn find(&self, call_id: &str) -> Option<Arc<Verdict>> {
        self.0.lock().iter().find(|verdict| verdict.call_id == call_id).cloned()
    }

    pub(super) fn forget(&self) {
        self.0.lock().clear();
    }
}
