//! Reads a record, with or without a daemon, and without its private keys.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use creel_record::{Entry, Hash, Item, PublicKey, Report, SignedCheckpoint, Trust, Verifier, export};
use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, OpenFlags, OptionalExtension, Row, Transaction};

use crate::database::connect;
use crate::error::{During, Error, Result};
use crate::filter::{Entries, Filter};
use crate::home::{Home, sync_parent, unless_missing, with_suffix};
use crate::tables::{self, Head, SELECT_ENTRIES};

pub struct Reader {
    pub(crate) connection: Connection,
    pub(crate) path: PathBuf,
    origin: String,
    /// `None` for a backup.
    home: Option<Home>,
}

impl Reader {
    /// Fails with [`Error::NoRecord`] if `home` has never had a record.
    pub fn open(home: &Path) -> Result<Self> {
        let home = Home::at(home)?;
        let path = home.database();
        if !path.try_exists().during("find", &path)? {
            return Err(home.absence());
        }
        match Self::open_file(&path) {
            Err(Error::NotABackup(_)) => Err(home.absence()),
            opened => Ok(Self { home: Some(home), ..opened? }),
        }
    }

    pub(crate) fn open_file(path: &Path) -> Result<Self> {
        let path = fs::canonicalize(path).during("find", path)?;
        let connection = connect(&path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        // The file may be anyone's, as when a backup is verified.
        connection
            .execute_batch("PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON")
            .during("open", &path)?;
        let origin = tables::origin(&connection, &path)?.ok_or_else(|| Error::NotABackup(path.clone()))?;
        Ok(Self { connection, path, origin, home: None })
    }

    pub fn entries(&self, filter: &Filter) -> Result<Entries<'_>> {
        Entries::new(self, filter, None)
    }

