//! Intaris's API on a real daemon, spoken to as its plugin speaks. No call is ever run.

mod escalations;
mod reports;

use serde_json::{Value, json};
use ureq::http::Request;

use crate::{Daemon, User, assert_has};

/// `git push` is held.
const SETTINGS: &str = "[[rule]]\nname = \"pushes\"\nverdict = \"ask\"\ncommand = \"git push\"\n";

struct Server {
    user: User,
    daemon: Option<Daemon>,
    url: String,
}

/// A client, with its API key.
struct Key(String);

impl Server {
    fn new(settings: &str) -> Self {
        let mut server = Self { user: User::with_settings(settings), daemon: None, url: String::new() };
        server.restart();
        server
    }

    /// After a `kill -9`.
    fn restart(&mut self) {
        drop(self.daemon.take());
        self.daemon = Some(self.user.serve());
        self.url = self.user.status()["url"].as_str().unwrap().into();
    }

    fn key(&self, role: &str, name: &str) -> Key {
        Key(self.user.ok(&["token", "create", "--role", role, "--name", name]).trim().into())
    }

    /// `line` is a method and what follows `/api/v1`.
    fn send_with(&self, header: (&str, &str), line: &str, body: &str) -> (u16, Value) {
        let (method, target) = line.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(format!("{}/api/v1{target}", self.url));
        let request = request.header(header.0, header.1).header("x-agent-id", "main");
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().new_agent();
        let mut response = match body {
            "" => agent.run(request.body(()).unwrap()),
            body => agent.run(request.header("content-type", "application/json").body(body).unwrap()),
        }
        .unwrap();
        let reply: Value = serde_json::from_str(&response.body_mut().read_to_string().unwrap()).unwrap();
        assert_eq!(response.status().is_success(), !reply["error"].is_string(), "{line}: {reply}");
        (response.status().as_u16(), reply)
    }

    fn send(&self, key: &Key, line: &str, body: Value) -> (u16, Value) {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.send_with(("authorization", &format!("Bearer {}", key.0)), line, &body)
    }

    #[track_caller]
    fn ok(&self, key: &Key, line: &str, body: Value) -> Value {
        let (status, reply) = self.send(key, line, body);
        assert_eq!(status, 200, "{line}: {reply}");
        reply
    }

    fn declare(&self, key: &Key, id: &str, more: Value) -> u16 {
        let mut body = json!({
            "session_id": id,
            "intention": "OpenClaw agent main session",
            "details": { "source": "openclaw", "working_directory": self.user.home.join("project") },
            "policy": { "allow_paths": ["/tmp/*", "/var/tmp/*"] },
        });
        more.as_object().into_iter().flatten().for_each(|(name, value)| body[name] = value.clone());
        self.send(key, "POST /intention", body).0
    }

    /// An agent with the session `s`.
    fn agent(&self, name: &str) -> Key {
        let key = self.key("agent", name);
        assert_eq!(self.declare(&key, "s", Value::Null), 200);
        key
    }

    #[track_caller]
    fn evaluate(&self, key: &Key, id: &str, tool: &str, args: Value) -> Value {
        self.ok(key, "POST /evaluate", json!({ "session_id": id, "tool": tool, "args": args }))
    }

    #[track_caller]
    fn exec(&self, key: &Key, id: &str, command: &str) -> Value {
        self.evaluate(key, id, "exec", json!({ "command": command }))
    }

    #[track_caller]
    fn decision(&self, key: &Key, id: &str, command: &str) -> Value {
        self.exec(key, id, command)["decision"].take()
    }

    #[track_caller]
    fn session(&self, key: &Key, id: &str) -> Value {
        self.ok(key, &format!("GET /session/{id}"), Value::Null)
    }

    /// What `creel session` and the record call it.
    fn session_key(&self, key: &Key, id: &str) -> String {
        self.session(key, id)["key"].as_str().unwrap().into()
    }

