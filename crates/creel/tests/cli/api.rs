//! The JSON API of a real daemon. Every reply is checked against the daemon's own description.

use std::io::{BufRead, BufReader};
use std::sync::Barrier;
use std::{fs, thread};

use serde_json::{Value, json};
use ureq::http::{Request, Response};

use crate::{Daemon, User, assert_has, exec, tree, until};

const ROLES: [&str; 4] = ["agent", "viewer", "approver", "admin"];

/// `git push` is held, and does not wait.
const SETTINGS: &str =
    "holds.wait = \"0s\"\n[[rule]]\nname = \"pushes\"\nverdict = \"ask\"\ncommand = \"git push\"\n";

struct Api {
    user: User,
    url: String,
    tokens: [String; 4],
    description: Value,
    _daemon: Daemon,
}

impl Api {
    fn new(settings: &str) -> Self {
        let user = User::with_settings(settings);
        let daemon = user.serve();
        let url = user.status()["url"].as_str().unwrap().to_owned();
        let tokens =
            ROLES.map(|role| user.ok(&["token", "create", "--role", role, "--name", role]).trim().into());
        let mut api = Self { user, url, tokens, description: Value::Null, _daemon: daemon };
        api.description = serde_json::from_str(&api.text("nobody", "/openapi.json")).unwrap();
        api
    }

    /// `line` is a method and a target. A role that has no token sends none.
    fn open(&self, role: &str, line: &str, body: &Value) -> Response<ureq::Body> {
        let (method, target) = line.split_once(' ').unwrap();
        let mut request = Request::builder().method(method).uri(format!("{}{target}", self.url));
        if let Some(rank) = ROLES.iter().position(|known| *known == role) {
            request = request.header("authorization", format!("Bearer {}", self.tokens[rank]));
        }
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().new_agent();
        match body {
            Value::Null => agent.run(request.body(()).unwrap()),
            body => {
                agent.run(request.header("content-type", "application/json").body(body.to_string()).unwrap())
            }
        }
        .unwrap()
    }

    fn text(&self, role: &str, target: &str) -> String {
        self.open(role, &format!("GET {target}"), &Value::Null).body_mut().read_to_string().unwrap()
    }

    fn send(&self, role: &str, line: &str, body: Value) -> (u16, Value) {
        let mut response = self.open(role, line, &body);
        assert_eq!(response.headers()["content-type"], "application/json", "{line}");
        let (status, reply) = (response.status().as_u16(), response.body_mut().read_to_string().unwrap());
        let reply = serde_json::from_str(&reply).unwrap();
        let responses = &self.operation(line)["responses"];
        let described = responses.get(status.to_string()).unwrap_or(&responses["default"]);
        self.validate(&described["content"]["application/json"]["schema"], &reply);
        (status, reply)
    }

    #[track_caller]
    fn ok(&self, role: &str, line: &str, body: Value) -> Value {
        let (status, reply) = self.send(role, line, body.clone());
        assert!(status < 300, "{line}: {status} {reply}");
        if !body.is_null() {
            self.validate(
                &self.operation(line)["requestBody"]["content"]["application/json"]["schema"],
                &body,
            );
        }
        reply
    }

    #[track_caller]
    fn get(&self, target: &str) -> Value {
        self.ok("viewer", &format!("GET {target}"), Value::Null)
    }

    fn operation(&self, line: &str) -> &Value {
        let (method, target) = line.split_once(' ').unwrap();
        let given: Vec<&str> = target.split('?').next().unwrap().split('/').collect();
        let fits = |path: &str| {
            path.split('/').count() == given.len()
                && path.split('/').zip(&given).all(|(part, given)| part.starts_with('{') || part == *given)
        };
        let mut paths = self.description["paths"].as_object().unwrap().iter();
        &paths.find(|(path, _)| fits(path)).unwrap().1[method.to_lowercase()]
    }

    fn validate(&self, schema: &Value, value: &Value) {
        assert!(schema.is_object(), "nothing describes {value}");
        let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
        let whole = json!({ "allOf": [schema], "components": self.description["components"] });
        compiler.enable_format_assertions();
        compiler.add_resource("urn:creel", whole).unwrap();
        let index = compiler.compile("urn:creel", &mut schemas).unwrap();
        schemas.validate(value, index).unwrap_or_else(|error| panic!("{error:#}\nin {value}"));
    }

