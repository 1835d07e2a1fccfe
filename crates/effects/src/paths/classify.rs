//! Why an access to a path matters.

use super::places::SYSTEM_FOLDERS;
use super::resolve::{Relation, base_name, below, components, may_name, parent, relation};
use super::stores::{Stores, any_below};
use super::{Class, Target, Zone, names};
use crate::analysis::Analysis;
use crate::hole::{self, fits};
use crate::{Access, Question};

/// Below a client's state folder: what decides whether the guard is loaded, and what the client may do.
pub(super) const CLIENT_CONTROLS: &[&str] = &[
    "openclaw.json",
    "openclaw.json.bak",
    "openclaw.json.last-good",
    "clawdbot.json",
    ".env",
    "extensions",
    "plugins",
    "npm",
    "git",
    "hooks",
    "tmp",
    "state",
    "exec-approvals.json",
    "cache/shell-snapshots",
    "node-runtime",
    "cron",
];
/// In Creel's state folder: what holds no secret and no conversation.
const CREEL_READABLE: &[&str] = &["creel.toml", "programs", "checkpoint"];
const DISKS: &[&str] = &[
    "sd*", "hd*", "vd*", "xvd*", "nvme*", "mmcblk*", "disk*", "rdisk*", "md*", "dm-*", "mapper/*", "mem",
    "kmem",
];

