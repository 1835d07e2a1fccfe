//! Appends to the log and signs it.

use std::path::Path;

use creel_record::kind::{self, KeyBody, RestoreBody};
use creel_record::tree::Frontier;
use creel_record::{CHECKPOINT_INTERVAL, Checkpoint, Damage, SignedCheckpoint, SigningKey, Trust};
use rusqlite::Connection;

use crate::batch::{Change, Sealed};
use crate::database::Database;
use crate::error::{During, Error, Result};
use crate::home::Home;
use crate::keys::{Keys, random};
use crate::reader::Reader;
use crate::tables::{self, Head};

pub(crate) struct Writer {
    pub(crate) database: Database,
    key: SigningKey,
    /// Kept here and never read back, so that an edit to the database is never signed.
    head: Head,
    /// The last head that is known to be on disk.
    synced: SignedCheckpoint,
    /// The database file was overwritten in place.
    overwritten: bool,
}

impl Writer {
    /// Opens a home's record, or starts one.
    pub(crate) fn open(home: &Home, keys: &Keys) -> Result<Self> {
        let path = home.database();
        let last_known = home.read_checkpoint()?;
        if last_known.is_some() && !path.exists() {
            return Err(home.absence());
        }
        let database = Database::open(&path)?;
        let mut writer = match tables::origin(&database.connection, &path)? {
            Some(_) => Self::resume(database, keys)?,
            None if last_known.is_some() => return Err(home.absence()),
            None => Self::start(database, keys)?,
        };
        if let Some(abandoned) = last_known.filter(|known| !writer.extends(known.checkpoint())) {
            Reader::open_file(&path)?.verify(&Trust::default()).map_err(|error| unsound(&path, error))?;
            writer.note_restore(None, Some(abandoned), Vec::new())?;
        }
        writer.adopt_newest_key(keys)?;
        writer.database.reserve_wal()?;
        Ok(writer)
    }

    /// Goes on from the signed head. Damage before it stays as plain to a verifier as it was.
    pub(crate) fn resume(database: Database, keys: &Keys) -> Result<Self> {
        let Database { connection, path, .. } = &database;
        let head = Head::load(connection, path)?;
        if tables::end(connection).during("read", path)? > head.tree.size() {
            return Err(unsound(path, Damage::Inserted { seq: head.tree.size() }.into()));
        }
        Ok(Self::new(database, keys.find(&head.key)?, head))
    }

    fn start(mut database: Database, keys: &Keys) -> Result<Self> {
        let origin = format!("creel/{}", hex::encode(random::<16>()?));
        let key = keys.prepare(&origin)?;
        let first = key_entry(&key)?;
        let head = database.transact(|db| {
            tables::create(db, &origin)?;
            write(db, Frontier::default(), &mut [first], &key, None)
        })?;
        database.sync()?;
        Ok(Self::new(database, key, head))
    }

    fn new(database: Database, key: SigningKey, head: Head) -> Self {
        Self { database, key, synced: head.note.clone(), head, overwritten: false }
    }

    pub(crate) fn head(&self) -> &Head {
        &self.head
    }

    pub(crate) fn synced_head(&self) -> &SignedCheckpoint {
        &self.synced
    }

    /// Writes and syncs.
    pub(crate) fn commit(&mut self, batch: Sealed) -> Result<()> {
        self.append(&mut [batch], None)?;
        self.sync()
    }

    /// Writes the batches in one transaction, not yet synced. A `successor` signs from then on.
    pub(crate) fn append(&mut self, batches: &mut [Sealed], successor: Option<SigningKey>) -> Result<()> {
        self.check_files()?;
        let tree = self.head.tree.clone();
        self.head = self.database.transact(|db| write(db, tree, batches, &self.key, successor.as_ref()))?;
        if let Some(successor) = successor {
            self.key = successor;
        }
        Ok(())
    }

    pub(crate) fn sync(&mut self) -> Result<()> {
        self.database.sync()?;
        self.synced.clone_from(&self.head.note);
        Ok(())
    }

    /// Hands over to the highest-numbered key, if another one is signing.
    pub(crate) fn adopt_newest_key(&mut self, keys: &Keys) -> Result<()> {
        let Some(key) = keys.newest(self.head.key.name())?.filter(|key| *key.public() != self.head.key)
        else {
            return Ok(());
        };
        self.append(&mut [key_entry(&key)?], Some(key))?;
        self.sync()
    }

    /// Records that this is an older copy, and drops the state that permits. `newer` is state to keep besides.
    pub(crate) fn note_restore(
        &mut self,
        backup: Option<String>,
        abandoned: Option<SignedCheckpoint>,
        newer: Vec<Change>,
    ) -> Result<()> {
        let body = RestoreBody { backup, restored: self.head.note.clone(), abandoned };
        self.commit(Sealed::upkeep(kind::RESTORE, &body, [vec![Change::ClearState], newer].concat())?)
    }

    /// Refuses a database that was deleted, replaced or copied over. A mere `touch` passes.
    pub(crate) fn check_files(&mut self) -> Result<()> {
        let database = &mut self.database;
        if !self.overwritten && database.was_touched()? {
            // The head may sit in the write-ahead log, so only a full check shows an older file under it.
            let report =
                Reader::open_file(&database.path).and_then(|reader| reader.verify(&Trust::default()));
            self.overwritten = !report.is_ok_and(|report| report.head == self.head.note);
            database.accept_changes()?;
        }
        if self.overwritten { Err(Error::Replaced(database.path.clone())) } else { Ok(()) }
    }

    /// Whether the log still begins with what `earlier` signed.
    fn extends(&self, earlier: &Checkpoint) -> bool {
        let tree = tables::rewind(&self.database.connection, &self.head.tree, earlier.size);
        tree.is_ok_and(|tree| tree.size() == earlier.size && tree.root() == earlier.root)
    }
}

/// Places and stores the batches after `tree`, with the checkpoints that fall due.
fn write(
    db: &Connection,
    mut tree: Frontier,
    batches: &mut [Sealed],
    key: &SigningKey,
    successor: Option<&SigningKey>,
) -> rusqlite::Result<Head> {
    let origin = key.public().name();
    let sign = |tree: &Frontier, key, interim| {
        Checkpoint { origin: origin.to_owned(), size: tree.size(), root: tree.root(), interim }.sign(key)
    };
    for Sealed { entries, changes } in batches {
        for entry in entries {
            entry.seq = tree.size();
            entry.leaf_hash = entry.compute_leaf_hash(origin);
            tables::insert_entry(db, entry)?;
            tree.push(entry.leaf_hash);
            // The old key's signature over its successor's entry is the endorsement.
            if tree.size().is_multiple_of(CHECKPOINT_INTERVAL) || successor.is_some() {
                tables::keep_checkpoint(db, &sign(&tree, key, true))?;
            }
        }
        changes.iter().try_for_each(|change| tables::apply(db, change))?;
    }
    let key = successor.unwrap_or(key);
    let head = Head { key: key.public().clone(), note: sign(&tree, key, false), tree };
    head.store(db)?;
    Ok(head)
}

fn key_entry(key: &SigningKey) -> Result<Sealed> {
    Sealed::upkeep(kind::KEY, &KeyBody { key: key.public().clone() }, Vec::new())
}

fn unsound(path: &Path, error: Error) -> Error {
    match error {
        Error::Damaged(damage) => Error::Unsound { path: path.to_owned(), damage },
        other => other,
    }
}
