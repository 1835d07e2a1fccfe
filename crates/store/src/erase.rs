//! Erases bodies and salts, in slices between other commits.

use std::thread;
use std::time::{Duration, Instant};

use creel_record::kind::{self, ErasureBody};
use parking_lot::{Mutex, MutexGuard};

use crate::batch::{Change, Sealed};
use crate::error::{Error, Result};
use crate::filter::{Entries, Filter};
use crate::keys::Hasher;
use crate::reader::Reader;
use crate::writer::Writer;

/// Which bodies to erase. Those of permanent kinds always stay.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Erase {
    /// Entries from before this time, in Unix milliseconds.
    Before(i64),
    /// Entries of this session, by its key or its pseudonym.
    Session(String),
    /// Entries whose body has this `sender`.
    Sender(String),
}

pub(crate) fn erase(
    reader: &Reader,
    writer: &Mutex<Writer>,
    hasher: &Hasher,
    selector: &Erase,
) -> Result<u64> {
    let all = Filter::default();
    let (by, filter, pseudonym) = match selector.clone() {
        Erase::Before(time) => ("age", Filter { until_ms: Some(time), ..all }, None),
        Erase::Sender(sender) => ("sender", Filter { fields: vec![("sender".into(), sender)], ..all }, None),
        Erase::Session(key) => {
            ("session", Filter { session: Some(key.clone()), ..all }, Some(hasher.pseudonym(&key)))
        }
    };
    let mut slice = Slice::default();
    let mut erased = 0;
    for entry in Entries::new(reader, &filter, pseudonym)? {
        let entry = entry?;
        let Some(body) = entry.body().filter(|_| !kind::is_permanent(&entry.kind)) else { continue };
        slice.add(entry.seq, body.len());
        erased += 1;
        if slice.bytes >= SLICE_BYTES {
            std::mem::take(&mut slice).commit(writer, by)?;
        }
    }
    if !slice.ranges.is_empty() {
        slice.commit(writer, by)?;
    }
    // Also when nothing matched, since that is how an interrupted erasure is finished.
    discard_old_pages(writer).map(|()| erased)
}

#[derive(Default)]
struct Slice {
    ranges: Vec<(u64, u64)>,
    /// Roughly how much erasing them will write.
    bytes: usize,
}

impl Slice {
    fn add(&mut self, seq: u64, body_bytes: usize) {
        self.bytes += body_bytes + ENVELOPE_BYTES;
        match self.ranges.last_mut() {
            Some((_, last)) if *last + 1 == seq => *last = seq,
            _ => {
                self.ranges.push((seq, seq));
                self.bytes += SCATTERED_BYTES;
            }
        }
    }

    /// The bodies go in the same transaction as the entry that accounts for them.
    fn commit(self, writer: &Mutex<Writer>, by: &str) -> Result<()> {
        let changes = self.ranges.iter().map(|&(first, last)| Change::EraseBodies { first, last }).collect();
        let batch =
            Sealed::upkeep(kind::ERASURE, &ErasureBody { by: by.into(), ranges: self.ranges }, changes)?;
        let mut writer = writer.lock();
        let result = writer.commit(batch);
        MutexGuard::unlock_fair(writer);
        result
    }
}

/// SQLite zeroes what it frees, but the write-ahead log still holds earlier versions of those pages.
fn discard_old_pages(writer: &Mutex<Writer>) -> Result<()> {
    let started = Instant::now();
    loop {
        let mut writer = writer.lock();
        writer.check_files()?;
        match writer.database.empty_wal() {
            Err(Error::Busy(_)) if started.elapsed() < READER_PATIENCE => drop(writer),
            emptied => return emptied.and_then(|()| writer.database.reserve_wal()),
        }
        thread::sleep(Duration::from_millis(20));
    }
}

/// Keeps a waiting commit's delay to a few milliseconds.
const SLICE_BYTES: usize = 1 << 20;
const ENVELOPE_BYTES: usize = 150;

/// An entry apart from the others dirties a page of its own.
const SCATTERED_BYTES: usize = 4096;

/// Long enough for a verify, export or backup of a large record to finish.
const READER_PATIENCE: Duration = Duration::from_secs(30);
