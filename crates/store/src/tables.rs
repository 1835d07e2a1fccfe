//! The schema, and the statements that the writer and the readers share.

use std::path::Path;

use creel_record::tree::Frontier;
use creel_record::{Content, Entry, PublicKey, SignedCheckpoint};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension, Row, params};

use crate::batch::Change;
use crate::error::{During, Error, Result};

/// No table has a second index: each would be one more page to write before a call may run.
const SCHEMA: &str = "
CREATE TABLE log (schema_version INTEGER NOT NULL, origin TEXT NOT NULL);
CREATE TABLE head (public_key TEXT NOT NULL, frontier BLOB NOT NULL, note TEXT NOT NULL);
CREATE TABLE entries (
    seq INTEGER PRIMARY KEY,
    version INTEGER NOT NULL,
    time_ms INTEGER NOT NULL,
    kind TEXT NOT NULL,
    session TEXT NOT NULL,
    body_hash BLOB NOT NULL,
    leaf_hash BLOB NOT NULL,
    salt BLOB,
    body TEXT
);
CREATE TABLE checkpoints (size INTEGER PRIMARY KEY, note TEXT NOT NULL);
CREATE TABLE state (space TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (space, key));
INSERT INTO head VALUES ('', '', '');
";

const SCHEMA_VERSION: i64 = 1;

/// The spaces of the state that hold agents back, and so outlive a restore. The others may hold spent approvals.
pub(crate) const RESTRAINING: [&str; 12] = [
    "containment",
    "alarm",
    "marks",
    "marked-file",
    "subagent",
    "agent-risk",
    "gate-ledger",
    "gate-clock",
    "gate-weight",
    "running",
    "mcp-pin",
    "reviewer",
];

/// The columns that [`entry_of`] reads.
pub(crate) const SELECT_ENTRIES: &str =
    "SELECT seq, version, time_ms, kind, session, body_hash, leaf_hash, salt, body FROM entries";

pub(crate) fn create(db: &Connection, origin: &str) -> rusqlite::Result<()> {
    db.execute_batch(SCHEMA)?;
    db.execute("INSERT INTO log VALUES (?1, ?2)", params![SCHEMA_VERSION, origin]).map(drop)
}

/// The log's name, or `None` if the database holds no log.
pub(crate) fn origin(db: &Connection, path: &Path) -> Result<Option<String>> {
    if !db.table_exists(None, "log").during("read", path)? {
        return Ok(None);
    }
    let version =
        db.query_row("SELECT schema_version FROM log", [], |row| row.get(0)).during("read", path)?;
    if version > SCHEMA_VERSION {
        return Err(Error::NewerSchema { path: path.to_owned(), version });
    }
    db.query_row("SELECT origin FROM log", [], |row| row.get(0)).during("read", path)
}

/// The end of the log: the last checkpoint, and what is needed to go on from it.
pub(crate) struct Head {
    pub(crate) key: PublicKey,
    pub(crate) tree: Frontier,
    pub(crate) note: SignedCheckpoint,
}

impl Head {
    /// Reads the head and checks that its three parts agree.
    pub(crate) fn load(db: &Connection, path: &Path) -> Result<Self> {
        let parse = |row: &Row| {
            let key: PublicKey = text(row, 0)?.parse().ok()?;
            let note: SignedCheckpoint = text(row, 2)?.parse().ok()?;
            let claim = note.checkpoint();
            let tree = Frontier::from_bytes(claim.size, row.get_ref(1).ok()?.as_blob().ok()?)?;
            (!claim.interim && claim.root == tree.root() && note.is_signed_by(&key)).then_some(Self {
                key,
                tree,
                note,
            })
        };
        let head = db.query_row("SELECT public_key, frontier, note FROM head", [], |row| Ok(parse(row)));
        head.optional().during("read", path)?.flatten().ok_or_else(|| Error::BadHead(path.to_owned()))
    }

    pub(crate) fn store(&self, db: &Connection) -> rusqlite::Result<()> {
        let values = params![self.key.to_string(), self.tree.as_bytes(), self.note.to_string()];
        db.prepare_cached("UPDATE head SET public_key = ?1, frontier = ?2, note = ?3")?
            .execute(values)
            .map(drop)
    }
}

