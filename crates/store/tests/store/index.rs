use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::mpsc;
use std::time::Duration;

use creel_store::{Batch, Erase, Error, Filter, Page, Paging, Period, Recorder, Verdicts};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::Home;

const MINUTE: i64 = 60_000;

fn commit(recorder: &Recorder, entries: impl IntoIterator<Item = (&'static str, Value)>) -> u64 {
    let mut batch = Batch::new();
    for (kind, body) in entries {
        batch.entry(kind, body["session"].as_str(), body.to_string());
    }
    recorder.commit(batch).unwrap().first_seq()
}

fn prompt(session: &str, text: &str) -> (&'static str, Value) {
    ("prompt", json!({ "session": session, "text": text }))
}

fn call(session: &str, verdict: &str, rule: &str) -> (&'static str, Value) {
    let params = json!({ "command": "make" });
    (
        "decision",
        json!({ "session": session, "agent": session, "params": params, "verdict": verdict, "rule": rule }),
    )
}

fn spawn(session: &str, parent: &str) -> (&'static str, Value) {
    ("spawn", json!({ "session": session, "parent": parent }))
}

/// Every item, read in small pages once the index is whole.
fn all<T>(recorder: &Recorder, read: impl Fn(Paging) -> creel_store::Result<Page<T>>) -> Vec<T> {
    while !recorder.index().progress().unwrap().is_complete() {}
    let (mut items, mut paging) = (Vec::new(), Paging::first(7));
    loop {
        let page = read(paging).unwrap();
        assert!(page.items.len() <= 7 && (paging.before.is_none() || !page.items.is_empty()));
        items.extend(page.items);
        paging.before = page.next;
        if page.next.is_none() {
            return items;
        }
    }
}

fn found(recorder: &Recorder, text: &str, session: Option<&str>) -> Vec<u64> {
    all(recorder, |paging| recorder.index().search(text, session, paging)).iter().map(|hit| hit.seq).collect()
}

fn keys(recorder: &Recorder, parent: Option<&str>) -> Vec<String> {
    all(recorder, |paging| recorder.index().sessions(parent, paging)).into_iter().map(|it| it.key).collect()
}

#[test]
fn search_is_literal_and_quotes_the_record() {
    let home = Home::new();
    let recorder = home.open();
    let write = json!({
        "session": "b", "tool": "write", "verdict": "ask", "rule": "outside-workspace",
        "params": { "content": "filler ".repeat(9000) + "beyond", "path": "notes.md" },
        "effects": [{ "kind": "write", "object": "/srv/Docs/notes.md" }],
    });
    commit(
        &recorder,
        [prompt("a", "İİ ΟΔΟΣ 東京の天気 say \"a\" OR b* 100%_\nnext line"), ("decision", write)],
    );
    for text in ["οδοσ", "ΟΔΟς", "京の", "\"a\" or B*", "%_", "_\nn", "*", "i̇"] {
        assert!(found(&recorder, text, None) == [1], "{text}");
    }
    for text in ["v/docs/not", "outside-work", "filler f", "write"] {
        assert!(found(&recorder, text, None) == [2], "{text}");
    }
    for text in ["say OR b", "s*y", "1%0", "session", "beyond", "line\nwrite", "\0"] {
        assert!(found(&recorder, text, None).is_empty(), "{text}");
    }
    let hit = recorder.index().search("οδοσ", None, Paging::first(1)).unwrap().items.remove(0);
    assert_eq!([hit.before, hit.matched, hit.after], ["İİ ", "ΟΔΟΣ", " 東京の天気 say \"a\" OR b* 100%_"]);
    for text in ["", " ", &"x".repeat(257)] {
        assert!(matches!(recorder.index().search(text, None, Paging::first(1)), Err(Error::BadQuery(_))));
    }
    assert!(
        found(&recorder, "notes", Some("a")).is_empty() && found(&recorder, "notes", Some("c")).is_empty()
    );
    assert_eq!(found(&recorder, "notes", Some("b")), [2]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn search_agrees_with_a_scan(
        batches in prop::collection::vec(prop::collection::vec("[abCé/ ]{0,900}", 1..60), 1..8),
        wanted in prop::collection::vec("[AbcÉ/]{1,7}", 8),
    ) {
        let home = Home::new();
        let recorder = home.open();
        for texts in &batches {
            commit(&recorder, texts.iter().map(|text| prompt(["x", "y"][text.len() % 2], text)));
            recorder.index().progress().unwrap();
        }
        for (text, session) in wanted.iter().zip([None, Some("x")].into_iter().cycle()) {
            let holds = |it: &str| it.to_lowercase().contains(&text.to_lowercase());
            let numbered = (1..).zip(batches.concat());
            let mut expected: Vec<u64> = numbered
                .filter(|(_, it)| holds(it) && (session.is_none() || it.len() % 2 == 0))
                .map(|(seq, _)| seq)
                .collect();
            expected.reverse();
            prop_assert_eq!(found(&recorder, text, session), expected);
        }
    }
}

#[test]
fn counts_agree_with_a_scan_for_any_period() {
    let home = Home::new();
    let verdict = |n: i64| ["allow", "allow", "ask", "deny"][n as usize % 4];
    commit(&home.open(), (1..=600).map(|n| call(["a", "b", "c"][n as usize % 3], verdict(n), verdict(n))));
    home.sql("UPDATE entries SET time_ms = seq * 777777");
    let recorder = home.open();
    for (since, step, steps, agent) in [
        (0, 1440, 7, None),
        (330, 1440, 4, None),
        (-7, 61, 100, Some("b")),
        (59, 5000, 1, None),
        (12, 1, 400, None),
    ] {
        let period =
            Period { since_ms: since * MINUTE, step_ms: step * MINUTE, steps, agent: agent.map(Into::into) };
        let scan = |start: i64, length: i64| {
            let calls = (1..=600).filter(|n| (start..start + length).contains(&(n * 777_777)));
            let calls: Vec<_> = calls.filter(|n| agent.is_none() || n % 3 == 1).map(verdict).collect();
            let count = |name| calls.iter().filter(|it| **it == name).count() as u64;
            Verdicts { allow: count("allow"), ask: count("ask"), deny: count("deny") }
        };
        let statistics = recorder.index().statistics(&period).unwrap();
        let starts = (0..steps as i64).map(|step| period.since_ms + step * period.step_ms);
        assert_eq!(
            statistics.steps,
            starts.map(|start| (start, scan(start, period.step_ms))).collect::<Vec<_>>()
        );
        let total = scan(period.since_ms, period.step_ms * steps as i64);
        assert_eq!(statistics.total, total);
        assert_eq!(statistics.rules[0], ("allow".into(), Verdicts { allow: total.allow, ask: 0, deny: 0 }));
    }
    for (step_ms, steps) in [(MINUTE, 0), (MINUTE, 401), (MINUTE - 1, 1), (0, 1), (i64::MAX, 400)] {
        let refused = recorder.index().statistics(&Period::ending_now(step_ms, steps));
        assert!(matches!(refused, Err(Error::BadQuery(_))));
    }
}

#[test]
fn a_held_call_counts_once() {
    let home = Home::new();
    let recorder = home.open();
    let decision =
        |result| ("decision", json!({ "verdict": "ask", "rule": "r", "hold": "h", "result": result }));
    commit(&recorder, [decision("held"), decision("permitted")]);
    let statistics = recorder.index().statistics(&Period::ending_now(MINUTE, 10)).unwrap();
    assert_eq!(statistics.total, Verdicts { allow: 0, ask: 1, deny: 0 });
}

#[test]
fn sessions_form_a_tree_ordered_by_activity() {
    let home = Home::new();
    let recorder = home.open();
    let index = recorder.index();
    commit(&recorder, [prompt("main", "first"), spawn("child", "main"), spawn("grandchild", "child")]);
    commit(&recorder, [prompt("main", "second"), spawn("orphan", "unseen"), call("other", "deny", "r")]);
    assert_eq!(keys(&recorder, None), ["other", "unseen", "main"]);
    // Neither of these may hide a family.
    commit(&recorder, [spawn("main", "grandchild"), spawn("other", "other")]);
    commit(&recorder, [call("grandchild", "ask", "r")]);
    assert_eq!(keys(&recorder, None), ["main", "other", "unseen"]);
    let main = index.session("main").unwrap().unwrap();
    assert_eq!((main.prompt.as_deref(), main.entries, main.children), (Some("second"), 3, 1));
    assert_eq!(keys(&recorder, Some(&main.id)), ["child"]);
    assert_eq!(index.session("child").unwrap().unwrap().parent, Some(main.id));
    assert_eq!(index.session("grandchild").unwrap().unwrap().verdicts.ask, 1);
    assert!(index.session("nobody").unwrap().is_none() && keys(&recorder, Some("nobody")).is_empty());

    commit(&recorder, (0..280).map(|n| spawn(&format!("s{}", n % 28), "other")));
    assert_eq!(keys(&recorder, Some("other")), (0..28).rev().map(|n| format!("s{n}")).collect::<Vec<_>>());
    let mut scanned = home.entries(&Filter { session: Some("s3".into()), ..Filter::default() });
    scanned.reverse();
    assert_eq!(all(&recorder, |paging| index.timeline("s3", paging)), scanned);
    assert_eq!(index.entry(scanned[0].seq).unwrap().as_ref(), scanned.first());
    let prompts = all(&recorder, |paging| index.latest("prompt", paging));
    assert_eq!(prompts.iter().map(|entry| entry.seq).collect::<Vec<_>>(), [4, 1]);
    assert_eq!(index.entries_from(5).unwrap(), home.entries(&Filter::default())[5..205]);
    assert_eq!(index.entry(u64::MAX).unwrap(), None);
}

#[test]
fn a_backlog_is_answered_in_part_and_finished_in_the_background() {
    let home = Home::new();
    let recorder = home.open();
    commit(&recorder, (0..12).map(|_| prompt("a", &"large ".repeat(200_000))));
    let partial = recorder.index().search("large", None, Paging::first(50)).unwrap();
    assert!(!partial.progress.is_complete() && partial.progress.total == 13);
    assert_eq!(partial.items.len() as u64, partial.progress.indexed - 1);

    let (send, announced) = mpsc::channel();
    recorder.index().listen(move |progress| _ = send.send(progress.indexed));
    recorder.keep_index().unwrap();
    let next = || announced.recv_timeout(Duration::from_secs(60)).unwrap();
    assert_eq!(next(), 13);
    commit(&recorder, [prompt("a", "small")]);
    assert_eq!(next(), 14);
    let page = recorder.index().timeline("a", Paging::first(50)).unwrap();
    assert_eq!((page.items.len(), page.next), (5, Some(9)), "a page's bytes are bounded");
}

#[test]
fn an_index_that_does_not_fit_is_rebuilt() {
    fn sql(home: &Home, statements: &str) {
        rusqlite::Connection::open(home.file("index.db")).unwrap().execute_batch(statements).unwrap();
    }
    let indexed = |text| {
        let home = Home::new();
        let recorder = home.open();
        commit(&recorder, [prompt("a", text)]);
        assert_eq!(found(&recorder, text, None), [1]);
        home
    };
    let stranger = indexed("theirs");
    let mishaps: [&dyn Fn(&Home); 7] = [
        &|home| fs::remove_file(home.file("index.db")).unwrap(),
        &|home| fs::write(home.file("index.db"), "").unwrap(),
        &|home| fs::write(home.file("index.db"), "not a database ".repeat(999)).unwrap(),
        &|home| {
            let mut bytes = fs::read(home.file("index.db")).unwrap();
            bytes[3 << 14..].fill(7);
            fs::write(home.file("index.db"), bytes).unwrap();
        },
        &|home| sql(home, "UPDATE position SET version = 0; DELETE FROM filters"),
        &|home| sql(home, "DROP TABLE blocks"),
        &|home| _ = fs::copy(stranger.file("index.db"), home.file("index.db")).unwrap(),
    ];
    for mishap in mishaps {
        let home = indexed("ours");
        mishap(&home);
        let recorder = home.open();
        assert_eq!(found(&recorder, "ours", None), [1]);
        for file in ["index.db", "index.db-wal", "index.db-shm"] {
            assert_eq!(fs::metadata(home.file(file)).unwrap().permissions().mode() & 0o777, 0o600);
        }
    }
}

#[test]
fn a_restore_leaves_only_what_the_backup_held() {
    let home = Home::new();
    let recorder = home.open();
    commit(&recorder, [prompt("kept", "early")]);
    recorder.backup(&home.beside("backup")).unwrap();
    commit(&recorder, [prompt("lost", "late")]);
    assert_eq!(keys(&recorder, None), ["lost", "kept"]);
    drop(recorder);
    creel_store::restore(&home.path, &home.beside("backup")).unwrap();
    assert_eq!(keys(&home.open(), None), ["kept"]);
}

#[test]
fn an_erasure_leaves_no_byte_in_the_index() {
    // Read by another process: closing a database here would drop SQLite's locks.
    let on_disk = |home: &Home, text: &str| {
        let bytes = std::process::Command::new("cat").args(home.files()).output().unwrap().stdout;
        memchr::memmem::find(&bytes, text.as_bytes()).is_some()
    };
    for is_running in [true, false] {
        let home = Home::new();
        let mut recorder = home.open();
        for _ in 0..20 {
            commit(&recorder, [prompt("gone-key", "GONE-TEXT"), call("gone-key", "deny", "gone-rule")]);
            commit(&recorder, [prompt("kept-key", "KEPT-TEXT")]);
            recorder.index().progress().unwrap();
        }
        if is_running {
            recorder.keep_index().unwrap();
        } else {
            drop(recorder);
            recorder = home.open();
        }
        // Only the index has the text in lower case.
        assert!(on_disk(&home, "gone-text"));
        let stale = home.copy();
        assert_eq!(recorder.erase(&Erase::Session("gone-key".into())).unwrap(), 40);
        assert!(!on_disk(&home, "gone-"));
        assert_eq!(
            (found(&recorder, "-text", None).len(), keys(&recorder, None)),
            (20, vec!["kept-key".into()])
        );
        assert_eq!(recorder.index().statistics(&Period::ending_now(MINUTE, 10)).unwrap().rules, []);
        assert!(!on_disk(&home, "gone-") && on_disk(&home, "kept-text"));

        // As if the erasure had been killed before it reached the index.
        drop(recorder);
        for file in ["index.db", "index.db-wal"].into_iter().filter(|file| stale.file(file).exists()) {
            fs::copy(stale.file(file), home.file(file)).unwrap();
        }
        assert!(on_disk(&home, "gone-text"));
        assert_eq!(keys(&home.open(), None), ["kept-key"]);
        assert!(!on_disk(&home, "gone-"));
    }
}
