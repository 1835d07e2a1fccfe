//! The copies that calls can be undone from. Each content is kept once: in `undo.db`, or beside it if it is large.

use std::fs::{self, File};
use std::io::{self, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use creel_record::Hash;
use rusqlite::{Connection, OptionalExtension, params};
use sha2::{Digest, Sha256};

use crate::Erase;
use crate::database::Database;
use crate::error::{During, Result};
use crate::home::{create_private_folder, sync_parent};

/// A larger one is a file, which the file system may share with the original.
const MAX_INLINE_BYTES: u64 = 256 << 10;

const SCHEMA: &str = "
CREATE TABLE IF NOT EXISTS changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time_ms INTEGER NOT NULL, pinned_ms INTEGER NOT NULL, session TEXT, sender TEXT, size INTEGER NOT NULL,
    about TEXT NOT NULL, files TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS contents (hash BLOB PRIMARY KEY, size INTEGER NOT NULL, bytes BLOB);
CREATE TABLE IF NOT EXISTS uses (hash BLOB, change INTEGER, PRIMARY KEY (hash, change)) WITHOUT ROWID;
";

pub struct Copies {
    folder: PathBuf,
    database: Database,
    bytes: u64,
}

/// What a change is found and pruned by.
pub struct Label<'a> {
    pub time_ms: i64,
    /// Until then it is not dropped to make room.
    pub pinned_ms: i64,
    pub session: Option<&'a str>,
    pub sender: Option<&'a str>,
}

/// Takes the contents of one change.
pub struct Adding<'a> {
    db: &'a Connection,
    folder: &'a Path,
    used: Vec<Hash>,
    bytes: u64,
}

impl Copies {
    pub fn folder(home: &Path) -> PathBuf {
        home.join("undo")
    }

    pub fn open(home: &Path) -> Result<Self> {
        let folder = Self::folder(home);
        create_private_folder(&folder)?;
        let mut database = Database::open(&folder.join("undo.db"))?;
        database.transact(|db| db.execute_batch(SCHEMA))?;
        database.reserve_wal()?;
        let mut this = Self { folder, database, bytes: 0 };
        this.sweep().map(|()| this)
    }

    /// `fill` gives the two texts of the change. Once this returns, it is on disk with every content.
    pub fn add(
        &mut self,
        label: &Label,
        fill: impl FnOnce(&mut Adding) -> Result<(String, String)>,
    ) -> Result<u64> {
        let (folder, mut failure) = (&self.folder, None);
        let added = self.database.transact(|db| {
            let mut adding = Adding { db, folder, used: Vec::new(), bytes: 0 };
            let (about, files) = fill(&mut adding).map_err(|error| {
                failure = Some(error);
                rusqlite::Error::InvalidQuery
            })?;
            let (Label { time_ms, pinned_ms, session, sender }, size) =
                (label, (about.len() + files.len()) as u64);
            db.prepare_cached("INSERT INTO changes VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7)")?
                .execute(params![time_ms, pinned_ms, session, sender, size, about, files])?;
            let id = db.last_insert_rowid();
            for hash in &adding.used {
                db.prepare_cached("INSERT OR IGNORE INTO uses VALUES (?1, ?2)")?
                    .execute(params![hash, id])?;
            }
            Ok((id as u64, adding.bytes + size, !adding.used.is_empty()))
        });
        let (id, bytes, has_contents) = added.map_err(|error| failure.unwrap_or(error))?;
        self.bytes += bytes;
        // With no content, there is nothing that a power cut could lose.
        if has_contents { self.sync() } else { Ok(()) }.map(|()| id)
    }

    pub fn sync(&mut self) -> Result<()> {
        self.database.sync()
    }

    /// Each change gets its new `about`, and any new `files`. It is not synced.
    pub fn update(&mut self, changes: &[(u64, String, Option<String>)]) -> Result<()> {
        self.database.transact(|db| {
            let sql = "UPDATE changes SET about = ?2, files = coalesce(?3, files), size = coalesce(length(?3), size) WHERE id = ?1";
            changes.iter().try_for_each(|(id, about, files)| db.prepare_cached(sql)?.execute(params![id, about, files]).map(drop))
        })
    }

