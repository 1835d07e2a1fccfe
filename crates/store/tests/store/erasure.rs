use std::fs;
use std::thread;

use aho_corasick::AhoCorasick;
use creel_record::Damage;
use creel_store::{Batch, Erase, Filter};
use serde_json::json;

use crate::{Home, damage, decisions};

#[test]
fn no_byte_of_a_body_or_salt_is_left() {
    let home = Home::new();
    let recorder = home.open();
    // Sizes from a corner of a page to many overflow pages, in lone commits and in groups.
    for first in (0..900).step_by(3) {
        let mut batch = Batch::new();
        for n in first..first + 3 {
            let session = ["gone-first-gone-", "gone-later-gone-", "kept-always-kept"][n * n % 7 % 3];
            let repeats = if n % 50 == 0 { 3000 } else { n * 37 % 280 };
            let body = json!({ "session": session, "text": session.repeat(repeats) });
            batch.entry("prompt", Some(session), body.to_string());
        }
        recorder.commit(batch).unwrap();
    }
    for session in ["gone-first-gone-", "gone-later-gone-"] {
        let doomed = home.entries(&Filter { session: Some(session.into()), ..Filter::default() });
        let mut traces: Vec<[u8; 16]> =
            doomed.iter().map(|entry| entry.content.as_ref().unwrap().salt).collect();
        traces.push(session.as_bytes().try_into().unwrap());
        let traces = AhoCorasick::new(traces).unwrap();
        // Read by another process: closing the database here would drop SQLite's locks.
        let on_disk = || {
            let bytes = std::process::Command::new("cat").args(home.files()).output().unwrap().stdout;
            traces.is_match(&bytes)
        };
        assert!(on_disk());
        assert_eq!(recorder.erase(&Erase::Session(session.into())).unwrap(), doomed.len() as u64);
        assert!(!on_disk());
    }
    let report = home.verify().unwrap();
    let kept = home.entries(&Filter { text: Some("kept-always".into()), ..Filter::default() });
    assert!(kept.len() > 100 && report.erased + kept.len() as u64 == 900);
}

#[test]
fn each_selector_erases_only_its_own() {
    let home = Home::with_entries(13);
    let recorder = home.open();
    let erased = || {
        home.entries(&Filter::default())
            .iter()
            .filter(|it| it.body().is_none())
            .map(|it| it.seq)
            .collect::<Vec<_>>()
    };
    let mut batch = Batch::new();
    batch.entry("policy", None, r#"{"sender":"+15550101"}"#).entry("reply", Some("agent:main:9"), "{}");
    recorder.commit_later(batch).unwrap();

    assert_eq!(recorder.erase(&Erase::Sender("+1555010".into())).unwrap(), 0);
    assert_eq!(recorder.erase(&Erase::Session(String::new())).unwrap(), 0);
    assert_eq!(recorder.erase(&Erase::Before(0)).unwrap(), 0);
    recorder.erase(&Erase::Sender("+15550101".into())).unwrap();
    assert_eq!(erased(), [1, 3, 5, 7, 9, 11]);
    recorder.erase(&Erase::Session("agent:main:0".into())).unwrap();
    recorder.erase(&Erase::Session("agent:main:9".into())).unwrap();
    assert_eq!(erased(), [1, 3, 5, 6, 7, 9, 11, 12, 14]);
    assert_eq!(recorder.erase(&Erase::Before(i64::MAX)).unwrap(), 4);

    assert_eq!(home.verify().unwrap().erased, 13);
    let export = home.export();
    assert!(!export.contains("agent:main") && export.matches("+1555").count() == 1);
    fs::write(home.beside("export"), export).unwrap();
    assert_eq!(creel_store::verify_file(&home.beside("export"), &Default::default()).unwrap().erased, 13);
}

#[test]
fn a_large_erasure_is_sliced_among_commits_and_covers_nothing_more() {
    let home = Home::with_entries(2000);
    let recorder = home.open();
    thread::scope(|scope| {
        scope.spawn(|| (0..50).for_each(|_| _ = recorder.commit(decisions([2])).unwrap()));
        assert_eq!(recorder.erase(&Erase::Sender("+15550101".into())).unwrap(), 1000);
    });
    drop(recorder);
    let erasures = home.entries(&Filter { kinds: vec!["erasure".into()], ..Filter::default() });
    assert!(erasures.len() > 1);
    assert_eq!(home.verify().unwrap().entries, 2050 + erasures.len() as u64);
    for seq in [erasures[0].seq, 0, 64, 126] {
        let copy = home.copy();
        copy.sql(&format!("UPDATE entries SET salt = NULL, body = NULL WHERE seq = {seq}"));
        assert_eq!(damage(copy.verify()), Damage::BodyRemoved { seq });
    }
}
