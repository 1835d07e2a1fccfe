//! The files of a home folder, private to their owner.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use creel_record::SignedCheckpoint;

use crate::error::{During, Error, Result};

#[derive(Clone)]
pub(crate) struct Home(PathBuf);

pub(crate) struct Lock(File);

impl Drop for Lock {
    /// Closing is not enough: a child that another thread is just starting has a copy of the descriptor.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Home {
    pub(crate) fn at(folder: &Path) -> Result<Self> {
        std::path::absolute(folder).map(Self).during("find", folder)
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.0
    }

    pub(crate) fn database(&self) -> PathBuf {
        self.0.join("record.db")
    }

    pub(crate) fn keys(&self) -> PathBuf {
        self.0.join("keys")
    }

    /// Makes the folder if need be, and takes the right to write in it until the lock is dropped.
    pub(crate) fn lock(&self) -> Result<Lock> {
        create_private_folder(&self.0)?;
        let path = self.0.join("record.lock");
        let file = private_file().create(true).open(&path).during("open", &path)?;
        match file.try_lock() {
            Ok(()) => Ok(Lock(file)),
            Err(TryLockError::WouldBlock) => Err(Error::Locked(self.0.clone())),
            Err(TryLockError::Error(cause)) => Err(cause).during("lock", &path),
        }
    }

    /// The copy of a recent head, which outlives a database that is cut back or swapped.
    pub(crate) fn read_checkpoint(&self) -> Result<Option<SignedCheckpoint>> {
        let path = self.checkpoint();
        let bytes = unless_missing(fs::read(&path)).during("read", &path)?;
        let parse = |bytes: Vec<u8>| {
            String::from_utf8_lossy(&bytes).parse().map_err(|_| Error::BadCheckpointFile(path))
        };
        bytes.map(parse).transpose()
    }

    pub(crate) fn write_checkpoint(&self, head: &SignedCheckpoint) -> Result<()> {
        write_atomically(&self.checkpoint(), head.to_string().as_bytes())
    }

    /// The error for a home whose database is absent or blank.
    pub(crate) fn absence(&self) -> Error {
        match self.read_checkpoint() {
            Ok(None) => Error::NoRecord(self.0.clone()),
            Ok(Some(head)) => Error::Lost { path: self.database(), entries: head.checkpoint().size },
            Err(error) => error,
        }
    }

    fn checkpoint(&self) -> PathBuf {
        self.0.join("checkpoint")
    }
}

pub(crate) fn create_private_folder(path: &Path) -> Result<()> {
    let new_folders: Vec<_> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    DirBuilder::new().recursive(true).mode(0o700).create(path).during("create", path)?;
    fs::set_permissions(path, Permissions::from_mode(0o700)).during("restrict", path)?;
    new_folders.into_iter().try_for_each(sync_parent)
}

pub(crate) fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.write(true).mode(0o600);
    options
}

/// Takes back what a copy or a loose umask gave to others.
pub(crate) fn restrict(path: &Path) -> Result<()> {
    unless_missing(fs::set_permissions(path, Permissions::from_mode(0o600)))
        .map(drop)
        .during("restrict", path)
}

/// After a crash the file is whole, either old or new. The caller holds the home's lock.
pub(crate) fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let draft = with_suffix(path, ".new");
    let write = || {
        let mut file = private_file().create(true).truncate(true).open(&draft)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&draft, path)
    };
    write().during("write", path)?;
    sync_parent(path)
}

/// Makes a file's name durable, which syncing the file does not.
pub(crate) fn sync_parent(path: &Path) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    File::open(folder).and_then(|folder| folder.sync_all()).during("sync", folder)
}

pub(crate) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub(crate) fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
