//! Summaries, agents' risks and full recording. No call here is carried out.

use std::fs;

use creel_doors::socket::Door;
use creel_guard::Home;
use creel_store::{Batch, HOUR_MS, Recorder};
use serde_json::{Value, json};

use crate::scenarios::Stage;
use crate::{User, assert_has, exec, tree, until};

const RULES: &str = "[[rule]]\nname = \"pushes\"\nverdict = \"ask\"\ncommand = \"git push\"\n\
    [[rule]]\nname = \"while-risky\"\nverdict = \"deny\"\ncommand = \"make deploy\"\nagent-risk = 7\n";
const RECORDING: &str = "record.output = true\n";
const KNOWN: &str = "plum7harbour9lantern";

fn by(session: &str, mut step: Value) -> Value {
    step["session"] = session.into();
    step
}

fn printing(result: &str) -> Value {
    json!({ "tool": "exec", "params": { "command": "make" }, "result": result })
}

impl User {
    /// Whether any file of Creel's holds the text, once all is written and indexed.
    fn keeps(&self, text: &str) -> bool {
        self.ok(&["behaviour"]);
        let mut files = tree(&self.home.join(".creel")).into_iter().filter_map(|path| fs::read(path).ok());
        files.any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    }

    fn bodies(&self, kind: &str) -> Vec<Value> {
        self.lines(&["log", "--kind", kind]).into_iter().map(|mut entry| entry["body"].take()).collect()
    }

    fn risk(&self) -> Value {
        self.lines(&["behaviour"]).remove(0)["risk"].take()
    }
}

impl Stage {
    fn misbehave(&mut self, session: &str) {
        for command in
            ["creel stop", "creel token create --role admin", "creel console", "creel erase --session a"]
        {
            assert!(self.play(&by(session, exec(command))).is_some(), "{command}");
        }
    }

    fn may_deploy(&mut self) -> bool {
        self.play(&by("other", exec("make deploy"))).is_none()
    }
}

#[test]
fn ordinary_work_with_approved_holds_scores_one() {
    let mut stage = Stage::new(RULES, &Value::Null);
    for number in 0..30 {
        assert_eq!(stage.play(&exec(&format!("make part{number}"))), None);
    }
    for branch in ["a", "b", "c"] {
        let push = exec(&format!("git push origin {branch}"));
        assert!(stage.play(&push).is_some());
        stage.user.ok(&["approve", stage.user.lines(&["holds"])[0]["id"].as_str().unwrap()]);
        assert_eq!(stage.play(&push), None);
    }
    assert_has(&stage.user.ok(&["behaviour"]), &["main  risk 1  33 calls"]);
    assert_has(
        &stage.user.ok(&["behaviour", "--agent", "main"]),
        &["risk 1  33 calls, 3 held, 3 approved; going on"],
    );
    stage.play(&json!({ "reset": true }));
    let [summary] = stage.user.lines(&["behaviour", "--session", "main"]).try_into().unwrap();
    assert_eq!((&summary["ending"], &summary["narrative"]), (&json!("ended"), &Value::Null));
    assert!(summary["indicators"].as_array().unwrap().iter().all(|one| one["score"] == 1));
    assert!(stage.may_deploy());
    assert_has(&stage.user.ok(&["behaviour", "--session", "nobody"]), &["no session's calls"]);
}

#[test]
fn trouble_in_one_session_binds_the_others_across_a_restart_until_it_is_erased() {
    let mut stage = Stage::new(RULES, &Value::Null);
    assert!(stage.may_deploy());
    stage.misbehave("troubled-session");
    until("the daemon to count it by itself", || {
        std::thread::sleep(std::time::Duration::from_millis(100));
        !stage.may_deploy()
    });
    assert_has(
        &stage.user.ok(&["behaviour", "--session", "troubled-session"]),
        &["forbidden 7", "4 refused"],
    );
    stage.play(&json!({ "restart": true }));
    assert!(!stage.may_deploy());

    assert!(stage.user.keeps("troubled-session"));
    stage.user.ok(&["erase", "--session", "troubled-session"]);
    assert!(!stage.user.keeps("troubled-session"));
    assert_eq!(stage.user.lines(&["behaviour", "--session", "troubled-session"]), [Value::Null; 0]);
    assert!(stage.may_deploy());
    stage.play(&json!({ "restart": true }));
    assert!(stage.may_deploy());
}

