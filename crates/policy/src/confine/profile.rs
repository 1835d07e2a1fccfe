//! Makes a permitted call's sandbox.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use creel_effects::{Action, Host, Run, Scope, Venue, below, real_path};

use super::links::Links;
use super::needs::Need;
use super::ruled::open_patterns;
use super::{Change, Confinement, Denial, Files, Level, Network, Paths, Profile, Skill, Wanted, is_plain};
use crate::flow::INSTRUCTIONS;
use crate::{Call, Decision, Machine, Mode, Policy};

/// Docker's, when it listens on the network.
const DOCKER_PORTS: [u16; 2] = [2375, 2376];
/// Under a filtered network these would carry names out.
const RESOLVERS: [&str; 4] = ["nscd", "resolve", "avahi", "mDNSResponder"];

/// What is known only when the command starts.
#[derive(Clone, Copy)]
pub struct Start<'a> {
    /// The environment that it would inherit.
    pub variables: &'a BTreeMap<String, String>,
    /// Those of them that the call set.
    pub assigned: &'a [String],
    /// Denials that a person has opened.
    pub openings: &'a [Denial],
    pub skills: &'a [Skill],
    /// Where the repository that holds the workspace keeps its history, if that is outside.
    pub git_folders: &'a [String],
    /// Those that lie in clients' state folders.
    pub agent_workspaces: &'a [String],
    /// The command is a whole Gateway, and not one of its calls.
    pub is_gateway: bool,
    pub exposed: &'a [SocketAddr],
    /// The port of the daemon's HTTP address.
    pub daemon_port: Option<u16>,
}

/// One sandbox in the making.
#[derive(Clone, Copy)]
pub(super) struct Builder<'a> {
    pub(super) policy: &'a Policy,
    pub(super) call: &'a Call,
    pub(super) decision: &'a Decision,
    pub(super) machine: Machine<'a>,
    pub(super) start: Start<'a>,
    /// Free of links.
    pub(super) workspaces: &'a [String],
    pub(super) links: &'a Links<'a>,
}

impl Policy {
    pub fn confines(&self) -> bool {
        self.settings.sandbox.profile != Profile::Off && self.settings.mode == Mode::Enforce
    }

    /// For a call that has its permit, so whatever the rules asked about is approved.
    pub fn confine(
        &self,
        call: &Call,
        decision: &Decision,
        machine: Machine<'_>,
        start: Start<'_>,
    ) -> Confinement {
        let mut workspaces: Vec<String> = [&call.workspace]
            .into_iter()
            .chain(&call.folder)
            .map(|folder| real_path(folder, machine.facts))
            .collect();
        workspaces.dedup();
        let links = &Links::new(machine.facts, &machine.places.home);
        let builder =
            Builder { policy: self, call, decision, machine, start, workspaces: &workspaces, links };
        let settings = &self.settings.sandbox;
        let shared: Vec<&Need> = builder.shared_needs().collect();
        let mut watched: Vec<String> = self.rules.iter().flat_map(|rule| rule.watched(call)).collect();
        watched.sort();
        watched.dedup();
        let mut confinement = Confinement {
            files: builder.files(&shared),
            network: builder.network(),
            sockets: builder.sockets(&shared).collect(),
            signals_others: shared.iter().any(|need| need.signals),
            withheld: builder.withheld(&shared),
            variables: builder.variables(),
            assigned: start.assigned.to_vec(),
            watched,
            limits: settings.limits(),
            // A Gateway rewrites its own files all the time, which would take the covers off them.
            uses_namespaces: settings.namespaces && !start.is_gateway,
            max_landlock_abi: settings.max_landlock_abi,
            macos: settings.macos.clone(),
            ..Confinement::default()
        };
        if call.restraint.is_some() {
            return confinement.read_only();
        }
        if !start.is_gateway {
            builder.set_apart(&mut confinement);
        }
        // Only a grant opens more from here on.
        if confinement.apart.iter().all(|apart| apart.grant.is_unconfined) {
            confinement.files.drop_idle_entries();
        }
        confinement
    }
}

impl Confinement {
    fn read_only(mut self) -> Self {
        // Terminals and `/dev/null` keep nothing.
        let is_kept = |path: &str| below(path, "/dev").is_none_or(|device| below(device, "shm").is_some());
        for (_, level) in self.files.tree.iter_mut().filter(|(path, _)| is_kept(path)) {
            *level = Level::Read.min(*level);
        }
        for layer in
            self.files.layers.iter_mut().filter(|layer| layer.change == Change::AtLeast(Level::Write))
        {
            layer.change = Change::AtLeast(Level::Read);
        }
        let network =
            Network { is_filtered: true, closed_ports: self.network.closed_ports, ..Network::default() };
        Self { network, sockets: Paths::default(), signals_others: false, is_cut_off: true, ..self }
    }
}

impl<'a> Builder<'a> {
    /// The programs that the call starts on this machine, each with the position of its effect.
    pub(super) fn runs(self) -> impl Iterator<Item = (usize, &'a Run)> {
        self.decision.findings.iter().enumerate().filter_map(|(position, finding)| {
            match &finding.effect.action {
                Action::Run(run) if run.venue == Venue::Local => Some((position, run)),
                _ => None,
            }
        })
    }

