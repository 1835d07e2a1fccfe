//! Finds the file that a caller names. What comes out is a path free of links, and a descriptor that
//! was opened by exactly that path, so what is judged is what is acted on.

use std::ffi::OsStr;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Stat, fstat, openat, openat2, readlink, statat,
};
use rustix::io::{Errno, Result};

use super::notify::Request;

const MAX_LINKS: usize = 40;
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

pub(super) struct Place {
    /// For a pipe, a socket and their like it is empty.
    pub(super) path: String,
    /// `None` when nothing is there.
    pub(super) stat: Option<Stat>,
    at: At,
}

enum At {
    /// A folder, and a name in it.
    Entry(OwnedFd, Vec<u8>),
    /// One of the caller's descriptors. The file may have no name.
    Handle(OwnedFd),
}

impl Request {
    /// `folder` is a descriptor or `AT_FDCWD`.
    pub(super) fn locate(&self, folder: RawFd, path: &[u8], follows: bool) -> Result<Place> {
        let mut rest = self.absolute(folder, path)?;
        match (!climbs(&rest)).then(|| Place::entry(&rest)) {
            Some(Ok(place)) if !(follows && place.is(FileType::Symlink)) => return Ok(place),
            Some(Err(errno)) if errno != Errno::LOOP => return Err(errno),
            _ => {}
        }
        let (mut done, mut links) = (Vec::new(), 0);
        loop {
            let start = rest.iter().position(|byte| *byte != b'/').unwrap_or(rest.len());
            let end = rest[start..]
                .iter()
                .position(|byte| *byte == b'/')
                .map_or(rest.len(), |length| start + length);
            let (name, after) = (&rest[start..end], &rest[end..]);
            let is_last = after.iter().all(|byte| *byte == b'/');
            let here = [&done[..], b"/", name].concat();
            let target = match name {
                b"" | b"." | b".." => {
                    done.truncate(if name == b".." {
                        done.iter().rposition(|byte| *byte == b'/').unwrap_or(0)
                    } else {
                        done.len()
                    });
                    if is_last {
                        return Place::entry(&[&done[..], b"/."].concat());
                    }
                    rest = after.to_vec();
                    continue;
                }
                _ if is_last && !follows => Err(Errno::INVAL),
                b"self" | b"thread-self" if done == b"/proc" => Ok(self.thread.to_string().into_bytes()),
                _ if is_last && done == self.in_proc("fd").as_bytes() => return Place::handle(&here),
                _ => readlink(&here[..], Vec::new()).map(|target| target.into_bytes()),
            };
            match target {
                Ok(_) if links == MAX_LINKS => return Err(Errno::LOOP),
                Ok(target) => {
                    links += 1;
                    done.truncate(if target.starts_with(b"/") { 0 } else { done.len() });
                    rest = [&target[..], after].concat();
                }
                Err(_) if is_last => return Place::entry(&[&here[..], after].concat()),
                Err(Errno::INVAL) => (done, rest) = (here, after.to_vec()),
                Err(errno) => return Err(errno),
            }
        }
    }

    pub(super) fn absolute(&self, folder: RawFd, path: &[u8]) -> Result<Vec<u8>> {
        match path {
            [] => Err(Errno::NOENT),
            [b'/', ..] => Ok(path.to_vec()),
            _ => Ok([&self.folder(folder)?[..], b"/", path].concat()),
        }
    }

    /// The file behind one of the caller's descriptors.
    pub(super) fn locate_open(&self, number: RawFd) -> Result<Place> {
        Place::handle(self.link_to(number).as_bytes())
            .map_err(|errno| if errno == Errno::NOENT { Errno::BADF } else { errno })
    }

    /// For the calls that take `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH`.
    pub(super) fn locate_by(&self, folder: RawFd, path: &[u8], flags: i32) -> Result<Place> {
        if path.is_empty() && flags & libc::AT_EMPTY_PATH != 0 {
            return self.locate_open(folder);
        }
        self.locate(folder, path, flags & libc::AT_SYMLINK_NOFOLLOW == 0 || path.ends_with(b"/"))
    }

    pub(super) fn folder(&self, number: RawFd) -> Result<Vec<u8>> {
        let path = readlink(self.link_to(number), Vec::new()).map_err(|_| Errno::BADF)?.into_bytes();
        if path.starts_with(b"/") { Ok(path) } else { Err(Errno::NOTDIR) }
    }

