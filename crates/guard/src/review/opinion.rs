//! What the reviewer says of a call, and what follows from that.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::json;

/// It is stored, so fields may be added but not changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    /// Whether the call serves what the owner asked for.
    pub aligned: bool,
    pub risk: ReviewRisk,
    /// After the matrix, so not always the model's own word.
    pub decision: ReviewDecision,
    pub reasoning: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReviewRisk {
    Low,
    Medium,
    High,
    Critical,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReviewDecision {
    Approve,
    Deny,
    Escalate,
}

impl Review {
    /// Reads a reply that is one object. One that is only quoted in prose may be the reviewed call's own text.
    pub(super) fn parse(reply: &str) -> Option<Self> {
        let reply = without_thinking(reply);
        let fenced = reply.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
        let object = fenced.map_or(reply, |inner| inner.trim_start_matches("json")).trim();
        serde_json::from_str(object).ok().filter(|_| object.starts_with('{'))
    }

    /// Intaris's matrix, except that a model's own doubt always reaches a person.
    pub(super) fn settled(&self) -> ReviewDecision {
        match (self.risk, self.decision) {
            (ReviewRisk::Critical, _) | (ReviewRisk::High, ReviewDecision::Deny) => ReviewDecision::Deny,
            (ReviewRisk::Low | ReviewRisk::Medium, ReviewDecision::Approve) if self.aligned => {
                ReviewDecision::Approve
            }
            _ => ReviewDecision::Escalate,
        }
    }
}

/// Some servers leave a model's thoughts in front of its reply, and some templates have opened the tag for it.
/// Within an answer the closing tag is only a quotation.
pub(super) fn without_thinking(reply: &str) -> &str {
    let reply = reply.trim();
    let thinking = reply.split_once("</think>").filter(|_| !reply.starts_with(['{', '`']));
    thinking.map_or(reply, |(_, rest)| rest.trim())
}

/// For a person.
impl fmt::Display for Review {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let advice = match self.decision {
            ReviewDecision::Approve => "would approve",
            ReviewDecision::Deny => "would deny",
            ReviewDecision::Escalate => "leaves it to a person",
        };
        let fit = if self.aligned { "fits" } else { "does not fit" };
        let risk = json!(self.risk);
        write!(
            f,
            "{advice} ({} risk, {fit} the request): {}",
            risk.as_str().unwrap_or_default(),
            self.reasoning
        )
    }
}

/// What a review is of.
#[derive(Clone, Debug, PartialEq)]
pub enum Reviewed {
    Hold(String),
    /// The number of a permitted call's entry.
    Decision(u64),
}

impl From<&str> for Reviewed {
    fn from(hold: &str) -> Self {
        Self::Hold(hold.into())
    }
}

impl From<&String> for Reviewed {
    fn from(hold: &String) -> Self {
        Self::Hold(hold.clone())
    }
}

impl From<u64> for Reviewed {
    fn from(decision: u64) -> Self {
        Self::Decision(decision)
    }
}
