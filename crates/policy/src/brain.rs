//! The `[brain]` table.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::units::period;

#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct BrainSettings {
    /// What comes before `/chat/completions`. With none, the reviewer's model is asked.
    #[serde(deserialize_with = "crate::reviewer::base_url")]
    pub url: Option<String>,
    /// The model's name.
    pub model: Option<String>,
    /// How often one run asks the model at most, from 1 to 50.
    #[serde(deserialize_with = "rounds")]
    pub rounds: u32,
    /// How long one answer of the model may take.
    #[serde(deserialize_with = "timeout")]
    pub timeout: Duration,
    /// A run that the daemon repeats. The heading alone turns it on.
    pub watch: Option<WatchSettings>,
}

#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct WatchSettings {
    /// What the model is asked to do.
    pub goal: String,
    /// The time between runs. At least 1m.
    #[serde(deserialize_with = "every")]
    pub every: Duration,
    /// No tool that acts is offered.
    pub read_only: bool,
    /// Each call that acts is held for a person.
    pub confirm: bool,
    /// The only tools that are offered, if any are named.
    pub only: Vec<String>,
}

impl BrainSettings {
    pub const ROUNDS: RangeInclusive<u32> = 1..=50;
}

impl Default for BrainSettings {
    fn default() -> Self {
        Self { url: None, model: None, rounds: 8, timeout: Duration::from_mins(2), watch: None }
    }
}

impl Default for WatchSettings {
    fn default() -> Self {
        Self {
            goal: "Check on the devices. Look into anything that is wrong, and act only on evidence.".into(),
            every: Duration::from_hours(6),
            read_only: false,
            confirm: false,
            only: Vec::new(),
        }
    }
}

fn rounds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    let rounds =
        Some(u32::deserialize(deserializer)?).filter(|rounds| BrainSettings::ROUNDS.contains(rounds));
    rounds.ok_or_else(|| D::Error::custom("a run has 1 to 50 rounds; try 8"))
}

fn timeout<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let timeout = Some(period(deserializer)?).filter(|timeout| (1..=3600).contains(&timeout.as_secs()));
    timeout.ok_or_else(|| D::Error::custom("an answer may take from 1s to 1h; try \"2m\""))
}

fn every<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let every = Some(period(deserializer)?).filter(|every| every.as_secs() >= 60);
    every.ok_or_else(|| D::Error::custom("a watch runs once a minute at most; try \"6h\""))
}
