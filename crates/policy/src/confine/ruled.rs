//! What the owner's rules on paths make of a sandbox's files.

use creel_effects::{Effect, below};

use super::profile::Builder;
use super::{Change, Files, Layer, Level};
use crate::Verdict;
use crate::rule::{Leeway, Subject};

/// The layers of the rules that bind a call's sandbox, by verdict.
#[derive(Default)]
pub(super) struct Ruled {
    pub(super) allow: Vec<Layer>,
    pub(super) ask: Vec<Layer>,
    pub(super) deny: Vec<Layer>,
}

impl Builder<'_> {
    pub(super) fn ruled(self) -> Ruled {
        let (rules, findings, mut ruled) = (&self.policy.rules, &self.decision.findings, Ruled::default());
        let effects: Vec<Effect> =
            findings.iter().filter(|_| !rules.is_empty()).map(|finding| finding.effect.clone()).collect();
        let subject = Subject {
            effects: &effects,
            defaults: &[],
            workspaces: self.workspaces,
            catalog: &self.policy.catalog,
        };
        for rule in rules {
            let layers = match rule.ruling.verdict {
                Verdict::Allow if rule.leeway != Leeway::Full => continue,
                Verdict::Allow => &mut ruled.allow,
                Verdict::Ask => &mut ruled.ask,
                Verdict::Deny => &mut ruled.deny,
            };
            layers.extend(rule.layers(self.call, subject));
        }
        for layer in ruled.ask.iter_mut().chain(&mut ruled.deny).filter(|_| self.start.is_gateway) {
            // A rule on all keys or all `.env` files is not meant for those that the Gateway keeps for itself.
            if layer.paths.globs.iter().any(|glob| glob.text.starts_with("**/")) {
                layer.except.plain.extend(self.machine.places.clients.iter().cloned());
            }
        }
        ruled
    }

    /// Opens the plain paths that are broad, which protection then narrows, or those that are not, which it does not.
    pub(super) fn open_plain(self, files: &mut Files, allowed: &[Layer], broad: bool) {
        for layer in allowed.iter().filter(|layer| layer.except.is_empty()) {
            for path in layer.paths.plain.iter().filter(|path| self.is_broad(path) == broad) {
                match layer.change {
                    // All devices would include the disks.
                    _ if path == "/dev" => {}
                    Change::AtLeast(Level::Read) if path.starts_with("/dev/") => {
                        files.open(path, Level::Write)
                    }
                    Change::AtLeast(Level::Read) if !broad => files.reveal(path),
                    Change::AtLeast(level) => files.open(path, level),
                    _ => {}
                }
            }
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
}

/// Globs, and paths with exceptions, open nothing that is `protected`.
pub(super) fn open_patterns(files: &mut Files, allowed: Vec<Layer>, protected: &[String]) {
    for mut layer in allowed {
        layer.paths.plain.retain(|_| !layer.except.is_empty());
        if !layer.paths.is_empty() {
            layer.except.plain.extend(protected.iter().cloned());
            files.layers.push(layer);
        }
    }
}
