//! Creel's state folder, and the user's folders around it.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, path};

#[derive(Clone, Debug)]
pub struct Home {
    /// `$CREEL_HOME`
    pub folder: PathBuf,
    /// `$HOME`
    pub user: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum HomeError {
    #[error("cannot tell where your home folder is; set HOME")]
    NoUser,
    #[error("cannot make CREEL_HOME absolute: {0}; give a full path")]
    Relative(#[from] io::Error),
    #[error("CREEL_HOME is {}, which holds your home folder; give Creel a folder of its own", .0.display())]
    TooWide(PathBuf),
}

impl Home {
    pub fn find() -> Result<Self, HomeError> {
        let user = env::home_dir().filter(|home| home.is_absolute()).ok_or(HomeError::NoUser)?;
        let mut home = Self { folder: user.join(".creel"), user };
        if let Some(given) = env::var_os("CREEL_HOME").filter(|folder| !folder.is_empty()) {
            home.folder = path::absolute(home.expand(given.as_ref()))?.components().collect();
        }
        if home.user.starts_with(&home.folder) { Err(HomeError::TooWide(home.folder)) } else { Ok(home) }
    }

    pub fn settings(&self) -> PathBuf {
        self.folder.join("creel.toml")
    }

    pub fn programs(&self) -> PathBuf {
        self.folder.join("programs")
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.join("creel.sock")
    }

    pub fn daemon_log(&self) -> PathBuf {
        self.folder.join("daemon.log")
    }

    pub fn pid_file(&self) -> PathBuf {
        self.folder.join("daemon.pid")
    }

    /// Puts the user's home in the place of a leading `~`.
    pub fn expand(&self, path: &Path) -> PathBuf {
        path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| self.user.join(rest))
    }

    pub fn create(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)
    }
}

/// Writes a file whole or not at all. An existing file keeps its mode and owner, and a link to it
/// stays a link; a new one is private.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().unwrap_or(&path);
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut draft = tempfile::Builder::new().prefix(".creel-").tempfile_in(folder)?;
    draft.write_all(bytes)?;
    if let Ok(old) = fs::metadata(&path) {
        draft.as_file().set_permissions(old.permissions())?;
        if draft.as_file().metadata()?.uid() != old.uid() {
            std::os::unix::fs::fchown(draft.as_file(), Some(old.uid()), Some(old.gid()))?;
        }
    }
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    File::open(folder)?.sync_all()
}
