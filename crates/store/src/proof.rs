//! Proof that one entry is in the record, for someone who may not see the others.

use creel_record::tree::{Frontier, inclusion_spans};
use creel_record::{Hash, SignedCheckpoint};

use crate::error::{During, Result};
use crate::reader::Reader;
use crate::tables::Head;

pub struct Proof {
    /// The leaf's bytes.
    pub envelope: Vec<u8>,
    /// As RFC 9162 orders them, from the leaf up.
    pub path: Vec<Hash>,
    pub head: SignedCheckpoint,
}

impl Reader {
    /// `None` if there is no such entry. It reads every leaf's hash, so it takes as long as the record is large.
    pub fn prove(&self, seq: u64) -> Result<Option<Proof>> {
        let _snapshot = self.snapshot()?;
        let head = Head::load(&self.connection, &self.path)?.note;
        let (Some(entry), Some(spans)) = (self.entry(seq)?, inclusion_spans(head.checkpoint().size, seq))
        else {
            return Ok(None);
        };
        let root = |span: std::ops::Range<u64>| {
            let sql = "SELECT leaf_hash FROM entries WHERE seq >= ?1 AND seq < ?2 ORDER BY seq";
            let (mut select, mut subtree) = (self.connection.prepare_cached(sql)?, Frontier::default());
            for leaf in select.query_map([span.start, span.end], |row| row.get(0))? {
                subtree.push(leaf?);
            }
            Ok(subtree.root())
        };
        let path = spans.into_iter().map(root).collect::<rusqlite::Result<_>>().during("read", &self.path)?;
        Ok(Some(Proof { envelope: entry.envelope(&head.checkpoint().origin), path, head }))
    }
}
