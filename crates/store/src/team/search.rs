//! Finds entries by their words. The index names blocks, whose entries are then read.

use deadpool_postgres::Transaction;
use sha2::{Digest, Sha256};

use super::reading::{ENTRY_COLUMNS, entry_of};
use super::{Result, Team, rows};
use crate::index::{Body, checked, hit};
use crate::{Error, Hit};

/// So many of the newest blocks are read in order, which is quickest for a common word. The index is asked for the rest.
const RECENT_BLOCKS: i64 = 2000;
const BLOCKS_AT_ONCE: usize = 8;
/// Blocks that have all the words, but perhaps in other entries. After these a page ends, however few it has found.
const MAX_BLOCKS: i64 = 128;
const HITS_A_PAGE: usize = 25;

pub struct Found {
    pub log: i32,
    /// Empty for the hub's own log.
    pub host: String,
    pub hit: Hit,
}

/// Runs of letters and digits, in any case. Their hashes are stored.
#[derive(Default)]
pub(super) struct Words(std::collections::HashSet<String>);

impl Words {
    fn of(text: &str) -> Self {
        let mut words = Self::default();
        words.add(text);
        words
    }

    pub(super) fn add(&mut self, text: &str) {
        for word in crate::index::fold(text).split(|letter: char| !letter.is_alphanumeric()) {
            if !word.is_empty() && !self.0.contains(word) {
                self.0.insert(word.into());
            }
        }
    }

    pub(super) fn into_hashes(self) -> Vec<i32> {
        let hash = |word: &String| {
            let digest = Sha256::digest(word);
            i32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]])
        };
        self.0.iter().map(hash).collect()
    }
}

impl Team {
    /// The entries that have `text` as whole words, the latest to arrive first, and the `before` of the next page.
    pub async fn search(&self, text: &str, before: Option<i64>) -> Result<(Vec<Found>, Option<i64>)> {
        let wanted = checked(text.trim())?;
        let words = Words::of(&wanted).into_hashes();
        if words.is_empty() {
            return Err(Error::BadQuery("search for a word or a number".into()).into());
        }
        let recent = "SELECT id, words @> $2 FROM blocks WHERE id < $1 ORDER BY id DESC LIMIT $3";
        let recent = format!(
            "SELECT (array_agg(id ORDER BY id DESC) FILTER (WHERE has))[:{MAX_BLOCKS}], min(id) FROM ({recent}) AS recent (id, has)"
        );
        let row = self.row(&recent, &[&before.unwrap_or(i64::MAX), &words, &RECENT_BLOCKS]).await?;
        let (mut blocks, oldest): (Vec<i64>, Option<i64>) =
            row.map(|row| (row.get::<_, Option<_>>(0).unwrap_or_default(), row.get(1))).unwrap_or_default();
        let mut found = Vec::new();
        if let Some(next) = self.read_blocks(&blocks, &wanted, &mut found).await? {
            return Ok((found, Some(next)));
        }
        let older = "WITH having_words AS MATERIALIZED (SELECT id FROM blocks WHERE words @> $2)
            SELECT id FROM having_words WHERE id < $1 ORDER BY id DESC LIMIT $3";
        blocks =
            self.rows(older, &[&oldest, &words, &MAX_BLOCKS]).await?.iter().map(|row| row.get(0)).collect();
        let next = self.read_blocks(&blocks, &wanted, &mut found).await?;
        Ok((found, next))
    }

    /// Gives the last block that it read, if the page ends there.
    async fn read_blocks(&self, blocks: &[i64], wanted: &str, found: &mut Vec<Found>) -> Result<Option<i64>> {
        let sql = format!(
            "SELECT {ENTRY_COLUMNS}, blocks.id, blocks.log, coalesce(hosts.name, '')
             FROM blocks JOIN logs ON logs.id = blocks.log LEFT JOIN hosts ON hosts.id = logs.host,
             LATERAL (SELECT * FROM entries WHERE log = blocks.log AND seq BETWEEN first AND last OFFSET 0) AS entries
             WHERE blocks.id = ANY($1) AND body IS NOT NULL ORDER BY blocks.id DESC, seq DESC"
        );
        for some in blocks.chunks(BLOCKS_AT_ONCE) {
            let rows = self.rows(&sql, &[&some]).await?;
            for block in rows.chunk_by(|a, b| a.get::<_, i64>("id") == b.get::<_, i64>("id")) {
                for row in block {
                    let entry = entry_of(row)?;
                    // Another entry of the block may have the whole word, of which this has only a part.
                    let hit = hit(&entry, wanted).filter(|_| {
                        Words::of(wanted).0.is_subset(&Words::of(&Body::of(&entry).searchable()).0)
                    });
                    found.extend(hit.map(|hit| Found {
                        log: row.get("log"),
                        host: row.get("coalesce"),
                        hit,
                    }));
                }
                if found.len() >= HITS_A_PAGE {
                    return Ok(Some(block[0].get("id")));
                }
            }
        }
        Ok(blocks.last().copied().filter(|_| blocks.len() as i64 == MAX_BLOCKS))
    }
}

/// Indexes anew the blocks that these ranges touch.
pub(super) async fn forget_words(
    db: &Transaction<'_>,
    log: i32,
    firsts: &[i64],
    lasts: &[i64],
) -> Result<()> {
    // No block is longer than that, which lets the index find them.
    let clear = "UPDATE blocks SET words = '{}' FROM unnest($2::int8[], $3::int8[]) AS range (low, high)
        WHERE log = $1 AND last BETWEEN low AND least(high, 1e18::int8) + 1000 AND first <= high AND words <> '{}'
        RETURNING id, first, last, first < low OR last > high";
    let read = format!("SELECT {ENTRY_COLUMNS} FROM entries WHERE log = $1 AND seq BETWEEN $2 AND $3");
    for block in rows(db, clear, &[&log, &firsts, &lasts]).await?.iter().filter(|block| block.get(3)) {
        let (mut words, [id, first, last]) =
            (Words::default(), [0, 1, 2].map(|column| block.get::<_, i64>(column)));
        for row in rows(db, &read, &[&log, &first, &last]).await? {
            words.add(&Body::of(&entry_of(&row)?).searchable());
        }
        rows(db, "UPDATE blocks SET words = $2 WHERE id = $1", &[&id, &words.into_hashes()]).await?;
    }
    Ok(())
}
