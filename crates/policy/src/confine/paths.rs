//! The files of a call's sandbox: the usual ones, those of the rules, and those that its permit opens.

use creel_effects::{
    Access, Action, Class, Effect, Hazard, Places, Question, Target, Zone, below, hole, real_path,
};

use super::needs::Need;
use super::profile::Builder;
use super::{Change, Files, Glob, Layer, Level, Paths, Profile, Wanted};
use crate::rule::Subject;
use crate::{Finding, Verdict};

/// Of a client's state folder, these hold no credential and no conversation.
const CLIENT_READABLE: [&str; 12] = [
    "skills",
    "plugin-skills",
    "extensions",
    "npm",
    "tools",
    "bin",
    "lib",
    "media",
    "canvas",
    "wiki",
    "logs",
    "cache/shell-snapshots",
];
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
/// Beside a file: where editors and `sed -i` put its next version, and its backup.
const DRAFTS: [&str; 5] = ["{}.*", "{}~", ".{}.*", "sed??????", "XX??????"];

impl<'a> Builder<'a> {
    pub(super) fn files(self, shared: &[&'static Need]) -> Files {
        let mut files = Files { repositories: self.workspaces.to_vec(), ..Files::default() };
        self.lay_out(&mut files);
        for need in shared {
            for path in need.reads.iter().flat_map(|path| self.paths(path)) {
                files.open(&path, if path.starts_with("/dev/") { Level::Write } else { Level::Read });
            }
            need.writes
                .iter()
                .flat_map(|path| self.paths(path))
                .for_each(|path| files.open(&path, Level::Write));
        }
        let (opening, mut capping): (Vec<_>, Vec<_>) =
            self.rule_layers().into_iter().partition(|(verdict, _)| *verdict == Verdict::Allow);
        let is_plain = |layer: &Layer| layer.except.is_empty();
        let plain_openings = opening.iter().map(|(_, layer)| layer).filter(|layer| is_plain(layer));
        let plain_openings: Vec<_> = plain_openings
            .flat_map(|layer| layer.paths.plain.iter().map(|path| (path, layer.change)))
            .collect();
        plain_openings.iter().for_each(|(path, change)| self.open_by_rule(&mut files, path, *change));
        let protected = self.protect(&mut files);
        // A rule that names a protected path itself, or its program's folder, means it.
        for (path, change) in plain_openings.iter().filter(|(path, _)| !self.is_broad(path)) {
            self.open_by_rule(&mut files, path, *change);
        }
        for (_, mut layer) in opening {
            layer.paths.plain.retain(|_| !layer.except.is_empty());
            layer.except.plain.extend(protected.iter().cloned());
            files.layers.extend(Some(layer).filter(|layer| !layer.paths.is_empty()));
        }
        self.state_folders(&files).into_iter().for_each(|folder| files.open(&folder, Level::Write));
        self.open_what_is_read(&mut files, &protected);
        self.keep_usual(&mut files);

        for (_, layer) in capping.iter_mut().filter(|_| self.start.is_gateway) {
            // A rule on all keys or all `.env` files is not meant for those that the Gateway keeps for itself.
            if layer.paths.globs.iter().any(|glob| glob.text.starts_with("**/")) {
                layer.except.plain.extend(self.machine.places.clients.iter().cloned());
            }
        }
        let layers_of = |wanted| {
            capping.iter().filter(move |(verdict, _)| *verdict == wanted).map(|(_, layer)| layer.clone())
        };
        files.layers.extend(layers_of(Verdict::Ask));
        self.open_what_is_approved(&mut files);
        files.layers.extend(layers_of(Verdict::Deny));
        self.lock(&mut files);
        files
    }

    fn lay_out(self, files: &mut Files) {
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
            let on_path =
                self.paths("$PATH").into_iter().flat_map(|folder| [folder.replace("/bin", "/lib"), folder]);
            let toolchains = TOOLCHAINS.iter().flat_map(|folder| self.paths(&format!("~/{folder}")));
            toolchains.chain(on_path).for_each(|folder| files.open(&folder, Level::Read));
        }
        self.workspaces.iter().for_each(|folder| _ = files.tree.insert(folder.clone(), Level::Write));
        if self.runs().any(|(_, run)| run.name() == "git") {
            files.tree.extend(self.start.git_folders.iter().map(|folder| (folder.clone(), Level::Write)));
            files.repositories.extend(self.start.git_folders.iter().cloned());
        }
    }

    fn rule_layers(self) -> Vec<(Verdict, Layer)> {
        let rules = &self.policy.rules;
        let effects: Vec<Effect> = self
            .decision
            .findings
            .iter()
            .filter(|_| !rules.is_empty())
            .map(|finding| finding.effect.clone())
            .collect();
        let subject = Subject {
            effects: &effects,
            defaults: &[],
            workspaces: self.workspaces,
            catalog: &self.policy.catalog,
        };
        rules
            .iter()
            .flat_map(|rule| {
                rule.layers(self.call, subject).into_iter().map(|layer| (rule.ruling.verdict, layer))
            })
            .collect()
    }

