//! Whether each client is guarded right now, for `creel status`, the console and the API.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use creel_effects::visible;
use creel_guard::{Alarm, Checker, Containment, Home, ListStatus, ReviewerStatus};
use creel_policy::Mode;
use creel_policy::confine::{Enforced, NetworkMode, Profile};
use serde::Serialize;

use crate::hooks::{Hooks, skipped_clients};
use crate::notify::NotifierStatus;
use crate::openclaw::{Inspection, Install, Wiring};
use crate::socket::remote::RemoteStatus;
use crate::socket::{Client, DaemonStatus, Door, Request};
use crate::words::local_time;

#[derive(Default, Serialize)]
pub struct Status {
    pub ok: bool,
    pub version: &'static str,
    pub running: bool,
    pub pid: Option<u32>,
    pub url: Option<String>,
    pub mode: Option<Mode>,
    pub sandbox: Option<SandboxStatus>,
    pub rules: usize,
    pub holds: usize,
    pub clients: Vec<ClientStatus>,
    pub deny_lists: Vec<ListStatus>,
    pub alarms: Vec<Alarm>,
    pub containments: Vec<Containment>,
    pub notifiers: Vec<NotifierStatus>,
    pub reviewer: Option<ReviewerStatus>,
    pub watch: Option<crate::brain::WatchStatus>,
    pub hub: Option<crate::hub::HubStatus>,
    /// Each makes the exit code 1.
    pub problems: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct ClientStatus {
    pub name: &'static str,
    #[serde(skip)]
    pub title: &'static str,
    pub state: PathBuf,
    pub guarded: bool,
    /// The id of its running Gateway.
    pub gateway: Option<u32>,
    pub checked_in: bool,
    /// Why the plugin will not be loaded.
    pub obstacle: Option<String>,
    /// Whether its commands run in the sandbox.
    pub confined: bool,
    /// What is checked, for a client that is no OpenClaw on this machine.
    pub coverage: Option<String>,
}

#[derive(Serialize)]
pub struct SandboxStatus {
    pub profile: Profile,
    pub network: NetworkMode,
    /// Empty when commands are not confined.
    pub enforced: Vec<String>,
    pub gaps: Vec<String>,
}

impl ClientStatus {
    pub fn awaits_check_in(&self) -> bool {
        self.obstacle.is_none() && self.gateway.is_some() && !self.checked_in
    }
}

impl Status {
    /// Asks the daemon, from outside it.
    pub fn gather(home: &Home) -> Self {
        let asked = Client::connect(home).and_then(|client| {
            client.map(|mut client| client.ask::<DaemonStatus>(&Request::Status)).transpose()
        });
        Self::new(home, asked)
    }

    pub(crate) fn of(door: &Arc<Door>) -> Self {
        Self::new(&door.home, Ok(Some(door.status())))
    }

    fn new(home: &Home, asked: Result<Option<DaemonStatus>>) -> Self {
        let mut status = Self { version: env!("CARGO_PKG_VERSION"), ..Self::default() };
        let checked_in = match asked {
            Ok(Some(daemon)) => status.add_daemon(daemon),
            silent => {
                let fix = if Wiring::read(home).is_set_up() { "creel start" } else { "creel setup" };
                status.problems.push(silent.map_or_else(
                    |error| format!("{error:#}"),
                    |_| format!("the daemon is not running; run `{fix}`"),
                ));
                match Checker::open(home, Wiring::read(home).site()) {
                    Ok(checker) => status.mode = Some(checker.mode()),
                    Err(error) => status.problems.push(error.to_string()),
                }
                Vec::new()
            }
        };
        let wiring = Wiring::read(home);
        wiring
            .found()
            .iter()
            .for_each(|install| status.add_client(install, wiring.inspect(install), &checked_in));
        status.add_hooked(home, &wiring);
        status.clients.sort_by_key(|client| client.coverage.is_some());
        status.ok = status.problems.is_empty();
        status
    }

