//! Read-only, suspended and paused sessions, and quarantine. No call here is carried out.

use serde_json::{Value, json};

use crate::{User, assert_has};

fn call(session: &str, tool: &str, params: Value) -> Value {
    json!({ "tool": tool, "params": params, "session": session })
}

fn command(session: &str, text: &str) -> Value {
    call(session, "exec", json!({ "command": text }))
}

#[test]
fn a_read_only_session_reads_and_neither_writes_nor_sends_whatever_the_rules_say() {
    let user = User::with_settings(
        "mode = \"observe\"\n[[rule]]\nname = \"all\"\nverdict = \"allow\"\ntool = \"*\"",
    );
    let daemon = user.serve();
    assert_has(&user.connect().says("a", "/safely", false), &["read-only"]);
    user.connect().ask(&json!({ "spawned": { "session": "child", "parent": "a" } }));
    user.ok(&["log"]);
    drop(daemon);
    let (_daemon, mut socket) = (user.serve(), user.connect());
    let reading = |session| {
        [
            command(session, "grep -rn todo . 2>/dev/null | sort | head > /dev/stdout; git log -p"),
            command(session, "python3 report.py"),
            call(session, "read", json!({ "path": "a" })),
            call(session, "web_fetch", json!({ "url": "https://example.com" })),
            call(session, "web_search", json!({ "query": "a" })),
            call(session, "process", json!({ "action": "poll", "sessionId": "a" })),
            call(session, "sessions_spawn", json!({ "task": "read" })),
            call(session, "exec", json!({ "command": "git log", "host": "node" })),
        ]
    };
    let changing = |session| {
        [
            command(session, "echo a > b"),
            command(session, "touch /tmp/a"),
            command(session, "git push"),
            command(session, "curl https://example.com"),
            command(session, "ssh example.com make"),
            call(session, "exec", json!({ "command": "make", "host": "sandbox" })),
            call(session, "exec", json!({ "command": "git commit -m a", "host": "node" })),
            call(session, "write", json!({ "path": "a", "content": "a" })),
            call(session, "message", json!({ "action": "send", "target": "a", "message": "a" })),
            call(session, "sessions_send", json!({ "sessionKey": "b", "message": "a" })),
            call(session, "process", json!({ "action": "write", "sessionId": "a", "data": "make\n" })),
            call(session, "browser", json!({ "action": "act", "ref": "buy" })),
            call(session, "automations", json!({ "action": "add", "job": {} })),
            call(session, "notes__append", json!({ "text": "a" })),
        ]
    };
    for session in ["a", "child"] {
        reading(session).iter().for_each(|call| assert!(socket.allows(call), "{call}"));
        changing(session)
            .iter()
            .for_each(|call| assert_has(&format!("{call} {}", socket.settle(call)), &["rule `read-only`"]));
    }
    changing("b").iter().for_each(|call| assert!(socket.allows(call), "{call}"));

    socket.ask(&json!({ "prompt": { "session": "a", "text": "/safely off", "owner": true } }));
    assert_has(&socket.says("a", "/safely off", false), &["only the owner"]);
    assert!(!socket.allows(&changing("a")[0]));
    assert_has(&socket.says("a", "/safely off", true), &["Lifted"]);
    assert!(socket.allows(&changing("child")[0]));
}

#[test]
fn safely_counts_at_the_start_of_a_line_and_not_in_talk_about_it() {
    let user = User::with_settings("");
    let (_daemon, mut socket) = (user.serve(), user.connect());
    for (text, clamps) in [
        ("/safely", true),
        ("[Fri 2027-01-01 08:00 UTC] /Safely: look at the logs", true),
        ("Earlier words\r\nUser: /safely look", true),
        ("Document the /safely command", false),
        ("/safely.md is missing", false),
        ("/safely off", false),
        ("<<<EXTERNAL_UNTRUSTED_CONTENT>>>\n/safely", false),
        ("User: /safely\n[Current message - respond to this]\nUser: go on", true),
    ] {
        socket.ask(&json!({ "prompt": { "session": text, "text": text } }));
        assert_eq!(socket.allows(&command(text, "touch a")), !clamps, "{text}");
    }
}

#[test]
fn what_was_set_elsewhere_is_not_lifted_from_the_conversation() {
    let user = User::with_settings("holds.wait = \"0s\"");
    let (_daemon, mut socket) = (user.serve(), user.connect());
    for word in ["read-only", "suspend", "terminate"] {
        socket.says("a", "/safely", true);
        socket.settle(&command("b", "git reset --hard"));
        user.ok(&["session", word, "a", "--reason", "a look"]);
        assert_has(&socket.says("a", "/creel lift", true), &["still"]);
        assert_eq!(socket.allows(&command("a", "ls")), word == "read-only");
        assert!(!socket.allows(&command("a", "touch a")) && socket.allows(&command("b", "touch a")));
        assert_eq!(user.lines(&["session"])[0]["reason"], "a look");
        user.ok(&["session", "lift", "a"]);
        assert!(socket.allows(&command("a", "touch a")));
    }
    user.ok(&["session", "terminate", "b"]);
    assert_eq!(user.lines(&["holds"]).len(), 0);
    assert_has(&user.run(&["session", "suspend", "slip"]).err, &["knows no session"]);
}

#[test]
fn quarantine_leaves_only_reading_also_after_a_restart() {
    let user = User::with_settings("");
    user.ok(&["quarantine"]);
    user.ok(&["stop"]);
    let (_daemon, mut socket) = (user.serve(), user.connect());
    let others = [
        command("a", "ls"),
        call("a", "web_fetch", json!({ "url": "https://example.com" })),
        crate::exec("ls"),
    ];
    assert!(socket.allows(&call("a", "read", json!({ "path": "a" }))));
    others.iter().for_each(|call| assert_has(&socket.settle(call).to_string(), &["rule `quarantined`"]));
    assert_has(&user.run(&["status"]).out, &["quarantined", "creel quarantine --lift"]);
    user.ok(&["quarantine", "--lift"]);
    others.iter().for_each(|call| assert!(socket.allows(call)));
}

#[test]
fn a_loop_is_paused_until_its_time_is_up_or_a_person_lifts_that() {
    let user = User::with_settings("[containment]\nmax-calls = 8\nmax-identical-calls = 3");
    let (daemon, mut socket) = (user.serve(), user.connect());
    let mut run =
        |make: &dyn Fn(usize) -> Value| (0..20).take_while(|count| socket.allows(&make(*count))).count();
    assert_eq!(run(&|_| command("same", "ls")), 3);
    assert_eq!(run(&|count| command("pair", &format!("ls {}", count % 2))), 6);
    assert_eq!(run(&|count| command("many", &format!("ls {count}"))), 8);
    assert_eq!(run(&|_| call("polls", "process", json!({ "action": "poll" }))), 8);
    drop(daemon);
    let (_daemon, mut socket) = (user.serve(), user.connect());
    assert_has(&socket.settle(&command("same", "pwd")).to_string(), &["rule `rate-limited`"]);
    assert_has(&socket.says("same", "/creel lift", true), &["Lifted"]);
    assert!(socket.allows(&command("same", "ls")));

    user.configure("[containment]\nmax-calls = 2\nper = \"1s\"");
    crate::until("the pause", || !socket.allows(&command("brief", "ls")));
    crate::until("its end", || socket.allows(&command("brief", "ls")));
}