    fn decide(&self, session: &str, command: &str) -> Value {
        let mut call = exec(command);
        (call["session"], call["agent"]) = (session.into(), "main".into());
        let mut socket = self.user.connect();
        let first = socket.decide(call).unwrap();
        // Until it has given up, a held call could take an answer that is meant for the next one.
        if first["held"].is_string() {
            socket.0.read_line(&mut String::new()).unwrap();
        }
        first
    }

    fn permits(&self, session: &str, command: &str) -> bool {
        self.decide(session, command)["permit"].is_u64()
    }

    fn hold(&self, session: &str, command: &str) -> String {
        self.decide(session, command)["held"].as_str().unwrap().into()
    }
}

fn field(items: &Value, name: &str) -> Value {
    items.as_array().unwrap().iter().map(|item| item[name].clone()).collect()
}

#[test]
fn every_described_route_is_served_to_its_role_and_no_lower() {
    let api = Api::new(SETTINGS);
    assert_eq!(api.description["openapi"], "3.1.0");
    let mut changes = Vec::new();
    for (path, methods) in api.description["paths"].as_object().unwrap() {
        let target =
            path.replace("{id}", "0").replace("{session}", "0").replace("{seq}", "0").replace("{agent}", "0");
        for method in ["GET", "POST", "PUT", "PATCH", "DELETE"] {
            let (line, operation) = (format!("{method} {target}"), &methods[method.to_lowercase()]);
            let status = |role| api.open(role, &line, &Value::Null).status().as_u16();
            let Some(least) = operation["security"][0]["token"][0].as_str() else {
                let is_open = !operation.is_null() && ["/healthz", "/readyz"].contains(&path.as_str());
                assert_eq!(
                    status(if is_open { "nobody" } else { "admin" }),
                    if is_open { 200 } else { 405 },
                    "{line}"
                );
                continue;
            };
            assert_eq!(api.send("nobody", &line, Value::Null).0, 401, "{line}");
            for role in ROLES.iter().take_while(|role| **role != least) {
                assert_eq!(api.send(role, &line, Value::Null).0, 403, "{role} {line}");
            }
            let served = status(least);
            let is_described = operation["responses"].get(served.to_string()).is_some();
            assert!(least != "agent" && (is_described || [400, 415].contains(&served)), "{line}: {served}");
            changes.extend((least != "viewer").then(|| format!("{least} {method} {path}")));
        }
    }
    changes.sort();
    let expected = [
        "admin DELETE /v1/quarantine",
        "approver DELETE /v1/containments/{session}",
        "approver DELETE /v1/marks/{session}",
        "approver DELETE /v1/tasks/{id}",
        "approver POST /v1/containments",
        "approver POST /v1/holds/{id}/answer",
        "approver POST /v1/quarantine",
        "approver POST /v1/tasks",
    ];
    assert_eq!(changes, expected);
}

#[test]
fn a_hold_is_answered_once_and_only_as_far_as_the_role_reaches() {
    let api = Api::new(SETTINGS);
    let id = api.hold("one", "git push origin a");
    let (answer, hold) = (format!("POST /v1/holds/{id}/answer"), api.get(&format!("/v1/holds/{id}")));
    assert_eq!(api.get("/v1/holds"), json!([hold]));
    assert_eq!((&hold["summary"], &hold["rule"]), (&json!("git push origin a"), &json!("pushes")));
    assert_eq!(api.get("/v1/status")["holds"], 1);
    for (role, body, status) in [
        ("agent", json!({ "approve": true }), 403),
        ("viewer", json!({ "approve": true }), 403),
        ("approver", json!({ "approve": true, "scope": "always" }), 403),
        ("admin", json!({ "approve": true, "scop": "once" }), 422),
        ("admin", json!({ "note": "yes" }), 422),
    ] {
        assert_eq!(api.send(role, &answer, body).0, status);
        assert_eq!(api.hold("one", "git push origin a"), id);
    }

    let start = Barrier::new(6);
    let race =
        || (start.wait(), api.send("approver", &answer, json!({ "approve": true, "note": "go on" })).0).1;
    let mut statuses =
        thread::scope(|scope| [(); 6].map(|()| scope.spawn(race)).map(|racer| racer.join().unwrap()));
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 409, 409, 409, 409, 409]);
    let answers = field(&api.get("/v1/entries?kind=answer")["items"], "body");
    assert_eq!(
        json!(["by", "via", "note"].map(|name| field(&answers, name))),
        json!([["approver"], ["api"], ["go on"]])
    );
    assert!(api.permits("one", "git push origin a"));

    let answer = |body| {
        api.ok("admin", &format!("POST /v1/holds/{}/answer", api.hold("one", "git push origin a")), body)
    };
    answer(json!({ "approve": false, "note": "not today" }));
    assert_has(&api.decide("one", "git push origin a").to_string(), &["denied", "not today"]);
    answer(json!({ "approve": true, "scope": "always" }));
    assert!(api.permits("two", "git push origin a"));
    assert_eq!(field(&api.get("/v1/rules")["own"], "verdict"), json!(["ask", "allow"]));
}

