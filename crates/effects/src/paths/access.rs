//! Turns a path that a call names into a file effect, and remembers what the call has changed so far.

use std::collections::{HashMap, HashSet};

use super::resolve::{base_name, below, components, follow, join, normalise};
use super::stores::is_dotenv;
use super::{Class, Target, Zone};
use crate::analysis::{Analysis, Site};
use crate::shell::Stream;
use crate::{Access, Action, Doubt, Question, hole};

/// Linux opens no longer path.
const MAX_PATH_BYTES: usize = 4096;

/// The file system as it will be at this point of the call.
#[derive(Default)]
pub(crate) struct Overlay {
    /// Answers so far, and links that the call makes.
    links: HashMap<String, Option<String>>,
    contents: HashMap<String, Stream>,
    /// Files whose earlier content is gone.
    replaced: HashSet<String>,
    /// Folders that the call makes from nothing.
    made: HashSet<String>,
    /// Paths that existing files are moved to.
    received: HashSet<String>,
    /// Until the call clones, copies or starts a repository, a folder that it made is part of the one above.
    pub(crate) has_new_repository: bool,
    /// By folder, the branch that the call has switched to and the one before. `None` is the one that it started on.
    pub(crate) checkouts: HashMap<String, [Option<String>; 2]>,
}

impl Overlay {
    pub(crate) fn made(&self, path: &str) -> bool {
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
        !self.made.is_empty() && folders.any(|folder| self.made.contains(folder)) && !self.received(path)
    }

    /// Grows with every change, and so tells one temporary name from another.
    pub(crate) fn count(&self) -> usize {
        self.contents.len() + self.made.len()
    }

    /// Whether the call itself put all that is in the file there, and no secret with it.
    pub(super) fn wrote(&self, path: &str) -> bool {
        self.replaced.contains(path)
            && self.contents.get(path).is_some_and(|content| !content.text().contains(hole::SECRET))
    }

    /// What the call has put into the file.
    pub(crate) fn content(&self, path: &str) -> Option<&Stream> {
        self.contents.get(path)
    }

    pub(super) fn received(&self, path: &str) -> bool {
        self.received.contains(path)
    }
}