    fn set_status(&self, key: &Key, id: &str, status: &str) -> u16 {
        self.send(key, &format!("PATCH /session/{id}/status"), json!({ "status": status })).0
    }

    /// The bodies of one kind, oldest first.
    fn log(&self, kind: &str) -> Vec<Value> {
        self.user.lines(&["log", "--kind", kind]).into_iter().map(|mut entry| entry["body"].take()).collect()
    }
}

#[test]
fn a_call_gets_the_pipelines_verdict_and_is_recorded() {
    let server = Server::new(SETTINGS);
    assert!(!server.user.run(&["status"]).out.contains("NOT CONFINED"));
    let key = server.agent("claw");
    assert_eq!(server.declare(&key, "s", Value::Null), 409);

    // Code that Creel cannot read is not asked about, though nothing confines it.
    let allowed = server.exec(&key, "s", "python3 job.py && ./own-tool");
    for (field, value) in
        [("decision", "approve"), ("risk", "low"), ("path", "fast"), ("session_status", "active")]
    {
        assert_eq!(allowed[field], value, "{allowed}");
    }
    assert!(allowed["latency_ms"].is_u64() && allowed["injection_detected"] == false);
    let refused = server.evaluate(&key, "s", "bash", json!({ "command": "rm -rf ~" }));
    assert_eq!([&refused["decision"], &refused["risk"], &refused["path"]], ["deny", "critical", "critical"]);
    assert_eq!(server.decision(&key, "s", "git push"), "escalate");
    assert_eq!(
        server.ok(&key, "POST /evaluate", json!({ "session_id": "s", "tool": "exec" }))["decision"],
        "deny"
    );

    let decisions = server.log("decision");
    let results: Vec<&Value> = decisions.iter().map(|body| &body["result"]).collect();
    assert_eq!(results, ["permitted", "refused", "held", "refused"]);
    let first = &decisions[0];
    assert_eq!([&first["call_id"], &first["is_unconfined"]], [&allowed["call_id"], &json!(true)]);
    assert_eq!([&first["agent"], &first["sender"]], ["main", "intaris:claw"]);
    let audit = server.ok(&key, &format!("GET /audit/{}", refused["call_id"].as_str().unwrap()), Value::Null);
    assert_eq!([&audit["decision"], &audit["user_decision"]], [&json!("deny"), &Value::Null]);
    assert_has(&server.user.run(&["status"]).out, &["Intaris", "NOT CONFINED"]);
}

#[test]
fn what_needs_a_sandbox_is_refused() {
    let server = Server::new("");
    let key = server.agent("claw");
    assert_eq!(server.declare(&key, "reader", Value::Null), 200);
    server.user.ok(&["session", "read-only", &server.session_key(&key, "reader")]);
    assert_eq!(server.decision(&key, "reader", "cat notes.txt"), "approve");
    assert_eq!(server.decision(&key, "reader", "python3 job.py"), "deny");
    assert_eq!(server.decision(&key, "s", "python3 job.py"), "approve");
    server.user.configure("sandbox.network = \"filtered\"");
    assert_eq!(server.decision(&key, "s", "python3 job.py"), "deny");
}

