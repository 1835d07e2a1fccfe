//! The one writer of a home's record.

use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use creel_record::{Hash, PublicKey, SignedCheckpoint};
use parking_lot::Mutex;

use crate::batch::Batch;
use crate::erase::{Erase, erase};
use crate::error::{During, Result};
use crate::home::{Home, Lock};
use crate::index::Index;
use crate::keys::{Hasher, Keys};
use crate::queue::{Queue, Receipt};
use crate::reader::Reader;
use crate::tables;
use crate::writer::Writer;

/// Shared between threads. Every method that writes blocks until the disk has answered.
pub struct Recorder {
    /// Declared before the writer, which tidies the write-ahead log away only if it closes last.
    index: Arc<Index>,
    follower: Mutex<Option<JoinHandle<()>>>,
    queue: Arc<Queue>,
    upkeep: Option<JoinHandle<()>>,
    home: Home,
    keys: Keys,
    hasher: Hasher,
    /// Declared last, so that it is released after the database is closed.
    _lock: Lock,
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
        let index = Arc::new(Index::new(home.clone(), hasher.clone()));
        let (shared, rung) = (queue.clone(), index.clone());
        let upkeep =
            thread::Builder::new().name("record".into()).spawn(move || shared.keep_up(|| rung.bell.ring()));
        let upkeep = Some(upkeep.during("start a thread for", home.folder())?);
        Ok(Self { index, follower: Mutex::default(), queue, upkeep, home, keys, hasher, _lock: lock })
    }

    pub fn index(&self) -> &Index {
        &self.index
    }

    /// Feeds the index in the background from now on. Otherwise each query takes in a little of the record.
    pub fn keep_index(&self) -> Result<()> {
        let (index, mut follower) = (self.index.clone(), self.follower.lock());
        if follower.is_none() {
            let started = thread::Builder::new().name("index".into()).spawn(move || index.follow());
            *follower = Some(started.during("start a thread for", self.home.folder())?);
        }
        Ok(())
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

    /// Flushes, and moves the write-ahead log into the database file, so that a copy of that file alone is whole.
    pub fn settle(&self) -> Result<()> {
        self.flush()?;
        // A reader can prevent it, and the log then stays beside the file.
        let _ = self.index.while_closed(|| self.queue.writer.lock().database.empty_wal());
        Ok(())
    }

    /// Fails if the last write did, or if the next one must.
    pub fn health(&self) -> Result<()> {
        self.queue.writer.lock().check_files()?;
        self.queue.last_write()
    }

    /// The size of the record's database file.
    pub fn bytes(&self) -> Result<u64> {
        let path = self.home.database();
        Ok(path.metadata().during("inspect", &path)?.len())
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
        let erased = erase(&self.reader()?, &self.queue.writer, &self.hasher, selector);
        // Also when it failed, or found nothing: an earlier part or an earlier try may have erased some.
        let discarded = self.index.discard();
        erased.and_then(|erased| discarded.and(self.queue.publish()).map(|()| erased))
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
        self.index.bell.close();
        self.follower.get_mut().take().map(JoinHandle::join);
        self.queue.close();
        self.upkeep.take().map(JoinHandle::join);
        // A caller that wants this error calls `flush` itself.
        let _ = self.flush();
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use creel_record::Trust;

    use super::*;
    use crate::Filter;

    fn batch(kind: &str) -> Batch {
        let mut batch = Batch::new();
        batch.entry(kind, None, format!("{{\"a\":\"{}\"}}", "x".repeat(9000))).put("space", kind, "");
        batch
    }

    fn verified_kinds(recorder: &Recorder) -> Vec<String> {
        let reader = recorder.reader().unwrap();
        reader.verify(&Trust::default()).unwrap();
        reader.entries(&Filter::default()).unwrap().map(|entry| entry.unwrap().kind.into()).collect()
    }

    #[test]
    fn a_full_disk_fails_commits_and_keeps_what_was_deferred() {
        let home = tempfile::tempdir().unwrap();
        let recorder = Recorder::open(home.path()).unwrap();
        let limit = |pages: u32| {
            recorder.queue.writer.lock().database.connection.pragma_update(None, "max_page_count", pages)
        };
        limit(1).unwrap();
        recorder.commit_later(batch("deferred")).unwrap();
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    assert!(recorder.commit(batch("refused")).unwrap_err().to_string().contains("space"))
                });
            }
        });
        let accepted = (0..1000).take_while(|_| recorder.commit_later(batch("deferred")).is_ok()).count();
        assert!((1..1000).contains(&accepted), "the queue is bounded");
        assert_eq!(recorder.state("space").unwrap(), []);

        limit(1 << 20).unwrap();
        assert_eq!(recorder.commit(batch("later")).unwrap().first_seq(), accepted as u64 + 2);
        let mut kinds = verified_kinds(&recorder);
        kinds.dedup();
        assert_eq!(kinds, ["key", "deferred", "later"]);
    }

    #[test]
    fn a_failed_sync_gives_no_receipt_and_its_log_is_not_built_on() {
        let home = tempfile::tempdir().unwrap();
        let recorder = Recorder::open(home.path()).unwrap();
        // The kernel refuses to sync a pipe.
        let pipe = File::from(std::os::fd::OwnedFd::from(std::io::pipe().unwrap().1));
        let wal = recorder.queue.writer.lock().database.swap_wal(pipe);
        assert!(recorder.commit(batch("unsynced")).is_err());
        assert_eq!(wal.metadata().unwrap().len(), 0);
        assert_eq!(recorder.queue.writer.lock().synced_head().checkpoint().size, 1);

        recorder.queue.writer.lock().database.swap_wal(wal);
        recorder.commit(batch("later")).unwrap();
        assert_eq!(verified_kinds(&recorder), ["key", "unsynced", "later"]);
    }
}
