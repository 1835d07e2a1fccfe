//! The part of the record that a witness has yet to see.

use std::sync::Arc;

use creel_record::kind::{self, KeyBody};
use creel_record::{Damage, Entry, Item, Witness, export};

use crate::error::{During, Error, Result};
use crate::reader::Reader;
use crate::tables::{self, Head};

/// A passage ends at the first checkpoint after this much.
const USUAL_BYTES: usize = 1 << 20;
/// A larger body stays here, since a passage cannot end between two checkpoints.
pub const MAX_SHARED_BYTES: usize = 256 << 10;

impl Reader {
    /// Lines of an export from the entry `first` on, ending with a checkpoint. Also tells whether the record ends there.
    /// A body is left out unless `is_shared` says so of its kind, or the format itself needs it.
    pub fn passage(&self, first: u64, is_shared: impl Fn(&str) -> bool) -> Result<(Vec<u8>, bool)> {
        let (_snapshot, mut lines) = (self.snapshot()?, Vec::new());
        let is_whole = self.walk(first, |mut item| {
            if let Item::Entry(Entry { kind, content, .. }) = &mut item {
                content.take_if(|own| {
                    !kind::is_reserved(kind) && (own.body.len() > MAX_SHARED_BYTES || !is_shared(kind))
                });
            }
            export::write_item(&mut lines, &item).map_err(|cause| Error::Output(Arc::new(cause)))?;
            Ok(lines.len() < USUAL_BYTES || !matches!(item, Item::Checkpoint(_)))
        })?;
        Ok((lines, is_whole))
    }

    /// Where a witness would stand that had seen the first `size` entries, or all if there are fewer.
    pub fn witness_at(&self, size: u64) -> Result<Witness> {
        let (_snapshot, db) = (self.snapshot()?, &self.connection);
        let Head { key, tree, .. } = Head::load(db, &self.path)?;
        if size >= tree.size() {
            return Ok(Witness { key, tree });
        }
        let size = size.max(1);
        let tree = tables::rewind(db, &tree, size).during("read", &self.path)?;
        let sql = "SELECT body FROM entries WHERE kind = ?1 AND seq < ?2 ORDER BY seq DESC LIMIT 1";
        let body: String =
            db.query_row(sql, (kind::KEY, size), |row| row.get(0)).during("read", &self.path)?;
        let KeyBody { key } =
            serde_json::from_str(&body).map_err(|_| Damage::Invalid { seq: 0, kind: kind::KEY })?;
        Ok(Witness { key, tree })
    }

    /// The number of the latest `restore` entry, if that was written since then.
    pub fn restore_since(&self, time_ms: i64) -> Result<Option<u64>> {
        let sql = "SELECT max(seq) FROM entries WHERE kind = ?1 AND time_ms >= ?2";
        self.connection.query_row(sql, (kind::RESTORE, time_ms), |row| row.get(0)).during("read", &self.path)
    }
}