    /// Gives the processes that have checked in.
    fn add_daemon(&mut self, daemon: DaemonStatus) -> Vec<u32> {
        (self.running, self.pid, self.url, self.mode) =
            (true, Some(daemon.pid), daemon.url, Some(daemon.mode));
        (self.rules, self.holds, self.deny_lists, self.alarms) =
            (daemon.rules, daemon.holds, daemon.lists, daemon.alarms);
        let confines = daemon.profile != Profile::Off && daemon.mode == Mode::Enforce;
        let Enforced { means, gaps } = match daemon.ability {
            _ if !confines => Enforced::default(),
            Ok(enforced) => enforced,
            Err(why) => {
                self.notes
                    .push(format!("{why}. Code that Creel cannot read is asked about, once in each session"));
                Enforced { means: Vec::new(), gaps: vec!["everything".into()] }
            }
        };
        let network = if daemon.is_filtered { NetworkMode::Filtered } else { NetworkMode::Open };
        self.sandbox = Some(SandboxStatus { profile: daemon.profile, network, enforced: means, gaps });
        self.problems.extend(daemon.settings_problem);
        self.problems.extend(
            daemon
                .record_problem
                .map(|problem| format!("calls are refused, as the record cannot be written: {problem}")),
        );
        self.notes.extend(daemon.containments.iter().map(ToString::to_string));
        self.containments = daemon.containments;
        self.problems.extend(self.alarms.iter().map(|Alarm { time, cause, tool }| {
            format!(
                "at {} a call to `{tool}` {cause}; see `creel log --kind alarm`, then run `creel dismiss`",
                local_time(*time)
            )
        }));
        for ListStatus { name, entries, problem, .. } in &self.deny_lists {
            match problem {
                Some(problem) if *entries == 0 => {
                    self.problems.push(format!("the deny list {name} is not in force: {problem}"))
                }
                Some(problem) => {
                    self.notes.push(format!("the deny list {name} keeps its last good entries: {problem}"))
                }
                None => {}
            }
        }
        self.notifiers = daemon.notifiers;
        self.notes.extend(self.notifiers.iter().filter_map(|NotifierStatus { name, problem, .. }| {
            Some(format!(
                "{name} gets no notifications: {}. `creel notify test {name}` tries it now",
                problem.as_ref()?
            ))
        }));
        self.notes.extend(daemon.notes);
        (self.reviewer, self.watch) = (daemon.reviewer, daemon.watch);
        self.notes.extend(self.reviewer.iter().filter_map(|reviewer| {
            Some(format!(
                "the reviewer gives no opinions: {}. `creel reviewer test` tries it now",
                reviewer.problem.as_ref()?
            ))
        }));
        self.notes.extend((daemon.intaris_sessions > 0).then(|| {
            format!(
                "the commands of Intaris's clients are checked but NOT CONFINED (open sessions: {}); \
                 for OpenClaw, `creel setup` adds the sandbox",
                daemon.intaris_sessions
            )
        }));
        for RemoteStatus { token, state } in daemon.remotes {
            let (token, commands) = (visible(&token), self.without_sandbox());
            self.clients.push(ClientStatus {
                name: "openclaw-remote",
                title: "Remote OpenClaw",
                state: visible(&state).into_owned().into(),
                guarded: true,
                gateway: None,
                checked_in: true,
                obstacle: None,
                confined: false,
                coverage: Some(format!(
                    "it has checked in with the token `{token}`; its calls are checked and recorded, \
                     with no look at its links, scripts or secrets; {commands}"
                )),
            });
        }
        self.hub = daemon.hub;
        self.problems.extend(self.hub.iter().flat_map(|hub| hub.problems.clone()));
        self.notes.extend(self.hub.iter().filter_map(|hub| {
            Some(format!("{}. Calls are decided as usual, and holds for the team wait", hub.delay.as_ref()?))
        }));
        self.notes.extend(daemon.device_notes);
        self.notes.extend(daemon.http_problem);
        daemon.checked_in
    }

    fn add_hooked(&mut self, home: &Home, wiring: &Wiring<'_>) {
        let hooks = Hooks::read(home);
        let found = hooks.found();
        let skipped = if found.is_empty() { Vec::new() } else { skipped_clients(home) };
        for hooked in found {
            let (title, obstacle) = (hooked.client.title, hooks.obstacle(&hooked, wiring.binary()));
            if obstacle.is_some() && hooked.is_among(&skipped) {
                self.notes.push(format!("{title} is not guarded, as `skip-clients` names it"));
                continue;
            }
            self.problems
                .extend(obstacle.iter().map(|obstacle| format!("{title} is NOT GUARDED: {obstacle}")));
            self.clients.push(ClientStatus {
                name: hooked.client.name,
                title,
                state: hooked.state,
                guarded: self.running && obstacle.is_none(),
                gateway: None,
                checked_in: false,
                obstacle,
                confined: false,
                coverage: Some(format!("its calls are checked and recorded; {}", self.without_sandbox())),
            });
        }
    }

    fn without_sandbox(&self) -> &'static str {
        let demands = |sandbox: &SandboxStatus| match sandbox.profile {
            Profile::Off => false,
            profile => profile == Profile::Strict || sandbox.network == NetworkMode::Filtered,
        };
        match self.sandbox.as_ref().is_some_and(demands) && self.mode == Some(Mode::Enforce) {
            true => "its commands are REFUSED, as they cannot be confined as `[sandbox]` demands",
            false => "its commands are NOT CONFINED",
        }
    }

    fn add_client(
        &mut self,
        install: &Install,
        Inspection { obstacle, notes }: Inspection,
        checked_in: &[u32],
    ) {
        let (gateway, state) = (install.gateway(), install.state.display());
        let checked_in = gateway.is_some_and(|pid| checked_in.contains(&pid));
        let mut client = ClientStatus {
            name: "openclaw",
            title: "OpenClaw",
            confined: self.sandbox.as_ref().is_some_and(|sandbox| !sandbox.enforced.is_empty()),
            coverage: None,
            state: install.state.clone(),
            guarded: false,
            gateway,
            checked_in,
            obstacle,
        };
        client.guarded = self.running && client.obstacle.is_none() && !client.awaits_check_in();
        self.problems.extend(
            client
                .obstacle
                .as_ref()
                .map(|obstacle| format!("the plugin is NOT LOADED in {state}: {obstacle}")),
        );
        if let Some(pid) = gateway.filter(|_| self.running && client.awaits_check_in()) {
            self.problems.push(format!(
                "the Gateway of {state} (process {pid}) runs without the plugin, which has not checked in; \
                 unless it is still starting, run `openclaw gateway restart` and look for \"creel\" in its log"
            ));
        }
        self.notes.extend(notes);
        self.clients.push(client);
    }
}