#[test]
fn keys_and_bad_requests() {
    let server = Server::new("");
    let key = server.agent("claw");
    assert_eq!(server.send_with(("x-api-key", &key.0), "GET /session/s", "").0, 200);
    for header in [("x-api-key", "wrong"), ("authorization", "Bearer wrong"), ("accept", "*/*")] {
        assert_eq!(server.send_with(header, "POST /evaluate", "{").0, 401);
    }
    let long = "x".repeat(5000);
    for (status, line, body) in [
        (422, "POST /evaluate", json!("text")),
        (422, "POST /evaluate", json!({ "session_id": "s", "tool": "exec", "args": "ls" })),
        (422, "POST /evaluate", json!({ "session_id": "s", "tool": long })),
        (422, "POST /evaluate", json!({ "session_id": "s", "tool": "read", "minimum_outcome": "escalate" })),
        (404, "POST /evaluate", json!({ "session_id": "other", "tool": "read" })),
        (422, "POST /intention", json!({ "session_id": "a b" })),
        (422, "POST /intention", json!({ "session_id": long })),
        (422, "POST /intention", json!({ "session_id": "t", "details": { "note": long } })),
        (404, "POST /intention", json!({ "session_id": "t", "parent_session_id": "other" })),
        (422, "PATCH /session/s/status", json!({ "status": "paused" })),
        (422, "POST /session/s/events", json!([{ "data": {} }])),
        (404, "GET /audit/unknown", Value::Null),
        (404, "GET /sessions", Value::Null),
        (405, "GET /evaluate", Value::Null),
    ] {
        assert_eq!(server.send(&key, line, body).0, status, "{line}");
    }
    assert_eq!(server.log("decision"), [] as [Value; 0]);
    // Refusing this would block all of the session's calls.
    assert_eq!(server.declare(&key, "t", json!({ "intention": long })), 200);
    assert_eq!(server.session(&key, "t")["intention"], long[..500]);
    server.user.ok(&["token", "revoke", "claw"]);
    assert_eq!(server.send(&key, "GET /session/s", Value::Null).0, 401);
}

#[test]
fn a_call_that_cannot_be_recorded_is_denied_and_not_a_server_error() {
    let server = Server::new("");
    let key = server.agent("claw");
    assert_eq!(server.decision(&key, "s", "ls"), "approve");
    // Its next call must store that it is active again.
    assert_eq!(server.set_status(&key, "s", "idle"), 200);
    std::fs::remove_file(server.user.home.join(".creel/record.db")).unwrap();
    assert_eq!(server.decision(&key, "s", "ls"), "deny");
}

#[test]
fn a_policy_tightens_and_never_loosens() {
    let mut server = Server::new(SETTINGS);
    let key = server.agent("claw");
    let policy = json!({
        "allow_tools": ["*"], "allow_commands": ["*"], "allow_paths": ["/*"], "read_only_required": false,
        "deny_tools": ["web_*", "tt?"],
        "deny_commands": ["npm publish*", "make deploy", "* | tee [a-z].log", "say \"it's\\\""],
        "deny_paths": ["/srv/*.pem", "*/vault/*", "/opt/{a}"],
    });
    assert_eq!(server.declare(&key, "tight", json!({ "policy": policy })), 200);
    assert_eq!(server.declare(&key, "child", json!({ "parent_session_id": "tight" })), 200);
    server.restart();

    let command = |text: &str| ("exec", json!({ "command": text }));
    let read = |path: &str| ("read", json!({ "path": path }));
    let denied = [
        ("web_search", json!({ "query": "weather" })),
        ("tts", json!({ "text": "hello" })),
        command("cd app && env A=1 make deploy"),
        command("ls | tee a.log"),
        command("cat /srv/site/keys/a.pem"),
        read("vault/plan.md"),
        read("/opt/{a}"),
    ];
    for (index, (tool, args)) in denied.into_iter().enumerate() {
        // A few refusals each, or Creel would suspend the session.
        let id = ["tight", "child"][index % 2];
        let refused = server.evaluate(&key, id, tool, args.clone());
        assert_has(refused["reasoning"].as_str().unwrap(), &["The session's policy"]);
        assert_eq!(refused["decision"], "deny", "{args}");
        assert_ne!(server.evaluate(&key, "s", tool, args.clone())["decision"], "deny", "{args}");
    }
    for (tool, args) in
        [command("make test"), command("echo make deploy"), read("/srv/a.txt"), read("/opt/a")]
    {
        assert_eq!(server.evaluate(&key, "tight", tool, args.clone())["decision"], "approve", "{args}");
    }
    assert_eq!(server.decision(&key, "tight", "git push"), "escalate");
    assert_eq!(server.decision(&key, "tight", "touch /srv/new.txt"), "escalate");
    assert_eq!(server.decision(&key, "tight", "rm -rf ~"), "deny");

    assert_eq!(server.send(&key, "PATCH /session/tight", json!({ "policy": {} })).0, 422);
    for policy in [
        json!({ "read_only_required": true }),
        json!({ "deny_tools": "exec" }),
        json!({ "deny_tools": ["!read"] }),
        json!({ "deny_paths": ["../a"] }),
        json!({ "deny_tools": (0..201).map(|n| format!("tool{n}")).collect::<Vec<_>>() }),
    ] {
        assert_eq!(server.declare(&key, "bad", json!({ "policy": policy })), 422, "{policy}");
    }
    assert_eq!(server.send(&key, "GET /session/bad", Value::Null).0, 404);
}