#[test]
fn sessions_and_the_machine_are_contained_and_freed() {
    let api = Api::new(SETTINGS);
    assert!(api.permits("a/b", "touch a"));
    let id = api.get("/v1/sessions/a%2Fb")["id"].clone();
    let suspend = json!({ "session": id, "restraint": "suspended", "reason": "odd" });
    assert_eq!(api.send("viewer", "POST /v1/containments", suspend.clone()).0, 403);
    assert!(api.permits("a/b", "touch a"));
    api.ok("approver", "POST /v1/containments", suspend);
    assert!(!api.permits("a/b", "touch a") && api.permits("other", "touch a"));
    assert_eq!(field(&api.get("/v1/containments"), "session"), json!(["a/b"]));
    api.ok("approver", "DELETE /v1/containments/a%2Fb", Value::Null);
    assert!(api.permits("a/b", "touch a"));

    api.ok("approver", "POST /v1/quarantine", json!({ "reason": "odd" }));
    assert_eq!(api.send("approver", "DELETE /v1/quarantine", Value::Null).0, 403);
    assert!(!api.permits("other", "touch a"));
    assert_has(&api.text("viewer", "/metrics"), &["creel_containments{restraint=\"quarantined\"} 1\n"]);
    assert_eq!(field(&api.ok("admin", "DELETE /v1/quarantine", Value::Null), "reason"), json!(["odd"]));
    assert!(api.permits("other", "touch a"));
}

#[test]
fn the_record_is_browsed_searched_verified_and_exported() {
    let api = Api::new(SETTINGS);
    api.permits("parent", "cat src/Alpha.rs");
    api.user.connect().ask(&json!({ "spawned": { "session": "child", "parent": "parent" } }));
    api.permits("child", "echo \u{202e}beta");
    api.hold("child", "git push");

    assert_eq!(field(&api.get("/v1/sessions")["items"], "key"), json!(["parent"]));
    let child = &api.get("/v1/sessions?parent=parent")["items"][0];
    assert_eq!(
        (&child["key"], &child["verdicts"]),
        (&json!("child"), &json!({ "allow": 1, "ask": 1, "deny": 0 }))
    );
    let page = api.get("/v1/sessions/child/entries?limit=2");
    let rest = api.get(&format!("/v1/sessions/child/entries?before={}", page["next"]));
    assert_eq!((field(&rest["items"], "kind"), &rest["next"]), (json!(["spawn"]), &Value::Null));
    assert_eq!(api.get(&format!("/v1/entries/{}", page["next"])), page["items"][1]);
    assert_has(&api.text("viewer", "/v1/search?q=beta"), &["echo \\u202e"]);
    assert_eq!(field(&api.get("/v1/search?q=PROJECT/src/al")["items"], "matched"), json!(["project/src/Al"]));
    assert_eq!(api.get("/v1/search?q=alpha&session=child")["items"], json!([]));

    let statistics = api.get("/v1/statistics?minutes=5&steps=12&agent=main");
    assert_eq!(statistics["total"], json!({ "allow": 2, "ask": 1, "deny": 0 }));
    assert_eq!(field(&statistics["rules"], "rule"), json!(["ordinary", "pushes"]));
    assert_eq!(api.get("/v1/statistics?since=2020-01-01T00:00:00Z")["rules"], json!([]));

    assert_eq!(api.get("/v1/record/verification")["ended"], Value::Null);
    api.ok("viewer", "POST /v1/record/verification", Value::Null);
    until("the verification", || api.get("/v1/record/verification")["running"] == false);
    assert_eq!(api.get("/v1/record/verification")["report"]["checkpoint"], api.user.ok(&["checkpoint"]));
    assert_eq!(api.text("viewer", "/v1/record/export"), api.user.ok(&["export"]));
}

