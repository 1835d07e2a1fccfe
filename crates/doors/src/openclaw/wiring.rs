//! Which OpenClaws are wired, and what was changed in each. It is kept in `clients.json`.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use creel_guard::{Home, Site, real, replace_file};
use serde::{Deserialize, Serialize};

use super::config::{Config, Edit};
use super::plugin::Plugin;
use super::servers::Offer;
use super::{Install, reviewer, tools};
use crate::service::Service;

pub struct Wiring<'a> {
    home: &'a Home,
    stored: Stored,
    /// Held while the wiring may change, since setup and the daemon both change it.
    _lock: Option<File>,
}

/// Users' data: fields may be added but not changed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    /// The Creel that ran setup. `None` before that, and after `--remove`.
    binary: Option<PathBuf>,
    /// Where OpenClaw would be by setup's environment, which a service does not have.
    expected: Vec<Install>,
    wired: Vec<Wired>,
    /// The one in the entries under `mcp.servers`.
    token: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Wired {
    #[serde(flatten)]
    install: Install,
    includes: Vec<PathBuf>,
    edits: Vec<Edit>,
    /// Under `mcp.servers`.
    #[serde(default)]
    servers: Vec<Edit>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    reviewer_edits: Vec<Edit>,
    made_config: bool,
    made_extensions: bool,
}

/// What the files of one OpenClaw say.
pub struct Inspection {
    /// Why the plugin will not be loaded, with the fix.
    pub obstacle: Option<String>,
    pub notes: Vec<String>,
}

