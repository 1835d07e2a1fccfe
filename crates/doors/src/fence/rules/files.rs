//! The `filesystem` and `devices` keys.

use std::path::{Path, PathBuf};

use anyhow::Result;
use creel_guard::real;
use creel_policy::Verdict;

use super::paths::{Entry, patterns};
use super::{Compiler, except, owned};
use crate::fence::{keys, search, trust};

/// Editors, shells and agents run what these say, so Fence lets nothing write them.
const PROTECTED: &[&str] = &[
    "**/.gitconfig",
    "**/.gitmodules",
    "**/.bashrc",
    "**/.bash_profile",
    "**/.zshrc",
    "**/.zprofile",
    "**/.profile",
    "**/.ripgreprc",
    "**/.mcp.json",
    "**/.vscode",
    "**/.idea",
];
/// Installs unpack certificates and editor settings here, and would fail on a name that is denied everywhere.
const PACKAGES: &[&str] = &[
    "**/node_modules",
    "**/site-packages",
    "~/.cache",
    "~/Library/Caches",
    "~/.bun/install",
    "~/.cargo/git",
    "~/.cargo/registry",
    "~/go/pkg/mod",
];
/// Writable whatever `allowWrite` says. Of the devices, only those that the sandbox opens anyway.
const ALWAYS_WRITABLE: &[&str] = &["/dev", "~/.npm/_logs"];
/// Readable under `defaultDenyRead`, but not under `strictDenyRead`.
const SYSTEM: &[&str] = &[
    "/bin",
    "/sbin",
    "/usr",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/proc",
    "/sys",
    "/opt",
    "/run",
    "/tmp",
    "/nix",
    "/snap",
    "/System",
    "/Library",
    "/Applications",
    "/private/var/db",
    "/private/var/run",
];
const TOOLCHAINS: &[&str] = &[
    "~/.asdf",
    "~/.bun/bin",
    "~/.cargo/bin",
    "~/.deno/bin",
    "~/.fnm",
    "~/.local/bin",
    "~/.local/pipx",
    "~/.local/share/fnm",
    "~/.local/share/mise",
    "~/.local/share/uv",
    "~/.nvm",
    "~/.pyenv",
    "~/.rbenv",
    "~/.rustup",
    "~/.rvm",
    "~/.sdkman",
    "~/.volta",
    "~/bin",
    "~/go/bin",
];
/// Starts Windows programs under WSL.
const WSL_INIT: &str = "/init";