pub(crate) fn insert_entry(db: &Connection, entry: &Entry) -> rusqlite::Result<()> {
    let Entry { seq, version, time_ms, kind, session, body_hash, leaf_hash, content } = entry;
    let salt = content.as_ref().map(|content| content.salt);
    db.prepare_cached("INSERT INTO entries VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)")?
        .execute(params![seq, version, time_ms, kind, session, body_hash, leaf_hash, salt, entry.body()])
        .map(drop)
}

/// Borrows an entry from a row of [`SELECT_ENTRIES`], unless a column has the wrong type.
pub(crate) fn entry_of<'a>(row: &'a Row) -> Option<Entry<'a>> {
    let content = match (row.get_ref(7).ok()?, row.get_ref(8).ok()?) {
        (ValueRef::Null, ValueRef::Null) => None,
        (salt, body) => {
            Some(Content { salt: salt.as_blob().ok()?.try_into().ok()?, body: body.as_str().ok()?.into() })
        }
    };
    Some(Entry {
        seq: row.get(0).ok()?,
        version: row.get(1).ok()?,
        time_ms: row.get(2).ok()?,
        kind: text(row, 3)?.into(),
        session: text(row, 4)?.into(),
        body_hash: row.get(5).ok()?,
        leaf_hash: row.get(6).ok()?,
        content,
    })
}

/// One more than the highest sequence number stored.
pub(crate) fn end(db: &Connection) -> rusqlite::Result<u64> {
    let last: Option<i64> =
        db.prepare_cached("SELECT max(seq) FROM entries")?.query_row([], |row| row.get(0))?;
    Ok(last.and_then(|last| u64::try_from(last.saturating_add(1)).ok()).unwrap_or(0))
}

/// The tree as it was at an earlier size. Reads only the leaves that it must.
pub(crate) fn rewind(db: &Connection, tree: &Frontier, size: u64) -> rusqlite::Result<Frontier> {
    let mut tree = tree.rewound(size);
    let mut select = db.prepare("SELECT leaf_hash FROM entries WHERE seq >= ?1 AND seq < ?2 ORDER BY seq")?;
    for leaf in select.query_map([tree.size(), size], |row| row.get(0))? {
        tree.push(leaf?);
    }
    Ok(tree)
}

pub(crate) fn keep_checkpoint(db: &Connection, note: &SignedCheckpoint) -> rusqlite::Result<()> {
    let values = params![note.checkpoint().size, note.to_string()];
    db.prepare_cached("INSERT INTO checkpoints VALUES (?1, ?2)")?.execute(values).map(drop)
}

pub(crate) fn apply(db: &Connection, change: &Change) -> rusqlite::Result<()> {
    const PUT: &str =
        "INSERT INTO state VALUES (?1, ?2, ?3) ON CONFLICT (space, key) DO UPDATE SET value = excluded.value";
    const DELETE: &str = "DELETE FROM state WHERE space = ?1 AND key = ?2";
    const ERASE: &str = "UPDATE entries SET salt = NULL, body = NULL WHERE seq BETWEEN ?1 AND ?2";
    match change {
        Change::Put { space, key, value } => db.prepare_cached(PUT)?.execute([space, key, value]),
        Change::Delete { space, key } => db.prepare_cached(DELETE)?.execute([space, key]),
        Change::ClearState => {
            db.execute(&format!("DELETE FROM state WHERE space NOT IN ('{}')", RESTRAINING.join("', '")), [])
        }
        Change::EraseBodies { first, last } => db.prepare_cached(ERASE)?.execute([first, last]),
    }
    .map(drop)
}

pub(crate) fn state(db: &Connection, space: &str) -> rusqlite::Result<Vec<(String, String)>> {
    let mut select = db.prepare_cached("SELECT key, value FROM state WHERE space = ?1 ORDER BY key")?;
    select.query_map([space], |row| row.try_into())?.collect()
}

pub(crate) fn text<'a>(row: &'a Row, column: usize) -> Option<&'a str> {
    row.get_ref(column).ok()?.as_str().ok()
}
