//! `version-1.jsonl` stands for users' records. Never regenerate it: every later Creel must verify it.

use creel_record::export::{self, ExportError};
use creel_record::{Damage, MAX_BODY_BYTES, Report, Trust};
use serde_json::Value;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::peers::{PeerTree, peer_open};

const EXPORT: &str = include_str!("version-1.jsonl");

fn verify(text: impl AsRef<[u8]>) -> Result<Report, ExportError> {
    export::verify(text.as_ref(), &Trust::default())
}

#[test]
fn it_verifies() {
    let report = verify(EXPORT).unwrap();
    assert_eq!((report.entries, report.erased, report.keys.len(), report.restores.len()), (8, 1, 2, 1));
    assert_eq!(hex::encode(report.root), "16e796dd721e673fb908e714b2c752af57fd0e21ca1229226077abb3c18fc5f5");
}

/// Follows `docs/record.md`, with none of this crate's code.
#[test]
fn the_documented_format_gives_the_signed_roots() {
    let mut lines = EXPORT.lines();
    let header: Value = serde_json::from_str(lines.next().unwrap()).unwrap();
    let sized = |value: &Value| {
        let text = value.as_str().unwrap();
        [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat()
    };
    let bytes = |value: &Value| hex::decode(value.as_str().unwrap()).unwrap();
    let (mut tree, mut keys, mut checkpoints) = (PeerTree::default(), Vec::<String>::new(), 0);
    for text in lines {
        let line: Value = serde_json::from_str(text).unwrap();
        if let Some(note) = line["checkpoint"].as_str() {
            let checkpoint = peer_open(note, &keys[0]).unwrap();
            assert_eq!((checkpoint.size(), checkpoint.hash().0), (tree.size, tree.root(tree.size)));
            keys.drain(..keys.len() - 1);
            checkpoints += 1;
            continue;
        }
        if !line["body"].is_null() {
            let raw: std::collections::HashMap<&str, &RawValue> = serde_json::from_str(text).unwrap();
            let hash = Sha256::digest([&bytes(&line["salt"]), raw["body"].get().as_bytes()].concat());
            assert_eq!(hash.to_vec(), bytes(&line["body_hash"]));
        }
        if line["kind"] == "key" {
            keys.push(line["body"]["key"].as_str().unwrap().into());
        }
        let time = line["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond();
        let numbers = [tree.size.to_be_bytes(), time.to_be_bytes()].concat();
        let (origin, kind, session) =
            (sized(&header["origin"]), sized(&line["kind"]), sized(&line["session"]));
        tree.push(&[vec![1], origin, numbers, kind, session, bytes(&line["body_hash"])].concat());
    }
    assert_eq!((tree.size, checkpoints), (8, 2));
}

#[test]
fn changing_or_dropping_any_byte_is_detected() {
    let bytes = EXPORT.trim_end().as_bytes();
    for at in 0..bytes.len() {
        let replacement = [Some(bytes[at] ^ 1), Some(bytes[at] ^ 0x20), None][at % 3];
        assert!(
            verify([&bytes[..at], replacement.as_slice(), &bytes[at + 1..]].concat()).is_err(),
            "byte {at}"
        );
    }
}

#[test]
fn unknown_missing_and_repeated_keys_are_refused() {
    for (old, new) in [
        ("{\"format\"", "{\"note\":1,\"format\""),
        ("\"seq\":2,", "\"seq\":2,\"note\":1,"),
        ("\"seq\":2,", "\"seq\":2,\"seq\":2,"),
        ("{\"checkpoint\"", "{\"note\":1,\"checkpoint\""),
        (",\"salt\":null", ""),
        ("Z\",\"kind\"", "+00:00\",\"kind\""),
    ] {
        assert!(verify(EXPORT.replacen(old, new, 1)).is_err(), "{new}");
    }
}

#[test]
fn line_endings_a_byte_order_mark_and_blank_lines_do_not_matter() {
    let clean = verify(EXPORT).unwrap();
    assert_eq!(verify(format!("\u{feff}\r\n{}", EXPORT.replace('\n', "\r\n \r\n"))).unwrap(), clean);
    assert_eq!(verify(format!("\u{feff}{}", EXPORT.trim_end())).unwrap(), clean);
}

#[test]
fn other_files_are_told_apart() {
    let header = EXPORT.lines().next().unwrap();
    assert!(matches!(verify(""), Err(ExportError::NotAnExport)));
    assert!(matches!(verify("{\"a\":1}"), Err(ExportError::NotAnExport)));
    assert!(matches!(verify(header.replace(":1,", ":2,\"new\":0,")), Err(ExportError::UnknownVersion(2))));
    assert!(matches!(verify(header), Err(ExportError::Damaged(Damage::Cut { seq: 0, .. }))));
    assert!(matches!(verify(vec![b'x'; MAX_BODY_BYTES + 5000]), Err(ExportError::LineTooLong)));
}
