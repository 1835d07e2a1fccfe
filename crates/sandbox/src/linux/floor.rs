//! The Landlock rules under a sandbox. They allow reading where that is sure to be allowed, and writing
//! only to devices: every other write is the supervisor's to make, so no race with it gains anything.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{DirEntryExt, MetadataExt};

use creel_effects::below;
use creel_policy::confine::{Change, Confinement, Files, Glob, Layer, Level, Paths};
use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::fs::{CWD, Mode, OFlags, openat};

use super::resolve::Place;

/// Every command may open these.
const STREAMS: [&str; 8] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts/ptmx",
];

const LIBRARY_LIST: &str = "/etc/ld.so.cache";
/// From this version on, Landlock sees where a datagram is sent. The supervisor sees only connections.
pub(super) const SEES_SOCKETS: u8 = 9;

/// How a path is hidden that lies in a folder where new files must be readable.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Hiding {
    /// There is none, so Landlock hides all.
    Landlock,
    /// A mount covers it.
    Mounts,
    /// The supervisor opens every file.
    Supervisor,
}

pub(super) struct Floor {
    pub(super) hiding: Hiding,
    /// Where readability changes, to what, below the folders that Landlock allows as a whole.
    pub(super) masks: Vec<(String, bool)>,
    /// The inode of each path that Landlock lets be read.
    readable: HashMap<String, u64>,
}

struct Builder<'a> {
    files: &'a Files,
    /// The paths that differ in readability from their folder.
    edges: BTreeMap<&'a str, bool>,
    rules: RulesetCreated,
    floor: Floor,
}

/// `None` when the kernel has no Landlock.
pub(super) fn landlock_abi(cap: Option<u8>) -> Option<u8> {
    // SAFETY: with this flag the call takes no attributes, and only tells the version.
    let version = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0, 1) };
    u8::try_from(version)
        .ok()
        .map(|version| cap.map_or(version, |cap| cap.min(version)))
        .filter(|version| *version > 0)
}

pub(super) fn is_stream(path: &str) -> bool {
    STREAMS.contains(&path)
}

impl Floor {
    pub(super) fn build(confinement: &Confinement, abi: u8, may_mount: bool) -> io::Result<(Self, OwnedFd)> {
        let files = &confinement.files;
        let levels: Vec<(&str, Level, Level)> =
            files.landmarks().map(|path| (path, files.level(path), files.level(parent(path)))).collect();
        let edges =
            levels.iter().filter(|(_, own, outer)| (*own == Level::Hidden) != (*outer == Level::Hidden));
        let edges = edges.map(|(path, own, _)| (*path, *own > Level::Hidden)).collect();
        let floor = Self { hiding: Hiding::Landlock, masks: Vec::new(), readable: HashMap::new() };
        let rules = ruleset(abi, confinement.network.is_filtered).map_err(io::Error::other)?;
        let mut builder = Builder { files, edges, rules, floor };
        builder.visit("/")?;
        let writable = levels.iter().filter(|(_, own, outer)| *own == Level::Write && *outer < Level::Write);
        let sending = if abi >= SEES_SOCKETS { AccessFs::ResolveUnix.into() } else { BitFlags::EMPTY };
        builder.allow_writing(writable.map(|(path, ..)| *path), sending)?;
        let Paths { plain, globs } = &confinement.sockets;
        let listed = plain.iter().map(String::as_str).chain(globs.iter().map(Glob::folder));
        for path in listed.filter(|path| !sending.is_empty() && path.starts_with('/')) {
            builder.allow(path, sending)?;
        }
        // A stand-in for a program that starts apart is Creel itself.
        builder.allow("/proc/self/exe", AccessFs::ReadFile.into())?;

        let Builder { rules, mut floor, .. } = builder;
        // A mount cannot show what does not exist yet.
        let is_due =
            |(path, _): &(String, bool)| files.level(path) == Level::Write && fs::metadata(path).is_err();
        let shows =
            |layer: &Layer| matches!(layer.change, Change::AtLeast(_)) && !layer.paths.globs.is_empty();
        let may_mount = may_mount && !files.layers.iter().any(shows);
        if hides_by_glob(files) || !floor.masks.is_empty() && (!may_mount || floor.masks.iter().any(is_due)) {
            floor.hiding = Hiding::Supervisor;
        } else if !floor.masks.is_empty() {
            floor.hiding = Hiding::Mounts;
        }
        Ok((floor, Option::from(rules).ok_or(io::ErrorKind::Unsupported)?))
    }

