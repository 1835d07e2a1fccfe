//! Where an OpenClaw keeps its state, and whether its Gateway is running.

use std::path::{Path, PathBuf};
use std::{env, fs, path};

use creel_guard::Home;
use serde::{Deserialize, Serialize};

use crate::process;

/// The variables by which OpenClaw finds its own folders.
pub const LOCATION_VARIABLES: [&str; 3] = ["OPENCLAW_HOME", "OPENCLAW_STATE_DIR", "OPENCLAW_CONFIG_PATH"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Install {
    pub state: PathBuf,
    pub config: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct GatewayLock {
    pid: u32,
    pub(super) port: Option<u64>,
    role: Option<String>,
    start_time: Option<u64>,
}

impl Install {
    /// Where OpenClaw is, or would be, for this user. The one that `openclaw` itself would use is first.
    pub(super) fn candidates(home: &Home) -> Vec<Self> {
        let (first, base, default) = Self::locate(home, |name| env::var(name).ok());
        let profiles = profile_folders(&base).into_iter().map(Self::at).filter(|profile| {
            profile.config.exists() && (!profile.looks_like_copy() || profile.gateway().is_some())
        });
        [first, Self::at(default)].into_iter().chain(profiles).collect()
    }

    /// The one that `openclaw` uses under these variables, the home that it assumes, and its default folder there.
    pub(crate) fn locate(home: &Home, variable: impl Fn(&str) -> Option<String>) -> (Self, PathBuf, PathBuf) {
        let [own_home, state, config] =
            LOCATION_VARIABLES.map(|name| path::absolute(home.expand(variable(name)?.trim().as_ref())).ok());
        let base = own_home.unwrap_or_else(|| home.user.clone());
        let (usual, legacy) = (base.join(".openclaw"), base.join(".clawdbot"));
        let default = if !usual.exists() && legacy.exists() { legacy } else { usual };
        let mut own = Self::at(state.unwrap_or_else(|| default.clone()));
        own.config = config.unwrap_or(own.config);
        (own, base, default)
    }

    fn at(state: PathBuf) -> Self {
        let (usual, legacy) = (state.join("openclaw.json"), state.join("clawdbot.json"));
        Self { config: if !usual.exists() && legacy.exists() { legacy } else { usual }, state }
    }

    /// `.openclaw-backup` is seldom a profile, and a backup should stay as it was.
    fn looks_like_copy(&self) -> bool {
        let name = self.state.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_date = |word: &str| {
            word.len() >= 4 && word.starts_with("20") && word.bytes().all(|byte| byte.is_ascii_digit())
        };
        name.split(['-', '_', '.', ' '])
            .any(|word| ["backup", "backups", "bak", "old", "copy", "orig"].contains(&word) || is_date(word))
    }

    pub fn has_plugin(&self) -> bool {
        self.plugin_folder().exists()
    }

    pub(super) fn exists(&self) -> bool {
        self.state.is_dir() || self.config.is_file()
    }

    /// Where a sole agent works by default.
    pub(super) fn usual_workspace(&self) -> PathBuf {
        let is_legacy = self.state.ends_with(".clawdbot");
        if is_legacy { self.state.with_file_name(".openclaw") } else { self.state.clone() }.join("workspace")
    }

    pub(super) fn plugin_folder(&self) -> PathBuf {
        plugin_folder(&self.state)
    }

    /// The id of its running Gateway.
    pub fn gateway(&self) -> Option<u32> {
        self.running().map(|lock| lock.pid)
    }

    pub(super) fn running(&self) -> Option<GatewayLock> {
        let path = self
            .state
            .join(format!("tmp/openclaw-{}/gateway.state.lock", rustix::process::getuid().as_raw()));
        let lock: GatewayLock = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
        let is_same =
            lock.start_time.zip(process::start_time(lock.pid)).is_none_or(|(then, now)| then == now);
        (lock.role.as_ref().is_none_or(|role| role == "gateway") && process::is_alive(lock.pid) && is_same)
            .then_some(lock)
    }
}

pub fn plugin_folder(state: &Path) -> PathBuf {
    state.join("extensions").join(super::PLUGIN_ID)
}

/// What has the name of a profile's state folder in `home`, in order.
pub fn profile_folders(home: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(home).into_iter().flatten().flatten();
    let named = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b".openclaw-"));
    let mut folders: Vec<_> = named.map(|entry| entry.path()).collect();
    folders.sort();
    folders
}

/// The `openclaw` program, if it is on `PATH`.
pub fn on_path() -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join("openclaw"))
        .find(|program| program.is_file())
}
