//! The process that starts a command: it gets the permit from the daemon, and runs the command in its sandbox.

mod witness;

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use creel_guard::{Home, Launch, Starting};
use creel_sandbox::{Ending, Environment, Gateway, Job, Witness};
use serde::{Deserialize, Serialize};

use self::witness::Link;
pub use self::witness::Telling;
use crate::socket::{Client, Launching, Origin, Request, Response};

/// The word that makes Creel a wrapped Gateway's launcher. A [`Wrap`] as JSON follows.
pub const WITHIN: &str = "within";
/// The word with which the daemon starts an MCP server. A [`Served`] as JSON follows, and then the server's words.
pub const SERVER: &str = "mcp-server";

pub struct Launcher {
    pub home: Home,
    pub argv: Vec<OsString>,
    pub environment: Environment,
    pub is_shell: bool,
    pub starts_session: bool,
    /// Rules for this run, besides the owner's.
    pub overlay: String,
    pub starting: Starting,
    pub telling: Telling,
}

/// What a wrapped Gateway's calls take over from it.
#[derive(Serialize, Deserialize)]
pub struct Wrap {
    pub folder: PathBuf,
    pub user: PathBuf,
    pub overlay: String,
}

/// What an MCP server's launcher is told. The variables' values are in its environment, where no other user sees them.
#[derive(Serialize, Deserialize)]
pub struct Served {
    pub folder: PathBuf,
    pub user: PathBuf,
    pub workspace: String,
    pub declared: Vec<String>,
}

impl Launcher {
    pub fn new(home: Home, argv: Vec<OsString>, environment: Environment) -> Self {
        let (overlay, starting, telling) = Default::default();
        Self { home, argv, environment, is_shell: false, starts_session: false, overlay, starting, telling }
    }

    /// A refusal is the inner error. `on_hold` gets the id of a hold that the command waits for.
    pub fn run(
        mut self,
        mut daemon: Client,
        origin: Origin,
        on_hold: impl Fn(&str),
        on_problem: impl Fn(&str),
    ) -> Result<Result<Ending, String>> {
        let folder =
            std::env::current_dir().context("the working folder is gone; change to one that exists")?;
        let text = |text: &OsString| text.to_string_lossy().into_owned();
        self.starting.variables =
            self.environment.iter().map(|(name, value)| (text(name), text(value))).collect();
        let (is_gateway, reports_outcome) =
            (self.starting.is_gateway, !matches!(origin, Origin::Shell { .. }));
        let is_owners = matches!(origin, Origin::Run { .. });
        let is_tethered = matches!(origin, Origin::Server { .. });
        let launching = Launching {
            origin,
            folder: text(&folder.into()),
            overlay: self.overlay.clone(),
            starting: std::mem::take(&mut self.starting),
        };
        let Launch { confinement, ticket, foreseen, problem } =
            match daemon.wait_for(&Request::Launch(launching.into()), on_hold)? {
                Response::Launch(launch) => *launch,
                Response::Refusal(why) => return Ok(Err(why)),
                other => bail!(other.into_error()),
            };
        // After a slip such as `profile = "Strict"`, the command gets another sandbox than its owner thinks.
        problem.filter(|_| is_owners).inspect(|problem| on_problem(problem));
        let gateway = is_gateway.then(|| self.gateway());
        let mut link = Link::new(self.home, daemon, ticket, self.telling, reports_outcome);
        link.is_tethered = is_tethered;
        link.foresee(foreseen);
        let Some(confinement) = confinement else {
            return unconfined(&self.argv, self.environment, &link, reports_outcome).map(Ok);
        };
        link.describe(&confinement);
        let job = Job {
            confinement,
            argv: self.argv,
            environment: self.environment,
            is_shell: self.is_shell,
            starts_session: self.starts_session,
            gateway,
        };
        Ok(Ok(creel_sandbox::run(job, Arc::new(link))?))
    }

    fn gateway(&self) -> Gateway {
        let wrap = Wrap {
            folder: self.home.folder.clone(),
            user: self.home.user.clone(),
            overlay: self.overlay.clone(),
        };
        Gateway {
            daemon_socket: creel_guard::real(&self.home.socket()),
            greeting: format!("0 {}\n", serde_json::json!(Request::Within(self.overlay.clone()))),
            launcher: ["creel", WITHIN, &serde_json::json!(wrap).to_string()].map(OsString::from).into(),
        }
    }
}

fn unconfined(
    argv: &[OsString],
    environment: Environment,
    link: &Link,
    reports_outcome: bool,
) -> Result<Ending> {
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]).env_clear().envs(environment);
    link.tether();
    let status = if reports_outcome { command.status() } else { Err(command.exec()) };
    let status = status.with_context(|| format!("cannot run {}", argv[0].display()))?;
    let ending = status.signal().map_or(Ending::Code(status.code().unwrap_or(1) as u8), Ending::Signal);
    link.ended(ending);
    Ok(ending)
}