    fn link_to(&self, number: RawFd) -> String {
        if number == libc::AT_FDCWD { self.in_proc("cwd") } else { self.in_proc(format_args!("fd/{number}")) }
    }
}

impl Place {
    /// `path` is absolute and has no `..`. A link in any but its last name is `ELOOP`.
    fn entry(path: &[u8]) -> Result<Self> {
        let end = path.iter().rposition(|byte| *byte != b'/').unwrap_or(0);
        let (folder, name) =
            path.split_at(path[..=end].iter().rposition(|byte| *byte == b'/').map_or(0, |at| at + 1));
        let bare = name.split(|byte| *byte == b'/').next().filter(|bare| !bare.is_empty()).unwrap_or(b".");
        let folder =
            openat2(CWD, folder, HANDLE | OFlags::DIRECTORY, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
        let stat = match statat(&folder, bare, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => None,
            stat => Some(stat?),
        };
        // A closing slash is kept, as it tells the kernel that a folder is meant.
        let name = if bare == b"." { bare } else { name };
        Ok(Self {
            path: creel_effects::normalise(&String::from_utf8_lossy(path)),
            stat,
            at: At::Entry(folder, name.to_vec()),
        })
    }

    fn handle(link: &[u8]) -> Result<Self> {
        let file = openat(CWD, link, HANDLE, Mode::empty())?;
        let (stat, target) = (fstat(&file)?, readlink(own_link(&file), Vec::new())?);
        let target = target.to_string_lossy();
        let is_named = target.starts_with('/') && !(stat.st_nlink == 0 && target.starts_with("/memfd:"));
        // A name that only ends so is found by its own path.
        let is_gone = || statat(CWD, &*target, AtFlags::SYMLINK_NOFOLLOW).is_err();
        let path = target.strip_suffix(" (deleted)").filter(|_| is_gone()).unwrap_or(&target);
        Ok(Self {
            path: if is_named { path.to_owned() } else { String::new() },
            stat: Some(stat),
            at: At::Handle(file),
        })
    }

    pub(super) fn is(&self, kind: FileType) -> bool {
        self.stat.is_some_and(|stat| FileType::from_raw_mode(stat.st_mode) == kind)
    }

    pub(super) fn is_device(&self) -> bool {
        self.is(FileType::CharacterDevice) || self.is(FileType::BlockDevice)
    }

    pub(super) fn identity(&self) -> Option<(u64, u64)> {
        self.stat.map(|stat| (stat.st_dev, stat.st_ino))
    }

    /// The folder and the name, for the calls that never follow a last link.
    pub(super) fn parts(&self) -> Result<(&OwnedFd, &OsStr)> {
        match &self.at {
            At::Entry(folder, name) => Ok((folder, OsStr::from_bytes(name))),
            At::Handle(_) => Err(Errno::INVAL),
        }
    }

    pub(super) fn open(&self, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        let flags = flags | OFlags::CLOEXEC;
        match &self.at {
            At::Entry(folder, name) => openat2(folder, &name[..], flags, mode, ResolveFlags::NO_SYMLINKS),
            At::Handle(file) => openat(CWD, own_link(file), flags, mode),
        }
    }

    /// A descriptor that stays on this very file, a link included.
    pub(super) fn pin(&self) -> Result<Pinned> {
        match &self.at {
            At::Entry(..) => self.open(HANDLE | OFlags::NOFOLLOW, Mode::empty()),
            At::Handle(file) => rustix::io::fcntl_dupfd_cloexec(file, 0),
        }
        .map(Pinned)
    }
}

pub(super) struct Pinned(pub(super) OwnedFd);

impl Pinned {
    /// A path that leads to the file for as long as this lives.
    pub(super) fn path(&self) -> String {
        own_link(&self.0)
    }
}

/// Whether the absolute `path` leads through no link. Asking for a folder spares closing a file.
pub(super) fn is_direct(path: &[u8]) -> bool {
    let walk = || openat2(CWD, path, HANDLE | OFlags::DIRECTORY, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    !climbs(path) && matches!(walk(), Ok(_) | Err(Errno::NOTDIR | Errno::NOENT))
}

fn climbs(path: &[u8]) -> bool {
    path.split(|byte| *byte == b'/').any(|name| name == b"..")
}

fn own_link(file: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}