    /// Each step narrows or widens what the earlier ones left, so their order is their precedence.
    fn files(self, shared: &[&'static Need]) -> Files {
        let (mut files, ruled) =
            (Files { repositories: self.workspaces.to_vec(), ..Files::default() }, self.ruled());
        self.lay_out(&mut files, shared);
        self.open_plain(&mut files, &ruled.allow, true);
        let protected = self.protect(&mut files);
        self.open_plain(&mut files, &ruled.allow, false);
        open_patterns(&mut files, ruled.allow, &protected);
        self.open_what_is_read(&mut files, &protected);
        self.protect_by_glob(&mut files);
        files.layers.extend(ruled.ask);
        self.freeze_instructions(&mut files);
        self.open_what_is_approved(&mut files, &protected);
        files.layers.extend(ruled.deny);
        self.lock(&mut files);
        files
    }

    /// The needs that go to the whole call.
    fn shared_needs(self) -> impl Iterator<Item = &'static Need> {
        let of_runs = self
            .runs()
            .flat_map(|(_, run)| Need::of(run, &self.policy.catalog))
            .filter(|need| need.whole_call);
        std::iter::once(Need::of_all()).chain(of_runs.flat_map(Need::parts).collect::<Vec<_>>())
    }

    pub(super) fn opened(self, wanted: Wanted) -> impl Iterator<Item = &'a str> {
        self.start
            .openings
            .iter()
            .filter(move |opening| opening.wanted == wanted)
            .map(|opening| opening.object.as_str())
    }

    /// A variable's value, unless the call gave it.
    pub(super) fn owners_variable(self, name: &str) -> Option<&'a str> {
        let value = self
            .start
            .variables
            .get(name)
            .filter(|_| !self.start.assigned.iter().any(|assigned| assigned == name));
        value.map(String::as_str)
    }

    /// The paths that one from a table or a setting stands for, with `~` and a leading variable filled in.
    pub(super) fn paths(self, written: &str) -> Vec<String> {
        let (start, rest) = written.split_at(written.find('/').unwrap_or(written.len()));
        let home = &self.machine.places.home;
        let Some(name) = start.strip_prefix('$') else {
            return vec![match start {
                "~" => self.links.real(&[home, rest].concat()),
                "" => self.links.real(written),
                _ => written.to_owned(),
            }];
        };
        let starts = self
            .owners_variable(name)
            .into_iter()
            .flat_map(|list| list.split(':'))
            .filter(|path| path.starts_with('/'));
        // A variable that is set to all of home names no cache.
        starts
            .map(|start| real_path(&[start, rest].concat(), self.machine.facts))
            .filter(|path| below(home, path).is_none())
            .collect()
    }

    fn is_filtered(self) -> bool {
        self.policy.settings.sandbox.is_filtered() || self.call.history.is_tightened()
    }

    /// A script must not change them where a call would be asked about it.
    fn freeze_instructions(self, files: &mut Files) {
        if self
            .call
            .history
            .marks
            .untrusted
            .as_ref()
            .is_some_and(|mark| mark.age == 0 || !self.call.history.invites_change)
        {
            let paths =
                self.workspaces.iter().flat_map(|folder| INSTRUCTIONS.map(|name| format!("{folder}/{name}")));
            // In a repository they are files like any other, which a checkout rewrites. No script may run beside it.
            let is_git =
                self.runs().any(|(_, run)| run.name() == "git") && self.runs().all(|(_, run)| is_plain(run));
            files.add_layer(Change::AtMost(Level::Read), paths.filter(|_| !is_git).collect());
        }
    }

    fn network(self) -> Network {
        let settings = &self.policy.settings.sandbox;
        let opened = self.opened(Wanted::Host).filter_map(Host::of);
        let approved = self.decision.stops().filter_map(|stop| match &stop.effect.action {
            Action::Reach(host) => Some(host.clone()),
            _ => None,
        });
        Network {
            is_filtered: self.is_filtered(),
            listens: settings.listen || self.start.is_gateway,
            local_ports: settings.local_ports.clone().unwrap_or_default(),
            all_local_ports: settings.local_ports.is_none(),
            closed_ports: DOCKER_PORTS.into_iter().chain(self.start.daemon_port).collect(),
            broker_ports: self.policy.settings.broker_ports(),
            reaches_metadata: opened.chain(approved).any(|host| host.scope == Scope::Metadata),
            exposed: self.start.exposed.to_vec(),
            proxy_ports: settings.proxy_ports.clone(),
        }
    }

    fn sockets(self, shared: &[&'static Need]) -> impl Iterator<Item = String> {
        let settings = &self.policy.settings.sandbox;
        let is_resolver = move |socket: &str| {
            self.is_filtered() && RESOLVERS.iter().any(|resolver| socket.contains(resolver))
        };
        let usual = shared
            .iter()
            .flat_map(|need| &need.sockets)
            .map(String::as_str)
            .filter(move |socket| !is_resolver(socket));
        let named = settings
            .sockets
            .iter()
            .map(String::as_str)
            .chain(self.opened(Wanted::Socket))
            .flat_map(move |socket| self.paths(socket));
        let named =
            named.map(
                move |socket| {
                    if socket.starts_with('/') { real_path(&socket, self.machine.facts) } else { socket }
                },
            );
        let all = usual.flat_map(move |socket| self.paths(socket)).chain(named);
        all.filter(move |socket| below(socket, &self.machine.places.creel).is_none())
    }
}