    /// Whether Landlock will let the file be read.
    pub(super) fn covers(&self, Place { path, stat, .. }: &Place) -> bool {
        self.covers_folder_of(path) || stat.is_some_and(|stat| self.readable.get(path) == Some(&stat.st_ino))
    }

    pub(super) fn covers_folder_of(&self, path: &str) -> bool {
        path.rmatch_indices('/').any(|(end, _)| self.readable.contains_key(&path[..end.max(1)]))
    }

    /// A rule stays with its inode, so a new folder in the same place has none.
    pub(super) fn forget(&mut self, path: &str) {
        self.readable.remove(path);
    }
}

impl Builder<'_> {
    fn visit(&mut self, path: &str) -> io::Result<()> {
        let level = self.files.level(path);
        let start = [path.trim_end_matches('/'), "/"].concat();
        let inner =
            self.edges.range::<str, _>((std::ops::Bound::Included(&*start), std::ops::Bound::Unbounded));
        let inner: Vec<(&str, bool)> = inner
            .map(|(inner, readable)| (*inner, *readable))
            .take_while(|(inner, _)| inner.starts_with(&start))
            .collect();
        let exists = |path: &str| fs::symlink_metadata(path).is_ok();
        if level == Level::Hidden {
            let mut shown: Vec<&str> =
                inner.iter().filter(|(_, readable)| *readable).map(|(inner, _)| *inner).collect();
            shown.dedup_by(|inner, outer| below(inner, outer).is_some());
            return shown.into_iter().try_for_each(|inner| self.visit(inner));
        }
        let Ok(found) = fs::symlink_metadata(path) else { return Ok(()) };
        // What the user may not read needs no hiding, which spares going through `/etc`.
        let is_closed = |inner: &str| {
            let is_own =
                fs::metadata(inner).is_ok_and(|file| file.uid() == rustix::process::geteuid().as_raw());
            !is_own
                && rustix::fs::access(inner, rustix::fs::Access::READ_OK) == Err(rustix::io::Errno::ACCESS)
                && rustix::fs::access(inner, rustix::fs::Access::EXEC_OK).is_err()
        };
        let is_whole =
            level == Level::Write || !found.is_dir() || inner.iter().all(|(inner, _)| is_closed(inner));
        if is_whole {
            let masks = inner
                .iter()
                .filter(|(inner, readable)| level == Level::Write && (*readable || exists(inner)));
            self.floor.masks.extend(masks.map(|(inner, readable)| ((*inner).to_owned(), *readable)));
            return self.allow_reading(CWD, path, path, found.file_type(), found.ino());
        }
        // A rule reaches all below it, so each neighbour of what is hidden gets its own.
        let folder = self.allow(path, AccessFs::ReadDir.into())?;
        if path == "/etc" {
            // It has hundreds, and programs read few of them. The supervisor opens all but the one that each reads.
            return fs::symlink_metadata(LIBRARY_LIST)
                .ok()
                .filter(|_| self.files.level(LIBRARY_LIST) > Level::Hidden)
                .map_or(Ok(()), |list| {
                    self.allow_reading(CWD, LIBRARY_LIST, LIBRARY_LIST, list.file_type(), list.ino())
                });
        }
        let Some((folder, entries)) = folder.zip(fs::read_dir(path).ok()) else { return Ok(()) };
        for entry in entries.flatten() {
            let (Ok(name), Ok(kind)) = (entry.file_name().into_string(), entry.file_type()) else { continue };
            let own = [&start, name.as_str()].concat();
            if inner.iter().any(|(inner, _)| below(inner, &own).is_some()) {
                self.visit(&own)?;
            } else if self.files.level(&own) > Level::Hidden {
                self.allow_reading(&folder, &name, &own, kind, entry.ino())?;
            }
        }
        Ok(())
    }

    fn allow_reading(
        &mut self,
        folder: impl AsFd,
        name: &str,
        path: &str,
        kind: fs::FileType,
        inode: u64,
    ) -> io::Result<()> {
        let access =
            if kind.is_dir() { AccessFs::ReadFile | AccessFs::ReadDir } else { AccessFs::ReadFile.into() };
        let flags = OFlags::PATH | OFlags::CLOEXEC | OFlags::NOFOLLOW;
        // A link is judged by where it leads.
        if let Some(Ok(file)) = (!kind.is_symlink()).then(|| openat(folder, name, flags, Mode::empty())) {
            self.add(&file, access)?;
            self.floor.readable.insert(path.to_owned(), inode);
        }
        Ok(())
    }

    /// `writable` are the outermost paths that are.
    fn allow_writing<'p>(
        &mut self,
        writable: impl Iterator<Item = &'p str>,
        sending: BitFlags<AccessFs>,
    ) -> io::Result<()> {
        let is_device = |path: &str| below(path, "/dev").is_some_and(|rest| below(rest, "shm").is_none());
        for path in writable.chain(STREAMS) {
            // A socket is made by its own process, since the address that it gets is the path as given.
            let access = if is_device(path) {
                AccessFs::ReadFile | AccessFs::WriteFile
            } else {
                sending | AccessFs::MakeSock
            };
            self.allow(path, access)?;
        }
        Ok(())
    }

    /// Gives the file, if it is there.
    fn allow(&mut self, path: &str, access: BitFlags<AccessFs>) -> io::Result<Option<OwnedFd>> {
        let is_for_folders = access.intersects(AccessFs::MakeSock | AccessFs::ReadDir);
        let kind = if is_for_folders { OFlags::DIRECTORY } else { OFlags::empty() };
        let file = openat(CWD, path, OFlags::PATH | OFlags::CLOEXEC | kind, Mode::empty()).ok();
        file.iter().try_for_each(|file| self.add(file, access))?;
        Ok(file)
    }

    fn add(&mut self, file: &OwnedFd, access: BitFlags<AccessFs>) -> io::Result<()> {
        (&mut self.rules).add_rule(PathBeneath::new(file, access)).map(drop).map_err(io::Error::other)
    }
}

