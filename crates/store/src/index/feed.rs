//! Moves the record into the index, a slice in each transaction.

use creel_record::{Entry, kind};
use rusqlite::Connection;

use super::behaviour::Ledger;
use super::body::Body;
use super::counts::Tally;
use super::file::Open;
use super::lists;
use super::sessions::Activity;
use super::texts::Block;
use crate::error::{During, Result};
use crate::keys::Hasher;
use crate::tables::{self, SELECT_ENTRIES};

/// About 5 ms of work. The allocator keeps the memory of the largest slice.
const SLICE_BYTES: usize = 512 << 10;

/// How much to take in.
#[derive(Clone, Copy)]
pub(super) struct Portion {
    pub(super) slices: usize,
    /// With more entries than this to go, nothing is taken in.
    pub(super) longest_backlog: u64,
}

/// Gives `None` if bodies have changed since they were indexed.
pub(super) fn feed(mut open: Open, portion: Portion, hasher: &Hasher) -> Result<Option<Open>> {
    open.progress.total = tables::end(&open.record.connection).during("read", &open.record.path)?;
    for _ in 0..portion.slices {
        let backlog = open.progress.total.saturating_sub(open.progress.indexed);
        if backlog == 0 || backlog > portion.longest_backlog {
            break;
        }
        let (entries, end) = read_slice(&open).during("read", &open.record.path)?;
        let changes_bodies = |entry: &Entry| [kind::ERASURE, kind::RESTORE].contains(&&*entry.kind);
        if entries.iter().any(|entry| entry.seq >= open.born && changes_bodies(entry)) {
            return Ok(None);
        }
        let position = (end, open.record.leaf_hash(end - 1)?);
        let write = || {
            let transaction = open.db.unchecked_transaction()?;
            add(&transaction, &entries, hasher)?;
            transaction
                .prepare_cached("UPDATE position SET indexed = ?1, last_leaf = ?2")?
                .execute(position)?;
            transaction.commit()
        };
        write().during("write", &open.path)?;
        open.progress.indexed = end;
    }
    Ok(Some(open))
}

/// Copies the entries out, since the record cannot reuse its write-ahead log while it is being read.
/// A damaged row is passed over: it is for `creel verify` to report.
fn read_slice(Open { record, progress, .. }: &Open) -> rusqlite::Result<(Vec<Entry<'static>>, u64)> {
    let sql = format!("{SELECT_ENTRIES} WHERE seq >= ?1 AND seq < ?2 ORDER BY seq");
    let mut select = record.connection.prepare_cached(&sql)?;
    let mut rows = select.query([progress.indexed, progress.total])?;
    let (mut entries, mut bytes) = (Vec::new(), 0);
    while let Some(row) = rows.next()? {
        let Some(entry) = tables::entry_of(row) else { continue };
        let end = entry.seq + 1;
        bytes += size_of::<Entry>() + entry.body().map_or(0, str::len);
        entries.push(entry.into_owned());
        if bytes > SLICE_BYTES {
            return Ok((entries, end));
        }
    }
    Ok((entries, progress.total))
}

fn add(db: &Connection, entries: &[Entry], hasher: &Hasher) -> rusqlite::Result<()> {
    let (mut tally, mut activity, mut block) = (Tally::default(), Activity::default(), Block::last(db)?);
    let mut ledger = Ledger::default();
    for entry in entries {
        let body = Body::of(entry);
        tally.add(entry.time_ms, &body);
        let session = activity.add(db, entry, &body, hasher)?;
        lists::add(db, entry, session)?;
        ledger.add(db, entry, &body, session)?;
        block.add(db, entry.seq, session, &body.searchable())?;
    }
    tally.store(db)?;
    activity.store(db)?;
    ledger.store(db)?;
    block.store(db)
}
