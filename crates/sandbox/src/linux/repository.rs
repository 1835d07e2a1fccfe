//! Keeps git's hooks, and its settings that name a program, while the rest of a repository changes freely.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use creel_effects::{base_name, below};
use creel_policy::confine::{Level, Wanted};
use parking_lot::Mutex;
use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::floor::parent;
use super::git_settings::programs;
use super::notify::errno;
use super::resolve::Place;
use super::sandbox::Sandbox;

const MAX_SETTINGS_BYTES: u64 = 4 << 20;
const FEW_REPOSITORIES: usize = 256;

/// The `.git` folders that this call made. They are its own to fill, as a copy or a test does.
#[derive(Default)]
pub(super) struct Repositories(Mutex<HashSet<String>>);

#[derive(Clone, Copy)]
pub(super) enum Touch<'a> {
    Content,
    Attributes,
    Link,
    NewFolder,
    MovedAway,
    /// With the folder that is moved.
    MovedHere(&'a Place),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    /// `.git` itself, or the folder of a submodule or a worktree in it.
    Root,
    HookFolder,
    Hook,
    Settings,
    /// It makes git take hooks and settings from elsewhere.
    Pointer,
}

impl Repositories {
    pub(super) fn note_folder(&self, path: &str) {
        if base_name(path) != ".git" {
            return;
        }
        let mut made = self.0.lock();
        // Those that another process removed would stay for as long as a test watcher runs.
        if made.len() >= made.capacity().max(FEW_REPOSITORIES) {
            made.retain(|folder| Path::new(folder).exists());
        }
        made.insert(path.to_owned());
    }

    /// The next one in that place may be the owner's.
    pub(super) fn forget(&self, path: &str) {
        self.0.lock().remove(path);
    }
}

impl Sandbox {
    pub(super) fn may_touch_repository(&self, path: &str, touch: Touch<'_>) -> bool {
        match (self.kept_part(path), touch) {
            (None, _) | (Some(Part::Root | Part::HookFolder), Touch::NewFolder) => true,
            // A mode can switch a hook on.
            (Some(part), Touch::Attributes) => part != Part::Hook,
            (Some(Part::HookFolder), Touch::MovedAway) => true,
            // Otherwise it could not be moved back.
            (Some(Part::Root), Touch::MovedAway) => is_inert(path.as_ref()),
            (Some(Part::Root), Touch::MovedHere(from)) => {
                is_inert(from.path.as_ref())
                    && self.supervisor.umask.with(0, || renew_settings(from.path.as_ref()))
            }
            // A worktree or a submodule has a file in that place, and their folders hold other files.
            (Some(Part::Root), Touch::Content) => !self.is_outermost(path),
            _ => false,
        }
    }

    /// Git writes its settings to a lock file and renames that. Tells whether this was such a rename, now done.
    pub(super) fn replaces_git_settings(&self, from: &Place, to: &Place) -> Result<bool> {
        let is_writable = |place: &Place| self.confinement.files.level(&place.path) == Level::Write;
        if self.kept_part(&to.path) != Some(Part::Settings)
            || !from.is(FileType::RegularFile)
            || !is_writable(from)
            || !is_writable(to)
        {
            return Ok(false);
        }
        let read =
            |place: &Place| text_of(place.open(OFlags::RDONLY | OFlags::NONBLOCK, Mode::empty())?.into());
        let (new, old) = (read(from)?, read(to).unwrap_or_default());
        let known = programs(&old).unwrap_or_default();
        if !programs(&new).is_some_and(|named| named.is_subset(&known)) {
            return Err(self.deny(Wanted::Write, &to.path));
        }
        let ((lock_folder, lock), (folder, name)) = (from.parts()?, to.parts()?);
        // The caller may still have the lock file open, so a copy takes the place.
        let mode = from.stat.map_or(0o600, |stat| stat.st_mode);
        self.supervisor.umask.with(0, || replace(folder, name.as_ref(), &new, mode))?;
        rustix::fs::unlinkat(lock_folder, lock, AtFlags::empty()).map(|()| true)
    }

    fn kept_part(&self, path: &str) -> Option<Part> {
        let files = &self.confinement.files;
        // With that file, git would take the workspace itself for a repository, settings and all.
        let is_head = path.ends_with("/HEAD")
            && files.repositories.iter().any(|folder| folder == parent(path) && !folder.contains(".git"));
        let (root, part) = if is_head { (parent(path), Part::Pointer) } else { part_of(path)? };
        // A permit that names the path itself has lifted this.
        let is_named = |(named, level): (&String, &Level)| {
            *level == Level::Write
                && named.len() > root.len()
                && below(path, named).is_some()
                && !files.repositories.contains(named)
        };
        let is_new = || !self.is_outermost(root) && self.supervisor.repositories.0.lock().contains(root);
        let is_covered = files.repositories.iter().any(|folder| below(path, folder).is_some());
        (is_covered && !files.lets_git_run && !is_new() && !files.tree.iter().any(is_named)).then_some(part)
    }

    /// Whether it is the `.git` of a workspace itself, which the owner's next `git status` will use.
    fn is_outermost(&self, root: &str) -> bool {
        self.confinement.files.repositories.iter().any(|folder| folder == root || folder == parent(root))
    }
}