    fn open_by_rule(self, files: &mut Files, path: &str, change: Change) {
        match change {
            Change::AtLeast(Level::Read) if path.starts_with("/dev/") => files.open(path, Level::Write),
            Change::AtLeast(Level::Read) if !self.is_broad(path) => files.reveal(path),
            // All devices would include the disks.
            Change::AtLeast(level) if path != "/dev" => files.open(path, level),
            _ => {}
        }
    }

    /// Whether many programs keep their files in it.
    fn is_broad(self, path: &str) -> bool {
        let places = self.machine.places;
        let in_home = below(path, &places.home);
        below(&places.home, path).is_some()
            || in_home.is_some_and(|rest| {
                [".config", ".local", ".local/share", ".cache", "Library"].contains(&rest)
            })
            || in_home.is_none() && path.rfind('/') == Some(0)
            || places.clients.iter().any(|client| client == path)
    }

    /// Hides credentials and freezes what runs later. Gives the paths.
    fn protect(self, files: &mut Files) -> Vec<String> {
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
        }
        self.start.skills.iter().for_each(|skill| files.open(&skill.folder, Level::Read));
        let mut protected = Vec::new();
        let all = hidden
            .into_iter()
            .map(|path| (path, Level::Hidden))
            .chain(places.startup().map(|path| (path, Level::Read)));
        for (path, level) in all {
            // Dotfiles are often links into a repository, which may be the workspace.
            let real = real_path(&path, facts);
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
        files
            .repositories
            .extend([".gitconfig", ".config/git/config"].map(|name| format!("{}/{name}", places.home)));
        protected
    }

    /// `~/.NAME` and its kin, for the installed programs of the call that Creel knows no more of.
    fn state_folders(self, files: &Files) -> Vec<String> {
        const FOLDERS: [&str; 5] =
            [".", ".config/", ".local/share/", ".local/state/", "Library/Application Support/"];
        const MAX_PROGRAMS: usize = 32;
        let (home, facts) = (&self.machine.places.home, self.machine.facts);
        let mut names: Vec<&str> = self
            .runs()
            .map(|(_, run)| run.name())
            .filter(|name| name.len() > 1 && hole::is_known(name) && !Need::is_listed(name))
            .collect();
        names.sort_unstable();
        names.dedup();
        let on_path = std::cell::LazyCell::new(|| self.paths("$PATH"));
        let is_installed = |name: &str| {
            let mut found = on_path
                .iter()
                .map(|folder| format!("{folder}/{name}"))
                .filter(|file| facts.ask(Question::Kind, file).is_some());
            found.next().is_some_and(|file| files.level(&file) == Level::Read)
        };
        let is_protected = |folder: &String| {
            files.level(folder) == Level::Hidden && self.policy.settings.sandbox.profile != Profile::Strict
                || files
                    .tree
                    .iter()
                    .any(|(inner, level)| *level < Level::Write && below(inner, folder).is_some())
                || on_path.iter().any(|bin| below(bin, folder).is_some())
        };
        let of_program = |name: &str| {
            // `env` and `less` are described, and `~/.env` is not theirs.
            let may_be_new = !self.policy.catalog.describes(name)
                || self.start.skills.iter().any(|skill| skill.programs.iter().any(|program| program == name));
            let is_fit = |folder: &String| {
                facts
                    .ask(Question::Kind, folder)
                    .map_or(may_be_new, |kind| may_be_new || kind != Question::FILE)
            };
            let folders: Vec<String> = FOLDERS
                .iter()
                .map(|start| format!("{home}/{start}{name}"))
                .filter(is_fit)
                .map(|folder| real_path(&folder, facts))
                .collect();
            let is_due = !folders.is_empty() && is_installed(name);
            folders.into_iter().filter(move |_| is_due)
        };
        names
            .into_iter()
            .take(MAX_PROGRAMS)
            .flat_map(of_program)
            .filter(|folder| below(folder, home).is_some() && !is_protected(folder))
            .collect()
    }

    fn targets(self) -> impl Iterator<Item = (&'a Finding, Access, &'a Target)> {
        self.decision.findings.iter().filter_map(|finding| match &finding.effect.action {
            Action::File(access, target)
                if target.path.starts_with('/') && !matches!(target.zone, Zone::Remote | Zone::Stream) =>
            {
                Some((finding, *access, target))
            }
            _ => None,
        })
    }

