//! The client polls, and runs the call as soon as it reads an approval.

use std::{fs, thread};

use serde_json::{Value, json};

use super::{Key, SETTINGS, Server};
use crate::{assert_has, tree, until};

impl Server {
    /// Gives the call's id.
    #[track_caller]
    fn escalate(&self, key: &Key, command: &str) -> String {
        let held = self.exec(key, "s", command);
        assert_eq!(held["decision"], "escalate", "{held}");
        held["call_id"].as_str().unwrap().into()
    }

    fn poll(&self, key: &Key, call: &str) -> Value {
        self.ok(key, &format!("GET /audit/{call}"), Value::Null)
    }

    fn approve(&self, key: &Key, call: &str, flags: &[&str]) -> String {
        self.user.ok(&[&["approve", self.poll(key, call)["hold"].as_str().unwrap()], flags].concat())
    }

    fn permits(&self) -> Vec<Value> {
        self.log("decision").into_iter().filter(|body| body["result"] == "permitted").collect()
    }

    fn files_hold(&self, text: &str) -> bool {
        let files = tree(&self.user.home.join(".creel")).into_iter().filter(|path| path.is_file());
        files
            .filter_map(|path| fs::read(path).ok())
            .any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    }
}

#[test]
fn an_approval_is_used_up_and_recorded_when_its_client_reads_it() {
    let mut server = Server::new(SETTINGS);
    let (key, approver) = (server.agent("claw"), server.key("approver", "phone"));
    let call = server.escalate(&key, "git push");
    server.restart();
    assert_eq!(server.poll(&key, &call)["user_decision"], Value::Null);
    let answer = json!({ "call_id": call, "decision": "approve", "note": "Go on" });
    assert_eq!(server.ok(&approver, "POST /decision", answer.clone()), json!({ "ok": true }));
    assert_eq!(server.send(&approver, "POST /decision", answer).0, 409);
    assert_eq!(server.poll(&approver, &call)["user_decision"], "approve");
    assert_eq!(server.permits().len(), 0);

    server.restart();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(server.poll(&key, &call)["user_decision"], "approve"));
        }
    });
    server.restart();
    let read = server.poll(&key, &call);
    assert_eq!(
        [&read["user_decision"], &read["user_note"], &read["resolved_by"]],
        ["approve", "Go on", "phone"]
    );
    let [permit] = &server.permits()[..] else { panic!("there must be one permit") };
    assert_eq!([&permit["call_id"], &permit["hold"]], [&read["call_id"], &read["hold"]]);
    assert_eq!(server.decision(&key, "s", "git push"), "escalate");
}

#[test]
fn of_two_identical_calls_one_runs_unless_the_approval_is_for_the_session() {
    let server = Server::new(SETTINGS);
    let key = server.agent("claw");
    let calls = [(); 2].map(|()| server.escalate(&key, "git push"));
    assert_has(&server.approve(&key, &calls[0], &[]), &["goes ahead"]);
    assert_eq!(calls.map(|call| server.poll(&key, &call)["user_decision"].take()), ["approve", "deny"]);

    let calls = [(); 2].map(|()| server.escalate(&key, "git push"));
    server.approve(&key, &calls[0], &["--session"]);
    assert_eq!(calls.map(|call| server.poll(&key, &call)["user_decision"].take()), ["approve"; 2]);
    assert_eq!(server.decision(&key, "s", "git push"), "approve");
}