/// With the `.git` that it is in.
fn part_of(path: &str) -> Option<(&str, Part)> {
    if path.ends_with("/.gitconfig") || path.ends_with("/.config/git/config") {
        return Some((parent(path), Part::Settings));
    }
    let mut ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
    let end = ends.find(|end| base_name(&path[..*end]).eq_ignore_ascii_case(".git"))?;
    let inside = path[end..].to_ascii_lowercase();
    let names: Vec<&str> = inside.split('/').skip(1).collect();
    let is_nested = matches!(names.first(), Some(&"modules" | &"worktrees"));
    // A branch may have any name.
    let own = names
        .iter()
        .position(|name| ["refs", "logs", "objects"].contains(name))
        .filter(|at| !is_nested || *at > 1);
    let hooks = names
        .iter()
        .position(|name| *name == "hooks")
        .filter(|at| if is_nested { *at > 1 } else { *at == 0 });
    let part = match (hooks, names.as_slice()) {
        _ if own.is_some_and(|own| hooks.is_none_or(|hooks| own < hooks)) => return None,
        (Some(at), [.., last]) if at + 1 < names.len() => {
            (!last.ends_with(".sample")).then_some(Part::Hook)?
        }
        (Some(_), _) => Part::HookFolder,
        (
            _,
            ["config" | "config.worktree"] | ["modules" | "worktrees", _, .., "config" | "config.worktree"],
        ) => Part::Settings,
        (_, ["commondir"] | ["modules", _, .., "commondir"]) => Part::Pointer,
        (_, [] | ["modules" | "worktrees"] | ["modules" | "worktrees", _]) => Part::Root,
        _ => return None,
    };
    Some((&path[..end], part))
}

/// Whether a git folder runs nothing.
fn is_inert(folder: &Path) -> bool {
    let found = |name: &str| fs::symlink_metadata(folder.join(name)).ok();
    let mut hooks = fs::read_dir(folder.join("hooks")).into_iter().flatten().flatten();
    let names_nothing = || {
        File::open(folder.join("config"))
            .ok()
            .and_then(|file| programs(&text_of(file).ok()?))
            .is_some_and(|named| named.is_empty())
    };
    ["commondir", "config.worktree", "modules"].into_iter().all(|name| found(name).is_none())
        && found("hooks").is_none_or(|hooks| hooks.is_dir())
        && hooks.all(|hook| hook.file_name().as_encoded_bytes().ends_with(b".sample"))
        && found("config").is_none_or(|config| config.is_file() && names_nothing())
}

/// Cuts off whoever has the settings open or linked.
fn renew_settings(folder: &Path) -> bool {
    let renew = || {
        let file = File::open(folder.join("config")).ok()?;
        let (mode, text) = (file.metadata().ok()?.mode(), text_of(file).ok()?);
        programs(&text).filter(HashSet::is_empty)?;
        replace(&File::open(folder).ok()?.into(), "config".as_ref(), &text, mode).ok()
    };
    !folder.join("config").exists() || renew().is_some()
}

fn text_of(file: File) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    file.take(MAX_SETTINGS_BYTES + 1).read_to_end(&mut text).map_err(errno)?;
    Some(text).filter(|text| text.len() as u64 <= MAX_SETTINGS_BYTES).ok_or(Errno::FBIG)
}

fn replace(folder: &std::os::fd::OwnedFd, name: &Path, text: &[u8], mode: u32) -> Result<()> {
    let draft = format!("config.creel-{}", std::process::id());
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::openat(folder, &draft, flags, Mode::from_raw_mode(mode & 0o777))?);
    let done =
        file.write_all(text).map_err(errno).and_then(|()| rustix::fs::renameat(folder, &draft, folder, name));
    done.inspect_err(|_| _ = rustix::fs::unlinkat(folder, &draft, AtFlags::empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repositories_that_are_gone_do_not_pile_up() {
        let (made, folder) = (Repositories::default(), tempfile::tempdir().unwrap());
        let kept = format!("{}/.git", folder.path().display());
        fs::create_dir(&kept).unwrap();
        made.note_folder(&kept);
        (0..10_000).for_each(|number| made.note_folder(&format!("{kept}/{number}/.git")));
        let left = made.0.lock();
        assert!(left.contains(&kept) && left.len() < 4 * FEW_REPOSITORIES, "{}", left.len());
    }

    #[test]
    fn tells_the_parts_that_run_code() {
        for (inside, part) in [
            (".git", Some(Part::Root)),
            (".git/hooks", Some(Part::HookFolder)),
            (".GIT/Hooks/pre-commit", Some(Part::Hook)),
            (".git/hooks/pre-commit.sample", None),
            (".git/config", Some(Part::Settings)),
            (".git/config.lock", None),
            (".git/commondir", Some(Part::Pointer)),
            (".git/refs/heads/hooks/x", None),
            (".git/logs/refs/heads/config", None),
            (".git/modules/lib/a/hooks/post-checkout", Some(Part::Hook)),
            (".git/modules/refs/config", Some(Part::Settings)),
            (".git/modules/hooks/HEAD", None),
            (".git/modules/a/refs/heads/config", None),
            (".git/worktrees/a/commondir", None),
            (".git/worktrees/a/config.worktree", Some(Part::Settings)),
            ("src/hooks/config", None),
        ] {
            assert_eq!(part_of(&format!("/w/{inside}")).map(|(_, part)| part), part, "{inside}");
        }
    }
}
