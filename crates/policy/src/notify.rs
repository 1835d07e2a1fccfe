//! The `[[notify]]` tables. Their addresses and credentials are in another file, since an agent may
//! read `creel.toml` and the record keeps its text.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::AskRoute;
use crate::units::period;

pub(crate) const MOVE_CREDENTIALS: &str = "The agent may read this file. Put a notifier's address and credentials \
    in credentials.toml beside it, under `[notify.NAME]`.";
/// Each has a thread.
const MAX_NOTIFIERS: usize = 16;
const MAX_NAME_BYTES: usize = 32;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct NotifySettings {
    /// What carries the notification.
    pub service: Service,
    /// Its heading in credentials.toml is `[notify.NAME]`. The default is the service.
    #[serde(default, deserialize_with = "name")]
    name: Option<String>,
    /// Whose holds it tells of; all by default.
    routes: Option<Vec<AskRoute>>,
    /// What it tells of; all by default.
    events: Option<Vec<NotifyEvent>>,
    /// A hold comes with a link that answers it without a login. On by default, but for Slack.
    links: Option<bool>,
    /// How long such a link works.
    #[serde(default = "NotifySettings::default_link_lasts", deserialize_with = "link_lasts")]
    pub link_lasts: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Service {
    Webhook,
    Slack,
    Ntfy,
    Pushover,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum NotifyEvent {
    Hold,
    Alarm,
    /// A rate limit or a quarantine was set.
    Containment,
}

impl NotifySettings {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(self.service.name())
    }

    pub fn tells_of(&self, event: NotifyEvent) -> bool {
        self.events.as_ref().is_none_or(|events| events.contains(&event))
    }

    pub fn covers(&self, route: AskRoute) -> bool {
        self.tells_of(NotifyEvent::Hold) && self.routes.as_ref().is_none_or(|routes| routes.contains(&route))
    }

    /// Whether a hold comes with a link that answers it without a login. Agents are often members of
    /// a Slack workspace, and OpenClaw shows its model a channel's history apart from the prompt.
    pub fn gives_links(&self) -> bool {
        self.links.unwrap_or(self.service != Service::Slack)
    }

    /// A night's sleep, and the morning after it.
    fn default_link_lasts() -> Duration {
        Duration::from_hours(12)
    }
}

impl Service {
    pub fn name(self) -> &'static str {
        match self {
            Self::Webhook => "webhook",
            Self::Slack => "slack",
            Self::Ntfy => "ntfy",
            Self::Pushover => "pushover",
        }
    }
}

/// Whether a key that `[[notify]]` does not take was meant to give an address or a credential.
pub(crate) fn is_credential(key: &str) -> bool {
    ["url", "topic", "token", "user", "secret", "key", "hook", "password", "server", "device"]
        .iter()
        .any(|word| key.contains(word))
}

pub(crate) fn notifiers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<NotifySettings>, D::Error> {
    let all = Vec::<NotifySettings>::deserialize(deserializer)?;
    if all.len() > MAX_NOTIFIERS {
        return Err(D::Error::custom(format!("there are too many notifiers; try {MAX_NOTIFIERS} or fewer")));
    }
    let names: Vec<&str> = all.iter().map(NotifySettings::name).collect();
    match names.iter().enumerate().find(|(position, name)| names[..*position].contains(name)) {
        Some((_, name)) => {
            Err(D::Error::custom(format!("two notifiers are called `{name}`; try giving each a `name`")))
        }
        None => Ok(all),
    }
}

fn name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let name = String::deserialize(deserializer)?;
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if is_plain && (1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Ok(Some(name));
    }
    Err(D::Error::custom(format!(
        "that is not a name; try up to {MAX_NAME_BYTES} letters, digits, `-` and `_`"
    )))
}

fn link_lasts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let lasts = Some(period(deserializer)?).filter(|lasts| !lasts.is_zero());
    lasts.ok_or_else(|| D::Error::custom("such a link would never work; try \"1h\", or `links = false`"))
}