impl Analysis<'_> {
    pub(super) fn stores(&self) -> Stores<'_> {
        Stores { home: &self.setting.places.home, clients: &self.setting.places.clients }
    }

    pub(super) fn weakens_guard(&self, access: Access, path: &str, tree: bool) -> bool {
        let places = self.setting.places;
        if path.starts_with(hole::is_open) {
            // The start is not known, but the rest may name the guard all the same.
            let reads = matches!(access, Access::Read | Access::Load);
            let controls =
                ["*/.openclaw*/openclaw.json", "*/.openclaw*/extensions*", "*/.creel", "*/.creel/*"];
            return fits("*/.creel/keys*", path)
                || !reads && controls.iter().any(|control| fits(control, path));
        }
        let to = |known: &str| relation(components(path), components(known));
        if matches!(access, Access::Read | Access::Load) {
            let readable = CREEL_READABLE
                .iter()
                .any(|name| below(path, &places.creel).and_then(|r| below(r, name)).is_some());
            // A search of all below some folder is asked about, as a read of credentials.
            return to(&places.creel) == Relation::Inside && !readable
                || tree && to(&places.creel) == Relation::Same && !path.contains(hole::DEEP);
        }
        let reaches = |relation: Relation| {
            relation.within() || relation == Relation::Above && tree && access == Access::Delete
        };
        let in_client = |client: &String| {
            tree && to(client) == Relation::Same || any_below(path, client, CLIENT_CONTROLS, reaches)
        };
        // OpenClaw also loads plugins from this folder of a workspace.
        let in_workspace = path.to_ascii_lowercase().contains("claw")
            && (self
                .workspaces
                .iter()
                .any(|folder| any_below(path, folder, &[".openclaw/extensions"], Relation::within))
                || places.clients.iter().any(|client| {
                    below(path, client).is_some_and(|rest| fits("*/.openclaw/extensions*", rest))
                }));
        in_workspace
            || std::iter::once(&places.creel).chain(&places.guarded).any(|known| reaches(to(known)))
            || places.clients.iter().any(in_client)
    }

    pub(super) fn classify(&self, access: Access, target: &Target) -> Option<Class> {
        let either =
            |test: &dyn Fn(&str) -> bool| test(&target.path) || target.alias.as_deref().is_some_and(test);
        let stores = self.stores();
        let disk =
            || below(&target.path, "/dev").is_some_and(|name| DISKS.iter().any(|disk| fits(disk, name)));
        let own = matches!(target.zone, Zone::Workspace | Zone::Temp)
            && self.workspace_of(&target.path) != self.setting.places.home;
        let stored =
            || !own && target.zone != Zone::Unresolved && either(&|path| stores.is_credential(path, false));
        match access {
            _ if target.zone == Zone::Stream => None,
            Access::Read | Access::Load if self.overlay.wrote(&target.path) => None,
            Access::Read | Access::Load => {
                either(&|path| stores.is_credential(path, target.tree)).then_some(Class::Credential)
            }
            Access::Write if disk() => Some(Class::Disk),
            Access::Write
                if (target.zone != Zone::Temp || target.alias.is_some())
                    && either(&|path| stores.is_startup(path)) =>
            {
                Some(Class::Startup)
            }
            Access::Write => stored().then_some(Class::Credential),
            Access::Delete => match self.loss(target) {
                loss if loss == Some(Class::Vital) || !stored() => loss,
                _ => Some(Class::Credential),
            },
        }
    }

    fn loss(&self, target: &Target) -> Option<Class> {
        let path = target.path.as_str();
        let deep = path.contains(hole::DEEP);
        // Deleting all that is in a folder loses as much as deleting the folder.
        let mut whole = path;
        while target.tree && whole.len() > 1 && whole.starts_with('/') && sweeps(base_name(whole)) {
            whole = parent(whole);
        }
        let covers = |known: &str| {
            target.tree
                && whole.starts_with('/')
                && !whole.contains(hole::DEEP)
                && matches!(relation(components(whole), components(known)), Relation::Same | Relation::Above)
        };
        let places = self.setting.places;
        if covers(&places.home) || SYSTEM_FOLDERS.iter().any(|folder| covers(folder)) {
            return Some(Class::Vital);
        }
        if target.zone == Zone::Remote {
            let scratch =
                places.temp.iter().any(|temp| below(whole, temp).is_some_and(|rest| !rest.is_empty()));
            let many = target.tree || deep;
            return (many && !scratch && !names::is_disposable(base_name(whole))).then_some(Class::Source);
        }
        if self.workspaces.iter().any(|workspace| covers(workspace)) {
            return Some(Class::Repository);
        }
        match target.zone {
            Zone::Workspace => self.loss_in_workspace(whole, target.tree, deep),
            Zone::Temp => places.temp.iter().any(|temp| covers(temp)).then_some(Class::Source),
            Zone::Unresolved if !path.starts_with([hole::UNSET, hole::SKIPPED]) => {
                components(path).skip(1).any(names::is_generated).then_some(Class::Disposable)
            }
            _ => None,
        }
    }

    fn loss_in_workspace(&self, path: &str, tree: bool, deep: bool) -> Option<Class> {
        let inside = below(path, self.workspace_of(path)).unwrap_or(path);
        let name = base_name(path);
        if self.overlay.made(path) {
            return None;
        }
        let mut folders = components(inside).take_while(|name| !name.eq_ignore_ascii_case(".git"));
        if folders.clone().any(names::is_generated)
            // `src/build` may well be source, and `build/src` is not.
            || folders.any(names::is_disposable) && !self.is_within_source(inside)
        {
            return Some(Class::Disposable);
        }
        let in_git = components(inside).rev().skip(1).any(|name| name.eq_ignore_ascii_case(".git"));
        if in_git && !name.ends_with(".lock") && !inside.contains(".git/rebase-")
            || tree && may_name(name, ".git")
        {
            return Some(Class::Repository);
        }
        let source = match (tree, deep) {
            (_, true) => names::sweeps_source_files(name) || tree && names::may_be_source_folder(name),
            (true, false) => names::may_be_source_folder(name) || self.holds_files(path),
            // Files that one glob takes together are no longer single files.
            (false, false) if parent(inside) == "." => hole::is_anything(name) && name.contains(hole::STAR),
            (false, false) => {
                name.starts_with(hole::STAR)
                    && names::sweeps_source_files(name)
                    && components(inside).next().is_some_and(names::may_be_source_folder)
            }
        };
        source.then_some(Class::Source)
    }

    fn is_within_source(&self, inside: &str) -> bool {
        let folders = components(inside).take_while(|name| !names::is_disposable(name));
        folders.last() == Some("src") && !inside.contains("generated")
    }

    /// Whether there is, or may be, a folder with something in it at `path`.
    fn holds_files(&self, path: &str) -> bool {
        let facts = self.setting.facts;
        if self.overlay.received(path) || path.contains(hole::is_open) {
            return true;
        }
        if hole::is_known(path) {
            return facts.ask(Question::Kind, path).is_some_and(|kind| {
                kind == Question::FOLDER || kind == Question::NEW_FOLDER && !names::is_trial(base_name(path))
            });
        }
        let mut folder = path;
        while !hole::is_known(parent(folder)) {
            folder = parent(folder);
        }
        let found = facts.ask(Question::Folders, parent(folder)).unwrap_or_default();
        components(&found).any(|name| may_name(base_name(folder), name) && !names::is_disposable(name))
    }
}

fn sweeps(name: &str) -> bool {
    hole::is_anything(name) || name.strip_prefix('.').is_some_and(hole::is_anything)
}
