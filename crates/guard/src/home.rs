//! Creel's state folder, and the user's folders around it.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{env, path};

/// SQLite opens no path above 512 bytes, and the longest name in the folder needs the rest.
const MAX_PATH_BYTES: usize = 450;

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
    #[error(
        "the path of Creel's folder has {0} bytes, and the limit is {MAX_PATH_BYTES}; set CREEL_HOME to a shorter one"
    )]
    TooLong(usize),
}

impl Home {
    pub fn find() -> Result<Self, HomeError> {
        let user = env::home_dir().filter(|home| home.is_absolute()).ok_or(HomeError::NoUser)?;
        let mut home = Self { folder: user.join(".creel"), user };
        if let Some(given) = env::var_os("CREEL_HOME").filter(|folder| !folder.is_empty()) {
            home.folder = path::absolute(home.expand(given.as_ref()))?.components().collect();
        }
        match home.folder.as_os_str().len() {
            _ if home.user.starts_with(&home.folder) => Err(HomeError::TooWide(home.folder)),
            length if length > MAX_PATH_BYTES => Err(HomeError::TooLong(length)),
            _ => Ok(home),
        }
    }

    pub fn settings(&self) -> PathBuf {
        self.folder.join("creel.toml")
    }

    pub fn programs(&self) -> PathBuf {
        self.folder.join("programs")
    }

    pub fn profiles(&self) -> PathBuf {
        self.folder.join("profiles")
    }

    pub fn membership(&self) -> PathBuf {
        self.folder.join("hub.json")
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

    /// Where OpenClaw works unless it is told otherwise.
    pub fn usual_workspace(&self) -> PathBuf {
        self.user.join(".openclaw/workspace")
    }

    /// Puts the user's home in the place of a leading `~`.
    pub fn expand(&self, path: &Path) -> PathBuf {
        path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| self.user.join(rest))
    }

    pub fn create(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)
    }
}
