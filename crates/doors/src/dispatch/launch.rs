//! How a helper's command is started, and what to do about it when it fails.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use creel_guard::{Home, Masker};
use creel_policy::helper::HelperSettings;
use serde::Deserialize;

use crate::credentials::{Credentials, is_secret};
use crate::socket::Door;

/// By this variable the daemon tells a helper's processes from the owner's.
pub(crate) const MARKER: &str = "CREEL_HELPER=1";
/// Masking a shorter value would garble ordinary text.
const MIN_SECRET_BYTES: usize = 8;

/// When any of it changes, the next task gets a new bridge.
#[derive(PartialEq)]
pub(super) struct Launch {
    pub(super) helper: HelperSettings,
    /// That of its sessions, which for one in a container need not exist here.
    pub(super) folder: PathBuf,
    secrets: BTreeMap<String, String>,
    user: PathBuf,
    words: Vec<OsString>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Secrets {
    env: BTreeMap<String, String>,
}

impl Launch {
    pub(super) fn new(door: &Door, helper: &HelperSettings) -> Result<Self> {
        let (home, role) = (&door.home, &helper.role);
        let given = Credentials::read(home, &["helper", role]).context("credentials.toml cannot be used")?;
        let Secrets { env: secrets } = given.parsed().with_context(|| {
            format!("`[helper.{role}]` in credentials.toml takes only `env.NAME`, with text")
        })?;
        if let Some((name, _)) = helper.env.iter().find(is_secret)
            && door.guard.settings(|settings| settings.helpers.contains(helper))
        {
            bail!(
                "`{name}` looks like a secret, and the agent may read creel.toml; move it to credentials.toml, under `[helper.{role}]`"
            );
        }
        // Any other may be a path in a container.
        if let Some(own) =
            helper.folder.as_ref().filter(|own| own.starts_with('~') && !folder(home, helper).is_dir())
        {
            bail!("its `folder`, {own}, does not exist; make it, or correct creel.toml");
        }
        let expanded = |word: &String| match word.starts_with("~/") {
            true => home.expand(word.as_ref()).into(),
            false => word.into(),
        };
        let words = helper.command.iter().chain(&helper.args).map(expanded).collect();
        Ok(Self {
            helper: helper.clone(),
            folder: folder(home, helper),
            secrets,
            user: home.user.clone(),
            words,
        })
    }

    pub(super) fn command(&self) -> Result<Command> {
        let (program, args) = self.words.split_first().context("the helper has no `command`")?;
        // A script's interpreter is often beside it, and a service's PATH is short.
        let beside = Path::new(program).parent().filter(|folder| folder.is_absolute()).map(Path::to_owned);
        let own = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
        let mut path: Vec<PathBuf> = env::split_paths(&own).collect();
        beside.filter(|folder| !path.contains(folder)).into_iter().for_each(|folder| path.insert(0, folder));
        // Programs load code from the folder that they start in, and the agent writes to its workspace.
        let is_given = self.helper.folder.is_some() && self.folder.is_dir();
        let mut command = Command::new(program);
        command
            .args(args)
            .env_clear()
            .env("HOME", &self.user)
            .env("PATH", env::join_paths(path)?)
            .envs(self.helper.env.iter().chain(&self.secrets))
            .envs(MARKER.split_once('='))
            .current_dir(if is_given { &self.folder } else { Path::new("/") })
            .process_group(0);
        Ok(command)
    }

    pub(super) fn masker(&self) -> Masker {
        // A target of Fathom's has its secrets among its variables.
        let values =
            self.helper.env.iter().filter(is_secret).chain(&self.secrets).map(|(_, value)| value.trim());
        Masker::of(&values.filter(|value| value.len() >= MIN_SECRET_BYTES).collect::<Vec<_>>())
    }

    /// The fix for a helper that failed, from what it `said`.
    pub(super) fn advice(&self, said: &str) -> String {
        let (said, role) = (said.to_lowercase(), &self.helper.role);
        let says = |words: &[&str]| words.iter().any(|word| said.contains(word));
        let is_openclaw = self.words.iter().any(|word| word.to_string_lossy().ends_with("openclaw"));
        match () {
            _ if is_openclaw && says(&["password", "unauthorized", "token m", "credentials"]) => format!(
                "its Gateway wants a password or a token; put `env.OPENCLAW_GATEWAY_PASSWORD` or \
                 `env.OPENCLAW_GATEWAY_TOKEN` under `[helper.{role}]` in credentials.toml"
            ),
            _ if is_openclaw && says(&["econnrefused", "gateway closed", "not connected"]) => {
                "its Gateway does not answer; start that with `openclaw gateway start`".into()
            }
            _ if says(&["authenticat", "api key", "api_key", "log in", "login"]) => format!(
                "it needs a login; log in with the program itself, or put its key under `[helper.{role}]` in \
                 credentials.toml, as `env.NAME`"
            ),
            _ => "run its command yourself to see why, and note that it gets only the variables in its `env`"
                .into(),
        }
    }
}

fn folder(home: &Home, helper: &HelperSettings) -> PathBuf {
    let usual =
        || Some(home.usual_workspace()).filter(|folder| folder.is_dir()).unwrap_or_else(|| home.user.clone());
    helper.folder.as_ref().map_or_else(usual, |folder| home.expand(folder.as_ref()))
}
