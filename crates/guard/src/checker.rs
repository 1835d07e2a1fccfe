//! Verdicts without a daemon: the same rules and the same function, with nothing recorded.

use std::cell::OnceCell;
use std::fs::File;
use std::io::ErrorKind;

use creel_effects::{Facts, Question};
use creel_policy::{Call, Decision, Mode, Policy, Problem, Settings, Sources};

use crate::lists::DenyLists;
use crate::rules::{read_own_sources, read_sources};
use crate::{Disk, Home, ListStatus, LoadError, Site};

pub struct Checker {
    home: Home,
    site: Site,
    policy: Policy,
    /// Loaded for the first call that names a host.
    lists: OnceCell<DenyLists>,
}

impl Checker {
    pub fn open(home: &Home, site: Site) -> Result<Self, LoadError> {
        Self::with_overlay(home, site, String::new())
    }

    /// Adds the rules of one run to the owner's.
    pub fn with_overlay(home: &Home, site: Site, overlay: String) -> Result<Self, LoadError> {
        // A confined `creel check` may not read the hub's file, which has a token.
        let is_barred =
            File::open(home.membership()).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
        let sources = if is_barred { read_own_sources(home) } else { read_sources(home) };
        let policy = site.load(home, &Sources { overlay, ..sources? })?;
        Ok(Self { home: home.clone(), site, policy, lists: OnceCell::new() })
    }

    /// Whether this Creel can read a hub's profile. Its examples were checked at the hub.
    pub fn try_profile(site: &Site, text: &str) -> Result<(), Problem> {
        Policy::restore(&Sources { team: Some(text.into()), ..Sources::default() }, site.machine(&Disk))
            .map(drop)
    }

    pub fn decide(&self, call: &Call) -> Decision {
        self.policy.decide(call, self.site.machine(self))
    }

    /// As [`Policy::proposal`].
    pub fn proposal(&self, call: &Call) -> Option<String> {
        self.policy.proposal(call, self.site.machine(self))
    }

    pub fn settings(&self) -> &Settings {
        &self.policy.settings
    }

    pub fn mode(&self) -> Mode {
        self.policy.settings.mode
    }

    /// The deny lists that have been needed so far.
    pub fn lists(&self) -> Vec<ListStatus> {
        self.lists.get().map(DenyLists::status).unwrap_or_default()
    }
}

impl Facts for Checker {
    fn ask(&self, question: Question, subject: &str) -> Option<String> {
        let load = || DenyLists::once(&self.home, &self.policy.settings.deny_lists);
        if question == Question::Listed {
            self.lists.get_or_init(load).ask(question, subject)
        } else {
            Disk.ask(question, subject)
        }
    }
}
