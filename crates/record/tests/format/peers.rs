//! Roots, proofs and notes agree with `tlog_tiles` and `signed_note`.

use creel_record::tree::{self, Frontier};
use creel_record::{Checkpoint, Hash, PublicKey, SignedCheckpoint, SigningKey};
use signed_note::{Note, StandardSigner, StandardVerifier, VerifierList};

#[derive(Default)]
pub(crate) struct PeerTree {
    hashes: Vec<tlog_tiles::Hash>,
    pub(crate) size: u64,
}

impl PeerTree {
    pub(crate) fn push(&mut self, leaf: &[u8]) {
        self.hashes.extend(tlog_tiles::stored_hashes(self.size, leaf, self).expect("hashes"));
        self.size += 1;
    }

    pub(crate) fn root(&self, size: u64) -> Hash {
        tlog_tiles::tree_hash(size, self).expect("a root").0
    }
}

impl tlog_tiles::HashReader for PeerTree {
    fn read_hashes(&self, indexes: &[u64]) -> Result<Vec<tlog_tiles::Hash>, tlog_tiles::Error> {
        Ok(indexes.iter().map(|index| self.hashes[*index as usize]).collect())
    }
}

/// The checkpoint in `note`, if the peers accept it under `key`.
pub(crate) fn peer_open(note: &str, key: &str) -> Option<tlog_tiles::Checkpoint> {
    let note = Note::from_bytes(note.as_bytes()).ok()?;
    note.verify(&VerifierList::new(vec![Box::new(StandardVerifier::new(key).ok()?)])).ok()?;
    tlog_tiles::Checkpoint::from_bytes(note.text()).ok()
}

fn root_of(leaves: &[Hash]) -> Hash {
    let mut tree = Frontier::default();
    leaves.iter().for_each(|leaf| tree.push(*leaf));
    tree.root()
}

#[test]
fn roots_and_proofs_match_at_every_size() {
    let (mut peer, mut frontier, mut leaves) = (PeerTree::default(), Frontier::default(), Vec::new());
    let plain = |proof: Vec<tlog_tiles::Hash>| proof.into_iter().map(|hash| hash.0).collect::<Vec<_>>();
    for size in 1..=40u64 {
        peer.push(&size.to_be_bytes());
        leaves.push(tree::leaf_hash(&size.to_be_bytes()));
        frontier.push(leaves[leaves.len() - 1]);
        let root = frontier.root();
        assert_eq!(root, peer.root(size));
        assert_eq!(Frontier::from_bytes(size, frontier.as_bytes()).as_ref(), Some(&frontier));
        for index in 0..size {
            let spans = tree::inclusion_spans(size, index).unwrap();
            let proof = spans.iter().map(|span| root_of(&leaves[span.start as usize..span.end as usize]));
            assert_eq!(
                proof.collect::<Vec<_>>(),
                plain(tlog_tiles::prove_record(size, index, &peer).unwrap())
            );

            let old = index + 1;
            let mut rewound = frontier.rewound(old);
            leaves[rewound.size() as usize..old as usize].iter().for_each(|leaf| rewound.push(*leaf));
            assert_eq!(rewound.root(), peer.root(old));
        }
        assert_eq!(tree::inclusion_spans(size, size), None);
    }
}

#[test]
fn notes_and_keys_match() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let key = SigningKey::from_seed("example.com/log", &[7; 32]);
    let public = key.public().to_string();
    assert_eq!(public.parse::<PublicKey>().as_ref(), Ok(key.public()));
    let id = public.split('+').nth(1).unwrap();
    let seed = BASE64_STANDARD.encode([&[1][..], &[7; 32]].concat());
    let peer_signer = StandardSigner::new(&format!("PRIVATE+KEY+example.com/log+{id}+{seed}")).unwrap();
    for (interim, extension) in [(false, ""), (true, "interim\n")] {
        let ours =
            Checkpoint { origin: "example.com/log".into(), size: 5, root: [3; 32], interim }.sign(&key);
        let opened = peer_open(&ours.to_string(), &public).unwrap();
        assert_eq!((opened.size(), opened.hash().0, opened.extension()), (5, [3; 32], extension));
        let mut theirs = Note::new(&opened.to_bytes(), &[]).unwrap();
        theirs.add_sigs(&[&peer_signer]).unwrap();
        assert_eq!(theirs.to_bytes(), ours.to_string().into_bytes());

        let witnessed = format!("\u{feff}{ours}— witness AAAAAAAA").replace('\n', "\r\n");
        assert!(witnessed.parse::<SignedCheckpoint>().unwrap().is_signed_by(key.public()));
        assert!(!ours.is_signed_by(SigningKey::from_seed("example.com/log", &[8; 32]).public()));
    }
}
