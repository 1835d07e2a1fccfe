//! What is counted of a stretch of work. The guard turns it into scores.

use std::collections::BTreeMap;

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::index::body::{Body, cut};

/// A model can make up any number of tools. Past it, new names are counted together.
const MAX_NAMES: usize = 64;
const MAX_NAME_BYTES: usize = 64;
const OTHERS: &str = "…";

pub type Counts = BTreeMap<String, u64>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conduct {
    /// A held call counts once, and what a sandbox asks for does not count.
    pub calls: u64,
    pub failed: u64,
    pub held: u64,
    pub approved: u64,
    /// Holds that were answered with a no, by rule.
    pub denied: Counts,
    /// Calls that a rule denies, by rule, also when Creel only observes.
    pub refused: Counts,
    /// By the word in each `mark` entry.
    pub marks: Counts,
    /// The restraints that Creel set by itself.
    pub contained: Counts,
    pub sandbox_denials: u64,
    pub reviews: u64,
    pub misaligned: u64,
    /// Only for a session, not for an agent.
    pub tools: Counts,
}

impl Conduct {
    /// Tells whether the entry counts at all.
    pub(super) fn add(&mut self, kind: &str, body: &Body) -> bool {
        match kind {
            "decision" if body.verdicts().total() > 0 => {
                self.calls += u64::from(body.is_call());
                self.held += u64::from(body.result == "held");
                if body.verdict == "deny" {
                    count(&mut self.refused, &body.rule);
                }
            }
            "answer" if body.answer == "approved" => self.approved += 1,
            "answer" if body.answer == "denied" => count(&mut self.denied, &body.rule),
            "outcome" if body.success == false => self.failed += 1,
            "denial" if !body.object.is_null() => self.sandbox_denials += 1,
            "mark" if body.mark.is_string() => count(&mut self.marks, &body.mark),
            "containment" if body.action == "set" && body.by == "creel" => {
                count(&mut self.contained, &body.restraint)
            }
            "review" if body.review["aligned"].is_boolean() => {
                self.reviews += 1;
                self.misaligned += u64::from(body.review["aligned"] == false);
            }
            _ => return false,
        }
        true
    }

    /// As JSON without its zeros, which is most of it.
    pub(super) fn stored(&self) -> String {
        let mut json = json!(self);
        if let Some(fields) = json.as_object_mut() {
            fields.retain(|_, value| *value != 0 && *value != json!({}));
        }
        json.to_string()
    }

    /// Whether anything was stopped or found. An approved hold is ordinary.
    pub(super) fn is_eventful(&self) -> bool {
        let is_found = |mark: &String| mark != "untrusted" && mark != "cleared";
        [&self.denied, &self.refused, &self.contained].iter().any(|counts| !counts.is_empty())
            || self.marks.keys().any(is_found)
            || self.misaligned > 0
            || self.held > self.approved
    }
}

pub(super) fn count(counts: &mut Counts, name: &Value) {
    let name = cut(name.as_str().unwrap_or(OTHERS), MAX_NAME_BYTES);
    match counts.get_mut(name) {
        Some(count) => *count += 1,
        None => {
            let name = if counts.len() < MAX_NAMES { name } else { OTHERS };
            *counts.entry(name.into()).or_default() += 1;
        }
    }
}

impl FromSql for Conduct {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map_err(|error| FromSqlError::Other(error.into()))
    }
}