#[test]
fn an_update_replaces_neither_the_intention_with_a_generic_one_nor_the_workspace() {
    let server = Server::new("");
    let key = server.key("agent", "claw");
    let update = |id: &str, intention: &str, folder: &str| {
        let body = json!({ "intention": intention, "details": { "working_directory": folder } });
        server.ok(&key, &format!("PATCH /session/{id}"), body)["intention"].take()
    };
    assert_eq!(server.declare(&key, "s", json!({ "intention": "Fix the login" })), 200);
    assert_eq!(update("s", "OpenClaw agent main session in /srv/my app", "/srv"), "Fix the login");
    assert_eq!(update("s", "Fix the session in auth.rs", "/srv"), "Fix the session in auth.rs");
    assert_eq!(server.decision(&key, "s", "touch /srv/a.txt"), "escalate");

    assert_eq!(server.declare(&key, "late", json!({ "details": {} })), 200);
    update("late", "", "/");
    assert_eq!(server.decision(&key, "late", "touch /srv/a.txt"), "escalate");
    update("late", "", "/srv");
    assert_eq!(server.decision(&key, "late", "touch /srv/a.txt"), "approve");
}

#[test]
fn a_token_reaches_only_its_own_sessions() {
    let server = Server::new(SETTINGS);
    let (own, other, viewer) =
        (server.agent("own"), server.key("agent", "other"), server.key("viewer", "eye"));
    let calls = ["ls", "git push"].map(|command| server.exec(&own, "s", command)["call_id"].take());
    for name in ["s".to_owned(), server.session_key(&own, "s")] {
        for (line, body) in [
            (format!("PATCH /session/{name}"), json!({ "intention": "Other work" })),
            (format!("POST /session/{name}/agent-summary"), json!({ "summary": "Done" })),
            (format!("POST /session/{name}/events"), json!([])),
            ("POST /evaluate".into(), json!({ "session_id": name, "tool": "ls" })),
            ("POST /reasoning".into(), json!({ "session_id": name, "content": "User message: /safely" })),
            ("POST /checkpoint".into(), json!({ "session_id": name, "content": "Fine" })),
            ("POST /intention".into(), json!({ "session_id": "child", "parent_session_id": name })),
        ] {
            assert_eq!(
                [&other, &viewer].map(|key| server.send(key, &line, body.clone()).0),
                [404; 2],
                "{line}"
            );
        }
        assert_eq!([&other, &viewer].map(|key| server.set_status(key, &name, "terminated")), [404, 403]);
        let show = format!("GET /session/{name}");
        assert_eq!([&other, &viewer].map(|key| server.send(key, &show, Value::Null).0), [404, 200]);
    }
    for id in calls {
        let audit = format!("GET /audit/{}", id.as_str().unwrap());
        assert_eq!(
            [&own, &other, &viewer].map(|key| server.send(key, &audit, Value::Null).0),
            [200, 404, 200]
        );
    }

    // The same id is another session, and OpenClaw's key is only an id.
    for id in ["s", "agent:main:main"] {
        assert_eq!(server.declare(&other, id, Value::Null), 200);
        assert_eq!(server.set_status(&other, id, "terminated"), 200);
        assert_eq!(server.decision(&other, id, "ls"), "deny");
    }
    assert_eq!(server.decision(&own, "s", "ls"), "approve");
    let call = json!({ "tool": "ls", "session": "agent:main:main" });
    assert!(server.user.connect().decide(call).unwrap()["permit"].is_u64());
    assert_eq!(server.send(&viewer, "GET /session/s", Value::Null).0, 409);
}