    /// Visits each id with its `about`, newest first, while `visit` says so.
    pub fn list(&self, session: Option<&str>, mut visit: impl FnMut(u64, &str) -> bool) -> Result<()> {
        let mut read = || {
            let sql = "SELECT id, about FROM changes WHERE ?1 IS NULL OR session = ?1 ORDER BY id DESC";
            let mut select = self.database.connection.prepare_cached(sql)?;
            let mut rows = select.query([session])?;
            while let Some(row) = rows.next()?
                && visit(row.get(0)?, row.get_ref(1)?.as_str()?)
            {}
            Ok::<_, rusqlite::Error>(())
        };
        read().during("read", &self.database.path)
    }

    /// Its `about` and its `files`.
    pub fn change(&self, id: u64) -> Result<Option<(String, String)>> {
        let select =
            self.database.connection.prepare_cached("SELECT about, files FROM changes WHERE id = ?1");
        let row =
            select.and_then(|mut select| select.query_row([i64::try_from(id).ok()], |row| row.try_into()));
        row.optional().during("read", &self.database.path)
    }

    pub fn content(&self, hash: &Hash) -> Result<Box<dyn Read>> {
        let sql = "SELECT bytes FROM contents WHERE hash = ?1";
        let inline: Option<Vec<u8>> = self
            .database
            .connection
            .query_row(sql, [hash], |row| row.get(0))
            .during("read", &self.database.path)?;
        let path = self.folder.join(hex::encode(hash));
        Ok(match inline {
            Some(bytes) => Box::new(Cursor::new(bytes)),
            None => Box::new(File::open(&path).during("open", &path)?),
        })
    }

    /// Drops the oldest until so much more fits under the limit, and tells whether it does. `spared` is the oldest to stay.
    pub fn make_room(&mut self, needed: u64, limit: u64, now_ms: i64, spared: Option<u64>) -> Result<bool> {
        let oldest = "id IN (SELECT id FROM changes WHERE pinned_ms <= ?1 AND (?2 IS NULL OR id < ?2)
            ORDER BY id LIMIT 1 + (SELECT count(*) / 20 FROM changes))";
        if self.bytes + needed > limit {
            self.drop_changes("time_ms = 0", [])?;
        }
        while needed <= limit
            && self.bytes + needed > limit
            && self.drop_changes(oldest, params![now_ms, spared])? > 0
        {}
        Ok(self.bytes + needed <= limit)
    }

    /// Its contents go with the next change that is pruned.
    pub fn discard(&mut self, id: u64) -> Result<()> {
        let sql = "UPDATE changes SET time_ms = 0, pinned_ms = 0, about = '', files = '' WHERE id = ?1";
        self.database.transact(|db| db.execute(sql, [id]).map(drop))
    }

    pub fn erase(&mut self, selector: &Erase) -> Result<()> {
        let dropped = match selector {
            Erase::Session(key) => self.drop_changes("session = ?1 OR time_ms = 0", [key]),
            Erase::Sender(id) => self.drop_changes("sender = ?1 OR time_ms = 0", [id]),
            Erase::Before(time) => self.drop_changes("time_ms < ?1", [time]),
        }?;
        if dropped > 0 && self.bytes == 0 {
            self.database.connection.execute_batch("VACUUM").during("shrink", &self.database.path)?;
        }
        // The log has the old pages.
        if dropped > 0 {
            self.database.empty_wal().and_then(|()| self.database.reserve_wal())
        } else {
            Ok(())
        }
    }

    fn drop_changes(&mut self, chosen: &str, params: impl rusqlite::Params) -> Result<usize> {
        let dropped = self.database.transact(|db| {
            let dropped = db.execute(&format!("DELETE FROM changes WHERE {chosen}"), params)?;
            if dropped > 0 {
                db.execute_batch(
                    "DELETE FROM uses WHERE change NOT IN (SELECT id FROM changes);
                     DELETE FROM contents WHERE hash NOT IN (SELECT hash FROM uses)",
                )?;
            }
            Ok(dropped)
        })?;
        // No file goes while a power cut could bring its change back.
        if dropped > 0 { self.sync().and_then(|()| self.sweep()) } else { Ok(()) }.map(|()| dropped)
    }

    /// Removes the files that no content names, and counts what is left.
    fn sweep(&mut self) -> Result<()> {
        let Database { connection: db, path, .. } = &self.database;
        for file in fs::read_dir(&self.folder).during("list", &self.folder)?.flatten() {
            let name = file.file_name().to_string_lossy().into_owned();
            let is_used = || {
                db.prepare_cached("SELECT 1 FROM contents WHERE hash = ?1")?
                    .exists([hex::decode(&name).unwrap_or_default()])
            };
            if !name.starts_with("undo.db") && !is_used().during("read", path)? {
                fs::remove_file(file.path()).during("remove", &file.path())?;
            }
        }
        let sql = "SELECT coalesce((SELECT sum(size) FROM contents), 0) + coalesce((SELECT sum(size) FROM changes), 0)";
        self.bytes = db.query_row(sql, [], |row| row.get(0)).during("read", path)?;
        Ok(())
    }
}