fn ruleset(abi: u8, is_filtered: bool) -> Result<RulesetCreated, landlock::RulesetError> {
    // Running a program needs no right of its own: the kernel reads it first.
    let files = AccessFs::from_all(ABI::from(i32::from(abi.min(3)))) & !AccessFs::Execute;
    let mut rules =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(files)?;
    // The supervisor makes every connection, so these only back it up.
    if abi >= 4 && is_filtered {
        rules = rules.handle_access(AccessNet::ConnectTcp)?;
    }
    if abi >= 6 {
        rules = rules.scope(Scope::AbstractUnixSocket)?;
    }
    if abi >= SEES_SOCKETS {
        rules = rules.handle_access(AccessFs::ResolveUnix)?;
    }
    rules.create()
}

/// Whether a glob hides something that Landlock, which knows only paths, would let be read.
fn hides_by_glob(files: &Files) -> bool {
    let hiding = files.layers.iter().flat_map(|layer| match layer.change {
        Change::AtMost(Level::Hidden) => layer.paths.globs.as_slice(),
        _ => &[],
    });
    let shows = |folder| {
        files.landmarks().any(|inner| below(inner, folder).is_some() && files.level(inner) > Level::Hidden)
    };
    hiding.map(|glob| glob.folder()).any(shows)
}

pub(super) fn parent(path: &str) -> &str {
    path.rfind('/').map_or("/", |end| &path[..end.max(1)])
}
