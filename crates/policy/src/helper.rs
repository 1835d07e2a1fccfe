//! The `[[helper]]` tables, and the `[dispatch]` table.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::units::period;

/// The host of the helpers that the daemon starts itself.
pub const LOCAL: &str = "local";
/// The call that stands for a helper's request for permission, when that is no call that Creel knows.
pub const REQUEST: &str = "helper_request";
const MAX_HELPERS: usize = 256;
const MAX_CONCURRENCY: usize = 64;
const MAX_NAME_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct HelperSettings {
    /// The name by which it is given tasks.
    pub role: String,
    /// With any other than "local", it is on another machine and fetches its tasks from an inbox.
    pub host: String,
    /// What agents are told of it.
    pub description: String,
    /// `false` turns it off, and keeps setup from declaring it again.
    pub enabled: bool,
    /// A program that speaks ACP. It runs with no sandbox.
    pub command: Option<String>,
    /// The command's arguments.
    pub args: Vec<String>,
    /// Its variables. Secret ones go in credentials.toml.
    pub env: BTreeMap<String, String>,
    /// Where it works. The default is OpenClaw's workspace.
    pub folder: Option<String>,
    /// Every task goes to this session, and not to a new one.
    pub session: Option<String>,
    /// The OpenClaw agent that gets its tasks.
    pub agent: String,
    /// The owner's word that it asks before it acts, so that the rules can bind it.
    pub asks_permission: bool,
    /// How many tasks it has at once, from 1 to 64.
    pub concurrency: usize,
    /// How long one task may take, without the time that it waits for a person.
    #[serde(deserialize_with = "period", serialize_with = "seconds")]
    pub timeout: Duration,
    /// How long its process stays when idle.
    #[serde(deserialize_with = "period", serialize_with = "seconds")]
    pub keep_warm: Duration,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct DispatchSettings {
    /// How long a chain of helpers may be.
    pub max_depth: u8,
    /// The most proposals and unfinished tasks of one conversation.
    pub max_open: usize,
    /// How long another host may be silent about a task that it has taken.
    #[serde(deserialize_with = "period")]
    pub lease: Duration,
    /// How long a task waits to be started.
    #[serde(deserialize_with = "period")]
    pub expire_after: Duration,
}

impl Default for HelperSettings {
    fn default() -> Self {
        Self {
            role: String::new(),
            host: LOCAL.into(),
            description: String::new(),
            enabled: true,
            command: None,
            args: Vec::new(),
            env: BTreeMap::new(),
            folder: None,
            session: None,
            agent: "main".into(),
            asks_permission: false,
            concurrency: 4,
            timeout: Duration::from_mins(10),
            keep_warm: Duration::from_hours(1),
        }
    }
}

impl Default for DispatchSettings {
    fn default() -> Self {
        Self {
            max_depth: 2,
            max_open: 5,
            lease: Duration::from_mins(1),
            expire_after: Duration::from_hours(24),
        }
    }
}

impl HelperSettings {
    pub fn is_local(&self) -> bool {
        self.host == LOCAL
    }

    pub fn name(&self) -> String {
        name_of(&self.host, &self.role)
    }

    /// Whether it is the bridge of the OpenClaw on this machine.
    pub fn is_own_openclaw(&self) -> bool {
        self.command.as_deref().map(creel_effects::base_name) == Some("openclaw")
            && !["--url", "--profile", "--dev"].iter().any(|option| self.has_option(option))
            && !["OPENCLAW_GATEWAY_URL", "OPENCLAW_GATEWAY_PORT", "OPENCLAW_PROFILE"]
                .iter()
                .any(|name| self.env.contains_key(*name))
    }

    pub fn is_pinned(&self) -> bool {
        self.session.is_some() || self.has_option("--session")
    }

    /// That session, also where OpenClaw's own option names it.
    pub fn pinned_key(&self) -> Option<String> {
        self.session.as_ref().or(self.args.iter().skip_while(|word| *word != "--session").nth(1)).cloned()
    }

    /// One session takes one prompt at a time.
    pub fn room(&self) -> usize {
        if self.is_pinned() { 1 } else { self.concurrency }
    }

    /// Words that follow its name.
    pub fn mistake(&self) -> Option<&'static str> {
        let is_bare =
            self.args.is_empty() && self.env.is_empty() && self.folder.is_none() && self.session.is_none();
        Some(match () {
            _ if !is_name(&self.role) || !is_name(&self.host) || !is_name(&self.agent) => {
                "needs a `role`, and that, `host` and `agent` are plain names; try up to 64 letters, digits, `.`, `_` and `-`"
            }
            _ if self.is_local() && self.command.as_deref().is_none_or(str::is_empty) => {
                "has nothing to run; try a `command`, or a `host` for one on another machine"
            }
            _ if !self.is_local() && (self.command.is_some() || !is_bare) => {
                "is on another machine, which says how it runs; try leaving out `host`, or else `command`, `args`, `env`, `folder` and `session`"
            }
            _ if self.folder.as_ref().is_some_and(|folder| !folder.starts_with(['/', '~'])) => {
                "has a relative `folder`; try its full path"
            }
            _ if !(1..=MAX_CONCURRENCY).contains(&self.concurrency) => {
                "has a `concurrency` out of range; try 1 to 64"
            }
            _ if self.timeout.is_zero() || self.timeout > Duration::from_hours(24) => {
                "has a `timeout` out of range; try \"10m\", and at most \"24h\""
            }
            _ => return None,
        })
    }

    fn has_option(&self, start: &str) -> bool {
        self.args.iter().any(|word| word.starts_with(start))
    }
}

/// As a person reads it.
pub fn name_of(host: &str, role: &str) -> String {
    if host == LOCAL || host.is_empty() { role.into() } else { format!("{role}@{host}") }
}

/// Whether it can name a host or a role, in a URL too.
pub fn is_name(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

pub(crate) fn helpers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<HelperSettings>, D::Error> {
    let mut all = Vec::<HelperSettings>::deserialize(deserializer)?;
    all.retain(|helper| helper.enabled);
    if all.len() > MAX_HELPERS {
        return Err(D::Error::custom(format!("there are too many helpers; try {MAX_HELPERS} or fewer")));
    }
    for (position, helper) in all.iter().enumerate() {
        let is_repeated = all[..position].iter().any(|other| other.name() == helper.name());
        if let Some(mistake) =
            helper.mistake().or(is_repeated.then_some("is declared twice; try another role"))
        {
            return Err(D::Error::custom(format!("the helper `{}` {mistake}", helper.name())));
        }
    }
    Ok(all)
}

fn seconds<S: serde::Serializer>(period: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{}s", period.as_secs()))
}
