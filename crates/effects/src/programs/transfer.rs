//! Copying, moving and linking.

use super::description::Transfer;
use super::network::Traffic;
use crate::analysis::{Analysis, Site};
use crate::paths::base_name;
use crate::shell::Stream;
use crate::{Access, Class, Hazard, Question, Target, Zone, hole};

impl Analysis<'_> {
    pub(crate) fn transfer(
        &mut self,
        kind: Transfer,
        sources: &[&str],
        destination: &str,
        tree: bool,
        traffic: &mut Traffic,
    ) {
        let remote = |path| remote_path(path).filter(|_| kind == Transfer::Sync);
        if let Some(path) = remote(destination) {
            traffic.to(self.reach(destination));
            for source in sources.iter().filter(|source| remote(source).is_none()) {
                traffic.carry(self.read(source, tree).text());
            }
            return self
                .on_remote(destination, path, |this, path| _ = this.touch(Access::Write, path, false));
        }
        let into_folder = sources.len() > 1 || destination.ends_with('/') || self.is_folder(destination);
        for source in sources {
            let name = base_name(remote(source).unwrap_or(source));
            let contents_only = name == "." || kind == Transfer::Sync && source.ends_with('/');
            let path = if into_folder && !contents_only {
                [destination, "/", name].concat()
            } else {
                destination.to_owned()
            };
            match remote(source) {
                Some(remote) => {
                    self.reach(source);
                    self.on_remote(source, remote, |this, remote| _ = this.touch(Access::Read, remote, tree));
                    self.write(&path, Stream::unknown(), false);
                }
                None => self.put(kind, source, &path, tree),
            }
        }
    }

    /// At exactly this path, though a folder be there.
    pub(super) fn put(&mut self, kind: Transfer, source: &str, path: &str, tree: bool) {
        if kind == Transfer::Link {
            self.touch(Access::Write, path, false);
            self.note_link(path, source);
        } else {
            self.copy_or_move(kind == Transfer::Move, source, path, tree);
        }
    }

    fn copy_or_move(&mut self, moves: bool, source: &str, path: &str, tree: bool) {
        let tree = (tree || moves) && self.kind(source).is_none_or(|kind| kind != Question::FILE);
        let Some(from) = self.target(Access::Read, source, tree) else {
            return self.write(path, Stream::unknown(), false);
        };
        let content = self.content(from.clone());
        let to = self.target(Access::Read, path, false);
        // `cp .env .env.bak` leaves the secret as well guarded as it was.
        let stays_guarded =
            to.as_ref().is_some_and(|to| to.class == Some(Class::Credential) && to.zone == from.zone);
        if !moves || from.class.is_some() || from.guarded {
            self.emit_file(if stays_guarded { Access::Load } else { Access::Read }, from);
        }
        if moves {
            let lands = to.map(|to| to.zone);
            if lands == Some(Zone::Stream) {
                return self.delete(source, tree);
            }
            // Nothing is lost, so only what depends on the old place matters.
            if let Some(old) = self.target(Access::Delete, source, tree) {
                let only_regroups = lands == Some(Zone::Workspace)
                    && old.zone == Zone::Workspace
                    && !hole::is_known(&old.path);
                let class = old.class.filter(|class| *class != Class::Source && !only_regroups);
                let access = if class.is_none() && !old.guarded { Access::Write } else { Access::Delete };
                self.emit_file(access, Target { class, ..old });
            }
            self.note_received(path);
        } else if tree && self.kind(path).is_none() {
            self.create(path);
            self.overlay.has_new_repository = true;
        }
        if tree && let Some(whole) = self.target(Access::Write, path, true) {
            // Only what it happens to overwrite is lost, which is no sweeping rewrite.
            self.emit_file(Access::Write, Target { class: whole.class.filter(|_| whole.guarded), ..whole });
        }
        self.write(path, content, false);
    }

    /// Deletes at the destination whatever the sources lack.
    pub(super) fn mirror(&mut self, sources: &[&str], destination: &str) {
        let emptied = match sources {
            [source] if !source.ends_with(['/', '.']) && !destination.contains("://") => {
                [destination, "/", base_name(source)].concat()
            }
            _ => destination.to_owned(),
        };
        match remote_path(&emptied) {
            Some(_) if emptied.contains("://") => {
                self.hazard(Hazard::DestroyResource, "deletes stored objects that the source lacks")
            }
            Some(path) => self.on_remote(&emptied, path, |this, path| this.delete(path, true)),
            None => self.delete(&emptied, true),
        }
    }

    /// Paths in a bucket are not paths of a machine, so they are not judged as such.
    fn on_remote(&mut self, address: &str, path: &str, touch: impl FnOnce(&mut Self, &str)) {
        if !address.contains("://") {
            self.subshell(|this| {
                this.enter_site(Site::Remote);
                let path = this.with_home(if path.is_empty() { "." } else { path }).into_owned();
                touch(this, &path);
                Stream::Empty
            });
        }
    }
}

/// The path in `host:path` or `scheme://host/path`.
fn remote_path(address: &str) -> Option<&str> {
    address.split_once(':').filter(|(host, _)| !host.is_empty() && !host.contains('/')).map(|(_, path)| path)
}