impl Compiler<'_> {
    pub(super) fn files(&mut self) -> Result<()> {
        if self.settings.text(keys::DEVICE_MODE) == Some("host") {
            return Err(self.refusal("`devices.mode` is \"host\", which would open the disks too; list what is needed in `devices.allow`"));
        }
        let listed = self.entries(keys::ALLOW_WRITE);
        let exposed = self.exposed(self.around.writable);
        let always = [self.fixed(ALWAYS_WRITABLE), vec![Entry::of_path(self.temp).pattern]].concat();
        let writable = [patterns(&listed), exposed.clone(), always].concat();
        self.denied_writes();
        let others = except(&owned(&["/"]), &writable);
        let conditions = [("write", &others[..]), ("delete", &others), ("where", &owned(&["local"]))];
        self.deny_unlisted("other-write", keys::ALLOW_WRITE, &conditions);

        let mut opened = self.beyond_workspace(keys::ALLOW_WRITE, &listed);
        // What is open anyway needs neither a rule nor trust.
        let is_open = |pattern: &str| trust::is_agents(&real(pattern.as_ref()), self.around);
        opened.retain(|pattern| pattern != "/tmp" && (self.found.is_trusted || !is_open(pattern)));
        let opened = [self.if_trusted(keys::ALLOW_WRITE, opened), exposed].concat();
        self.allowed_writes(&opened);
        self.reads(writable);
        Ok(())
    }

    fn denied_writes(&mut self) {
        let (local, any_tool) = (owned(&["local"]), owned(&["*"]));
        let here = ("where", &local[..]);
        let (anywhere, placed): (Vec<_>, Vec<_>) =
            self.entries(keys::DENY_WRITE).into_iter().partition(Entry::is_anywhere);
        let (anywhere, placed) = (patterns(&anywhere), patterns(&placed));
        self.deny("deny-write", keys::DENY_WRITE, &[("write", &placed), ("delete", &placed), here]);

        // A rule with `tool` binds only what a call says. The sandbox itself guards git's files, and lets git keep them.
        let in_calls = ("tool", &any_tool[..]);
        self.deny(
            "deny-write-name",
            keys::DENY_WRITE,
            &[("write", &anywhere), ("delete", &anywhere), here, in_calls],
        );
        let mut protected = owned(PROTECTED);
        protected.push("**/.git/hooks".into());
        protected.extend((!self.settings.is_on(keys::GIT_CONFIG)).then(|| "**/.git/config".into()));
        let reason = "Code runs later from there, so Fence's settings never let it be changed.";
        self.rule(
            "protected",
            Verdict::Deny,
            reason,
            &[("write", &protected), ("delete", &protected), here, in_calls],
        );
        let names = except(&[owned(PROTECTED), anywhere].concat(), &self.fixed(PACKAGES));
        let reason = "Fence's settings protect that name in every folder.";
        self.rule(
            "protected-in-scripts",
            Verdict::Deny,
            reason,
            &[("write", &names), ("delete", &names), here],
        );

        let own = search::own_files(self.around.home).chain(self.found.chain.files().map(Path::to_owned));
        let sources: Vec<String> = own
            .chain(self.registries.files.iter().cloned())
            .map(|file| Entry::of_path(&file).pattern)
            .collect();
        let reason = "That file decides what later runs may do.";
        self.rule("settings", Verdict::Deny, reason, &[("write", &sources), ("delete", &sources), here]);
    }

    /// A writable folder may hold credentials and start-up files, for which the built-in rules still speak.
    fn allowed_writes(&mut self, opened: &[String]) {
        let (write, delete) = (("write", opened), ("delete", opened));
        self.allow("allow-write", keys::ALLOW_WRITE, &[write, delete]);
        let asked = owned(&["persistence", "change-credential", "delete-repository", "delete-source"]);
        let reason =
            "Fence's `filesystem.allowWrite` does not cover credentials, start-up files or the loss of work.";
        self.rule("allow-write-limit", Verdict::Ask, reason, &[write, delete, ("built-in", &asked)]);
        let denied = owned(&["wipe-system", "wipe-disk"]);
        let reason = "Fence's `filesystem.allowWrite` does not cover wiping the system or a disk.";
        self.rule("allow-write-wipe", Verdict::Deny, reason, &[write, delete, ("built-in", &denied)]);
    }

    fn reads(&mut self, writable: Vec<String>) {
        let local = owned(&["local"]);
        let here = ("where", &local[..]);
        let mut denied = patterns(&self.entries(keys::DENY_READ));
        let has_interop = self.settings.choice(keys::WSL_INTEROP) != Some(false);
        denied.extend((!has_interop).then(|| WSL_INIT.into()));
        self.deny("deny-read", keys::DENY_READ, &[("read", &denied), here]);

        let mut opened = self.exposed(self.around.readable);
        let mut readable = [writable, opened.clone(), owned(&[WSL_INIT])].concat();
        for key in [keys::ALLOW_READ, keys::ALLOW_EXECUTE, keys::DEVICES] {
            let listed = self.entries(key);
            readable.extend(patterns(&listed));
            let beyond = self.beyond_workspace(key, &listed);
            opened.extend(self.if_trusted(key, beyond));
        }
        self.allow("allow-read", keys::ALLOW_READ, &[("read", &opened)]);

        let is_strict = self.settings.is_on(keys::STRICT_DENY_READ);
        if is_strict || self.settings.is_on(keys::DEFAULT_DENY_READ) {
            if !is_strict {
                readable.extend([owned(SYSTEM), self.fixed(TOOLCHAINS)].concat());
            }
            let others = except(&owned(&["/"]), &readable);
            self.deny_unlisted("other-read", keys::ALLOW_READ, &[("read", &others), here]);
        }
    }

    fn fixed(&self, texts: &[&str]) -> Vec<String> {
        texts.iter().map(|text| self.entry(text, true).pattern).collect()
    }

    /// Paths from the command line, which are the owner's word whatever file is found.
    fn exposed(&self, paths: &[PathBuf]) -> Vec<String> {
        let absolute = |path: &PathBuf| self.around.folder.join(self.around.home.expand(path));
        paths.iter().map(|path| Entry::of_path(&absolute(path)).pattern).collect()
    }
}
