//! Which entries each session has, and which each kind has.

use creel_record::Entry;
use rusqlite::{Connection, ToSql, params};

use super::file::Open;
use super::page::Filling;
use super::{Page, Paging};
use crate::error::Result;

pub(super) fn add(db: &Connection, entry: &Entry, session: Option<u32>) -> rusqlite::Result<()> {
    if let Some(session) = session {
        db.prepare_cached("INSERT INTO timelines VALUES (?1, ?2)")?.execute(params![session, entry.seq])?;
    }
    db.prepare_cached("INSERT INTO kinds VALUES (?1, ?2)")?.execute(params![entry.kind, entry.seq]).map(drop)
}

pub(super) fn of_session(open: &Open, number: u32, paging: Paging) -> Result<Page<Entry<'static>>> {
    page(open, "timelines WHERE session", number, paging)
}

/// A run of a session's entries, to be read forwards.
#[derive(Default)]
pub struct Passage {
    /// Oldest first.
    pub entries: Vec<Entry<'static>>,
    /// Where the run before it and the one after it start.
    pub earlier: Option<u64>,
    pub later: Option<u64>,
}

pub(super) fn passage(open: &Open, session: u32, from: u64, paging: Paging) -> Result<Passage> {
    let numbers = |side: &str| -> Result<Vec<u64>> {
        let sql = format!("SELECT seq FROM timelines WHERE session = ?1 AND seq {side} LIMIT ?3");
        let values = params![session, from.min(i64::MAX as u64), paging.size()];
        open.read(|db| db.prepare_cached(&sql)?.query_map(values, |row| row.get(0))?.collect())
    };
    let entries = read(open, numbers(">= ?2 ORDER BY seq")?, paging)?.items;
    let newest = of_session(open, session, Paging::first(1))?.items.pop().map(|entry| entry.seq);
    let later = entries.last().filter(|last| Some(last.seq) < newest).map(|last| last.seq + 1);
    Ok(Passage { entries, earlier: numbers("< ?2 ORDER BY seq DESC")?.pop(), later })
}

pub(super) fn of_kind(open: &Open, kind: &str, paging: Paging) -> Result<Page<Entry<'static>>> {
    page(open, "kinds WHERE kind", kind, paging)
}

fn page(open: &Open, list: &str, key: impl ToSql, paging: Paging) -> Result<Page<Entry<'static>>> {
    let sql = format!("SELECT seq FROM {list} = ?1 AND seq < ?2 ORDER BY seq DESC LIMIT ?3");
    let numbers: Vec<u64> = open.read(|db| {
        let values = params![key, paging.end(), paging.size() + 1];
        db.prepare_cached(&sql)?.query_map(values, |row| row.get(0))?.collect()
    })?;
    read(open, numbers, paging)
}

/// Fills a page from the record.
pub(super) fn read(
    open: &Open,
    numbers: impl IntoIterator<Item = u64>,
    paging: Paging,
) -> Result<Page<Entry<'static>>> {
    let mut filling = Filling::new(paging, open.progress);
    for seq in numbers {
        if !filling.has_room() {
            break;
        }
        let entry = open.record.entry(seq)?;
        let bytes = entry.as_ref().and_then(Entry::body).map_or(0, str::len);
        filling.add(seq, entry, bytes);
    }
    Ok(filling.page)
}
