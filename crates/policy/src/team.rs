//! A hub's profile, which is a floor: the host's own settings count only where they are stricter.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use toml::{Spanned, Table};

use crate::confine::{NetworkMode, SandboxSettings};
use crate::problem::File;
use crate::{Mode, Problem, Settings};

/// Where a host sets none of these, it has the profile's.
const SETTINGS: [&str; 10] = [
    "mode",
    "wire-new-clients",
    "skip-clients",
    "mask-secrets",
    "holds",
    "containment",
    "flow",
    "messaging",
    "sandbox",
    "undo",
];
/// These add to the host's, or are the profile's alone.
const TABLES: [&str; 4] = ["rule", "deny-list", "gate", "team"];

/// The `[team]` table, which only a profile has.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TeamSettings {
    pub share: Share,
    /// The groups whose hosts may send tasks and messages to these.
    pub peers: Vec<String>,
}

/// Which bodies go to the hub. Each has all of the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Share {
    Envelopes,
    #[default]
    Calls,
    Conversations,
}

/// The settings of a profile, with its `[team]` table.
pub fn read_profile(text: &str) -> Result<Settings, Problem> {
    let file = profile_file(text);
    let mut settings: Settings = file.parse()?;
    let keys: BTreeMap<Spanned<String>, IgnoredAny> = file.parse()?;
    let is_known = |key: &str| SETTINGS.contains(&key) || TABLES.contains(&key);
    if let Some(key) = keys.keys().find(|key| !is_known(key.get_ref())) {
        let fix = format!("A profile has {}.", [&SETTINGS[..], &TABLES].concat().join(", "));
        return Err(file.problem(key.span(), (format!("`{}` is each host's own matter", key.get_ref()), fix)));
    }
    settings.team.get_or_insert_default();
    Ok(settings)
}

pub(crate) fn profile_file(text: &str) -> File<'_> {
    File { name: "the hub's profile", text }
}

impl Settings {
    /// Fills in the profile's choices where `own`, which is these settings' file, makes none.
    pub(crate) fn inherit(&mut self, own: File<'_>, profile: File<'_>) -> Result<(), Problem> {
        let mut table: Table = profile.parse()?;
        overlay(&mut table, own.parse()?);
        table.retain(|key, _| SETTINGS.contains(&key));
        let both: Self = File { text: &table.to_string(), ..own }.parse()?;
        Self {
            mode: self.mode,
            wire_new_clients: self.wire_new_clients,
            skip_clients: self.skip_clients,
            mask_secrets: self.mask_secrets,
            holds: self.holds,
            containment: self.containment,
            flow: self.flow,
            messaging: self.messaging,
            sandbox: self.sandbox,
            undo: self.undo,
            ..
        } = both;
        Ok(())
    }

    pub(crate) fn raise_to(&mut self, floor: Self) {
        if floor.mode == Mode::Enforce {
            self.mode = Mode::Enforce;
        }
        self.wire_new_clients |= floor.wire_new_clients;
        self.mask_secrets |= floor.mask_secrets;
        keep_among(&mut self.skip_clients, &floor.skip_clients);

        self.holds.route = self.holds.route.max(floor.holds.route);
        self.holds.expire_after = self.holds.expire_after.min(floor.holds.expire_after);
        self.holds.retry_within = self.holds.retry_within.min(floor.holds.retry_within);
        self.holds.session_lasts = self.holds.session_lasts.min(floor.holds.session_lasts);

        self.messaging.enabled &= floor.messaging.enabled;
        self.messaging.expire_after = self.messaging.expire_after.min(floor.messaging.expire_after);

        let (own, least) = (&mut self.containment, floor.containment);
        keep_among(&mut own.read_only_tools, &least.read_only_tools);
        keep_among(&mut own.quarantine_tools, &least.quarantine_tools);
        own.max_calls = lower_limit(own.max_calls, least.max_calls);
        own.max_identical_calls = lower_limit(own.max_identical_calls, least.max_identical_calls);
        own.per = own.per.max(least.per);

        self.flow.track |= floor.flow.track;
        self.flow.screen |= floor.flow.screen;
        keep_among(&mut self.flow.trusted_tools, &floor.flow.trusted_tools);
        self.flow.suspend_at = lower_limit(self.flow.suspend_at, floor.flow.suspend_at);

        // A copy stands in for a question, so it must last. Keeping none only asks more.
        self.undo.enabled &= floor.undo.enabled;
        self.undo.keep_for = self.undo.keep_for.max(floor.undo.keep_for);

        self.sandbox.raise_to(floor.sandbox);
        self.deny_lists.retain(|list| !floor.deny_lists.contains(list));
        self.deny_lists.extend(floor.deny_lists);
        for mut gate in floor.gates {
            // A ledger goes by its gate's name, and the host's gate must not share it.
            gate.name.insert_str(0, "hub:");
            self.gates.push(gate);
        }
        self.team = floor.team;
    }
}

impl SandboxSettings {
    fn raise_to(&mut self, floor: Self) {
        if floor.is_filtered() {
            self.network = Some(NetworkMode::Filtered);
        }
        // These count under an open network too, since a suspected injection has it filtered.
        self.listen &= floor.listen;
        if let Some(ports) = &floor.local_ports {
            keep_among(self.local_ports.get_or_insert_with(|| ports.clone()), ports);
        }
        keep_among(&mut self.private_hosts, &floor.private_hosts);
        self.upstream_proxy.clone_from(&floor.upstream_proxy);
        keep_among(&mut self.sockets, &floor.sockets);
        keep_among(&mut self.pass_variables, &floor.pass_variables);
        keep_among(&mut self.macos.mach_lookup, &floor.macos.mach_lookup);
        keep_among(&mut self.macos.mach_register, &floor.macos.mach_register);
        self.namespaces |= floor.namespaces;
        self.max_landlock_abi =
            self.max_landlock_abi.zip(floor.max_landlock_abi).map(|(own, least)| own.max(least));
        self.tighten_by(&floor);
    }
}

fn overlay(under: &mut Table, over: Table) {
    for (key, value) in over {
        match (under.get_mut(&key), value) {
            (Some(toml::Value::Table(under)), toml::Value::Table(over)) => overlay(under, over),
            (_, value) => _ = under.insert(key, value),
        }
    }
}

fn keep_among<T: PartialEq>(own: &mut Vec<T>, allowed: &[T]) {
    own.retain(|item| allowed.contains(item));
}

/// 0 is no limit.
fn lower_limit<T: Ord + Default>(own: T, floor: T) -> T {
    [own, floor].into_iter().filter(|limit| *limit != T::default()).min().unwrap_or_default()
}