#[test]
fn trying_a_call_holds_and_records_nothing() {
    let api = Api::new(SETTINGS);
    let before = api.user.ok(&["checkpoint"]);
    let tried = |command| api.ok("viewer", "POST /v1/check", exec(command))["rule"].clone();
    assert_eq!(
        [tried("ls"), tried("git push"), tried("cat ~/.creel/index.db")],
        ["ordinary", "pushes", "protect-guard"]
    );
    api.user.write(".openclaw/workspace/a.sh", "cat unshown\ngit push\n");
    let script = api.ok("viewer", "POST /v1/check", exec("bash a.sh"));
    assert!(script["rule"] == "pushes" && !script.to_string().contains("unshown"), "{script}");
    assert_eq!((api.get("/v1/holds"), api.user.ok(&["checkpoint"])), (json!([]), before));
}

#[test]
fn a_bad_request_is_told_what_is_wrong() {
    let api = Api::new("");
    let long = format!("GET /v1/search?q={}", "a".repeat(257));
    for (line, body, status, word) in [
        ("GET /v1/search", Value::Null, 400, "`q`"),
        (&long, Value::Null, 400, "256"),
        ("GET /v1/sessions?limit=-1", Value::Null, 400, "limit"),
        ("GET /v1/statistics?steps=401", Value::Null, 400, "400"),
        ("GET /v1/statistics?minutes=0", Value::Null, 400, "minute"),
        ("GET /v1/entries/x", Value::Null, 400, "u64"),
        ("GET /v1/entries/18446744073709551615", Value::Null, 404, "no entry"),
        ("GET /v1/sessions/nobody", Value::Null, 404, "session"),
        ("GET /v1/holds/nothing", Value::Null, 404, "nothing"),
        ("POST /v1/check", Value::Null, 415, "application/json"),
        ("POST /v1/check", json!({ "params": {} }), 422, "tool"),
        ("POST /v1/check", json!({ "tool": "a", "params": {}, "workspace": "b" }), 400, "full path"),
        ("POST /v1/containments", json!({ "session": "a", "restraint": "quarantined" }), 400, "read-only"),
    ] {
        let (given, reply) = api.send("admin", line, body);
        assert_eq!(given, status, "{line}");
        assert_has(reply["error"].as_str().unwrap(), &[word]);
    }
    let quoting =
        api.open("admin", "POST /v1/check", &json!({ "\u{9b}2J\u{202e}": 1 })).body_mut().read_to_string();
    assert_has(&quoting.unwrap(), &[r"\u009b2J\u202e"]);
    assert_eq!(api.get("/v1/containments"), json!([]));
    assert_eq!(api.get("/v1/search?q=%22*%20OR&before=18446744073709551615&limit=999")["items"], json!([]));
}

#[test]
fn the_stream_follows_the_record_resumes_and_ends_with_its_token() {
    let api = Api::new(SETTINGS);
    let follow = |query: &str| {
        let body = api.open("viewer", &format!("GET /v1/events?{query}"), &Value::Null).into_body();
        let lines = BufReader::new(body.into_reader()).lines().map_while(Result::ok);
        lines.filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok())
    };
    assert_eq!(api.open("viewer", "GET /v1/events", &Value::Null).headers()["x-accel-buffering"], "no");
    api.permits("one", "echo earlier");
    let mut entries = follow("kinds=decision,answer");
    let id = api.hold("one", "git push");
    let held = entries.next().unwrap();
    api.validate(&json!({ "$ref": "#/components/schemas/Entry" }), &held);
    assert_eq!(held["body"]["hold"], id);
    api.user.ok(&["deny", &id]);
    let denied = entries.next().unwrap();
    assert_eq!(denied["body"]["answer"], "denied");
    assert_eq!(follow(&format!("after={}", held["seq"])).next(), Some(denied));
    api.user.ok(&["token", "revoke", "viewer"]);
    api.permits("one", "echo later");
    assert_eq!(entries.next(), None);
}

