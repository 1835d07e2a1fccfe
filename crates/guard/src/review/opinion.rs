//! What the reviewer says of a call, and what follows from that.

use serde::{Deserialize, Serialize};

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