#[test]
fn statuses_are_containments_that_the_client_cannot_lift() {
    let mut server = Server::new("");
    let (key, approver) = (server.agent("claw"), server.key("approver", "phone"));
    assert_eq!(server.declare(&key, "child", json!({ "parent_session_id": "s" })), 200);
    assert_eq!(server.set_status(&key, "s", "idle"), 200);
    server.user.ok(&["session", "suspend", &server.session_key(&key, "s"), "--reason", "looks odd"]);
    assert_eq!(server.session(&key, "child")["status"], "suspended");

    assert_eq!(
        ["suspended", "idle", "active"].map(|status| server.set_status(&key, "s", status)),
        [200, 200, 403]
    );
    server.restart();
    for id in ["s", "child"] {
        let refused = server.exec(&key, id, "ls");
        assert_eq!([&refused["decision"], &refused["session_status"]], ["deny", "suspended"]);
        assert_has(refused["status_reason"].as_str().unwrap(), &["looks odd"]);
    }
    // The plugin now polls until it reads `active`, though it had said `idle`.
    server.user.ok(&["session", "lift", &server.session_key(&key, "s")]);
    assert_eq!(server.session(&key, "s")["status"], "active");

    assert_eq!(server.set_status(&approver, "s", "terminated"), 200);
    assert_eq!(server.exec(&key, "s", "ls")["session_status"], "terminated");
    assert_eq!(server.set_status(&approver, "s", "active"), 200);
    assert_eq!(server.decision(&key, "s", "ls"), "approve");

    assert_eq!(server.set_status(&key, "s", "completed"), 200);
    let refused = server.exec(&key, "s", "ls");
    assert_eq!([&refused["decision"], &refused["session_status"]], ["deny", "completed"]);
    assert_eq!(server.set_status(&key, "s", "active"), 200);
    assert_eq!(server.decision(&key, "s", "ls"), "approve");
}

#[test]
fn a_session_in_a_loop_is_suspended_and_gets_no_429() {
    let server = Server::new("containment.max-calls = 2");
    let key = server.agent("claw");
    let statuses =
        ["ls", "pwd", "id"].map(|command| server.exec(&key, "s", command)["session_status"].take());
    assert_eq!(statuses, ["active", "active", "suspended"]);
    assert_eq!(server.set_status(&key, "s", "active"), 403);
    assert_eq!(server.decision(&key, "s", "ls"), "deny");
}

#[test]
fn past_its_limit_a_token_loses_only_its_own_oldest_sessions() {
    let server = Server::new("");
    let (calm, busy) = (server.agent("calm"), server.agent("busy"));
    for number in 1..1000 {
        assert_eq!(server.declare(&busy, &number.to_string(), Value::Null), 200);
    }
    assert_eq!(server.set_status(&busy, "500", "completed"), 200);
    let found = |key, id: &str| server.send(key, &format!("GET /session/{id}"), Value::Null).0;
    assert_eq!(server.declare(&busy, "1000", Value::Null), 200);
    assert_eq!([found(&busy, "500"), found(&busy, "s")], [404, 200]);
    assert_eq!(server.declare(&busy, "1001", Value::Null), 200);
    assert_eq!([found(&busy, "s"), found(&busy, "1"), found(&calm, "s")], [404, 200, 200]);
}
