//! Fills a record for benchmarks: `fill HOME COUNT [SESSIONS]`.
//!
//! It writes decisions alone. Given `SESSIONS`, it writes a year of whole conversations instead, in which one
//! session has half of the entries and every fifth of the others is a subagent.

use std::error::Error;
use std::path::Path;

use creel_store::{Batch, Recorder};
use serde_json::{Value, json};

const ENTRIES_PER_COMMIT: usize = 1000;
const YEAR_MS: i64 = 365 * 24 * 3_600_000;
const WORKSPACE: &str = "/home/user/.openclaw/workspace";

/// One turn of a conversation.
const TURN: [&str; 10] =
    ["prompt", "exec", "sandbox", "outcome", "write", "outcome", "exec", "sandbox", "outcome", "reply"];

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (home, count, sessions): (_, usize, Option<usize>) = match arguments.as_slice() {
        [home, count] => (home, count.parse()?, None),
        [home, count, sessions] => (home, count.parse()?, Some(sessions.parse()?)),
        _ => return Err("usage: fill HOME COUNT [SESSIONS]".into()),
    };
    let recorder = Recorder::open(Path::new(home))?;
    let policy = hex::encode(recorder.keyed_hash("policy", b""));
    let start_ms = jiff::Timestamp::now().as_millisecond() - YEAR_MS;
    for first in (0..count).step_by(ENTRIES_PER_COMMIT) {
        let mut batch = Batch::new();
        for number in first..count.min(first + ENTRIES_PER_COMMIT) {
            let (step, turn) = (sessions.map_or("exec", |_| TURN[number % TURN.len()]), number / TURN.len());
            let (kind, mut body) = entry(step, number, &policy);
            let owner = if turn.is_multiple_of(2) { 0 } else { 1 + turn / 2 % sessions.unwrap_or(50).max(1) };
            let key = |owner| format!("agent:main:telegram:direct:{}", 5_550_100 + owner);
            body["session"] = key(owner).into();
            body["sender"] = (5_550_100 + owner).to_string().into();
            if owner > 0 && owner.is_multiple_of(5) && kind == "decision" {
                body["parent"] = key(if owner.is_multiple_of(10) { 0 } else { owner - 1 }).into();
            }
            let time_ms = start_ms + YEAR_MS * number as i64 / count as i64;
            batch.entry_at(time_ms, kind, Some(&key(owner)), body.to_string());
        }
        recorder.commit(batch)?;
    }
    Ok(recorder.flush()?)
}

fn entry(step: &'static str, number: usize, policy: &str) -> (&'static str, Value) {
    let call_id = format!("call_{number:024}");
    let path = format!("{WORKSPACE}/src/module_{}/part_{number}.rs", number % 97);
    let decision = |params: Value, effects: Value| {
        let (verdict, result, rule, reason) = match number % 211 {
            0 => ("deny", "refused", "protect-guard", "Only the owner may change Creel."),
            1..5 => ("ask", "held", "outside-workspace", "It writes outside the workspace."),
            _ => ("allow", "permitted", "ordinary", "Ordinary work."),
        };
        let body = json!({
            "tool": step, "params": params, "agent": "main", "channel": "telegram", "workspace": WORKSPACE,
            "call_id": call_id, "verdict": verdict, "result": result, "rule": rule, "reason": reason,
            "effects": effects, "policy": policy, "facts": [],
        });
        ("decision", body)
    };
    let said =
        |words| (step, json!({ "text": prose(number, words), "agent": "main", "channel": "telegram" }));
    let effect = |kind, object: &str| json!({ "kind": kind, "object": object });
    match step {
        "prompt" => said(5 + number % 37),
        "reply" => said(10 + number % 131),
        // About 700 bytes.
        "exec" => decision(
            json!({ "command": format!("grep -n 'fn handle_{number}' {path} | head -20") }),
            json!([effect("run", "grep"), effect("read", &path), effect("run", "head")]),
        ),
        "write" => decision(
            json!({ "path": path, "content": prose(number, 20 + number % 251) }),
            json!([effect("write", &path)]),
        ),
        "sandbox" => (
            step,
            json!({
                "decision": number, "tool": "exec", "call_id": call_id, "confined": true,
                "enforced": ["Landlock", "seccomp", "namespaces"], "profile": "standard", "network": "open",
            }),
        ),
        _ => {
            let (tool, decision) =
                if number % TURN.len() == 5 { ("write", number) } else { ("exec", number - 1) };
            (
                step,
                json!({ "decision": decision, "tool": tool, "success": true, "duration_ms": number % 900 }),
            )
        }
    }
}

/// Words from a large vocabulary, a few of them common and most of them rare, as in a language.
fn prose(seed: usize, words: usize) -> String {
    const COMMON: [&str; 8] = ["the", "and", "of", "to", "file", "test", "that", "is"];
    const CONSONANTS: &[u8] = b"tnsrhldcmfpgwybv";
    let mut state = seed as u64;
    let mut word = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let mut rank = (state >> 16) as usize % (8 << ((state >> 56) % 14));
        let mut word = COMMON.get(rank).map_or_else(String::new, |word| (*word).to_owned());
        while rank >= COMMON.len() || word.len() < 2 {
            word.extend(
                [CONSONANTS[rank % 16], b"eaoiu"[rank % 5], CONSONANTS[rank / 3 % 16]].map(char::from),
            );
            rank /= 24;
        }
        word
    };
    (0..words).map(|_| word()).collect::<Vec<_>>().join(" ")
}
