//! The `[reviewer]` table, and the two rulings that come with a reviewer.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::built_in::{ANOTHER_ROUTE, CHANGED_TOOLS, EVERY_CHANGE, PROTECT_GUARD};
use crate::restraint::changes_anything;
use crate::units::period;
use crate::{AskRoute, Call, Decision, HoldSettings, Mode, Origin, Policy, Ruling, Verdict};

/// The agent through which a Gateway lends its model.
pub const REVIEWER_AGENT: &str = "creel-reviewer";

#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ReviewerSettings {
    /// What say the model has.
    pub mode: ReviewerMode,
    /// What comes before `/chat/completions`. With none, the owner's Gateway is asked.
    #[serde(deserialize_with = "base_url")]
    pub url: Option<String>,
    /// The model's name. With no `url`, one of the Gateway's.
    pub model: Option<String>,
    /// It also sees each call that the rules allow and that is not plain reading.
    pub every_change: bool,
    /// How long one review may take. At most 5m.
    #[serde(deserialize_with = "timeout")]
    pub timeout: Duration,
    /// The most reviews in a day, by UTC.
    pub requests_per_day: u64,
    /// The most tokens in a day, by UTC.
    pub tokens_per_day: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum ReviewerMode {
    Off,
    Advisory,
    /// It answers the holds that are routed to it, and advises on the rest.
    Decide,
}

impl Default for ReviewerSettings {
    fn default() -> Self {
        Self {
            mode: ReviewerMode::Off,
            url: None,
            model: None,
            every_change: false,
            timeout: Duration::from_secs(30),
            requests_per_day: 500,
            tokens_per_day: 1_000_000,
        }
    }
}

impl Policy {
    /// Whether `every-change` has the reviewer look at this call, which the rules allow.
    pub fn is_watched_change(&self, call: &Call, decision: &Decision) -> bool {
        let settings = &self.settings;
        settings.reviewer.every_change
            && settings.reviewer.mode != ReviewerMode::Off
            && decision.ruling.verdict == Verdict::Allow
            // What the owner runs in a terminal has no session, and a sandbox's request has had its review.
            && call.session.is_some()
            && call.wants.is_none()
            && changes_anything(call, decision, &settings.containment)
    }

    pub(crate) fn with_reviewer(&self, call: &Call, decision: Decision) -> Decision {
        let decides =
            self.settings.reviewer.mode == ReviewerMode::Decide && self.settings.mode == Mode::Enforce;
        let ruling = if call.agent.as_deref() == Some(REVIEWER_AGENT) {
            Ruling { why: "The reviewer's agent may call no tool.".into(), ..PROTECT_GUARD.ruling() }
        } else if decides && self.is_watched_change(call, &decision) {
            EVERY_CHANGE.ruling()
        } else {
            return decision;
        };
        Decision { reason: ruling.why.to_string(), ruling, route: AskRoute::Reviewer, ..decision }
    }
}

impl Ruling {
    /// Whether it asks only because `every-change` is set.
    pub fn is_every_change(&self) -> bool {
        self.rule == EVERY_CHANGE.name
    }

    /// Whether only a person may answer it, whatever its route.
    pub fn needs_person(&self) -> bool {
        self.origin == Origin::Locked
            || self.is_about_confinement()
            || [ANOTHER_ROUTE.name, CHANGED_TOOLS.name].contains(&&*self.rule)
    }
}

pub(crate) fn base_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let url = url::Url::parse(&String::deserialize(deserializer)?).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| D::Error::custom("this is not a URL; try \"https://api.example.com/v1\""))?;
    if url.query().is_some() || url.password().is_some() || !url.username().is_empty() {
        return Err(D::Error::custom(
            "the agent may read this URL, so it can have no login and no query; try `key` under the same heading in credentials.toml",
        ));
    }
    Ok(Some(url.as_str().trim_end_matches('/').trim_end_matches("/chat/completions").into()))
}

fn timeout<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let fits = |timeout: &Duration| !timeout.is_zero() && *timeout <= HoldSettings::MAX_WAIT;
    let timeout = Some(period(deserializer)?).filter(fits);
    timeout.ok_or_else(|| D::Error::custom("a review takes some time, and at most 5m; try \"30s\""))
}