impl Analysis<'_> {
    /// Records an access to a path as a command spells it.
    pub(crate) fn touch(&mut self, access: Access, path: &str, tree: bool) -> Option<Target> {
        let target = self.target(access, path, tree)?;
        self.emit_file(access, target.clone());
        Some(target)
    }

    pub(crate) fn emit_file(&mut self, access: Access, target: Target) {
        let path = target.path.as_str();
        // An unset variable before `/*` is the one unresolved path that is plainly an accident.
        let accident =
            path.starts_with([hole::UNSET, hole::SKIPPED]) && components(path).skip(1).all(hole::is_anything);
        let vague =
            access == Access::Delete && path.contains(hole::is_open) && !(accident && path.contains('/'));
        let guessed =
            vague || target.zone == Zone::Unresolved && access != Access::Delete && target.class.is_none();
        if target.zone != Zone::Stream && (target.guarded && !vague || !(self.context.lenient && guessed)) {
            let loaded = self.context.loading && access == Access::Read && is_dotenv(base_name(path));
            self.emit(Action::File(if loaded { Access::Load } else { access }, target));
        }
    }

    pub(crate) fn target(&mut self, access: Access, path: &str, tree: bool) -> Option<Target> {
        if path.is_empty()
            || path == "-" && access != Access::Delete
            || path.chars().all(|c| c == hole::SKIPPED)
        {
            return None;
        }
        let mut spelled = join(self.state.folder(), path);
        if spelled.len() > MAX_PATH_BYTES {
            if access != Access::Read {
                self.doubt(Doubt::Limit, format!("names a path of more than {MAX_PATH_BYTES} bytes"));
            }
            return None;
        }
        self.spend_on_path(&spelled).then_some(())?;
        if let Site::Container(mounts) = self.context.site.clone() {
            self.spend(mounts.len() / 16).then_some(())?;
            let inside = normalise(&spelled);
            spelled = mounts.iter().find_map(|(outer, inner)| Some(join(outer, below(&inside, inner)?)))?;
        }
        let remote = self.context.site == Site::Remote;
        let plain = normalise(&spelled);
        let path = if remote { plain.clone() } else { self.resolve(&spelled, access != Access::Delete) };
        let zone = match self.setting.places.zone(&path, self.workspace_of(&path)) {
            zone @ (Zone::Stream | Zone::Unresolved) => zone,
            _ if remote => Zone::Remote,
            zone => zone,
        };
        let alias = (plain != path).then_some(plain);
        let guarded = !remote
            && [Some(&path), alias.as_ref()]
                .into_iter()
                .flatten()
                .any(|p| self.weakens_guard(access, p, tree));
        let mut target = Target { path, alias, tree, zone, class: None, guarded };
        target.class = self.classify(access, &target);
        Some(target)
    }

    /// Each folder on the way is looked up by its whole path.
    #[must_use]
    fn spend_on_path(&mut self, path: &str) -> bool {
        let depth = path.bytes().filter(|byte| *byte == b'/').count();
        self.spend(1 + path.len() / 64 + depth * path.len() / 1024)
    }

    /// The innermost workspace that holds `path`, or any if none does.
    pub(super) fn workspace_of(&self, path: &str) -> &str {
        let holding = self.workspaces.iter().filter(|workspace| below(path, workspace).is_some());
        holding.max_by_key(|workspace| workspace.len()).unwrap_or(&self.workspaces[0])
    }

    /// `path` is absolute, or starts with a hole.
    pub(crate) fn resolve(&mut self, path: &str, last_too: bool) -> String {
        let (facts, links) = (self.setting.facts, &mut self.overlay.links);
        let folder = self.state.folder();
        follow(path, last_too, |prefix| {
            // These links would answer for the daemon, and not for the command.
            if let Some(rest) = below(prefix, "/proc") {
                let own = matches!(rest, "self/cwd" | "thread-self/cwd");
                return if own {
                    Some(folder.to_owned())
                } else {
                    rest.ends_with("/root").then(|| "/".to_owned())
                };
            }
            if super::places::is_stream(prefix) {
                return None;
            }
            match links.get(prefix) {
                Some(known) => known.clone(),
                None => links.entry(prefix.to_owned()).or_insert(facts.ask(Question::Link, prefix)).clone(),
            }
        })
    }

    /// The real path that a command's word names, when it is on this machine.
    pub(crate) fn locate(&mut self, path: &str) -> Option<String> {
        let spelled = join(self.state.folder(), path);
        (self.context.site == Site::Local && spelled.len() <= MAX_PATH_BYTES && self.spend_on_path(&spelled))
            .then(|| self.resolve(&spelled, true))
    }

    /// What is at a path that a command names.
    pub(crate) fn kind(&mut self, path: &str) -> Option<String> {
        let path = self.locate(path)?;
        let places = self.setting.places;
        if self.overlay.made.contains(&path)
            || self.workspaces.iter().chain([&places.home]).chain(&places.temp).any(|p| *p == path)
        {
            return Some(Question::FOLDER.into());
        }
        hole::is_known(&path).then(|| self.setting.facts.ask(Question::Kind, &path)).flatten()
    }

    pub(crate) fn is_scratch(&self, path: &str) -> bool {
        self.overlay.made(path) || self.setting.places.zone(path, self.workspace_of(path)) == Zone::Temp
    }

    pub(crate) fn is_scratch_repository(&self, path: &str) -> bool {
        self.overlay.has_new_repository && self.overlay.made(path)
            || self.setting.places.zone(path, self.workspace_of(path)) == Zone::Temp
    }

    pub(crate) fn is_folder(&mut self, path: &str) -> bool {
        self.kind(path).is_some_and(|kind| kind != Question::FILE)
    }

    /// Reads a file and gives what comes out of it.
    pub(crate) fn read(&mut self, path: &str, tree: bool) -> Stream {
        let target = self.touch(Access::Read, path, tree);
        target.map_or_else(Stream::unknown, |target| self.content(target))
    }

    pub(crate) fn content(&self, target: Target) -> Stream {
        match self.overlay.contents.get(&target.path) {
            Some(content) => content.clone(),
            None if target.class == Some(Class::Credential)
                || target.guarded
                || target.path == "/proc/self/environ" =>
            {
                Stream::of(hole::SECRET)
            }
            None if target.path == "/dev/null" => Stream::Empty,
            None if target.zone == Zone::Remote || target.zone == Zone::Stream => Stream::unknown(),
            None => Stream::File(target.path.into()),
        }
    }

    pub(crate) fn write(&mut self, path: &str, content: Stream, append: bool) {
        let Some(target) = self.touch(Access::Write, path, false) else { return };
        if target.path != "/dev/null"
            && target.class != Some(Class::Credential)
            && !is_dotenv(base_name(&target.path))
        {
            self.expose(&content);
        }
        let earlier = self.overlay.contents.remove(&target.path).filter(|_| append);
        if target.zone != Zone::Stream && self.spend_bytes(content.len()) {
            if !append && content == Stream::Empty && target.path.contains(hole::DEEP) {
                // To empty every file is to delete them.
                self.touch(Access::Delete, path, false);
            }
            // The write may be on a branch that is not taken, so only a temp file is trusted to be replaced.
            if !append && target.zone == Zone::Temp {
                self.overlay.replaced.insert(target.path.clone());
            }
            self.overlay.contents.insert(target.path, earlier.unwrap_or_default().then(content));
        }
    }

    /// Gives a stream a path, as `<( … )` does.
    pub(crate) fn open_descriptor(&mut self, content: Stream) -> String {
        let path = format!("/dev/fd/{}", 63 + self.overlay.contents.len());
        self.overlay.contents.insert(path.clone(), content);
        path
    }

    /// Makes a folder, or an empty file.
    pub(crate) fn create(&mut self, path: &str) {
        let fresh = self.kind(path).is_none();
        let Some(target) = self.touch(Access::Write, path, false).filter(|_| fresh) else { return };
        // If the workspace lacks even the first folder on the way, that is made too.
        let workspace = self.workspace_of(&target.path);
        let first =
            below(&target.path, workspace).and_then(|rest| Some(join(workspace, rest.split_once('/')?.0)));
        let first = first.filter(|folder| {
            hole::is_known(folder) && !base_name(folder).starts_with('.') && self.kind(folder).is_none()
        });
        let made = first.into_iter().chain([target.path]);
        self.overlay.made.extend(made.filter(|path| !super::names::may_be_source_folder(base_name(path))));
    }

    pub(crate) fn note_link(&mut self, path: &str, points_to: &str) {
        if self.context.site == Site::Local {
            let link = self.resolve(&join(self.state.folder(), path), false);
            self.overlay.links.insert(link, Some(points_to.to_owned()));
        }
    }

    /// Existing files now lie at `path`, so the folders above it are no longer empty.
    pub(crate) fn note_received(&mut self, path: &str) {
        let Some(path) = self.locate(path) else { return };
        let folders = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path.as_str()]);
        self.overlay.received.extend(folders.map(str::to_owned));
    }
}
