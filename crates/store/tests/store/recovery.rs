//! Crashes, older copies, backups and lost files.

use std::fs;
use std::path::PathBuf;
use std::thread;

use creel_record::{Damage, Trust};
use creel_store::{Error, Reader, restore, verify_file};

use crate::{Home, damage, decisions};

fn with_a_hold() -> Home {
    let home = Home::new();
    let mut batch = decisions(1..5);
    batch.put("holds", "a", "approved");
    home.open().commit(batch).unwrap();
    home
}

#[test]
fn a_crash_keeps_every_commit_across_reuse_of_the_log() {
    let home = Home::new();
    let recorder = home.open();
    let stale = fs::read(home.file("checkpoint")).unwrap();
    (1..700).for_each(|n| _ = recorder.commit(decisions([n])).unwrap());
    assert!(fs::metadata(home.file("record.db-wal")).unwrap().len() < 5 << 20);
    let crashed = home.copy();
    fs::write(crashed.file("checkpoint"), stale).unwrap();
    assert_eq!(crashed.verify().unwrap().entries, 700);
    assert_eq!(crashed.open().commit(decisions([1])).unwrap().first_seq(), 700);
    assert_eq!(crashed.verify().unwrap().restores, []);
}

#[test]
fn a_rotation_survives_a_crash_at_each_step() {
    let before = Home::with_entries(3);
    let after = before.copy();
    let key = after.open().rotate_key().unwrap();
    let steps: [(&[(&str, &str)], usize); 3] = [
        (&[("keys/signing-2", "keys/signing-2.new")], 1),
        (&[("keys/signing-2", "keys/signing-2")], 2),
        (&[("keys/signing-2", "keys/signing-2"), ("record.db", "record.db")], 2),
    ];
    for (written, keys) in steps {
        let crashed = before.copy();
        written.iter().for_each(|(from, to)| assert!(fs::copy(after.file(from), crashed.file(to)).is_ok()));
        crashed.open().commit(decisions([1])).unwrap();
        let report = crashed.verify().unwrap();
        assert_eq!((report.keys.len(), report.head.is_signed_by(&key)), (keys, keys == 2));
        crashed.open().rotate_key().unwrap();
        assert_eq!(crashed.verify().unwrap().keys.len(), keys + 1);
    }
}

#[test]
fn an_older_or_forked_copy_is_noted_when_opened() {
    for (extra, expected) in [(0, Damage::Cut { seq: 5, signed: Some(8) }), (6, Damage::Forked { size: 8 })] {
        let home = with_a_hold();
        let other = home.copy();
        other.open().commit(decisions(0..extra)).unwrap();
        home.open().commit(decisions(5..8)).unwrap();
        let abandoned = home.reader().head().unwrap();
        let home = home.copy();
        fs::copy(other.file("record.db"), home.file("record.db")).unwrap();
        assert_eq!(damage(home.verify()), expected);

        assert_eq!(home.open().state("holds").unwrap(), []);
        drop(home.open());
        let restores = home.verify().unwrap().restores;
        assert_eq!((restores.len(), restores[0].seq), (1, 5 + extra));
        assert_eq!(restores[0].body.abandoned, Some(abandoned));
    }
}

#[test]
fn a_backup_taken_under_load_restores_after_a_rotation() {
    let home = with_a_hold();
    let file = home.beside("backup.db");
    let recorder = home.open();
    let backed_up = thread::scope(|scope| {
        scope.spawn(|| (0..100).for_each(|n| _ = recorder.commit(decisions([n])).unwrap()));
        home.reader().backup(&file).unwrap()
    });
    assert!(recorder.backup(&file).is_err(), "a backup never overwrites");
    assert_eq!(verify_file(&file, &Trust::default()).unwrap().head, backed_up);
    assert_eq!(fs::read_dir(home.scratch.path()).unwrap().count(), 2, "a backup is one file");
    let key = recorder.rotate_key().unwrap();
    assert!(matches!(restore(&home.path, &file), Err(Error::Locked(_))));
    drop(recorder);

    let done = restore(&home.path, &file).unwrap();
    assert_eq!(done.entries, backed_up.checkpoint().size);
    assert_eq!(Some(verify_file(&done.replaced.unwrap(), &Trust::default()).unwrap().head), done.abandoned);
    assert_eq!(home.open().state("holds").unwrap(), []);
    let report = home.reader().verify(&Trust { key: Some(key), checkpoints: vec![backed_up] }).unwrap();
    assert_eq!((report.entries, report.restores.len()), (done.entries + 2, 1));
    assert_eq!(report.restores[0].body.backup.as_deref(), Some("backup.db"));
}

#[test]
fn a_refused_restore_changes_nothing() {
    let (home, stranger) = (with_a_hold(), with_a_hold());
    let edited = home.copy();
    edited.sql("UPDATE entries SET kind = 'x' WHERE seq = 2");
    let files = home.files().len();
    let refusal = |file: PathBuf| restore(&home.path, &file).unwrap_err();
    assert!(matches!(refusal(edited.file("record.db")), Error::Damaged(Damage::Edited { seq: 2 })));
    assert!(matches!(refusal(stranger.file("record.db")), Error::KeyLost { .. }));
    assert!(matches!(refusal(home.file("checkpoint")), Error::NotABackup(_)));
    assert!(
        home.files().iter().filter(|file| !file.to_string_lossy().contains("record.db-")).count() == files
    );
    assert_eq!(home.open().state("holds").unwrap().len(), 1);
}

#[test]
fn a_lost_or_ruined_database_is_refused_until_restored() {
    for ruin in [None, Some(&b""[..]), Some(&[7; 9000])] {
        let home = with_a_hold();
        home.open().backup(&home.beside("backup")).unwrap();
        ruin.map_or_else(
            || fs::remove_file(home.file("record.db")),
            |bytes| fs::write(home.file("record.db"), bytes),
        )
        .unwrap();
        for error in [home.refusal(), Reader::open(&home.path).err().unwrap()] {
            assert!(error.to_string().contains("creel restore"), "{error}");
        }
        assert!(restore(&home.path, &home.beside("backup")).unwrap().abandoned.is_some());
        assert_eq!(home.open().commit(decisions([1])).unwrap().first_seq(), 6);
    }
}

#[test]
fn opening_never_hides_damage() {
    let sound = with_a_hold();
    let after = |sql: &str| {
        let home = sound.copy();
        home.sql(sql);
        home
    };
    for sql in [
        "UPDATE head SET frontier = zeroblob(64)",
        "UPDATE head SET note = replace(note, '\n5\n', '\n6\n')",
        "DELETE FROM head",
    ] {
        let home = after(sql);
        assert!(matches!(home.refusal(), Error::BadHead(_)) && home.verify().is_err(), "{sql}");
    }
    assert!(matches!(after("UPDATE entries SET seq = 5 WHERE seq = 4").refusal(), Error::Unsound { .. }));
    for (sql, expected) in [
        ("DELETE FROM entries WHERE seq > 2", Damage::Removed { seq: 3 }),
        ("UPDATE entries SET body = '{}' WHERE seq = 4", Damage::Edited { seq: 4 }),
    ] {
        let home = after(sql);
        home.open().commit(decisions([1])).unwrap();
        assert_eq!(damage(home.verify()), expected);
    }
    for key in ["keys/signing-1", "keys/hash-secret"] {
        let home = sound.copy();
        fs::remove_file(home.file(key)).unwrap();
        assert!(matches!(home.refusal(), Error::KeyLost { .. }));
    }
}