impl Adding<'_> {
    /// Keeps what the file holds now. `path` names it in an error.
    pub fn keep(&mut self, mut file: File, path: &Path) -> Result<Hash> {
        let mut start = Vec::new();
        (&file).take(MAX_INLINE_BYTES + 1).read_to_end(&mut start).during("read", path)?;
        let mut size = start.len() as u64;
        let is_inline = size <= MAX_INLINE_BYTES;
        let mut hash = match is_inline {
            true => Sha256::digest(&start).into(),
            false => hash_of(start.as_slice().chain(&file)).during("read", path)?,
        };
        if !is_inline && !self.has(&hash)? {
            let copy = || {
                let mut draft = tempfile::NamedTempFile::new_in(self.folder)?;
                file.rewind()?;
                let size = io::copy(&mut file, draft.as_file_mut())?;
                draft.as_file().sync_all()?;
                let hash = hash_of(draft.reopen()?)?;
                draft.persist(self.folder.join(hex::encode(hash)))?;
                io::Result::Ok((hash, size))
            };
            (hash, size) = { copy }().during("copy", path)?;
            sync_parent(&self.folder.join("undo.db"))?;
        }
        let insert = self.db.prepare_cached("INSERT OR IGNORE INTO contents VALUES (?1, ?2, ?3)");
        let inserted =
            insert.and_then(|mut insert| insert.execute(params![hash, size, is_inline.then_some(&start)]));
        self.bytes += size * inserted.during("write", self.folder)? as u64;
        self.used.push(hash);
        Ok(hash)
    }

    /// Keeps a content of another change for as long as this one too. Tells whether it is still there.
    pub fn share(&mut self, hash: Hash) -> Result<bool> {
        let is_there = self.has(&hash)?;
        self.used.extend(is_there.then_some(hash));
        Ok(is_there)
    }

    fn has(&self, hash: &Hash) -> Result<bool> {
        let select = self.db.prepare_cached("SELECT bytes IS NULL FROM contents WHERE hash = ?1");
        let is_file =
            select.and_then(|mut select| select.query_row([hash], |row| row.get::<_, bool>(0)).optional());
        Ok(is_file
            .during("read", self.folder)?
            .is_some_and(|is_file| !is_file || self.folder.join(hex::encode(hash)).is_file()))
    }
}

pub fn hash_of(mut input: impl Read) -> io::Result<Hash> {
    let (mut hasher, mut buffer) = (Sha256::new(), [0; 32 << 10]);
    loop {
        match input.read(&mut buffer)? {
            0 => return Ok(hasher.finalize().into()),
            length => hasher.update(&buffer[..length]),
        }
    }
}