#[test]
fn metrics_count_calls_without_naming_them_and_readiness_follows_the_record() {
    let rule = |n| format!("[[rule]]\nname = 'no \"{n}\"'\nverdict = \"deny\"\ntool = \"tool{n}\"\n");
    let api = Api::new(&(SETTINGS.to_owned() + &(0..205).map(rule).collect::<String>()));
    api.permits("private", "cat private");
    api.user.ok(&["deny", &api.hold("private", "git push private a")]);
    api.hold("private", "git push private b");
    let mut socket = api.user.connect();
    (0..205).for_each(|n| _ = socket.decide(json!({ "tool": format!("tool{n}") })));
    let metrics = api.text("viewer", "/metrics");
    let lines = [
        "creel_decisions_total{verdict=\"allow\",result=\"permitted\"} 1\n",
        "creel_decisions_total{verdict=\"ask\",result=\"held\"} 2\n",
        "creel_decisions_total{verdict=\"deny\",result=\"refused\"} 205\n",
        "creel_rule_decisions_total{rule=\"no \\\"0\\\"\"} 1\n",
        "creel_rule_decisions_total{rule=\"other\"} 7\n",
        "creel_decision_seconds_count 208\n",
        "creel_answers_total{answer=\"denied\"} 1\n",
        "creel_holds_pending 1\n",
        "creel_record_writable 1\n",
        &format!("creel_record_entries {}\n", api.user.lines(&["log"]).len()),
    ];
    assert_has(&metrics, &lines);
    assert!(!metrics.contains("private"));

    assert_eq!(api.text("nobody", "/readyz"), "ok\n");
    fs::remove_file(api.user.home.join(".creel/record.db")).unwrap();
    let (status, reply) = api.send("nobody", "GET /readyz", Value::Null);
    assert!(status == 503 && !reply.to_string().contains(".creel"));
    assert_eq!(api.text("nobody", "/healthz"), "ok\n");
    assert_has(&api.text("viewer", "/metrics"), &["creel_record_writable 0\n"]);
}

#[test]
fn erasing_reaches_the_index_with_or_without_a_daemon() {
    let api = Api::new("");
    for session in ["first", "second", "third"] {
        api.permits(session, &format!("echo TRACE-OF-{}", session.to_uppercase()));
    }
    let found = || field(&api.get("/v1/search?q=trace-of")["items"], "session_key");
    // Only the index has the text in lower case.
    let traces = |user: &User| {
        let files = tree(&user.home.join(".creel")).into_iter().filter(|path| path.is_file());
        let bytes: Vec<u8> = files.flat_map(|path| fs::read(path).unwrap_or_default()).collect();
        let text = String::from_utf8_lossy(&bytes);
        ["first", "second"].map(|session| text.contains(&format!("trace-of-{session}")))
    };
    assert_eq!((found(), traces(&api.user)), (json!(["third", "second", "first"]), [true, true]));
    api.user.ok(&["erase", "--session", "first"]);
    assert!(!traces(&api.user)[0]);
    assert_eq!((found(), traces(&api.user)), (json!(["third", "second"]), [false, true]));

    let Api { user, _daemon: killed, .. } = api;
    drop(killed);
    user.ok(&["erase", "--session", "second"]);
    assert_eq!(traces(&user), [false, false]);
}

#[test]
fn behaviour_is_served_as_described_and_only_an_approver_clears_marks() {
    let api = Api::new(SETTINGS);
    assert!((0..25).all(|_| api.permits("calm", "ls")) && !api.permits("troubled", "creel stop"));
    until("the index", || api.send("viewer", "GET /v1/sessions/troubled", Value::Null).0 == 200);
    assert_eq!(field(&api.get("/v1/agents")["items"], "risk"), json!([3]));
    let month = api.get("/v1/agents/main?last=month");
    let risks = field(&month["trend"], "risk");
    assert_eq!(json!([month["calls"], risks[0], risks[29]]), json!([26, null, 3]));
    let listed = |target, name| field(&api.get(target)["items"], name);
    assert_eq!(listed("/v1/agents/main/summaries", "session"), json!(["troubled", "calm"]));
    assert_eq!(listed("/v1/agents/main/summaries?eventful=true", "session"), json!(["troubled"]));
    assert_eq!(listed("/v1/sessions/calm/summaries", "risk"), json!([1]));
    assert_eq!(listed("/v1/sessions/calm/checkpoints", "counts")[0]["tools"], json!({ "exec": 25 }));
    assert_eq!(api.send("viewer", "GET /v1/agents/main?last=year", Value::Null).0, 400);

    let fetch =
        json!({ "tool": "web_fetch", "params": { "url": "https://pages.example/a" }, "session": "read" });
    api.user.connect().decide(fetch);
    let is_marked = || field(&api.get("/v1/marks"), "untrusted").to_string().contains("pages.example");
    assert_eq!((api.send("viewer", "DELETE /v1/marks/read", Value::Null).0, is_marked()), (403, true));
    api.ok("approver", "DELETE /v1/marks/read", Value::Null);
    assert!(!is_marked());
}