    /// What the call reads that is no credential, though scripts may not see it.
    fn open_what_is_read(self, files: &mut Files, protected: &[String]) {
        let is_plain =
            |access, target: &Target| matches!(access, Access::Read | Access::Load) && target.class.is_none();
        let mut globs = Paths::default();
        for (_, _, target) in self
            .targets()
            .filter(|(_, access, target)| is_plain(*access, target) && !target.path.starts_with("/dev/"))
        {
            match glob_of(target) {
                None => files.open(&target.path, Level::Read),
                Some(glob)
                    if files.level(glob.folder()) == Level::Hidden
                        && !target.path.contains(hole::is_open) =>
                {
                    globs.globs.push(glob)
                }
                Some(_) => {}
            }
        }
        if !globs.is_empty() {
            // The call's glob is narrower than all credentials only where it has been read so, as with `~/.ssh/*.pub`.
            let is_searched =
                |path: &&String| globs.globs.iter().any(|glob| below(glob.folder(), path).is_some());
            let except = protected.iter().filter(|path| !is_searched(path)).cloned().collect();
            files.layers.push(Layer { change: Change::AtLeast(Level::Read), paths: globs, except });
        }
    }

    fn keep_usual(self, files: &mut Files) {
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

    /// What a person or a rule let this call do, and the denials that a person has opened.
    fn open_what_is_approved(self, files: &mut Files) {
        let (mut read, mut written) = (Paths::default(), Paths::default());
        for (finding, access, target) in self.targets() {
            let (paths, level) = match access {
                Access::Write | Access::Delete => (&mut written, Level::Write),
                Access::Read if finding.ruling.is_some() => (&mut read, Level::Read),
                _ => continue,
            };
            match glob_of(target) {
                Some(glob) if files.level(glob.folder()) < level => paths.globs.push(glob),
                Some(_) => {}
                None if finding.ruling.is_none() && files.level(&target.path) >= level => {}
                None => {
                    let is_whole = target.class == Some(Class::Credential)
                        || finding.verdict() == Verdict::Ask && access == Access::Delete;
                    open(files, paths, &target.path, level, is_whole);
                    let (folder, name) = target.path.rsplit_once('/').unwrap_or_default();
                    let drafts = DRAFTS
                        .iter()
                        .filter(|_| access == Access::Write && !target.tree && files.level(folder) < level);
                    drafts.for_each(|draft| paths.add(folder, &draft.replace("{}", &globset::escape(name))));
                }
            }
        }
        self.opened(Wanted::Read).for_each(|path| open(files, &mut read, path, Level::Read, false));
        self.opened(Wanted::Write)
            .chain(self.opened(Wanted::Delete))
            .for_each(|path| open(files, &mut written, path, Level::Write, false));
        let lifted = |layer: &Layer| layer.change == Change::Keep;
        let deleted: Vec<String> = self
            .targets()
            .filter(|(finding, access, _)| *access == Access::Delete && finding.ruling.is_some())
            .map(|(.., target)| target.path.clone())
            .collect();
        for layer in files.layers.iter_mut().filter(|layer| lifted(layer)) {
            layer
                .except
                .plain
                .extend(deleted.iter().cloned().chain(self.opened(Wanted::Delete).map(str::to_owned)));
        }
        files.add_layer(Change::AtLeast(Level::Read), read);
        files.add_layer(Change::AtLeast(Level::Write), written);
        // Such as `git config core.hooksPath`, which names no file.
        files.lets_git_run |= self
            .decision
            .findings
            .iter()
            .any(|finding| matches!(finding.effect.action, Action::Hazard(Hazard::Persistence, _)));
    }

    /// No rule and no answer changes these.
    fn lock(self, files: &mut Files) {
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
        files.add_layer(Change::AtMost(Level::Read), frozen.into_iter().collect());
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

/// `paths` lifts the rules that ask. Protected paths further in stay so, unless the whole is meant.
fn open(files: &mut Files, paths: &mut Paths, path: &str, level: Level, is_whole: bool) {
    if is_whole {
        files.tree.retain(|inner, own| *own >= level || below(inner, path).is_none());
    }
    let level = level.max(files.tree.get(path).copied().unwrap_or(level));
    if files.level(path) < level || level == Level::Write {
        files.tree.insert(path.to_owned(), level);
    }
    if files.level(path) < level {
        paths.plain.push(path.to_owned());
    }
}

/// `None` for a path that is fully known.
fn glob_of(target: &Target) -> Option<Glob> {
    let piece = |c: char| match c {
        hole::DEEP => "**".to_owned(),
        hole::ONE => "?".to_owned(),
        c if hole::is_hole(c) => "*".to_owned(),
        c => globset::escape(&c.to_string()),
    };
    (!hole::is_known(&target.path)).then(|| Glob::new(target.path.chars().map(piece).collect(), false))
}