#[test]
fn no_token_answers_for_its_own_session() {
    let server = Server::new(SETTINGS);
    let (agent, viewer, admin) =
        (server.agent("claw"), server.key("viewer", "eye"), server.key("admin", "root"));
    assert_eq!(server.declare(&admin, "s", Value::Null), 200);
    let (agents, admins) = (server.escalate(&agent, "git push"), server.escalate(&admin, "git push"));
    let decide = |key, call: &str, decision: &str| {
        server.send(key, "POST /decision", json!({ "call_id": call, "decision": decision, "note": "No" })).0
    };
    for (key, call) in [(&agent, &agents), (&agent, &admins), (&viewer, &agents), (&admin, &admins)] {
        assert_eq!(decide(key, call, "approve"), 403);
    }
    assert_eq!(["escalate", "allow"].map(|word| decide(&admin, &agents, word)), [422; 2]);
    assert_eq!(server.user.lines(&["holds"]).len(), 2);
    assert_eq!(decide(&admin, &agents, "deny"), 200);
    let read = server.poll(&agent, &agents);
    assert_eq!([&read["user_decision"], &read["user_note"]], ["deny", "No"]);
    assert_eq!(server.permits().len(), 0);
}

#[test]
fn an_approval_does_not_outlast_a_suspension_or_a_changed_script() {
    let server = Server::new(SETTINGS);
    let key = server.agent("claw");
    server.user.write("project/ship.sh", "git push origin draft\n");
    let call = server.escalate(&key, "bash ship.sh");
    server.approve(&key, &call, &[]);
    server.user.write("project/ship.sh", "git push origin main\n");
    assert_eq!(server.poll(&key, &call)["user_decision"], Value::Null);

    server.approve(&key, &call, &[]);
    assert_eq!(server.set_status(&key, "s", "suspended"), 200);
    let read = server.poll(&key, &call);
    assert_eq!(read["user_decision"], "deny");
    assert_has(read["user_note"].as_str().unwrap(), &["suspended"]);
    assert_eq!(server.permits().len(), 0);
}

#[test]
fn a_hold_that_ends_unanswered_ends_the_polling() {
    let server = Server::new(SETTINGS);
    let (key, other) = (server.agent("claw"), server.agent("other"));
    let withdrawn = server.escalate(&other, "git push");
    assert_eq!(server.set_status(&other, "s", "terminated"), 200);
    assert_eq!(server.poll(&other, &withdrawn)["user_decision"], "deny");

    server.user.configure(&format!("holds.expire-after = \"1s\"\n{SETTINGS}"));
    let call = server.escalate(&key, "git push");
    until("the expiry", || server.poll(&key, &call)["user_decision"] == "deny");
    assert_has(server.poll(&key, &call)["user_note"].as_str().unwrap(), &["expired"]);
}

#[test]
fn a_call_with_a_secret_is_never_stored_so_after_a_restart_it_is_sent_again() {
    let mut server = Server::new(SETTINGS);
    let key = server.agent("claw");
    let secret = ["ghp", "R7k2mQ9xV4bN8cL1zT6yH3jF5dS0aW2eU9iO"].join("_");
    let command = format!("GH_TOKEN={secret} git push");
    let call = server.escalate(&key, &command);
    server.approve(&key, &call, &[]);
    assert_eq!(server.poll(&key, &call)["user_decision"], "approve");

    let call = server.escalate(&key, &command);
    server.restart();
    server.approve(&key, &call, &[]);
    let read = server.poll(&key, &call);
    assert_eq!(read["user_decision"], "deny");
    assert_has(read["user_note"].as_str().unwrap(), &["Send the identical call again"]);
    assert_eq!(server.decision(&key, "s", &command), "approve");
    assert!(server.files_hold("git push") && !server.files_hold(&secret));
}

#[test]
fn erasing_a_session_takes_its_texts_and_leaves_its_policy() {
    let server = Server::new(SETTINGS);
    let key = server.key("agent", "claw");
    let declared = json!({ "intention": "Plan the walrus party", "policy": { "deny_tools": ["tts"] } });
    assert_eq!(server.declare(&key, "s", declared), 200);
    let call = server.escalate(&key, "git push origin walrus");
    assert!(server.files_hold("walrus"));
    server.user.ok(&["erase", "--session", &server.session_key(&key, "s")]);
    assert!(!server.files_hold("walrus"));
    assert_eq!(server.poll(&key, &call)["user_decision"], "deny");
    assert_eq!(server.evaluate(&key, "s", "tts", json!({}))["decision"], "deny");
}
