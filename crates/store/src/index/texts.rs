//! The searchable text, in blocks of consecutive entries.
//!
//! Each block has a Bloom filter of its runs of two and four bytes, and a search scans the blocks that may hold all its own.
//! That finds any part of a path or a command, in any script. Unlike lists of words or trigrams it costs next to nothing
//! to add to, and its worst case is one pass over the text.

use std::ops::ControlFlow;

use memchr::memmem::Finder;
use rusqlite::{Connection, OptionalExtension, params};

const BLOCK_BYTES: usize = 32 << 10;

/// Four fit in a page. A block of prose sets about a quarter of the bits.
const FILTER_BYTES: usize = 4000;

/// No UTF-8 text has this byte, so no match runs from one entry into the next.
const SEPARATOR: u8 = 0xff;

/// Text as it is stored and sought. Each character is folded by itself, so that a part folds as it does in the whole.
pub(crate) fn fold(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.chars().flat_map(fold_char).collect() }
}

pub(super) fn fold_char(letter: char) -> impl Iterator<Item = char> {
    letter.to_lowercase().map(|lower| if lower == 'ς' { 'σ' } else { lower })
}

/// The block that is being filled.
#[derive(Default)]
pub(super) struct Block {
    first_seq: u64,
    lines: Vec<u8>,
    text: Vec<u8>,
    is_changed: bool,
}

impl Block {
    pub(super) fn last(db: &Connection) -> rusqlite::Result<Self> {
        let mut select =
            db.prepare_cached("SELECT first_seq, lines, text FROM blocks ORDER BY first_seq DESC")?;
        let (first_seq, lines, text) =
            select.query_row([], |row| row.try_into()).optional()?.unwrap_or_default();
        Ok(Self { first_seq, lines, text, is_changed: false })
    }

    pub(super) fn add(
        &mut self,
        db: &Connection,
        seq: u64,
        session: Option<u32>,
        text: &str,
    ) -> rusqlite::Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        if self.text.len() + text.len() > BLOCK_BYTES {
            self.store(db)?;
            *self = Self { first_seq: seq, ..Self::default() };
        }
        self.text.extend(fold(text).as_bytes());
        self.text.push(SEPARATOR);
        self.lines
            .extend(Line { seq, session: session.unwrap_or(0), end: self.text.len() as u32 }.to_bytes());
        self.is_changed = true;
        Ok(())
    }

    pub(super) fn store(&self, db: &Connection) -> rusqlite::Result<()> {
        if !self.is_changed {
            return Ok(());
        }
        let mut filter = [0u8; FILTER_BYTES];
        bits(&self.text).for_each(|(byte, mask)| filter[byte] |= mask);
        db.prepare_cached("REPLACE INTO filters VALUES (?1, ?2)")?
            .execute(params![self.first_seq, filter])?;
        let values = params![self.first_seq, self.lines, self.text];
        db.prepare_cached("REPLACE INTO blocks VALUES (?1, ?2, ?3)")?.execute(values).map(drop)
    }
}

/// One entry's place in a block.
struct Line {
    seq: u64,
    /// The session's number, or 0.
    session: u32,
    /// Where its text ends.
    end: u32,
}

impl Line {
    fn to_bytes(&self) -> [u8; 16] {
        (u128::from(self.seq) << 64 | u128::from(self.session) << 32 | u128::from(self.end)).to_le_bytes()
    }

    fn from_bytes(bytes: &[u8; 16]) -> Self {
        let packed = u128::from_le_bytes(*bytes);
        Self { seq: (packed >> 64) as u64, session: (packed >> 32) as u32, end: packed as u32 }
    }
}

/// The byte and the bit of a filter for each run, by multiplicative hashing. The pairs are for short searches.
fn bits(text: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let pairs = text.array_windows().map(|bytes| u32::from(u16::from_le_bytes(*bytes)));
    text.array_windows().map(|bytes| u32::from_le_bytes(*bytes)).chain(pairs).map(|run| {
        let hash = run.wrapping_mul(0x9e37_79b1);
        let bit = (u64::from(hash) * (FILTER_BYTES as u64 * 8)) >> 32;
        (bit as usize / 8, 1 << (bit % 8))
    })
}

/// Visits the numbers of the entries before `end` that hold the folded text `wanted`, newest first.
pub(super) fn find<T>(
    db: &Connection,
    wanted: &str,
    has_session: impl Fn(u32) -> bool,
    end: u64,
    mut visit: impl FnMut(u64) -> ControlFlow<T>,
) -> rusqlite::Result<Option<T>> {
    let (finder, needed): (_, Vec<_>) = (Finder::new(wanted), bits(wanted.as_bytes()).collect());
    let is_in_scope = |line: &Line| line.seq < end && has_session(line.session);
    let mut filters = db
        .prepare_cached("SELECT first_seq, bits FROM filters WHERE first_seq < ?1 ORDER BY first_seq DESC")?;
    let mut select_lines = db.prepare_cached("SELECT lines FROM blocks WHERE first_seq = ?1")?;
    let mut filters = filters.query([end])?;
    while let Some(row) = filters.next()? {
        let (first_seq, filter): (i64, _) = (row.get(0)?, row.get_ref(1)?.as_blob()?);
        if needed.iter().any(|(byte, mask)| filter.get(*byte).is_some_and(|bits| bits & mask == 0)) {
            continue;
        }
        let lines: Vec<Line> = select_lines.query_row([first_seq], |row| {
            Ok(row.get_ref(0)?.as_blob()?.as_chunks().0.iter().map(Line::from_bytes).collect())
        })?;
        if !lines.iter().any(is_in_scope) {
            continue;
        }
        for line in
            matching(db, first_seq, &lines, &finder)?.into_iter().rev().filter(|line| is_in_scope(line))
        {
            if let ControlFlow::Break(value) = visit(line.seq) {
                return Ok(Some(value));
            }
        }
    }
    Ok(None)
}

fn matching<'a>(
    db: &Connection,
    first_seq: i64,
    mut lines: &'a [Line],
    finder: &Finder,
) -> rusqlite::Result<Vec<&'a Line>> {
    db.prepare_cached("SELECT text FROM blocks WHERE first_seq = ?1")?.query_row([first_seq], |row| {
        let (text, mut found, mut start) = (row.get_ref(0)?.as_blob()?, Vec::new(), 0);
        while let Some(offset) = text.get(start..).and_then(|rest| finder.find(rest)) {
            let earlier = lines.partition_point(|line| line.end as usize <= start + offset);
            let Some((line, later)) = lines[earlier..].split_first() else { break };
            found.push(line);
            (start, lines) = (line.end as usize, later);
        }
        Ok(found)
    })
}