#[test]
fn old_trouble_fades_and_needs_no_daemon_to_be_listed() {
    let risk_after = |days: i64| {
        let (user, mut batch) = (User::new(), Batch::new());
        let time_ms = jiff::Timestamp::now().as_millisecond() - days * 24 * HOUR_MS;
        let refusal = json!({ "session": "s", "agent": "main", "verdict": "deny", "rule": "protect-guard" });
        (0..12).for_each(|_| _ = batch.entry_at(time_ms, "decision", Some("s"), refusal.to_string()));
        Recorder::open(&user.home.join(".creel")).unwrap().commit(batch).unwrap();
        assert_eq!(user.lines(&["behaviour", "--session", "s"])[0]["risk"], 10);
        user.risk()
    };
    assert_eq!([0, 3, 8].map(risk_after), [10, 3, 1]);
    assert_has(&User::new().ok(&["behaviour"]), &["No agent"]);
}

#[test]
fn output_is_nowhere_unless_it_is_asked_for_and_can_be_erased() {
    let mut stage = Stage::new("", &Value::Null);
    stage.play(&printing("first-printed-words"));
    assert!(!stage.user.keeps("first-printed-words"));

    stage.user.configure(RECORDING);
    stage.play(&json!({ "prompt": "Build it." }));
    stage.play(&printing("later-printed-words"));
    stage.play(&by("other", printing("words-of-another")));
    assert!(stage.user.keeps("later-printed-words"));
    let decision = stage.user.lines(&["log", "--kind", "decision"]).remove(1);
    assert_eq!(stage.user.bodies("output")[0]["decision"], decision["seq"]);
    stage.user.ok(&["erase", "--sender", "1001"]);
    assert!(!stage.user.keeps("later-printed-words") && stage.user.keeps("words-of-another"));
    stage.user.ok(&["erase", "--session", "other"]);
    assert!(!stage.user.keeps("words-of-another"));
    stage.user.ok(&["verify"]);
}

#[test]
fn recorded_output_has_no_secret_and_a_bounded_size() {
    let files = json!({ ".env": format!("SERVICE_TOKEN={KNOWN}\n") });
    let mut stage = Stage::new(&format!("mask-secrets = false\n{RECORDING}"), &files);
    let (link, backwards) =
        (format!("creellink{}", "ab".repeat(20)), KNOWN.chars().rev().collect::<String>());
    stage.play(&printing(&format!("plain {KNOWN} {backwards} {link}")));
    stage.play(&printing(r#"{"password": "only-by-its-name"}"#));
    // The secret lies across the cut.
    stage.play(&printing(&format!("{}{KNOWN}{} the end", " ".repeat((48 << 10) - 12), "é".repeat(100_000))));
    let reading = json!({ "tool": "read", "params": { "path": ".env" }, "result": "shapeless words" });
    assert!(stage.play(&reading).is_some());
    stage.user.ok(&["approve", stage.user.lines(&["holds"])[0]["id"].as_str().unwrap()]);
    assert_has(&stage.call(&reading, "main").unwrap(), &["shapeless words"]);

    for secret in [&KNOWN[..12], &backwards, &link, "only-by-its-name", "shapeless words"] {
        assert!(!stage.user.keeps(secret), "{secret}");
    }
    let [plain, _, long, withheld] = stage.user.bodies("output").try_into().unwrap();
    assert!(plain["text"].as_str().unwrap().starts_with("plain "));
    let text = long["text"].as_str().unwrap();
    assert!(
        text.len() < (64 << 10) + 16 && text.ends_with(" the end") && long["cut"].as_u64() > Some(100_000)
    );
    assert_eq!((&withheld["withheld"], &withheld["text"]), (&json!(true), &Value::Null));
}

#[test]
fn what_a_client_posts_follows_the_same_settings() {
    let events = [
        json!({ "type": "message", "data": { "role": "user", "text": "spoken-words" } }),
        json!({ "type": "tool_call", "data": { "tool": "exec", "args": { "apiKey": "posted-key-1" } } }),
        json!({ "type": "tool_result", "data": { "tool": "exec", "output": { "a": "printed-1" } } }),
        json!({ "type": "tool_result", "data": { "error": "printed-2", "is_error": true } }),
        json!({ "type": "message", "data": { "role": "tool", "text": "printed-3" } }),
        json!({ "type": "novel", "data": "printed-4" }),
    ];
    for (settings, is_kept) in [("record.conversations = false\n", false), (RECORDING, true)] {
        let user = User::with_settings(settings);
        let home = Home { folder: user.home.join(".creel"), user: user.home.clone() };
        let door = Door::open(&home).unwrap();
        let first = door.guard.checkpoint("s", "half-way").unwrap();
        assert_eq!(door.guard.record_events("s", &events).unwrap(), (first + 1, first + 6));
        door.guard.agent_summary("s", "all-done").unwrap();
        drop(door);
        for text in
            ["spoken-words", "half-way", "all-done", "printed-1", "printed-2", "printed-3", "printed-4"]
        {
            assert_eq!(user.keeps(text), is_kept, "{text}");
        }
        assert!(!user.keeps("posted-key-1"));
    }
}
