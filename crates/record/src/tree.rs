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

/// Proves that the leaf at `index` is in the tree over `leaf_hashes`.
pub fn prove_inclusion(leaf_hashes: &[Hash], index: u64) -> Option<Vec<Hash>> {
    let size = leaf_hashes.len() as u64;
    (index < size).then(|| sibling_hashes(leaf_hashes, &descend(size, index + 1, |span| span.len() == 1).1))
}

/// The leaves under each hash of that proof, for a tree that is too large to hold.
pub fn inclusion_spans(size: u64, index: u64) -> Option<Vec<Range<u64>>> {
    let siblings = (index < size).then(|| descend(size, index + 1, |span| span.len() == 1).1)?;
    Some(siblings.iter().map(|span| span.start..span.end).collect())
}

pub fn check_inclusion(proof: &[Hash], index: u64, leaf_hash: &Hash, size: u64, root: &Hash) -> bool {
    if index >= size {
        return false;
    }
    let (_, siblings) = descend(size, index + 1, |span| span.len() == 1);
    climb(leaf_hash, &siblings, proof, index + 1).is_some_and(|(_, whole)| whole == *root)
}

/// Proves that the tree over `leaf_hashes` extends the tree over the first `old_size` of them.
pub fn prove_consistency(leaf_hashes: &[Hash], old_size: u64) -> Option<Vec<Hash>> {
    let size = leaf_hashes.len() as u64;
    (1..=size).contains(&old_size).then(|| {
        let (last, mut spans) = descend(size, old_size, |span| span.end == old_size);
        // A subtree that starts at 0 is the old tree itself, whose root the checker has.
        if last.start > 0 {
            spans.insert(0, last);
        }
        sibling_hashes(leaf_hashes, &spans)
    })
}

pub fn check_consistency(proof: &[Hash], old_size: u64, old_root: &Hash, size: u64, root: &Hash) -> bool {
    if !(1..=size).contains(&old_size) {
        return false;
    }
    let (last, siblings) = descend(size, old_size, |span| span.end == old_size);
    let start = if last.start > 0 { proof.split_first() } else { Some((old_root, proof)) };
    start.and_then(|(node, proof)| climb(node, &siblings, proof, old_size)) == Some((*old_root, *root))
}

/// The leaves under one node.
#[derive(Clone, Copy)]
struct Span {
    start: u64,
    end: u64,
}

impl Span {
    fn len(self) -> u64 {
        self.end - self.start
    }
}

/// Walks from the root towards the leaf before `edge`. Gives the node reached and its path's siblings, lowest first.
fn descend(size: u64, edge: u64, arrived: impl Fn(Span) -> bool) -> (Span, Vec<Span>) {
    let mut node = Span { start: 0, end: size };
    let mut siblings = Vec::new();
    while !arrived(node) {
        let middle = node.start + (1 << (node.len() - 1).ilog2());
        let (left, right) = (Span { end: middle, ..node }, Span { start: middle, ..node });
        let (next, sibling) = if edge <= middle { (left, right) } else { (right, left) };
        node = next;
        siblings.push(sibling);
    }
    siblings.reverse();
    (node, siblings)
}

/// Hashes from `node` upwards. Gives the root over the leaves before `edge`, and the root over all.
fn climb(node: &Hash, siblings: &[Span], proof: &[Hash], edge: u64) -> Option<(Hash, Hash)> {
    (proof.len() == siblings.len()).then(|| {
        siblings.iter().zip(proof).fold((*node, *node), |(before, whole), (span, hash)| {
            if span.start < edge {
                (node_hash(hash, &before), node_hash(hash, &whole))
            } else {
                (before, node_hash(&whole, hash))
            }
        })
    })
}

fn sibling_hashes(leaf_hashes: &[Hash], spans: &[Span]) -> Vec<Hash> {
    let root = |span: &Span| {
        let mut subtree = Frontier::default();
        leaf_hashes[span.start as usize..span.end as usize].iter().for_each(|leaf| subtree.push(*leaf));
        subtree.root()
    };
    spans.iter().map(root).collect()
}

fn node_hash(left: &Hash, right: &Hash) -> Hash {
    Sha256::new().chain_update([1]).chain_update(left).chain_update(right).finalize().into()
}
