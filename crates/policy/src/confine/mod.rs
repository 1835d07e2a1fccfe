//! The sandbox that a permit carries. It says what holds, and not how a kernel brings that about.

mod apart;
mod contact;
mod denial;
mod files;
mod grant;
mod ground;
mod links;
mod needs;
mod permitted;
mod profile;
mod ruled;
mod settings;
mod state;
mod variables;

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

pub(crate) use self::apart::is_plain;
pub use self::denial::{Denial, Wanted};
pub use self::files::{Change, Files, Glob, Layer, Level, Paths};
pub use self::grant::{Apart, Children, Grant, Invocation, is_interpreter};
pub use self::profile::Start;
pub use self::settings::{Limits, MacSettings, NetworkMode, Profile, SandboxSettings};
pub use self::variables::{Skill, is_gateways_secret};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Confinement {
    pub files: Files,
    pub network: Network,
    /// The Unix sockets of other programs that it may connect to. Those that confined programs made need no entry.
    pub sockets: Paths,
    /// It may signal processes outside every sandbox, though never Creel's.
    pub signals_others: bool,
    /// It connects to nothing and signals only its own processes, since another call's could act for it.
    pub is_cut_off: bool,
    /// Variables that are taken out of its environment.
    pub withheld: Vec<String>,
    pub variables: BTreeMap<String, String>,
    /// Variables that the call itself set, and not the owner.
    pub assigned: Vec<String>,
    /// Programs that start in a sandbox of their own.
    pub apart: Vec<Apart>,
    /// The wrappers and scripts through which the call starts those. No other program can.
    pub starters: Vec<Invocation>,
    /// Programs that rules name, which are checked whenever any process starts one. `*` is any text.
    pub watched: Vec<String>,
    /// With every program in the call described, or a person's approval, a kernel that cannot start one
    /// apart may give its grant to the whole call. Never if an argument voids one, or its path is the agent's.
    pub may_share_grants: bool,
    pub limits: Limits,
    pub uses_namespaces: bool,
    pub max_landlock_abi: Option<u8>,
    pub macos: MacSettings,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Network {
    /// The proxy is the only way off this machine.
    pub is_filtered: bool,
    /// It may serve on loopback.
    pub listens: bool,
    /// Loopback ports that it reaches with no further check, besides those that confined programs serve.
    pub local_ports: Vec<u16>,
    pub all_local_ports: bool,
    /// Loopback ports that lead out of the sandbox. They are closed whatever else holds.
    pub closed_ports: Vec<u16>,
    /// Those of devices' brokers. They are closed on every host.
    #[serde(default)]
    pub broker_ports: Vec<u16>,
    /// It may reach link-local addresses, where clouds hand out a machine's credentials.
    pub reaches_metadata: bool,
    /// Where its servers can be reached from other machines, though the network is filtered.
    pub exposed: Vec<SocketAddr>,
    /// With none, the proxy takes a free port.
    pub proxy_ports: Vec<u16>,
}

/// The answer to a confined program that wants a host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Route {
    /// These addresses were judged, and only they may be dialled.
    Direct(Vec<SocketAddr>),
    /// The URL of an HTTP proxy, perhaps with a login, that resolves the name itself.
    Upstream(String),
    /// With why, for the program to show.
    Refused(String),
    /// The host is allowed, but has no address.
    Failed(String),
}

/// The kernel's means that bind a command.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Enforced {
    /// Such as "Landlock ABI 4".
    pub means: Vec<String>,
    /// What does not hold on this machine.
    pub gaps: Vec<String>,
}