impl<'a> Wiring<'a> {
    /// A damaged file reads as nothing wired, which `creel status` reports and `creel setup` mends.
    pub fn read(home: &'a Home) -> Self {
        let stored = fs::read(file(home)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Self { home, stored: stored.unwrap_or_default(), _lock: None }
    }

    pub fn lock(home: &'a Home) -> Result<Self> {
        let file = lock_file(home)?;
        file.lock().context("cannot lock clients.lock")?;
        Ok(Self { _lock: Some(file), ..Self::read(home) })
    }

    /// `None` while another process has the lock.
    pub fn try_lock(home: &'a Home) -> Result<Option<Self>> {
        let file = lock_file(home)?;
        Ok(file.try_lock().ok().map(|()| Self { _lock: Some(file), ..Self::read(home) }))
    }

    /// Whether setup has run, and has not been undone.
    pub fn is_set_up(&self) -> bool {
        self.stored.binary.is_some()
    }

    /// The Creel that ran setup.
    pub fn binary(&self) -> Option<&Path> {
        self.stored.binary.as_deref()
    }

    /// Every OpenClaw on this machine.
    pub fn found(&self) -> Vec<Install> {
        let mut seen = HashSet::new();
        self.candidates().filter(|install| install.exists() && seen.insert(real(&install.state))).collect()
    }

    fn candidates(&self) -> impl Iterator<Item = Install> {
        let wired = self.stored.wired.iter().map(|wired| wired.install.clone());
        wired.chain(Install::candidates(self.home)).chain(self.stored.expected.clone())
    }

    pub fn site(&self) -> Site {
        let (states, mut guarded): (Vec<_>, Vec<_>) =
            self.candidates().map(|install| (install.state, install.config)).unzip();
        guarded.extend(self.stored.wired.iter().flat_map(|wired| wired.includes.clone()));
        guarded.extend(self.stored.binary.clone().into_iter().chain([Service::of(self.home).file()]));
        guarded.extend(crate::hooks::Hooks::read(self.home).guarded());
        Site::new(self.home, &states, &guarded, tools::steps)
    }

    pub fn set_up(&mut self, binary: &Path) -> Result<()> {
        self.change(|this| {
            this.stored.binary = Some(binary.to_owned());
            let first = Install::candidates(this.home).into_iter().take(1);
            let new: Vec<Install> = first.filter(|install| !this.stored.expected.contains(install)).collect();
            this.stored.expected.extend(new);
            Ok(())
        })
    }

    /// Tells whether anything changed. Without `insist`, it leaves alone a key that the user has set.
    pub fn wire(&mut self, install: &Install, insist: bool) -> Result<bool> {
        self.change(|this| {
            let (config, plugin) = (Config(&install.config), this.plugin(install));
            // Nothing is written for a config that cannot be read.
            config.obstacle()?;
            let index = this.position(install).unwrap_or_else(|| {
                let (made_config, made_extensions) =
                    (!install.config.exists(), !install.state.join("extensions").exists());
                this.stored.wired.push(Wired {
                    install: install.clone(),
                    includes: Vec::new(),
                    edits: Vec::new(),
                    servers: Vec::new(),
                    reviewer_edits: Vec::new(),
                    made_config,
                    made_extensions,
                });
                this.stored.wired.len() - 1
            });
            // The files go first: a running Gateway loads the plugin as soon as the config names it.
            let wrote = plugin.install()?;
            let mut edits = config.enable(insist)?;
            let wired = &mut this.stored.wired[index];
            wired.includes = config.includes();
            let changed = wrote || !edits.is_empty();
            // The first edit of a key knows what the user had.
            edits.retain(|edit| !wired.edits.iter().any(|old| old.is_of_same_key(edit)));
            wired.edits.extend(edits);
            Ok(changed)
        })
    }

    /// Repairs what is wired, and with `wire_new` takes in what has arrived. Gives what it did or could not do.
    pub fn keep_up(&mut self, wire_new: bool) -> Vec<String> {
        let mut events = Vec::new();
        // A state folder without a config is one that onboarding is still making, or that is being removed.
        for install in
            self.found().iter().filter(|install| install.config.exists() || install.gateway().is_some())
        {
            let is_ours = self.is_set_up() && self.plugin(install).other_owner().is_none();
            if is_ours && (wire_new || self.position(install).is_some()) {
                match self.wire(install, false) {
                    Ok(false) => {}
                    Ok(true) => {
                        events.push(format!("wired or repaired the plugin in {}", install.state.display()))
                    }
                    Err(error) => events.push(format!("{error:#}")),
                }
            }
        }
        events
    }

    pub fn has_clients(&self) -> bool {
        self.is_set_up() && !self.stored.wired.is_empty()
    }

    pub(super) fn token(&self) -> Option<&str> {
        self.stored.token.as_deref()
    }

    /// One config that fails keeps the servers from no other.
    pub(super) fn offer(&mut self, offer: &Offer) -> Result<()> {
        self.change(|this| {
            this.stored.token = Some(offer.token.clone());
            let mut result = Ok(());
            for index in 0..this.stored.wired.len() {
                let install = this.stored.wired[index].install.clone();
                if install.config.exists()
                    && install.has_plugin()
                    && this.plugin(&install).other_owner().is_none()
                {
                    result = result
                        .and(Config(&install.config).offer(offer, &mut this.stored.wired[index].servers));
                }
            }
            result
        })
    }

    /// Makes the daemon stop repairing, for good.
    pub fn retire(&mut self) -> Result<()> {
        self.change(|this| {
            (this.stored.binary, this.stored.token) = (None, None);
            Ok(())
        })
    }

    /// Tells whether there was anything to take out.
    pub fn unwire(&mut self, install: &Install) -> Result<bool> {
        let (position, plugin) = (self.position(install), self.plugin(install));
        if plugin.other_owner().is_some() || position.is_none() && !install.has_plugin() {
            return Ok(false);
        }
        self.change(|this| {
            let (wired, config) =
                (position.map(|index| this.stored.wired[index].clone()), Config(&install.config));
            wired.iter().try_for_each(|wired| reviewer::remove(install, &wired.reviewer_edits))?;
            config.withdraw(wired.as_ref().map_or(&[], |wired| &wired.servers))?;
            config.disable(wired.as_ref().map_or(&[], |wired| &wired.edits))?;
            plugin.remove()?;
            if wired.as_ref().is_some_and(|wired| wired.made_config) && config.is_empty() {
                fs::remove_file(&install.config)
                    .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
            }
            if wired.is_some_and(|wired| wired.made_extensions) {
                // It stays if another plugin has come since.
                let _ = fs::remove_dir(install.state.join("extensions"));
            }
            this.stored.wired.retain(|wired| wired.install.state != install.state);
            Ok(true)
        })
    }

    /// Adds the reviewer's agent to one OpenClaw, a running one if there is any. Gives what the owner should know.
    pub fn add_reviewer(&mut self, force: bool) -> Result<(Install, Vec<String>)> {
        self.change(|this| {
            let rank = |install: &Install| (!reviewer::is_in(install), install.gateway().is_none());
            let wired = this.stored.wired.iter_mut().min_by_key(|wired| rank(&wired.install));
            let wired = wired.context(
                "no OpenClaw is wired; run `creel setup`, or set `url` and `model` under `[reviewer]`",
            )?;
            let (mut edits, told) = reviewer::add(&wired.install, force)?;
            edits.retain(|edit| !wired.reviewer_edits.iter().any(|old| old.is_of_same_key(edit)));
            wired.reviewer_edits.extend(edits);
            Ok((wired.install.clone(), told))
        })
    }

    /// Tells whether there was anything to take out.
    pub fn remove_reviewers(&mut self) -> Result<bool> {
        self.change(|this| {
            let mut had_any = false;
            for wired in &mut this.stored.wired {
                reviewer::remove(&wired.install, &wired.reviewer_edits)?;
                had_any |= !std::mem::take(&mut wired.reviewer_edits).is_empty();
            }
            Ok(had_any)
        })
    }

    /// The chat endpoint of the Gateway that has the reviewer's agent, and its token unless `key` stands for that.
    pub(crate) fn reviewers_gateway(&self, key: Option<String>) -> Result<(String, Option<String>)> {
        let install =
            self.stored.wired.iter().map(|wired| &wired.install).find(|install| reviewer::is_in(install));
        let fix = "it has no model; run `creel reviewer setup`, or set `url` and `model` under `[reviewer]`";
        reviewer::gateway(install.context(fix)?, key)
    }

    pub fn inspect(&self, install: &Install) -> Inspection {
        let (config, plugin) = (Config(&install.config), self.plugin(install));
        let obstacle = if let Some(owner) = plugin.other_owner() {
            Some(format!("its plugin belongs to the Creel in {owner}; run `creel setup` to take it over"))
        } else if let Some(obstacle) = config.obstacle().unwrap_or_else(|error| Some(format!("{error:#}"))) {
            Some(obstacle)
        } else {
            plugin.damaged().next().map(|(name, _)| {
                format!("the plugin's {name} is missing, edited or out of date; run `creel setup`")
            })
        };
        Inspection { notes: config.notes().ok().filter(|_| obstacle.is_none()).unwrap_or_default(), obstacle }
    }

    fn position(&self, install: &Install) -> Option<usize> {
        self.stored.wired.iter().position(|wired| wired.install.state == install.state)
    }

    fn plugin(&self, install: &Install) -> Plugin {
        Plugin::new(
            install.plugin_folder(),
            self.home,
            self.stored.binary.as_deref().unwrap_or(Path::new("creel")),
        )
    }

    /// Stores what `change` did, also when it failed half way.
    fn change<T>(&mut self, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = self.stored.clone();
        let result = change(self);
        if self.stored != before {
            let path = file(self.home);
            replace_file(&path, &serde_json::to_vec_pretty(&self.stored)?)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        result
    }
}

fn file(home: &Home) -> PathBuf {
    home.folder.join("clients.json")
}

fn lock_file(home: &Home) -> Result<File> {
    let path = home.folder.join("clients.lock");
    File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(&path)
        .with_context(|| format!("cannot open {}", path.display()))
}
