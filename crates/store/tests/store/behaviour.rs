use creel_store::{Batch, Ending, HOUR_MS, IDLE_MS, Paging, Recorder, Summary, Whose};
use serde_json::{Value, json};

use crate::Home;

const ALL: Paging = Paging { before: None, limit: 200 };

fn add(batch: &mut Batch, time_ms: i64, kind: &str, mut body: Value) {
    body["session"] = "one".into();
    batch.entry_at(time_ms, kind, Some("one"), body.to_string());
}

/// It is large, so that a few hundred span several slices.
fn call(batch: &mut Batch, time_ms: i64) {
    let params = json!({ "command": "x".repeat(2000) });
    add(
        batch,
        time_ms,
        "decision",
        json!({ "agent": "main", "tool": "exec", "params": params, "verdict": "allow" }),
    );
}

/// Oldest first.
fn summaries(recorder: &Recorder, whose: Whose) -> Vec<Summary> {
    while !recorder.index().progress().unwrap().is_complete() {}
    recorder.index().summaries(whose, ALL).unwrap().items.into_iter().rev().collect()
}

#[test]
fn a_summary_ends_at_a_pause_at_the_end_and_at_intervals() {
    let (home, mut batch) = (Home::new(), Batch::new());
    let recorder = home.open();
    (0..560).for_each(|number| call(&mut batch, number));
    (0..21).for_each(|number| call(&mut batch, HOUR_MS + number * HOUR_MS / 3));
    add(&mut batch, 8 * HOUR_MS, "end", json!({}));
    call(&mut batch, 8 * HOUR_MS);
    recorder.commit(batch).unwrap();
    let all = summaries(&recorder, Whose::Session("one"));
    let shapes: Vec<_> = all.iter().map(|one| (one.conduct.calls, one.ending_at(8 * HOUR_MS))).collect();
    let [interval, idle, ended] = [Ending::Interval, Ending::Idle, Ending::Ended].map(Some);
    assert_eq!(shapes, [(500, interval), (60, idle), (19, interval), (2, ended), (1, None)]);
    assert_eq!(all[4].ending_at(8 * HOUR_MS + IDLE_MS), idle);

    let checkpoints = recorder.index().checkpoints("one", ALL).unwrap().items;
    let calls: Vec<_> = checkpoints.iter().map(|one| one.conduct.calls).collect();
    assert_eq!((calls.len(), &calls[..3]), (22, &[50, 25, 500][..]));
    let hours = recorder.index().hours("main", 0, 8).unwrap();
    assert_eq!(hours.iter().map(|(_, hour)| hour.calls).collect::<Vec<_>>(), [560, 3, 3, 3, 3, 3, 3, 3, 1]);
    let untold = recorder.index().untold(0, 8 * HOUR_MS, 20).unwrap();
    assert_eq!(untold.iter().map(|one| one.conduct.calls).collect::<Vec<_>>(), [60, 500]);
}

#[test]
fn a_held_call_counts_once_and_what_follows_joins_its_summary() {
    let (home, mut batch) = (Home::new(), Batch::new());
    let recorder = home.open();
    let asked = |result| json!({ "agent": "main", "verdict": "ask", "rule": "publish", "hold": "1", "result": result });
    add(&mut batch, 0, "decision", asked("held"));
    add(&mut batch, HOUR_MS, "answer", json!({ "answer": "denied", "rule": "publish" }));
    add(&mut batch, HOUR_MS, "decision", asked("refused"));
    add(&mut batch, HOUR_MS, "review", json!({ "review": { "aligned": false } }));
    add(&mut batch, HOUR_MS, "checkpoint", json!({ "text": "Half way." }));
    add(&mut batch, HOUR_MS, "summary", json!({ "text": "Done." }));
    call(&mut batch, 2 * HOUR_MS);
    add(&mut batch, 2 * HOUR_MS, "narrative", json!({ "summary": 1, "text": "One hold." }));
    recorder.commit(batch).unwrap();

    assert_eq!(summaries(&recorder, Whose::Agent("main")).len(), 2);
    let [first] = summaries(&recorder, Whose::AgentEventful("main")).try_into().unwrap();
    let counts = json!(first.conduct);
    assert_eq!(
        json!(["calls", "held", "denied", "refused", "misaligned"].map(|name| &counts[name])),
        json!([1, 1, { "publish": 1 }, {}, 1])
    );
    assert_eq!((first.last_ms, first.account, first.narrative), (0, Some(6), Some(8)));
    let [posted] = recorder.index().checkpoints("one", ALL).unwrap().items.try_into().unwrap();
    assert_eq!((posted.seq, posted.is_posted, posted.conduct), (5, true, first.conduct));
    assert!(recorder.index().untold(0, 2 * HOUR_MS, 1).unwrap().is_empty());

    let passage = |from| recorder.index().passage("one", from, 3).unwrap();
    let shapes = [0, 4, 7, u64::MAX].map(passage).map(|part| (part.earlier, part.entries.len(), part.later));
    assert_eq!(shapes, [(None, 3, Some(4)), (Some(1), 3, Some(7)), (Some(4), 2, None), (Some(6), 0, None)]);
}