    /// `None` if there is no such entry, or its row is too damaged to read.
    pub(crate) fn entry(&self, seq: u64) -> Result<Option<Entry<'static>>> {
        let sql = format!("{SELECT_ENTRIES} WHERE seq = ?1");
        self.row(&sql, seq, |row| tables::entry_of(row).map(Entry::into_owned))
    }

    pub(crate) fn leaf_hash(&self, seq: u64) -> Result<Option<Hash>> {
        self.row("SELECT leaf_hash FROM entries WHERE seq = ?1", seq, |row| row.get(0).ok())
    }

    fn row<T>(&self, sql: &str, seq: u64, read: impl FnOnce(&Row) -> Option<T>) -> Result<Option<T>> {
        let mut select = self.connection.prepare_cached(sql).during("read", &self.path)?;
        let row = select.query_row([i64::try_from(seq).ok()], |row| Ok(read(row)));
        row.optional().map(Option::flatten).during("read", &self.path)
    }

    /// The latest checkpoint.
    pub fn head(&self) -> Result<SignedCheckpoint> {
        let _snapshot = self.snapshot()?;
        Ok(Head::load(&self.connection, &self.path)?.note)
    }

    /// The key that signs now.
    pub fn public_key(&self) -> Result<PublicKey> {
        Ok(Head::load(&self.connection, &self.path)?.key)
    }

    /// The keys and values of a space, in key order.
    pub fn state(&self, space: &str) -> Result<Vec<(String, String)>> {
        tables::state(&self.connection, space).during("read", &self.path)
    }

    /// Verifies the record, also against the home's `checkpoint` file. Damage is [`Error::Damaged`].
    pub fn verify(&self, trust: &Trust) -> Result<Report> {
        // Read before the snapshot, since the file never runs ahead of the database.
        let mut trust = trust.clone();
        trust.checkpoints.extend(self.home.as_ref().map(Home::read_checkpoint).transpose()?.flatten());
        let _snapshot = self.snapshot()?;
        let mut verifier = Verifier::new(&self.origin, &trust);
        self.walk(0, |item| Ok(verifier.push(item).map(|()| true)?))?;
        let report = verifier.finish()?;
        Head::load(&self.connection, &self.path).map(|_| report)
    }

    /// Writes the record as JSON Lines. It buffers its own output.
    pub fn export(&self, out: impl Write) -> Result<()> {
        let failed = |cause| Error::Output(Arc::new(cause));
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
        let _snapshot = self.snapshot()?;
        export::write_header(&mut out, &self.origin).map_err(failed)?;
        self.walk(0, |item| export::write_item(&mut out, &item).map(|()| true).map_err(failed))?;
        out.flush().map_err(failed)
    }

    /// Copies the database, as of one moment, to a new file. Gives the copy's head.
    pub fn backup(&self, file: &Path) -> Result<SignedCheckpoint> {
        let file = std::path::absolute(file).during("find", file)?;
        let draft =
            tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file)).during("create", &file)?;
        let head = self.copy_to(draft.path())?;
        draft.as_file().sync_all().during("sync", &file)?;
        draft.persist_noclobber(&file).map_err(|failure| failure.error).during("create", &file)?;
        sync_parent(&file).map(|()| head)
    }

    fn copy_to(&self, path: &Path) -> Result<SignedCheckpoint> {
        let _snapshot = self.snapshot()?;
        let head = Head::load(&self.connection, &self.path)?.note;
        let mut copy = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        let step = Backup::new(&self.connection, &mut copy).and_then(|backup| backup.step(-1));
        if step.during("copy", &self.path)? != StepResult::Done {
            return Err(Error::Busy(self.path.clone()));
        }
        // Without a write-ahead log the copy is one file, and can be read on a read-only disk.
        copy.execute_batch("PRAGMA journal_mode = DELETE").during("write", path)?;
        Ok(head)
    }

    /// Holds one view of the database until it is dropped.
    pub(crate) fn snapshot(&self) -> Result<Transaction<'_>> {
        let snapshot = self.connection.unchecked_transaction().during("read", &self.path)?;
        tables::end(&snapshot).during("read", &self.path)?;
        // A commit shows just before it is synced, and no head may get out that a power cut could undo.
        let wal = with_suffix(&self.path, "-wal");
        unless_missing(File::open(&wal).and_then(|wal| wal.sync_data())).during("sync", &wal)?;
        Ok(snapshot)
    }

    /// Visits entries and checkpoints in log order, from the entry `first` and for as long as `visit` says. Tells whether that was to the end.
    pub(crate) fn walk(&self, first: u64, mut visit: impl FnMut(Item) -> Result<bool>) -> Result<bool> {
        // From the start, a verifier must also see rows with numbers that no entry can have.
        let from = |column: &str, least: u64| {
            if first == 0 { String::new() } else { format!("WHERE {column} >= {least}") }
        };
        let prepare = |sql: &str| self.connection.prepare(sql).during("read", &self.path);
        let note = |row: &Row| tables::text(row, 0).unwrap_or_default().to_owned();
        let mut kept = prepare(&format!(
            "SELECT note, size FROM checkpoints {} ORDER BY size",
            from("size", first + 1)
        ))?;
        let kept =
            kept.query_map([], |row| Ok((row.get(1).unwrap_or(0), note(row)))).during("read", &self.path)?;
        let mut heads = prepare("SELECT note FROM head")?;
        let heads = heads.query_map([], |row| Ok((u64::MAX, note(row)))).during("read", &self.path)?;
        let mut notes = kept.chain(heads).peekable();
        let mut entries = prepare(&format!("{SELECT_ENTRIES} {} ORDER BY seq", from("seq", first)))?;
        let mut rows = entries.query([]).during("read", &self.path)?;
        loop {
            let row = rows.next().during("read", &self.path)?;
            let seq = row.map_or(u64::MAX, |row| row.get(0).unwrap_or(0));
            while let Some(due) = notes.next_if(|note| !note.as_ref().is_ok_and(|(size, _)| *size > seq)) {
                if !visit(Item::Checkpoint(&due.during("read", &self.path)?.1))? {
                    return Ok(false);
                }
            }
            let Some(row) = row else { return Ok(true) };
            if !visit(tables::entry_of(row).map_or(Item::Unreadable, Item::Entry))? {
                return Ok(false);
            }
        }
    }
}

/// Verifies an export or a backup, whichever `file` is. An export may come through a pipe.
pub fn verify_file(file: &Path, trust: &Trust) -> Result<Report> {
    let mut input = open_buffered(file)?;
    if is_database(&mut input, file)? {
        drop(input);
        Reader::open_file(file)?.verify(trust)
    } else {
        Ok(export::verify(input, trust)?)
    }
}

pub(crate) fn open_buffered(file: &Path) -> Result<BufReader<File>> {
    Ok(BufReader::with_capacity(BUFFER_BYTES, File::open(file).during("open", file)?))
}

pub(crate) fn is_database(input: &mut impl BufRead, file: &Path) -> Result<bool> {
    Ok(input.fill_buf().during("read", file)?.starts_with(b"SQLite format 3\0"))
}

const BUFFER_BYTES: usize = 256 << 10;
