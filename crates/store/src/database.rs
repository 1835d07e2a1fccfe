//! The writer's SQLite connection, and how its transactions reach the disk.
//!
//! SQLite's own synced commit calls `fsync`, which also writes the file's times. So SQLite runs at
//! `synchronous=NORMAL`, and each commit is followed by one `fdatasync` of the write-ahead log.
//! That is as durable, because:
//! - a commit writes only to the log, and its frames are checksummed in a chain;
//! - at NORMAL, SQLite still syncs the log before copying it into the database, the database
//!   before reusing the log, and the log's new header before any frame after it;
//! - the log is never unlinked while this connection is open, and its name is synced on opening.

use std::fs::{self, File, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use crate::error::{During, Error, Result};
use crate::home::{private_file, restrict, sync_parent, unless_missing, with_suffix};

pub(crate) struct Database {
    pub(crate) connection: Connection,
    pub(crate) path: PathBuf,
    wal: File,
    wal_path: PathBuf,
    /// The two files as this connection last left them.
    seen: Stamp,
    /// A sync failed, so the kernel may have dropped frames that later ones would chain to.
    wal_is_suspect: bool,
}

impl Database {
    /// Opens the file, creating it empty if there is none.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        // Closing any other descriptor of an existing database would drop this process's locks on it.
        match private_file().create_new(true).open(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => drop(created.during("create", path)?),
        }
        FILE_SUFFIXES.iter().try_for_each(|suffix| restrict(&with_suffix(path, suffix)))?;
        let connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        let settings = format!(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;
             PRAGMA wal_autocheckpoint = {WAL_PAGES}; PRAGMA journal_size_limit = {WAL_BYTES};
             BEGIN IMMEDIATE; COMMIT"
        );
        connection.execute_batch(&settings).during("open", path)?;
        // SQLite puts the log beside a symbolic link's target.
        let wal_path = with_suffix(&fs::canonicalize(path).during("find", path)?, "-wal");
        let wal = private_file().open(&wal_path).during("open", &wal_path)?;
        // A killed writer may have left a commit that it never synced.
        wal.sync_data().during("sync", &wal_path)?;
        sync_parent(&wal_path)?;
        let seen = Stamp::of(path, &wal_path)?;
        Ok(Self { connection, path: path.to_owned(), wal, wal_path, seen, wal_is_suspect: false })
    }

    /// Runs one transaction. Once this succeeds the changes are visible; [`Self::sync`] makes them last.
    pub(crate) fn transact<T>(&mut self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        if self.wal_is_suspect {
            self.empty_wal()?;
        }
        let run = |sql| self.connection.prepare_cached(sql)?.execute([]);
        let result = run("BEGIN IMMEDIATE")
            .and_then(|_| work(&self.connection))
            .and_then(|value| run("COMMIT").map(|_| value));
        if !self.connection.is_autocommit() {
            run("ROLLBACK").during("roll back", &self.path)?;
        }
        result.during("write", &self.path)
    }

    /// Returns once all that was committed is on disk, in the files that still bear the record's name.
    pub(crate) fn sync(&mut self) -> Result<()> {
        if let Err(cause) = self.wal.sync_data() {
            self.wal_is_suspect = true;
            // Best done while the frames are still cached; the next transaction insists on it.
            let _ = self.empty_wal();
            return Err(cause).during("sync", &self.wal_path);
        }
        self.accept_changes()
    }

    /// Whether another program wrote to the database file. An error if a file is no longer the same one.
    pub(crate) fn was_touched(&self) -> Result<bool> {
        Ok(self.stamp()? != self.seen)
    }

    pub(crate) fn accept_changes(&mut self) -> Result<()> {
        self.seen = self.stamp()?;
        Ok(())
    }

    /// Moves the log into the database and discards its bytes. Does not wait for readers.
    pub(crate) fn empty_wal(&mut self) -> Result<()> {
        self.connection.busy_timeout(Duration::ZERO).during("flush", &self.path)?;
        let busy = self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
        self.connection.busy_timeout(BUSY_TIMEOUT).during("flush", &self.path)?;
        self.accept_changes()?;
        if busy.during("flush", &self.path)? {
            return Err(Error::Busy(self.path.clone()));
        }
        self.wal_is_suspect = false;
        Ok(())
    }

    /// Writes the log out to its full length, since syncing an overwrite is far quicker than syncing growth.
    pub(crate) fn reserve_wal(&mut self) -> Result<()> {
        let wal = self.wal.try_clone().during("open", &self.wal_path)?;
        // Zeros are not a valid frame, and the transaction keeps other writers off the end.
        self.transact(|_| {
            let length = wal.metadata().map_or(WAL_BYTES, |wal| wal.len());
            // Only speed depends on this, so a full disk may stop it short.
            let _ = (length..WAL_BYTES)
                .step_by(PAGE_BYTES)
                .try_for_each(|at| wal.write_all_at(&[0; PAGE_BYTES], at));
            Ok(())
        })?;
        self.sync()
    }

    fn stamp(&self) -> Result<Stamp> {
        let now = Stamp::of(&self.path, &self.wal_path)?;
        if now.files == self.seen.files { Ok(now) } else { Err(Error::Replaced(self.path.clone())) }
    }

    /// Makes the next sync fail, as on a failing disk. Gives the real log, to be swapped back.
    #[cfg(test)]
    pub(crate) fn swap_wal(&mut self, other: File) -> File {
        std::mem::replace(&mut self.wal, other)
    }
}

#[derive(PartialEq)]
struct Stamp {
    /// Device and inode of the database and of its log.
    files: [(u64, u64); 2],
    /// The database's length and modification time.
    content: (u64, i64, i64),
}

impl Stamp {
    fn of(path: &Path, wal_path: &Path) -> Result<Self> {
        let inspect = |path: &Path| match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::Replaced(path.to_owned())),
            other => other.during("inspect", path),
        };
        let (database, wal) = (inspect(path)?, inspect(wal_path)?);
        let identity = |file: &Metadata| (file.dev(), file.ino());
        let content = (database.len(), database.mtime(), database.mtime_nsec());
        Ok(Self { files: [identity(&database), identity(&wal)], content })
    }
}

pub(crate) fn connect(path: &Path, access: OpenFlags) -> Result<Connection> {
    let open = || {
        let connection = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        // The schema has neither, and a planted one could make rows vanish or never end.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
        connection.pragma_update(None, "cache_size", CACHE_PAGES)?;
        Ok::<_, rusqlite::Error>(connection)
    };
    open().during("open", path)
}

pub(crate) fn remove_database(path: &Path) -> Result<()> {
    FILE_SUFFIXES.iter().try_for_each(|suffix| {
        let file = with_suffix(path, suffix);
        unless_missing(fs::remove_file(&file)).map(drop).during("remove", &file)
    })
}

/// The files that make up one database.
pub(crate) const FILE_SUFFIXES: [&str; 3] = ["", "-wal", "-shm"];

const PAGE_BYTES: usize = 4096;

/// The log is copied into the database and reused after this many pages: about 400 lone commits.
const WAL_PAGES: u64 = 1000;

/// Those pages, their frame headers, and room for the commit that crosses the line.
const WAL_BYTES: u64 = (WAL_PAGES + 100) * PAGE_BYTES as u64;

/// Appends touch only the right edge of each table, and scans read each page once.
const CACHE_PAGES: u32 = 128;

/// Only another program's transaction or a crash recovery can hold a lock, and a call is waiting.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);
