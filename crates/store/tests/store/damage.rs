//! Each kind of damage is named, with its entry, in the database and in an export.

use std::fs;

use creel_record::{Content, Damage, Report, SigningKey, Trust, export};
use creel_store::{Error, Filter, Result, verify_file};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::{Home, damage, decisions};

const SIZE: u64 = 270;

/// Runs `check` on seeded pairs of entries `a < b`, and on the pairs around checkpoints and ends.
fn for_pairs(check: impl Fn(u64, u64)) {
    let edges = [(1, 2), (126, 127), (127, 128), (128, 256), (SIZE - 2, SIZE - 1)];
    edges.into_iter().for_each(|(a, b)| check(a, b));
    let config = ProptestConfig {
        cases: 6,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    let pairs = (1..SIZE - 1).prop_flat_map(|a| (Just(a), a + 1..SIZE));
    let run = |(a, b)| {
        check(a, b);
        Ok(())
    };
    TestRunner::new(config).run(&pairs, run).unwrap();
}

fn verify_text(text: &str) -> Result<Report> {
    Ok(export::verify(text.as_bytes(), &Trust::default())?)
}

#[test]
fn damage_to_the_database_is_named() {
    let sound = Home::with_entries(SIZE);
    fs::remove_file(sound.file("checkpoint")).unwrap();
    for_pairs(|seq, other| {
        let set = |change: &str| format!("UPDATE entries SET {change} WHERE seq = {seq}");
        let shift = |from: u64, by: i64| {
            format!(
                "UPDATE entries SET seq = -(seq + {by}) - 1 WHERE seq >= {from};
                 UPDATE entries SET seq = -seq - 1 WHERE seq < 0;"
            )
        };
        let copy = |from: u64, to: u64, body: &str| {
            format!(
                "INSERT INTO entries SELECT {to}, version, time_ms, kind, session, body_hash, leaf_hash, salt, {body}
                 FROM entries WHERE seq = {from}"
            )
        };
        let delete = format!("DELETE FROM entries WHERE seq = {seq};");
        let swap = format!(
            "{}; UPDATE entries SET seq = {seq} WHERE seq = {other}; UPDATE entries SET seq = {other} WHERE seq = -1",
            set("seq = -1")
        );
        let edits = [
            "body = replace(body, 'allow', 'deny')",
            "time_ms = time_ms + 1",
            "kind = 'prompt'",
            "session = ''",
            "salt = zeroblob(16)",
            "salt = NULL",
            "leaf_hash = zeroblob(32)",
            "body_hash = 7",
        ];
        let others = [
            (set("salt = NULL, body = NULL"), Damage::BodyRemoved { seq }),
            (set("version = 2"), Damage::UnknownVersion { seq, version: 2 }),
            (delete.clone(), Damage::Removed { seq }),
            (delete + &shift(seq + 1, -1), Damage::Removed { seq }),
            (shift(seq, 1) + &copy(other + 1, seq, "body"), Damage::Inserted { seq }),
            (shift(seq, 1) + &copy(seq + 1, seq, "'{}'"), Damage::Inserted { seq }),
            (copy(seq, SIZE, "body"), Damage::Inserted { seq: SIZE }),
            (swap, Damage::Reordered { seq }),
            (format!("DELETE FROM entries WHERE seq >= {seq}"), Damage::Cut { seq, signed: Some(SIZE) }),
        ];
        for (sql, expected) in edits.map(|edit| (set(edit), Damage::Edited { seq })).into_iter().chain(others)
        {
            let home = sound.copy();
            home.sql(&sql);
            assert_eq!(damage(home.verify()), expected, "{sql}");
            assert_eq!(damage(verify_text(&home.export())), expected, "export after {sql}");
        }
    });
}

#[test]
fn damage_to_an_export_is_named() {
    let export = Home::with_entries(SIZE).export();
    let sound: Vec<String> = export.lines().map(Into::into).collect();
    let line_of = |seq: u64| sound.iter().position(|line| line.contains(&format!("\"seq\":{seq},"))).unwrap();
    for_pairs(|seq, other| {
        let (at, later) = (line_of(seq), line_of(other));
        let after = |change: &dyn Fn(&mut Vec<String>)| {
            let mut lines = sound.clone();
            change(&mut lines);
            damage(verify_text(&lines.join("\n")))
        };
        assert_eq!(after(&|lines| lines[at] = lines[at].replace("allow", "deny")), Damage::Edited { seq });
        assert_eq!(
            after(&|lines| lines[at] = lines[at].replace("\"seq\":", "\"seq\":9")),
            Damage::Edited { seq }
        );
        assert_eq!(after(&|lines| lines[at].truncate(40)), Damage::Edited { seq });
        assert_eq!(after(&|lines| drop(lines.remove(at))), Damage::Removed { seq });
        assert_eq!(after(&|lines| lines.insert(at, sound[later].clone())), Damage::Inserted { seq });
        assert_eq!(after(&|lines| lines.insert(later, sound[at].clone())), Damage::Inserted { seq: other });
        assert_eq!(after(&|lines| lines.insert(at, "{}".into())), Damage::Inserted { seq });
        assert_eq!(after(&|lines| lines.swap(at, later)), Damage::Reordered { seq });
        assert_eq!(after(&|lines| lines[at..=later].rotate_left(1)), Damage::Reordered { seq });
        assert_eq!(after(&|lines| lines[at..=later].rotate_right(1)), Damage::Reordered { seq });
        assert_eq!(after(&|lines| lines.truncate(at)), Damage::Cut { seq, signed: None });
        assert_eq!(after(&|lines| lines.push(sound[at].clone())), Damage::Inserted { seq: SIZE });
    });
}

#[test]
fn recomputed_hashes_are_narrowed_to_one_span() {
    let home = Home::with_entries(SIZE);
    let origin = home.verify().unwrap().origin;
    let mut entry = home.entries(&Filter::default()).swap_remove(200);
    let content = Content { salt: [0; 16], body: "{}".into() };
    entry.body_hash = content.hash();
    home.sql(&format!(
        "UPDATE entries SET salt = zeroblob(16), body = '{{}}', body_hash = x'{}', leaf_hash = x'{}' WHERE seq = 200",
        hex::encode(entry.body_hash),
        hex::encode(entry.compute_leaf_hash(&origin))
    ));
    assert_eq!(damage(home.verify()), Damage::Rewritten { first: 128, last: 255 });
}

#[test]
fn a_kept_checkpoint_cannot_pass_for_the_head() {
    let home = Home::with_entries(SIZE);
    fs::remove_file(home.file("checkpoint")).unwrap();
    home.sql(
        "DELETE FROM entries WHERE seq >= 256; UPDATE head SET note = (SELECT note FROM checkpoints WHERE size = 256);
         DELETE FROM checkpoints WHERE size = 256",
    );
    assert_eq!(damage(home.verify()), Damage::Cut { seq: 256, signed: None });
    assert!(matches!(home.refusal(), Error::BadHead(_)));
    home.sql("DELETE FROM checkpoints");
    assert_eq!(damage(home.verify()), Damage::BadCheckpoint { size: 128 });
}

#[test]
fn keys_and_checkpoints_from_elsewhere_are_checked() {
    let home = Home::with_entries(5);
    let (first_key, early) = (home.reader().public_key().unwrap(), home.reader().head().unwrap());
    let fork = home.copy();
    fork.open().commit(decisions(5..7)).unwrap();
    let second_key = home.open().rotate_key().unwrap();
    home.open().commit(decisions(6..9)).unwrap();
    fs::write(home.beside("export"), home.export()).unwrap();
    let verify = |key, checkpoints| verify_file(&home.beside("export"), &Trust { key, checkpoints });

    for key in [&first_key, &second_key] {
        assert_eq!(verify(Some(key.clone()), vec![early.clone()]).unwrap().entries, 9);
    }
    let stranger = SigningKey::from_seed(first_key.name(), &[1; 32]);
    assert_eq!(damage(verify(Some(stranger.public().clone()), vec![])), Damage::UntrustedKey);
    assert_eq!(damage(verify(None, vec![fork.reader().head().unwrap()])), Damage::Forked { size: 7 });
    for foreign in
        [Home::with_entries(5).reader().head().unwrap(), early.checkpoint().clone().sign(&stranger)]
    {
        assert_eq!(damage(verify(None, vec![foreign])), Damage::ForeignCheckpoint);
    }
    fork.open().commit(decisions(7..12)).unwrap();
    let longer = fork.reader().head().unwrap();
    assert_eq!(damage(verify(None, vec![longer])), Damage::Cut { seq: 9, signed: Some(12) });
}

#[test]
fn a_rotation_needs_the_old_key() {
    let home = Home::with_entries(127);
    home.open().rotate_key().unwrap();
    assert_eq!(home.verify().unwrap().keys[1].seq, 127);
    let seed =
        hex::FromHex::from_hex(fs::read_to_string(home.file("keys/signing-2")).unwrap().trim()).unwrap();
    let mut claim = home.reader().head().unwrap().checkpoint().clone();
    claim.interim = true;
    let key = SigningKey::from_seed(&claim.origin, &seed);
    home.sql(&format!("UPDATE checkpoints SET note = '{}'", claim.sign(&key)));
    assert_eq!(damage(home.verify()), Damage::BadCheckpoint { size: 128 });
    home.sql("DELETE FROM checkpoints");
    assert_eq!(damage(home.verify()), Damage::BadCheckpoint { size: 128 });
}
