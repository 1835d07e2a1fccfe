use std::fs;

use creel_store::{Batch, Erase, Error, Filter, Reader};

use crate::{Home, decisions};

fn seqs(home: &Home, filter: Filter) -> Vec<u64> {
    home.entries(&filter).iter().map(|entry| entry.seq).collect()
}

#[test]
fn filters_select_without_keys_or_a_daemon() {
    let home = Home::with_entries(10);
    let mut batch = Batch::new();
    batch.entry(
        "prompt",
        None,
        r#"{"text":"Say \"ÉCOLE\" 100%","nested":{"verdict":"allow"},"tool":"caf\u00e9"}"#,
    );
    home.open().commit(batch).unwrap();
    home.open().erase(&Erase::Sender("+15550100".into())).unwrap();
    fs::remove_dir_all(home.file("keys")).unwrap();
    let all = Filter::default;
    let field = |name: &str, value: &str| Filter { fields: vec![(name.into(), value.into())], ..all() };
    let text = |text: &str| Filter { text: Some(text.into()), ..all() };
    let session = |name: &str| Filter { session: Some(name.into()), ..all() };
    let entries = home.entries(&all());

    assert_eq!(seqs(&home, Filter { kinds: vec!["key".into(), "prompt".into()], ..all() }), [0, 10]);
    assert_eq!(seqs(&home, session("agent:main:0")), [3, 6, 9]);
    assert_eq!(seqs(&home, session(&entries[2].session)), [2, 5, 8]);
    assert_eq!(seqs(&home, field("verdict", "allow")), [1, 3, 5, 7, 9]);
    assert_eq!(seqs(&home, field("n", "3")), [3]);
    for filter in [field("tool", "café"), text("say \"école"), text("%")] {
        assert_eq!(seqs(&home, filter), [10]);
    }
    assert_eq!(seqs(&home, Filter { last: Some(2), ..field("verdict", "allow") }), [7, 9]);
    assert_eq!(seqs(&home, Filter { after: Some(8), last: Some(99), ..all() }), [9, 10, 11]);
    let moment = entries[10].time_ms;
    assert!(
        seqs(&home, Filter { since_ms: Some(moment), until_ms: Some(moment + 1), ..all() }).contains(&10)
    );
    for nothing in [
        session("agent:main"),
        Filter { last: Some(0), ..all() },
        Filter { after: Some(u64::MAX), ..all() },
        Filter { until_ms: Some(entries[0].time_ms), ..all() },
        Filter { since_ms: Some(i64::MAX), ..all() },
    ] {
        assert_eq!(seqs(&home, nothing), [0; 0]);
    }
    assert_eq!(home.verify().unwrap().entries, 12);
}

#[test]
fn following_sees_each_entry_once_and_holds_nothing_up() {
    let home = Home::with_entries(9000);
    let (recorder, reader) = (home.open(), home.reader());
    let mut listing = reader.entries(&Filter::default()).unwrap();
    let after = Some(listing.last_seq());
    assert_eq!(listing.next().unwrap().unwrap().seq, 0);
    recorder.commit(decisions([1])).unwrap();
    recorder.erase(&Erase::Before(0)).unwrap();
    assert!(listing.map(|entry| entry.unwrap().seq).eq(1..9000));
    let newer = reader.entries(&Filter { after, ..Filter::default() }).unwrap();
    assert!(newer.map(|entry| entry.unwrap().seq).eq([9000]));
}

#[test]
fn no_record_and_a_newer_one_are_distinct() {
    let home = Home::new();
    assert!(matches!(Reader::open(&home.path), Err(Error::NoRecord(_))));
    assert!(!home.path.exists());
    drop(home.open());
    home.sql("UPDATE log SET schema_version = 2");
    assert!(matches!(Reader::open(&home.path), Err(Error::NewerSchema { version: 2, .. })));
    assert!(matches!(home.refusal(), Error::NewerSchema { version: 2, .. }));
}
