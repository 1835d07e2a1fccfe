//! The `[sandbox]` table of `creel.toml`. Paths and hosts are matters for rules.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::units::{size, some_period};

#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SandboxSettings {
    /// How much of the machine commands see.
    pub profile: Profile,
    /// By default it is filtered in the strict profile only.
    pub network: Option<NetworkMode>,
    /// With a filtered network, commands may serve on loopback.
    pub listen: bool,
    /// With a filtered network, the loopback ports that commands reach. `"*"` is all.
    #[serde(deserialize_with = "ports")]
    #[cfg_attr(test, schemars(with = "crate::schema::Ports"))]
    pub local_ports: Option<Vec<u16>>,
    /// The ports at which a sandbox finds its proxy; 39495 by default.
    pub proxy_ports: Vec<u16>,
    /// An HTTP proxy that takes the hosts that no rule names.
    #[serde(deserialize_with = "proxy_url")]
    pub upstream_proxy: Option<String>,
    /// Allowed hosts whose names may resolve to private addresses, as a mirror's does.
    pub private_hosts: Vec<String>,
    /// Unix sockets to open, or folders of them.
    pub sockets: Vec<String>,
    /// Withheld variables that all commands get. `*` is any text.
    pub pass_variables: Vec<String>,
    /// Further variables to withhold.
    pub hide_variables: Vec<String>,
    /// The most that a command uses, with all that it starts.
    #[serde(deserialize_with = "size")]
    #[cfg_attr(test, schemars(with = "Option<crate::schema::Size>"))]
    pub memory: Option<u64>,
    /// The most that a command has at once.
    pub processes: Option<u32>,
    /// The longest that a command runs.
    #[serde(deserialize_with = "some_period")]
    pub time: Option<Duration>,
    /// With `false`, it works as on a machine that bars them.
    pub namespaces: bool,
    /// Uses no newer version of Landlock than this.
    pub max_landlock_abi: Option<u8>,
    /// For macOS only.
    pub macos: MacSettings,
}

/// Ordered by strictness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    Off,
    Default,
    /// Of home, scripts read only the workspace and toolchains, and the network is filtered.
    Strict,
}

/// Ordered by strictness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum NetworkMode {
    Open,
    Filtered,
}

/// Each counts a command with all that it starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// In bytes.
    pub memory: Option<u64>,
    pub processes: Option<u32>,
    pub time: Option<Duration>,
}

/// Names of Mach services, each with at most one `*` at its end.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct MacSettings {
    /// Services that commands may use.
    pub mach_lookup: Vec<String>,
    /// Services that commands may offer.
    pub mach_register: Vec<String>,
}

impl Default for SandboxSettings {
    fn default() -> Self {
        Self {
            profile: Profile::Default,
            network: None,
            listen: true,
            local_ports: Some(Vec::new()),
            proxy_ports: Vec::new(),
            upstream_proxy: None,
            private_hosts: Vec::new(),
            sockets: Vec::new(),
            pass_variables: Vec::new(),
            hide_variables: Vec::new(),
            memory: None,
            processes: None,
            time: None,
            namespaces: true,
            max_landlock_abi: None,
            macos: MacSettings::default(),
        }
    }
}

impl SandboxSettings {
    pub fn is_filtered(&self) -> bool {
        self.network.map_or(self.profile == Profile::Strict, |network| network == NetworkMode::Filtered)
    }

    pub fn limits(&self) -> Limits {
        Limits { memory: self.memory, processes: self.processes, time: self.time }
    }

    /// The owner's settings with those of one run: the stricter of two choices, and both of two lists.
    pub(crate) fn merge(&mut self, run: Self) {
        self.network = Some(if self.is_filtered() || run.is_filtered() {
            NetworkMode::Filtered
        } else {
            NetworkMode::Open
        });
        self.tighten_by(&run);
        self.listen &= run.listen;
        self.namespaces &= run.namespaces;
        self.local_ports = self.local_ports.take().zip(run.local_ports).map(|(a, b)| [a, b].concat());
        self.upstream_proxy = run.upstream_proxy.or(self.upstream_proxy.take());
        self.proxy_ports.extend(run.proxy_ports);
        self.private_hosts.extend(run.private_hosts);
        self.sockets.extend(run.sockets);
        self.pass_variables.extend(run.pass_variables);
        self.macos.mach_lookup.extend(run.macos.mach_lookup);
        self.macos.mach_register.extend(run.macos.mach_register);
        self.max_landlock_abi = lower(self.max_landlock_abi, run.max_landlock_abi);
    }

    /// Takes the other's profile and limits where they are stricter, and hides what either hides.
    pub(crate) fn tighten_by(&mut self, other: &Self) {
        self.profile = self.profile.max(other.profile);
        self.hide_variables.extend(other.hide_variables.iter().cloned());
        self.memory = lower(self.memory, other.memory);
        self.processes = lower(self.processes, other.processes);
        self.time = lower(self.time, other.time);
    }
}

fn lower<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.into_iter().chain(b).min()
}

fn ports<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<u16>>, D::Error> {
    match toml::Value::deserialize(deserializer)? {
        all if all.as_str() == Some("*") => Ok(None),
        list => list
            .try_into()
            .map(Some)
            .map_err(|_| D::Error::custom("these are not ports; try [5432, 6379], or \"*\" for all")),
    }
}

fn proxy_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let url = String::deserialize(deserializer)?.trim().to_owned();
    let is_http = url.get(..7).is_some_and(|scheme| scheme.eq_ignore_ascii_case("http://"));
    if is_http && creel_effects::Host::of(&url).is_some() {
        return Ok(Some(url));
    }
    Err(D::Error::custom("this is not the URL of an HTTP proxy; try \"http://proxy.example.com:3128\""))
}
