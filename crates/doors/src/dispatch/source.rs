//! The inbox that `creel helper` works: a Creel's or a Fathom server's. No message made here quotes its token.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use creel_guard::{Home, http_client};
use creel_policy::flow::Marks;
use creel_policy::helper::{HelperSettings, is_name};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::credentials::{Credentials, address};

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_RESPONSE_BYTES: u64 = 64 << 20;
const WAIT_SECONDS: u64 = 25;
const FATHOM_URL: &str = "http://localhost:8201";

/// What the command line says, which counts before any file.
pub struct Choice {
    pub url: Option<String>,
    pub host: Option<String>,
    /// Fathom's `agent.json`.
    pub config: Option<PathBuf>,
}

pub struct Source {
    /// Up to and with `/inbox`.
    pub url: String,
    /// Fathom's targets.
    pub(super) helpers: Vec<HelperSettings>,
    /// Between two polls, when the server does not wait.
    pub(super) pause: Duration,
    token: String,
    agent: ureq::Agent,
}

#[derive(Deserialize)]
pub(super) struct Item {
    pub(super) corr: String,
    pub(super) role: String,
    #[serde(default)]
    pub(super) task: String,
    // Only a Creel sends these.
    pub(super) lease_seconds: Option<u64>,
    #[serde(default)]
    pub(super) depth: u8,
    #[serde(default)]
    pub(super) marks: Marks,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Trouble {
    #[error("{0}")]
    Unauthorised(String),
    /// The same request would fail again.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Away(String),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FathomAgent {
    api_url: Option<String>,
    helper_token: Option<String>,
    host: Option<String>,
    plugins: Plugins,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Plugins {
    acp: Acp,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Acp {
    poll_interval_ms: Option<u64>,
    targets: Vec<Target>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Target {
    role: String,
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, Value>,
    cwd: Option<String>,
    description: String,
    enabled: Option<bool>,
}

impl Source {
    /// From `[inbox]` in credentials.toml, or else from Fathom's settings.
    pub fn find(home: &Home, choice: Choice) -> Result<Self> {
        const IN_OWN: &str = "`[inbox]` in credentials.toml cannot be used";
        let own = Credentials::read(home, &["inbox"]).context(IN_OWN)?;
        own.allow_only(&["url", "host", "token"]).context(IN_OWN)?;
        let value = |key| own.optional(key).map(|value| value.map(str::to_owned)).context(IN_OWN);
        let usual = Some(home.user.join(".fathom/agent.json")).filter(|file| file.exists());
        let given = match (choice.config, value("token")?, usual) {
            (Some(file), ..) | (None, None, Some(file)) => FathomAgent::read(&file)?,
            (None, helper_token @ Some(_), _) => {
                let api_url = Some(
                    choice
                        .url
                        .clone()
                        .or(value("url")?)
                        .context("`[inbox]` in credentials.toml needs a `url`")?,
                );
                FathomAgent { api_url, helper_token, host: value("host")?, ..FathomAgent::default() }
            }
            (None, None, None) => bail!(
                "there is no inbox to work; put `url`, `host` and `token` under `[inbox]` in credentials.toml, or name \
                 Fathom's agent.json with `--config`. `creel helpers` lists this machine's helpers"
            ),
        };
        let token = given.helper_token.filter(|token| !token.trim().is_empty());
        let token =
            token.context("agent.json has no `helper_token`; have Fathom's admin make one for this host")?;
        let host = choice.host.or(given.host).filter(|host| !host.is_empty()).unwrap_or_else(host_name);
        ensure!(
            is_name(&host),
            "`{host}` cannot name a host; give `--host` up to 64 letters, digits, `.`, `_` and `-`"
        );
        let server = address(&choice.url.or(given.api_url).unwrap_or_else(|| FATHOM_URL.into()))?;
        let client =
            http_client(Duration::from_secs(WAIT_SECONDS + 15)).http_status_as_error(false).max_redirects(0);
        Ok(Self {
            url: format!("{}/v1/helpers/{host}/inbox", server.as_str().trim_end_matches('/')),
            pause: Duration::from_millis(
                given.plugins.acp.poll_interval_ms.unwrap_or(3000).clamp(100, 60_000),
            ),
            helpers: helpers(given.plugins.acp.targets)?,
            token: token.trim().into(),
            agent: client.build().into(),
        })
    }

    /// Every pending task. With `waits`, a Creel answers once there is a new one.
    pub(super) fn fetch(&self, roles: &[String], waits: bool) -> Result<Vec<Item>, Trouble> {
        let wait = if waits { WAIT_SECONDS } else { 0 }.to_string();
        let query = [("limit", "200"), ("wait", &wait), ("roles", &roles.join(",")), ("binds", "true")];
        let request = self.agent.get(&self.url).query_pairs(query);
        let mut inbox =
            self.read(request.header("authorization", format!("Bearer {}", self.token)).call(), false)?;
        let Some(Value::Array(items)) = inbox.get_mut("items").map(Value::take) else {
            return Err(Trouble::Refused(format!("{} is no inbox; check the address", self.url)));
        };
        let items = items.into_iter().filter_map(|item| serde_json::from_value::<Item>(item).ok());
        Ok(items.filter(|item| is_name(&item.corr)).collect())
    }

    pub(super) fn reply(&self, corr: &str, kind: &str, content: &str, tags: &[&str]) -> Result<(), Trouble> {
        let request = self.agent.post(format!("{}/{corr}/reply", self.url)).content_type("application/json");
        let body = json!({ "kind": kind, "content": content, "extra_tags": tags }).to_string();
        self.read(request.header("authorization", format!("Bearer {}", self.token)).send(body), true)
            .map(drop)
    }

    fn read(
        &self,
        response: Result<ureq::http::Response<ureq::Body>, ureq::Error>,
        is_reply: bool,
    ) -> Result<Value, Trouble> {
        let away = |error| Trouble::Away(format!("cannot reach {}: {error}", self.url));
        let mut response = response.map_err(away)?;
        let text =
            response.body_mut().with_config().limit(MAX_RESPONSE_BYTES).read_to_string().map_err(away)?;
        let body: Value = serde_json::from_str(&text).unwrap_or_default();
        let said = body["error"].as_str().or(body["detail"].as_str()).unwrap_or("check the address");
        let why =
            format!("{} answered {}: {}", self.url, response.status(), crate::words::shortened(said, 300));
        // A proxy in front of a server that restarts answers for it.
        let is_proxys = is_reply && !body.is_object();
        Err(match response.status().as_u16() {
            200..300 => return Ok(body),
            401 | 403 => Trouble::Unauthorised(why),
            408 | 429 | 500.. => Trouble::Away(why),
            _ if is_proxys => Trouble::Away(why),
            _ => Trouble::Refused(why),
        })
    }
}

impl FathomAgent {
    fn read(file: &Path) -> Result<Self> {
        let text = File::open(file).and_then(|file| io::read_to_string(file.take(MAX_FILE_BYTES)));
        serde_json::from_str(&text.with_context(|| format!("cannot read {}", file.display()))?).map_err(
            |error| {
                anyhow!(
                    "line {} of {} is not what Fathom's agent takes; correct it",
                    error.line(),
                    file.display()
                )
            },
        )
    }
}

fn helpers(targets: Vec<Target>) -> Result<Vec<HelperSettings>> {
    let mut all: Vec<HelperSettings> = Vec::new();
    for Target { role, command, args, env, cwd, description, enabled } in targets {
        let role = role.trim().to_owned();
        if enabled == Some(false) || role.is_empty() {
            continue;
        }
        ensure!(
            all.iter().all(|other| other.role != role),
            "agent.json has the role `{role}` twice; rename one"
        );
        let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let env = env.into_iter().map(|(name, value)| (name, text(value))).collect();
        let folder = cwd.filter(|folder| !folder.is_empty());
        all.push(HelperSettings {
            role,
            command,
            args,
            env,
            folder,
            description,
            ..HelperSettings::default()
        });
    }
    Ok(all)
}

/// As Fathom's agent names its machine.
pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().split('.').next().unwrap_or_default().into()
}
