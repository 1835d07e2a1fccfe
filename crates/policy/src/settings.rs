//! The keys of `creel.toml`. `docs/settings.md` explains them to users.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use toml::Spanned;

use crate::confine::SandboxSettings;
use crate::flow::FlowSettings;
use crate::rule::WrittenRule;
use crate::units::{period, size};
use crate::{AskRoute, ContainmentSettings, NotifySettings};

/// Creel's settings and rules. Every key is optional.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// The address of the console and the API. Port 0 picks a free one.
    #[serde(deserialize_with = "address")]
    pub listen: SocketAddr,
    /// The URL at which a reverse proxy or a tunnel serves `listen`, without a path.
    #[serde(deserialize_with = "origin")]
    pub public_url: Option<String>,
    /// Whether verdicts are enforced, or only recorded.
    pub mode: Mode,
    /// The daemon wires a client that arrives after setup.
    pub wire_new_clients: bool,
    /// Clients that setup and the daemon leave unguarded, such as "claude-code".
    pub skip_clients: Vec<String>,
    /// Known secrets are masked in what commands print.
    pub mask_secrets: bool,
    /// How long calls wait for an answer, and who gives it.
    pub holds: HoldSettings,
    /// What a read-only or quarantined session may do, and when a loop is paused.
    pub containment: ContainmentSettings,
    /// What follows when a session has taken in untrusted content.
    pub flow: FlowSettings,
    /// Messages between sessions.
    pub messaging: MessagingSettings,
    /// Limits on the tasks that helpers get.
    pub dispatch: crate::helper::DispatchSettings,
    /// Agents to which tasks can be handed.
    #[serde(rename = "helper", deserialize_with = "crate::helper::helpers")]
    pub helpers: Vec<crate::helper::HelperSettings>,
    /// What the record keeps besides calls and decisions.
    pub record: RecordSettings,
    /// The copies from which `creel undo` takes back a call's file changes.
    pub undo: UndoSettings,
    /// A model that advises on holds, or answers them.
    pub reviewer: crate::ReviewerSettings,
    /// The model that drives devices for `creel brain`.
    pub brain: crate::BrainSettings,
    /// How commands are confined. Paths and hosts are matters for rules.
    pub sandbox: SandboxSettings,
    /// Lists of hosts that no call may reach.
    #[serde(rename = "deny-list")]
    pub deny_lists: Vec<ListSettings>,
    /// Who is told of holds and alarms. Their addresses go in credentials.toml.
    #[serde(rename = "notify", deserialize_with = "crate::notify::notifiers")]
    pub notifiers: Vec<NotifySettings>,
    /// Servers whose tools the MCP proxy offers.
    #[serde(rename = "mcp-server", deserialize_with = "crate::mcp::servers")]
    pub mcp_servers: Vec<crate::mcp::ServerSettings>,
    /// Caps, budgets, interlocks and demands for evidence, on any tool.
    #[serde(rename = "gate", deserialize_with = "crate::gates::gates")]
    pub gates: Vec<crate::gates::Gate>,
    /// Set while a hub's profile is in force.
    #[cfg_attr(test, schemars(skip))]
    pub team: Option<crate::team::TeamSettings>,
    /// With their profiles, and any simulator.
    #[serde(skip)]
    pub devices: Vec<std::sync::Arc<crate::device::Device>>,
    /// Hardware, each with a profile and its links.
    #[serde(rename = "device")]
    #[cfg_attr(test, schemars(with = "Vec<crate::device::WrittenDevice>"))]
    pub(crate) written_devices: Vec<Spanned<crate::device::WrittenDevice>>,
    /// Your own rules. Of those that match an effect, the strictest wins.
    #[serde(rename = "rule")]
    #[cfg_attr(test, schemars(with = "Vec<WrittenRule>"))]
    pub(crate) rules: Vec<Spanned<WrittenRule>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Calls are held, refused and confined as the rules say.
    Enforce,
    /// Only what would switch the guard off is refused.
    Observe,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct HoldSettings {
    /// How long a call waits before its model is told that the hold is still pending. At most 5m.
    #[serde(deserialize_with = "wait")]
    pub wait: Duration,
    /// When an unanswered hold is denied.
    #[serde(deserialize_with = "period")]
    pub expire_after: Duration,
    /// How long a late approval admits the retry.
    #[serde(deserialize_with = "period")]
    pub retry_within: Duration,
    /// How long an approval for a session lasts at most. OpenClaw's main session can go on for months.
    #[serde(deserialize_with = "period")]
    pub session_lasts: Duration,
    /// Who answers, unless a rule says.
    pub route: AskRoute,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct RecordSettings {
    /// Prompts and replies.
    pub conversations: bool,
    /// The text of a failed call's error.
    pub errors: bool,
    /// What tools give back.
    pub output: bool,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct MessagingSettings {
    /// Sessions may send each other messages.
    pub enabled: bool,
    /// How long a message waits to be delivered.
    #[serde(deserialize_with = "period")]
    pub expire_after: Duration,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ListSettings {
    /// A file or a URL. A relative path starts in Creel's folder.
    pub source: String,
    /// How often a URL is fetched again.
    #[serde(default = "ListSettings::default_refresh", deserialize_with = "refresh")]
    pub refresh: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 39494).into(),
            public_url: None,
            mode: Mode::Enforce,
            wire_new_clients: true,
            skip_clients: Vec::new(),
            mask_secrets: true,
            holds: HoldSettings::default(),
            containment: ContainmentSettings::default(),
            flow: FlowSettings::default(),
            messaging: MessagingSettings::default(),
            dispatch: Default::default(),
            helpers: Vec::new(),
            record: RecordSettings::default(),
            undo: UndoSettings::default(),
            reviewer: crate::ReviewerSettings::default(),
            brain: crate::BrainSettings::default(),
            sandbox: SandboxSettings::default(),
            deny_lists: Vec::new(),
            notifiers: Vec::new(),
            mcp_servers: Vec::new(),
            gates: Vec::new(),
            team: None,
            devices: Vec::new(),
            written_devices: Vec::new(),
            rules: Vec::new(),
        }
    }
}

