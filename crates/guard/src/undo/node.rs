//! What is at a path. The daemon is not confined and an agent can plant links, so none is ever followed here.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek};
use std::os::fd::OwnedFd;
use std::path::Path;

use creel_record::Hash;
use creel_store::hash_of;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RawMode};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

/// Passing through a folder needs no right to list it.
#[cfg(target_os = "linux")]
const PASS: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const PASS: OFlags = OFlags::RDONLY;
const NO_LINK: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);
/// Always the same, so that the next try clears away what a crash has left.
const DRAFT: &str = ".creel-undo";

/// It is stored, so variants may be added but not changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Node {
    #[default]
    Absent,
    File {
        #[serde(with = "hex")]
        hash: Hash,
        mode: u32,
    },
    Link(String),
    /// With its mode.
    Folder(u32),
    /// A socket, a pipe or a device.
    Other,
}

/// A name in a folder that is open.
pub(super) struct Place<'a> {
    folder: OwnedFd,
    name: &'a str,
}

impl Node {
    pub(super) fn is_folder(&self) -> bool {
        matches!(self, Self::Folder(_))
    }

    /// `take` reads a file's content, and gives its hash.
    pub(super) fn at<E: From<io::Error>>(
        path: &str,
        take: impl FnOnce(File) -> Result<Hash, E>,
    ) -> Result<Self, E> {
        let Some(Place { folder, name }) = Place::of(path)? else { return Ok(Self::Absent) };
        let found = match fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => return Ok(Self::Absent),
            found => found.map_err(io::Error::from)?,
        };
        // No copy may bring back a program that runs as someone else.
        let mode = found.st_mode as u32
            & if FileType::from_raw_mode(found.st_mode).is_dir() { 0o7777 } else { 0o777 };
        Ok(match FileType::from_raw_mode(found.st_mode) {
            FileType::Directory => Self::Folder(mode),
            FileType::Symlink => {
                let target = fs::readlinkat(&folder, name, []).map_err(io::Error::from)?.into_string();
                Self::Link(target.map_err(|_| io::Error::other("where the link leads is not UTF-8"))?)
            }
            FileType::RegularFile => {
                let file =
                    fs::openat(&folder, name, OFlags::RDONLY | OFlags::NONBLOCK | NO_LINK, Mode::empty());
                Self::File { hash: take(file.map_err(io::Error::from)?.into())?, mode }
            }
            _ => Self::Other,
        })
    }

    pub(super) fn now(path: &str) -> io::Result<Self> {
        Self::at(path, hash_of)
    }
}

impl<'a> Place<'a> {
    /// `None` unless all above it are folders.
    pub(super) fn of(path: &'a str) -> io::Result<Option<Self>> {
        let (above, name) = path.rsplit_once('/').ok_or(ErrorKind::InvalidInput)?;
        let flags = PASS | OFlags::DIRECTORY | NO_LINK;
        let mut folders = above.split('/').filter(|name| !name.is_empty());
        match folders.try_fold(fs::open("/", flags, Mode::empty())?, |folder, name| {
            fs::openat(folder, name, flags, Mode::empty())
        }) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
            folder => Ok(Some(Self { folder: folder?, name })),
        }
    }

    /// A folder must be empty.
    pub(super) fn remove(&self, node: &Node) -> io::Result<()> {
        let flags = if node.is_folder() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        Ok(fs::unlinkat(&self.folder, self.name, flags)?)
    }

    /// It can be filled, whatever mode it is to have.
    pub(super) fn make_folder(&self) -> io::Result<()> {
        Ok(fs::mkdirat(&self.folder, self.name, Mode::RWXU)?)
    }

    pub(super) fn set_folder_mode(&self, mode: u32) -> io::Result<()> {
        let folder =
            fs::openat(&self.folder, self.name, OFlags::RDONLY | OFlags::DIRECTORY | NO_LINK, Mode::empty())?;
        Ok(fs::fchmod(folder, Mode::from_raw_mode(mode as RawMode))?)
    }

    /// The old one is there until the new one is, whole.
    pub(super) fn put_file(&self, mut content: impl Read, hash: &Hash, mode: u32) -> io::Result<()> {
        self.put(|| {
            let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | NO_LINK;
            let mut draft = File::from(fs::openat(&self.folder, DRAFT, flags, Mode::RUSR | Mode::WUSR)?);
            io::copy(&mut content, &mut draft).and_then(|_| draft.rewind())?;
            if hash_of(&draft)? != *hash {
                return Err(io::Error::other("its copy is damaged"));
            }
            fs::fchmod(&draft, Mode::from_raw_mode(mode as RawMode))?;
            draft.sync_all()
        })
    }

    pub(super) fn put_link(&self, target: &str) -> io::Result<()> {
        self.put(|| Ok(fs::symlinkat(target, &self.folder, DRAFT)?))
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        Ok(fs::fsync(fs::openat(&self.folder, ".", OFlags::RDONLY | NO_LINK, Mode::empty())?)?)
    }

    fn put(&self, draft: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let clear = || _ = fs::unlinkat(&self.folder, DRAFT, AtFlags::empty());
        clear();
        draft()
            .and_then(|()| Ok(fs::renameat(&self.folder, DRAFT, &self.folder, self.name)?))
            .inspect_err(|_| clear())
    }
}

pub(super) fn parent(path: &str) -> Option<&str> {
    Path::new(path).parent()?.to_str().filter(|parent| *parent != "/")
}
