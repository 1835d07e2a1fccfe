//! The index's database: its schema, and when it may be trusted.

use std::path::{Path, PathBuf};

use creel_record::Hash;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::Progress;
use crate::database::{FILE_SUFFIXES, connect, remove_database};
use crate::error::{During, Error, Result};
use crate::home::{Home, private_file, restrict, sync_parent, with_suffix};
use crate::reader::Reader;
use crate::tables;

/// Raise it with any change to the schema or to what is indexed. An index of another version is rebuilt.
const VERSION: i64 = 3;

const SCHEMA: &str = "
CREATE TABLE position (version INTEGER, born INTEGER, indexed INTEGER, last_leaf BLOB);
CREATE TABLE counts (
    span INTEGER, minute INTEGER, agent TEXT, rule TEXT, allow INTEGER, ask INTEGER, deny INTEGER,
    PRIMARY KEY (span, minute, agent, rule)
) WITHOUT ROWID;
CREATE TABLE sessions (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    parent INTEGER,
    key TEXT, agent TEXT, channel TEXT, sender TEXT, prompt TEXT, audience TEXT,
    first_ms INTEGER, last_ms INTEGER, last_seq INTEGER,
    entries INTEGER DEFAULT 0, allow INTEGER DEFAULT 0, ask INTEGER DEFAULT 0, deny INTEGER DEFAULT 0,
    children INTEGER DEFAULT 0
);
CREATE INDEX families ON sessions (parent, last_seq) WHERE key IS NOT NULL;
CREATE TABLE timelines (session INTEGER, seq INTEGER, PRIMARY KEY (session, seq)) WITHOUT ROWID;
CREATE TABLE kinds (kind TEXT, seq INTEGER, PRIMARY KEY (kind, seq)) WITHOUT ROWID;
CREATE TABLE summaries (
    seq INTEGER PRIMARY KEY, session INTEGER, agent TEXT, first_ms INTEGER, last_ms INTEGER, ending TEXT,
    conduct TEXT, is_eventful INTEGER, narrative INTEGER, account INTEGER
);
CREATE INDEX summaries_of_sessions ON summaries (session);
CREATE INDEX summaries_of_agents ON summaries (agent);
CREATE INDEX eventful_summaries ON summaries (agent, is_eventful) WHERE is_eventful = 1;
CREATE INDEX recent_summaries ON summaries (last_ms);
CREATE TABLE checkpoints (
    session INTEGER, seq INTEGER, time_ms INTEGER, conduct TEXT, is_posted INTEGER, PRIMARY KEY (session, seq)
) WITHOUT ROWID;
CREATE TABLE hours (agent TEXT, hour INTEGER, conduct TEXT, PRIMARY KEY (agent, hour)) WITHOUT ROWID;
CREATE TABLE agents (name TEXT PRIMARY KEY, last_seq INTEGER, last_ms INTEGER);
CREATE INDEX active_agents ON agents (last_seq);
CREATE TABLE blocks (first_seq INTEGER PRIMARY KEY, lines BLOB, text BLOB);
CREATE TABLE filters (first_seq INTEGER PRIMARY KEY, bits BLOB);
";

/// A commit is not synced: after a power cut the file is whole but behind. Large pages make scans quick.
const SETTINGS: &str = "
PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY;
PRAGMA cache_size = 32; PRAGMA wal_autocheckpoint = 256; PRAGMA journal_size_limit = 8388608;
";

/// The index, with the record that it describes.
pub(super) struct Open {
    pub(super) db: Connection,
    pub(super) path: PathBuf,
    pub(super) record: Reader,
    /// The record's size when the index was started. Later erasures and restores make it stale.
    pub(super) born: u64,
    pub(super) progress: Progress,
}

impl Open {
    /// `None` if there is no index of this version for this record.
    pub(super) fn existing(home: &Home, path: &Path) -> Result<Option<Self>> {
        if !path.try_exists().during("find", path)? {
            return Ok(None);
        }
        FILE_SUFFIXES.iter().try_for_each(|suffix| restrict(&with_suffix(path, suffix)))?;
        let (db, record) = (open(path)?, open_record(home)?);
        let (version, born, indexed, last_leaf): (i64, u64, u64, Option<Hash>) = db
            .query_row("SELECT version, born, indexed, last_leaf FROM position", [], |row| row.try_into())
            .during("read", path)?;
        // A leaf's hash covers the log's name and a random salt, so no other history has it.
        let leaf = indexed.checked_sub(1).map(|seq| record.leaf_hash(seq)).transpose()?.flatten();
        let fits = version == VERSION && leaf.is_some() && leaf == last_leaf;
        let progress = Progress { indexed, total: indexed };
        Ok(fits.then(|| Self { db, path: path.to_owned(), record, born, progress }))
    }

    /// Starts an empty index in the place of any other.
    pub(super) fn create(home: &Home, path: &Path) -> Result<Self> {
        remove(path)?;
        let record = open_record(home)?;
        let born = tables::end(&record.connection).during("read", &record.path)?;
        private_file().create_new(true).open(path).during("create", path)?;
        let db = open(path)?;
        let position = format!("INSERT INTO position VALUES ({VERSION}, {born}, 0, NULL)");
        db.execute_batch(&format!("BEGIN; {SCHEMA} {position}; COMMIT")).during("create", path)?;
        Ok(Self { db, path: path.to_owned(), record, born, progress: Progress { indexed: 0, total: born } })
    }

    /// Runs statements on the index, and names its file in their errors.
    pub(super) fn read<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&self.db).during("read", &self.path)
    }
}

fn open(path: &Path) -> Result<Connection> {
    let db = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    db.execute_batch(SETTINGS).during("open", path)?;
    db.set_prepared_statement_cache_capacity(48);
    Ok(db)
}

/// It stays open in an idle daemon, and reads few pages twice.
fn open_record(home: &Home) -> Result<Reader> {
    let record = Reader::open(home.folder())?;
    record.connection.pragma_update(None, "cache_size", 16).during("open", &record.path)?;
    Ok(record)
}

pub(super) fn remove(path: &Path) -> Result<()> {
    remove_database(path)?;
    sync_parent(path)
}

/// Whether an error comes from the index's content, so that starting over would help.
pub(super) fn is_damage(error: &Error, index: &Path) -> bool {
    use ErrorCode::{DatabaseBusy, DiskFull, OutOfMemory, SystemIoFailure};
    let Error::Database { path, cause, .. } = error else { return false };
    path == index
        && !matches!(cause.sqlite_error_code(), Some(DiskFull | SystemIoFailure | OutOfMemory | DatabaseBusy))
}
