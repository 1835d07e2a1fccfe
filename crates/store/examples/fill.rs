//! Fills a record with decision-sized entries, for benchmarks: `fill HOME COUNT`.

use std::error::Error;
use std::path::Path;

use creel_store::{Batch, Recorder};
use serde_json::json;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [home, count] = arguments.as_slice() else { return Err("usage: fill HOME COUNT".into()) };
    let count: usize = count.parse()?;
    let recorder = Recorder::open(Path::new(home))?;
    for first in (0..count).step_by(ENTRIES_PER_COMMIT) {
        let mut batch = Batch::new();
        for number in first..count.min(first + ENTRIES_PER_COMMIT) {
            let session = format!("agent:main:telegram:direct:{}", 5_550_100 + number / 40 % 50);
            batch.entry("decision", Some(&session), decision(&recorder, number, &session));
        }
        recorder.commit(batch)?;
    }
    Ok(recorder.flush()?)
}

/// About 700 bytes.
fn decision(recorder: &Recorder, number: usize, session: &str) -> String {
    let path = format!("/home/user/.openclaw/workspace/src/module_{}/part_{number}.rs", number % 97);
    let command = format!("grep -n 'fn handle_{number}' {path} | head -20");
    let (verdict, rule) =
        if number.is_multiple_of(50) { ("ask", "outside-workspace") } else { ("allow", "default") };
    json!({
        "session": session,
        "agent": "main",
        "sender": session.rsplit(':').next(),
        "channel": "telegram",
        "call": format!("call_{number:024}"),
        "tool": "exec",
        "params": { "command": command },
        "cwd": "/home/user/.openclaw/workspace",
        "effects": [{ "run": "grep" }, { "read": path }, { "run": "head" }],
        "verdict": verdict,
        "rule": rule,
        "policy": hex::encode(recorder.keyed_hash("policy", b"")),
        "facts": [{ "resolve": path, "link": false }],
    })
    .to_string()
}

const ENTRIES_PER_COMMIT: usize = 1000;