impl HoldSettings {
    /// OpenClaw aborts a turn that has been stuck for about six minutes.
    pub const MAX_WAIT: Duration = Duration::from_mins(5);
}

impl Default for HoldSettings {
    fn default() -> Self {
        Self {
            wait: Self::MAX_WAIT,
            expire_after: Duration::from_hours(24),
            retry_within: Duration::from_mins(15),
            session_lasts: Duration::from_hours(24),
            route: AskRoute::Conversation,
        }
    }
}

impl Default for RecordSettings {
    fn default() -> Self {
        Self { conversations: true, errors: false, output: false }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct UndoSettings {
    /// Files are copied before a call changes them.
    pub enabled: bool,
    /// The most that all copies take. The oldest go first.
    #[serde(deserialize_with = "bytes")]
    #[cfg_attr(test, schemars(with = "crate::schema::Size"))]
    pub max_size: u64,
    /// The most that is copied for one call.
    #[serde(deserialize_with = "bytes")]
    #[cfg_attr(test, schemars(with = "crate::schema::Size"))]
    pub max_call_size: u64,
    /// How long a copy is kept.
    #[serde(deserialize_with = "period")]
    pub keep_for: Duration,
}

impl Default for UndoSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            max_size: 2 << 30,
            max_call_size: 256 << 20,
            keep_for: Duration::from_hours(7 * 24),
        }
    }
}

fn bytes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    size(deserializer).map(Option::unwrap_or_default)
}

impl Default for MessagingSettings {
    fn default() -> Self {
        Self { enabled: false, expire_after: Duration::from_hours(24) }
    }
}

impl ListSettings {
    fn default_refresh() -> Duration {
        Duration::from_hours(6)
    }
}

fn wait<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let wait = Some(period(deserializer)?).filter(|wait| *wait <= HoldSettings::MAX_WAIT);
    wait.ok_or_else(|| D::Error::custom("OpenClaw aborts a turn that waits so long; try \"5m\" or less"))
}

fn refresh<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let refresh = Some(period(deserializer)?).filter(|refresh| refresh.as_secs() > 0);
    refresh.ok_or_else(|| D::Error::custom("a list cannot be refreshed without pause; try \"1h\""))
}

fn origin<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let text = String::deserialize(deserializer)?;
    let url = url::Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let origin = url.and_then(|url| {
        Some(url.origin().ascii_serialization()).filter(|origin| url.as_str() == format!("{origin}/"))
    });
    origin.map(Some).ok_or_else(|| {
        D::Error::custom(format!("`{text}` is not a URL without a path; try \"https://creel.example.com\""))
    })
}

fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    let text = String::deserialize(deserializer)?;
    let address = text.trim().to_lowercase().replace("localhost", "127.0.0.1").parse();
    address.map_err(|_| {
        D::Error::custom(format!("`{text}` is not an address and a port; try \"127.0.0.1:39494\""))
    })
}
