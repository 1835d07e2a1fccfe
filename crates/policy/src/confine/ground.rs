//! The files of a sandbox that are the same for every call in a workspace.

use creel_effects::{Places, Question, below, hole};

use super::needs::Need;
use super::profile::Builder;
use super::{Change, Files, Layer, Level, Paths, Profile};

/// Of a client's state folder, these hold no credential and no conversation.
const CLIENT_READABLE: [&str; 14] = [
    "skills",
    "plugin-skills",
    "extensions",
    "npm",
    "tools",
    "bin",
    "lib",
    "skill-library",
    "attachments/subagents",
    "canvas",
    "wiki",
    "logs",
    "cache/shell-snapshots",
    // The `openclaw` that is first on a command's `PATH`.
    "tmp/agent-cli",
];
/// In a client's state folder: the checkouts that it makes for sessions.
const CLIENT_WORK: [&str; 2] = ["projects", "worktrees"];
/// What a wrapped Gateway may not change of its own.
const GATEWAY_CONTROLS: [&str; 4] = ["openclaw.json", "clawdbot.json", ".env", "extensions"];
/// In temp folders: the owner's own servers, and what OpenClaw will run.
const KEPT_IN_TEMP: [&str; 3] = ["/tmp/tmux-*", "/tmp/ssh-*", "/tmp/openclaw*/openclaw-shell-snapshot-*"];
/// Where other people's files and removable disks are, which the strict profile hides with home.
const PERSONAL: [&str; 6] = ["/home", "/root", "/Users", "/mnt", "/media", "/Volumes"];
const TOOLCHAINS: [&str; 21] = [
    ".gitconfig",
    ".config/git",
    ".cargo",
    ".rustup",
    ".nvm",
    ".volta",
    ".bun",
    ".deno",
    ".pyenv",
    ".rbenv",
    ".asdf",
    ".sdkman",
    ".local/bin",
    ".local/lib",
    ".local/share/mise",
    ".local/share/uv",
    ".local/share/pipx",
    ".local/share/pnpm",
    ".config/pip",
    ".agents/skills",
    "go",
];

