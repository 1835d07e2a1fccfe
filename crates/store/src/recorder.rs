//! The one writer of a home's record.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use creel_record::{Hash, PublicKey, SignedCheckpoint};

use crate::batch::Batch;
use crate::erase::{Erase, erase};
use crate::error::{During, Result};
use crate::home::Home;
use crate::keys::{Hasher, Keys};
use crate::queue::{Queue, Receipt};
use crate::reader::Reader;
use crate::tables;
use crate::writer::Writer;

/// Shared between threads. Every method that writes blocks until the disk has answered.
pub struct Recorder {
    queue: Arc<Queue>,
    upkeep: Option<JoinHandle<()>>,
    home: Home,
    keys: Keys,
    hasher: Hasher,
    /// Declared last, so that it is released after the database is closed.
    _lock: File,
}

impl Recorder {
    /// Opens the record in `home`, starting one if there has been none.
    pub fn open(home: &Path) -> Result<Self> {
        let home = Home::at(home)?;
        let lock = home.lock()?;
        let keys = Keys::open(&home)?;
        let queue = Arc::new(Queue::new(home.clone(), Writer::open(&home, &keys)?));
        let hasher = keys.hasher()?;
        queue.publish()?;
        let shared = queue.clone();
        let upkeep = thread::Builder::new().name("record".into()).spawn(move || shared.keep_up());
        let upkeep = Some(upkeep.during("start a thread for", home.folder())?);
        Ok(Self { queue, upkeep, home, keys, hasher, _lock: lock })
    }

    /// Returns once the batch, and every batch deferred before it, is signed and synced.
    ///
    /// After an error nothing may act on the batch. It is absent from the record, unless it was
    /// the sync that failed: then it may be there, whole, as after a crash.
    pub fn commit(&self, batch: Batch) -> Result<Receipt> {
        self.queue.commit(batch.seal(&self.hasher)?)
    }

    /// Queues a batch that nothing waits for. It keeps its place, through failed commits too,
    /// and is written with the next group or within about 200 ms. Blocks only if the queue is full.
    pub fn commit_later(&self, batch: Batch) -> Result<()> {
        self.queue.commit_later(batch.seal(&self.hasher)?)
    }

    /// Writes what is deferred and refreshes the `checkpoint` file, as dropping does.
    pub fn flush(&self) -> Result<()> {
        let drained = self.queue.drain();
        self.queue.publish().and(drained)
    }

    /// A hash that only this home can compute, and that key rotation leaves alone.
    pub fn keyed_hash(&self, purpose: &str, bytes: &[u8]) -> Hash {
        self.hasher.hash(purpose, bytes)
    }

    /// Signs with a new key from now on.
    pub fn rotate_key(&self) -> Result<PublicKey> {
        self.queue.drain()?;
        let mut writer = self.queue.writer.lock();
        self.keys.add(writer.head().key.name())?;
        writer.adopt_newest_key(&self.keys)?;
        let key = writer.head().key.clone();
        drop(writer);
        self.queue.publish().map(|()| key)
    }

    /// Erases the chosen bodies from the files, and counts them. Commits go on meanwhile.
    pub fn erase(&self, selector: &Erase) -> Result<u64> {
        self.queue.drain()?;
        let erased = erase(&self.reader()?, &self.queue.writer, &self.hasher, selector)?;
        self.queue.publish().map(|()| erased)
    }

    /// As [`Reader::backup`], with what was deferred.
    pub fn backup(&self, file: &Path) -> Result<SignedCheckpoint> {
        self.queue.drain()?;
        self.reader()?.backup(file)
    }

    /// The written keys and values of a space, in key order.
    pub fn state(&self, space: &str) -> Result<Vec<(String, String)>> {
        let database = &self.queue.writer.lock().database;
        tables::state(&database.connection, space).during("read", &database.path)
    }

    fn reader(&self) -> Result<Reader> {
        Reader::open(self.home.folder())
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.queue.close();
        self.upkeep.take().map(JoinHandle::join);
        // A caller that wants this error calls `flush` itself.
        let _ = self.flush();
    }
}
