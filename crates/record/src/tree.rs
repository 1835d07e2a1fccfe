//! The Merkle tree of RFC 9162, section 2.1.

use std::ops::Range;

use sha2::{Digest, Sha256};

use crate::Hash;

/// The right edge of a tree: all that appending and computing the root need.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frontier {
    size: u64,
    /// The root of one full subtree for each set bit of `size`, largest first.
    peaks: Vec<Hash>,
}

impl Frontier {
    /// Reads what [`Self::as_bytes`] gave for a tree of `size` leaves.
    pub fn from_bytes(size: u64, bytes: &[u8]) -> Option<Self> {
        let (peaks, rest) = bytes.as_chunks();
        (rest.is_empty() && peaks.len() == size.count_ones() as usize)
            .then(|| Self { size, peaks: peaks.to_vec() })
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.peaks.as_flattened()
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn push(&mut self, leaf_hash: Hash) {
        let kept = self.peaks.len() - self.size.trailing_ones() as usize;
        let peak = self.peaks.drain(kept..).rfold(leaf_hash, |right, left| node_hash(&left, &right));
        self.peaks.push(peak);
        self.size += 1;
    }

    pub fn root(&self) -> Hash {
        let peaks = self.peaks.iter().rev().copied();
        peaks.reduce(|right, left| node_hash(&left, &right)).unwrap_or_else(|| Sha256::digest([]).into())
    }

    /// The latest earlier frontier, of at most `size` leaves, that this one still contains.
    pub fn rewound(&self, size: u64) -> Self {
        let mut earlier = self.clone();
        while earlier.size > size {
            earlier.size &= earlier.size - 1;
            earlier.peaks.pop();
        }
        earlier
    }
}

pub fn leaf_hash(leaf: &[u8]) -> Hash {
    Sha256::new().chain_update([0]).chain_update(leaf).finalize().into()
}

/// The leaves under each hash of the proof that the leaf at `index` is in a tree of `size`, lowest first.
pub fn inclusion_spans(size: u64, index: u64) -> Option<Vec<Range<u64>>> {
    let (mut node, mut siblings) = (Some(0..size).filter(|all| all.contains(&index))?, Vec::new());
    while node.end - node.start > 1 {
        let middle = node.start + (1 << (node.end - node.start - 1).ilog2());
        let (left, right) = (node.start..middle, middle..node.end);
        let (next, sibling) = if index < middle { (left, right) } else { (right, left) };
        node = next;
        siblings.push(sibling);
    }
    siblings.reverse();
    Some(siblings)
}

fn node_hash(left: &Hash, right: &Hash) -> Hash {
    Sha256::new().chain_update([1]).chain_update(left).chain_update(right).finalize().into()
}
