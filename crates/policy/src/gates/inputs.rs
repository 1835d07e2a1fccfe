//! All that gates know besides the call. It is in the record, so fields may be added but not changed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Millionths, spoken};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inputs {
    /// Since the local midnight.
    pub second_of_day: u32,
    /// The door can hand the tool a smaller amount than was asked for.
    pub takes_cuts: bool,
    /// Whoever started the run wants to be asked about this call.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub confirms: bool,
    /// Why the tool's device takes no call now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub barred: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub readings: BTreeMap<String, Reading>,
    /// By their claim.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub cues: BTreeMap<String, Vec<Cue>>,
    /// By the gate's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub ledgers: BTreeMap<String, Spending>,
    /// The gates that have a person's consent.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub consents: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub value: f64,
    pub age_ms: u64,
}

/// One source's word for a claim.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cue {
    pub source: String,
    pub strength: f64,
    pub weight: f64,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// Since it first said so.
    pub held_ms: u64,
    /// Since it last said so.
    pub age_ms: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spending {
    /// Within the budget's window.
    pub spent: Millionths,
    /// Until the oldest of that leaves the window.
    pub frees_in_ms: u64,
    /// Since the gate's latest call.
    pub idle_ms: Option<u64>,
}

impl Inputs {
    /// An error says what is missing.
    pub(super) fn reading(&self, name: &str, fresh: Duration) -> Result<f64, String> {
        let reading = self.readings.get(name).ok_or_else(|| format!("there is no reading of {name}"))?;
        let age = Duration::from_millis(reading.age_ms);
        (age <= fresh).then_some(reading.value).ok_or_else(|| {
            format!("the reading of {name} is {} old, and may be {} old at most", spoken(age), spoken(fresh))
        })
    }
}