impl Builder<'_> {
    pub(super) fn lay_out(self, files: &mut Files, shared: &[&'static Need]) {
        let places = self.machine.places;
        let mut set = |path: &str, level| files.tree.insert(path.to_owned(), level);
        set("/", Level::Read);
        set("/dev", Level::Hidden);
        places.temp.iter().for_each(|temp| _ = set(temp, Level::Write));
        set(&places.home, Level::Read);
        if self.policy.settings.sandbox.profile == Profile::Strict {
            PERSONAL
                .into_iter()
                .chain([places.home.as_str()])
                .for_each(|folder| _ = set(folder, Level::Hidden));
            let on_path = self.paths("$PATH").into_iter().flat_map(|folder| {
                folder.strip_suffix("/bin").map(|prefix| format!("{prefix}/lib")).into_iter().chain([folder])
            });
            let toolchains = TOOLCHAINS.iter().flat_map(|folder| self.paths(&format!("~/{folder}")));
            toolchains.chain(on_path).for_each(|folder| files.open(&folder, Level::Read));
        }
        self.workspaces.iter().for_each(|folder| _ = files.tree.insert(folder.clone(), Level::Write));
        for need in shared {
            for path in need.reads.iter().flat_map(|path| self.paths(path)) {
                files.open(&path, if path.starts_with("/dev/") { Level::Write } else { Level::Read });
            }
            need.writes
                .iter()
                .flat_map(|path| self.paths(path))
                .for_each(|path| files.open(&path, Level::Write));
        }
        if self.runs().any(|(_, run)| run.name() == "git") {
            files.tree.extend(self.start.git_folders.iter().map(|folder| (folder.clone(), Level::Write)));
            files.repositories.extend(self.start.git_folders.iter().cloned());
        }
    }

    /// Hides credentials and freezes what runs later. Gives the paths.
    pub(super) fn protect(self, files: &mut Files) -> Vec<String> {
        let (places, facts) = (self.machine.places, self.machine.facts);
        let system = Places::system_credentials()
            .filter(|path| facts.ask(Question::Kind, path).is_some())
            .map(str::to_owned);
        let mut hidden: Vec<String> = places.home_credentials().chain(system).collect();
        for client in places.clients.iter().filter(|client| !self.workspaces.contains(client)) {
            files
                .tree
                .insert(client.clone(), if self.start.is_gateway { Level::Write } else { Level::Hidden });
        }
        if !self.start.is_gateway {
            hidden.extend(places.client_credentials());
            let readable = places
                .clients
                .iter()
                .flat_map(|client| CLIENT_READABLE.map(|name| format!("{client}/{name}")));
            readable.for_each(|folder| files.open(&folder, Level::Read));
            self.open_clients_work(files);
        }
        self.start.skills.iter().for_each(|skill| files.open(&skill.folder, Level::Read));
        let mut protected = Vec::new();
        let all = hidden
            .into_iter()
            .map(|path| (path, Level::Hidden))
            .chain(places.startup().map(|path| (path, Level::Read)));
        for (path, level) in all {
            // Dotfiles are often links into a repository, which may be the workspace.
            let real = self.links.real(&path);
            for path in Some(real)
                .filter(|real| *real != path && !real.starts_with("/dev/"))
                .into_iter()
                .chain([path])
            {
                // An entry that changes nothing now still holds against a folder above it that is opened later.
                let level = level.min(files.level(&path));
                files.tree.insert(path.clone(), level);
                protected.push(path);
            }
        }
        // OpenClaw's proxy for secrets keeps its key beside the certificates that it tells commands to trust.
        let is_bundle = |path: &str| {
            let inside = places.clients.iter().find_map(|client| below(path, client));
            inside.is_some_and(|rest| hole::fits("secret-egress-proxy/*/trust-bundle.pem", rest))
        };
        self.paths("$SSL_CERT_FILE")
            .iter()
            .filter(|path| is_bundle(path))
            .for_each(|path| files.open(path, Level::Read));
        files
            .repositories
            .extend([".gitconfig", ".config/git/config"].map(|name| format!("{}/{name}", places.home)));
        protected
    }

    /// Other sessions' work is as readable as the rest of home.
    fn open_clients_work(self, files: &mut Files) {
        let (clients, is_strict) =
            (&self.machine.places.clients, self.policy.settings.sandbox.profile == Profile::Strict);
        let media = clients.iter().map(|client| format!("{client}/{}", Places::CLIENT_MEDIA));
        // One that is yet to be made would rule out mounts.
        for folder in media.filter(|folder| self.machine.facts.ask(Question::Kind, folder).is_some()) {
            files.open(&folder, Level::Write);
        }
        let checkouts = clients.iter().flat_map(|client| CLIENT_WORK.map(|name| format!("{client}/{name}")));
        for folder in checkouts.chain(self.start.agent_workspaces.iter().cloned()).filter(|_| !is_strict) {
            files.open(&folder, Level::Read);
        }
    }

    /// What only a glob can name.
    pub(super) fn protect_by_glob(self, files: &mut Files) {
        let (mut frozen, mut hidden) = (Paths::default(), Paths::default());
        if self.start.is_gateway {
            return;
        }
        KEPT_IN_TEMP.into_iter().for_each(|pattern| frozen.add("", pattern));
        files.add_layer(Change::AtMost(Level::Read), frozen);
        // Once a client's folder is open, only a glob can hide what its agents and backups hold.
        for client in &self.machine.places.clients {
            let is_wide = |path: &str| {
                path == client
                    || below(path, client)
                        .and_then(|rest| below(rest, "agents"))
                        .is_some_and(|rest| !rest.contains('/'))
            };
            let mut globs = files
                .layers
                .iter()
                .filter(|layer| matches!(layer.change, Change::AtLeast(_)))
                .flat_map(|layer| &layer.paths.globs);
            if files.tree.iter().any(|(path, level)| *level > Level::Hidden && is_wide(path))
                || globs.any(|glob| is_wide(glob.folder()))
            {
                ["agents/*/agent", "openclaw.json.*"]
                    .into_iter()
                    .for_each(|pattern| hidden.add(client, pattern));
            }
        }
        let except = self.start.skills.iter().map(|skill| skill.folder.clone()).collect();
        files.layers.extend((!hidden.is_empty()).then_some(Layer {
            change: Change::AtMost(Level::Hidden),
            paths: hidden,
            except,
        }));
    }

    /// No rule and no answer changes these.
    pub(super) fn lock(self, files: &mut Files) {
        let places = self.machine.places;
        let mut frozen: Vec<String> = places.guarded.iter().cloned().chain([places.creel.clone()]).collect();
        if self.start.is_gateway {
            frozen.extend(
                places
                    .clients
                    .iter()
                    .flat_map(|client| GATEWAY_CONTROLS.map(|name| format!("{client}/{name}"))),
            );
        } else {
            frozen.extend(places.client_controls());
            // A config that lies elsewhere holds the same keys.
            let configs =
                places.guarded.iter().filter(|path| path.ends_with(".json") || path.ends_with(".json5"));
            configs.for_each(|path| _ = files.tree.entry(path.clone()).or_insert(Level::Hidden));
        }
        frozen.extend(self.workspaces.iter().map(|folder| format!("{folder}/.openclaw/extensions")));
        frozen.extend(self.policy.settings.link_files(self.machine));
        files.add_layer(Change::AtMost(Level::Read), frozen.into_iter().collect());
        let ports = self.policy.settings.serial_ports(self.machine);
        files.add_layer(Change::AtMost(Level::Hidden), ports.into_iter().collect());
        // The rules let a call read only those of Creel's files that hold no secret.
        let read = self.targets().filter(|(_, _, target)| {
            below(&target.path, &places.creel).is_some_and(|rest| !rest.is_empty())
                && hole::is_known(&target.path)
        });
        let except = read.map(|(.., target)| target.path.clone()).collect();
        files.layers.push(Layer {
            change: Change::AtMost(Level::Hidden),
            paths: [places.creel.clone()].into_iter().collect(),
            except,
        });
    }
}
