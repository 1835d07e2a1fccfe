use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::thread;
use std::time::{Duration, SystemTime};

use creel_record::{MAX_BODY_BYTES, Trust, export};
use creel_store::{Batch, Error, Filter};

use crate::{Home, decisions};

#[test]
fn concurrent_receipts_name_their_own_entries() {
    let home = Home::new();
    let recorder = home.open();
    let commit = |n: u64| {
        recorder.commit_later(decisions([n])).unwrap();
        (n, recorder.commit(decisions([n + 1, n + 2])).unwrap().first_seq() as usize)
    };
    let receipts: Vec<_> = thread::scope(|scope| {
        let run = |thread: u64| {
            scope.spawn(move || (0..20).map(|i| commit(thread * 100 + i * 3)).collect::<Vec<_>>())
        };
        let threads: Vec<_> = (0..16).map(run).collect();
        home.verify().unwrap();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    let number = |body: &str| serde_json::from_str::<serde_json::Value>(body).unwrap()["n"].as_u64();
    let numbers: Vec<_> =
        home.entries(&Filter::default()).iter().map(|it| number(it.body().unwrap())).collect();
    for (n, seq) in receipts {
        assert_eq!(numbers[seq..seq + 2], [Some(n + 1), Some(n + 2)]);
        assert!(numbers[..seq].contains(&Some(n)));
    }
    assert_eq!(home.verify().unwrap().entries, 1 + 16 * 20 * 3);
}

#[test]
fn a_deferred_batch_and_the_checkpoint_file_follow_unprompted() {
    let home = Home::new();
    let recorder = home.open();
    recorder.commit_later(decisions([1])).unwrap();
    let is_published = || fs::read_to_string(home.file("checkpoint")).unwrap().contains("\n2\n");
    assert!((0..3000).any(|_| {
        thread::sleep(Duration::from_millis(10));
        is_published()
    }));
    recorder.commit_later(decisions([2])).unwrap();
    drop(recorder);
    assert_eq!(fs::read_to_string(home.file("checkpoint")).unwrap(), home.verify().unwrap().head.to_string());
    assert_eq!(home.verify().unwrap().entries, 3);
}

#[test]
fn state_changes_with_its_batch_or_not_at_all() {
    let home = Home::new();
    let recorder = home.open();
    let mut batch = Batch::new();
    batch
        .put("holds", "a", "1")
        .put("holds", "b", "2")
        .put("holds", "b", "3")
        .delete("holds", "a")
        .put("x", "c", "4");
    recorder.commit(batch).unwrap();
    for (kind, body) in [("key", "{}"), ("", "{}"), ("note", "null"), ("note", "{"), ("note", "{} {}")] {
        let mut batch = decisions([1]);
        batch.delete("holds", "b").entry(kind, None, body);
        assert!(
            matches!(recorder.commit(batch), Err(Error::BadKind(_) | Error::BadBody(_))),
            "{kind} {body}"
        );
    }
    drop(recorder);
    assert_eq!(home.open().state("holds").unwrap(), [("b".into(), "3".into())]);
    assert_eq!(home.reader().state("x").unwrap(), [("c".into(), "4".into())]);
    assert_eq!(home.verify().unwrap().entries, 1);
}

#[test]
fn odd_and_huge_bodies_survive_an_export() {
    let home = Home::new();
    let recorder = home.open();
    let commit = |body: String| {
        let mut batch = Batch::new();
        batch.entry("a \"new\" kind", None, body);
        recorder.commit(batch)
    };
    let of_size = |bytes: usize| format!("{{\"a\":\"{}\"}}", "x".repeat(bytes - 8));
    commit(" {\r\n \"a\": \"\\ud800\\u0000\u{2028}\", \"a\": 1e999 }\n".into()).unwrap();
    commit(format!("{{\"a\":{}{}}}", "[".repeat(9999), "]".repeat(9999))).unwrap();
    commit(of_size(MAX_BODY_BYTES)).unwrap();
    assert!(matches!(commit(of_size(MAX_BODY_BYTES + 1)), Err(Error::TooLarge(_))));
    assert_eq!(export::verify(home.export().as_bytes(), &Trust::default()).unwrap().entries, 4);
}

#[test]
fn files_are_private_and_there_is_one_writer() {
    let home = Home::with_entries(2).copy();
    fs::set_permissions(home.file("record.db"), PermissionsExt::from_mode(0o644)).unwrap();
    let recorder = home.open();
    assert!(matches!(home.refusal(), Error::Locked(_)));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(home.path.clone()), mode(home.file("keys"))), (0o700, 0o700));
    assert_eq!(home.files().into_iter().map(mode).collect::<Vec<_>>(), [0o600; 7]);
    drop(recorder);
    home.open();
}

#[test]
fn keyed_hashes_outlive_rotation_and_differ_by_home_and_purpose() {
    let home = Home::new();
    let hash = home.open().keyed_hash("hold", b"call");
    home.open().rotate_key().unwrap();
    assert_eq!(home.open().keyed_hash("hold", b"call"), hash);
    assert_ne!(home.open().keyed_hash("holdc", b"all"), hash);
    assert_ne!(Home::new().open().keyed_hash("hold", b"call"), hash);
}

#[test]
fn a_deleted_or_replaced_database_is_not_written_to() {
    let changes: [fn(&Home); 4] = [
        |home| fs::remove_file(home.file("record.db")).unwrap(),
        |home| fs::remove_file(home.file("record.db-wal")).unwrap(),
        |home| fs::rename(home.beside("old"), home.file("record.db")).unwrap(),
        |home| drop(fs::copy(home.beside("old"), home.file("record.db"))),
    ];
    for change in changes {
        let home = Home::with_entries(3);
        fs::copy(home.file("record.db"), home.beside("old")).unwrap();
        home.open().commit(decisions(3..200)).unwrap();
        let recorder = home.open();
        File::open(home.file("record.db")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        recorder.commit(decisions([1])).unwrap();
        change(&home);
        for _ in 0..2 {
            assert!(matches!(recorder.commit(decisions([2])), Err(Error::Replaced(_))));
        }
    }
}
