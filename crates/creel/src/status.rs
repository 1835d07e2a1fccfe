//! `creel status` and `creel dismiss`

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use creel_doors::notify::NotifierStatus;
use creel_doors::openclaw::{Inspection, Install, Wiring};
use creel_doors::socket::{Client, DaemonStatus, Request};
use creel_guard::{Alarm, Home, ListStatus};
use creel_policy::Mode;
use creel_policy::confine::{Enforced, NetworkMode, Profile};
use serde::Serialize;

use crate::terminal::{counted, local_time, say, write_json};
use crate::{check, control};

/// A plugin finds a new daemon within a second.
const CHECK_IN_GRACE: Duration = Duration::from_secs(3);

#[derive(Default, Serialize)]
pub(crate) struct Status {
    ok: bool,
    version: &'static str,
    running: bool,
    pid: Option<u32>,
    url: Option<String>,
    mode: Option<Mode>,
    sandbox: Option<SandboxStatus>,
    rules: usize,
    holds: usize,
    pub(crate) clients: Vec<ClientStatus>,
    deny_lists: Vec<ListStatus>,
    alarms: Vec<Alarm>,
    containments: Vec<creel_guard::Containment>,
    notifiers: Vec<NotifierStatus>,
    /// Each makes the exit code 1.
    pub(crate) problems: Vec<String>,
    notes: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct ClientStatus {
    name: &'static str,
    pub(crate) state: PathBuf,
    guarded: bool,
    /// The id of its running Gateway.
    pub(crate) gateway: Option<u32>,
    pub(crate) checked_in: bool,
    /// Why the plugin will not be loaded.
    pub(crate) obstacle: Option<String>,
}

#[derive(Serialize)]
struct SandboxStatus {
    profile: Profile,
    network: NetworkMode,
    /// Empty when commands are not confined.
    enforced: Vec<String>,
    gaps: Vec<String>,
}

impl ClientStatus {
    pub(crate) fn awaits_check_in(&self) -> bool {
        self.obstacle.is_none() && self.gateway.is_some() && !self.checked_in
    }
}

impl Status {
    pub(crate) fn gather(home: &Home) -> Self {
        let mut status = Self { version: env!("CARGO_PKG_VERSION"), ..Self::default() };
        let asked = Client::connect(home).and_then(|client| {
            client.map(|mut client| client.ask::<DaemonStatus>(&Request::Status)).transpose()
        });
        let checked_in = match asked {
            Ok(Some(daemon)) => status.add_daemon(daemon),
            silent => {
                let fix = if Wiring::read(home).is_set_up() { "creel start" } else { "creel setup" };
                status.problems.push(silent.map_or_else(
                    |error| format!("{error:#}"),
                    |_| format!("the daemon is not running; run `{fix}`"),
                ));
                match check::open(home) {
                    Ok(checker) => status.mode = Some(checker.mode()),
                    Err(error) => status.problems.push(format!("{error:#}")),
                }
                Vec::new()
            }
        };
        let wiring = Wiring::read(home);
        wiring
            .found()
            .iter()
            .for_each(|install| status.add_client(install, wiring.inspect(install), &checked_in));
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
        self.notes.extend(daemon.http_problem);
        daemon.checked_in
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

    /// Gathers until every running Gateway has checked in, or the time is up.
    pub(crate) fn settled(home: &Home, patience: Duration) -> Result<Self> {
        let is_settled =
            |status: &Self| !status.running || !status.clients.iter().any(ClientStatus::awaits_check_in);
        Ok(control::wait_for(patience, || Ok(Some(Self::gather(home)).filter(is_settled)))?
            .unwrap_or_else(|| Self::gather(home)))
    }

    fn print(&self) -> Result<()> {
        match self.pid {
            Some(pid) => say!(
                "Daemon    running, process {pid}{}",
                self.url.as_ref().map(|url| format!(", {url}")).unwrap_or_default()
            ),
            None => say!("Daemon    not running"),
        }
        match self.mode {
            Some(Mode::Enforce) => say!("Mode      enforce"),
            Some(Mode::Observe) => {
                say!("Mode      observe only: calls are recorded, and only tampering with Creel is refused")
            }
            None => {}
        }
        match &self.sandbox {
            Some(SandboxStatus { enforced, .. }) if enforced.is_empty() => {
                say!("Sandbox   commands are NOT CONFINED")
            }
            Some(SandboxStatus { profile, network, enforced, gaps }) => {
                let how = format!("{profile:?} profile, {network:?} network").to_lowercase();
                say!("Sandbox   {how}; by {}", enforced.join(", "));
                for gap in gaps {
                    say!("          not enforced: {gap}");
                }
            }
            None => {}
        }
        if self.running {
            say!("Rules     the defaults, and {} of your own", self.rules);
            say!(
                "Holds     {} waiting{}",
                self.holds,
                if self.holds > 0 { "; see `creel holds`" } else { "" }
            );
        }
        for ListStatus { name, entries, skipped, .. } in &self.deny_lists {
            say!(
                "Deny list {name}: {}, {} skipped",
                counted(*entries, "entry", "entries"),
                counted(*skipped, "line", "lines")
            );
        }
        for NotifierStatus { name, service, last_sent, problem } in &self.notifiers {
            let sent =
                last_sent.map_or("nothing sent yet".into(), |time| format!("last sent {}", local_time(time)));
            say!(
                "Notify    {name} ({}): {}{sent}",
                service.name(),
                if problem.is_some() { "FAILING; " } else { "" }
            );
        }
        for client in &self.clients {
            let how = match (client.guarded, client.gateway) {
                (true, Some(pid)) => format!("guarded; its Gateway, process {pid}, has checked in"),
                (true, None) => "guarded; its Gateway is not running".to_owned(),
                (false, _) => "NOT GUARDED".to_owned(),
            };
            say!("OpenClaw  {}: {how}", client.state.display());
        }
        if self.clients.is_empty() {
            say!("OpenClaw  none found");
        }
        for (label, line) in self
            .notes
            .iter()
            .map(|note| ("Note", note))
            .chain(self.problems.iter().map(|problem| ("PROBLEM", problem)))
        {
            say!("{label:9} {line}");
        }
        Ok(())
    }
}

pub(crate) fn run(home: &Home, json: bool) -> Result<ExitCode> {
    let status = Status::settled(home, CHECK_IN_GRACE)?;
    if json {
        write_json(&mut io::stdout(), &status)?;
    } else {
        status.print()?;
    }
    Ok(if status.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub(crate) fn dismiss(home: &Home) -> Result<()> {
    let dismissed: usize = control::ask(home, Request::Dismiss { by: control::user_name() })?;
    say!("Dismissed {}. The record keeps each.", counted(dismissed, "alarm", "alarms"));
    Ok(())
}
