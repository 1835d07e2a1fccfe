//! `creel reviewer setup`, and reaching the Gateway that it sets up.

use serde_json::{Value, json};

use super::stand_in::Model;
use crate::{User, assert_has};

const CONFIG: &str = ".openclaw/openclaw.json";
const SETUP: [&str; 2] = ["reviewer", "setup"];

fn wired(config: &str) -> User {
    let user = User::with_settings("");
    user.write(CONFIG, config);
    user.ok(&["setup", "--no-service"]);
    user
}

fn config(user: &User) -> Value {
    serde_json::from_str(&user.read(CONFIG)).unwrap()
}

#[test]
fn the_default_agent_stays_that_and_removing_gives_back_every_byte() {
    let of_main = json!({
        "ownership": "explicit", "defaults": { "systemAgent": { "agentId": "main" } },
        "entries": { "main": { "workspace": "~/.openclaw/workspace" } },
    });
    for (text, agents) in [
        ("{}", of_main.clone()),
        (
            "{\r\n  \"agents\": {\r\n    \"entries\": {\r\n      \"main\": {}\r\n    }\r\n  }\r\n}\r\n",
            of_main,
        ),
        (
            r#"{"agents": {"defaults": {"workspace": "/w", "heartbeat": {}}, "entries": {"home": {"default": true}}}}"#,
            json!({
                "ownership": "explicit",
                "defaults": {
                    "workspace": "/w", "heartbeat": {},
                    "systemAgent": { "agentId": "home" }, "authInheritance": { "agentId": "home" },
                },
                "entries": { "home": { "workspace": "/w", "default": false, "heartbeat": {} } },
            }),
        ),
        (
            r#"{"gateway": {"http": {"endpoints": {"chatCompletions": {"enabled": false}}}},
                "agents": {"ownership": "explicit", "entries": {"a": {}, "b": {} }}}"#,
            json!({ "ownership": "explicit", "entries": { "a": {}, "b": {} } }),
        ),
    ] {
        let user = wired(text);
        assert_has(
            &user.ok(&SETUP),
            &["no tools", "Turned on `gateway.http.endpoints.chatCompletions.enabled`"],
        );
        let (once, mut found) = (user.read(CONFIG), config(&user)["agents"].take());
        let own = found["entries"].as_object_mut().unwrap().remove("creel-reviewer").unwrap();
        assert_eq!(own["tools"]["deny"], json!(["*"]));
        assert_eq!(found.to_string().replace(user.home.to_str().unwrap(), "~"), agents.to_string());
        assert!(
            once.split("\"entries\"")
                .all(|rest| !rest.trim_start_matches([':', '{', ' ', '\r', '\n']).starts_with("\"creel-"))
        );
        assert_has(&user.ok(&SETUP), &["already"]);
        assert_eq!((user.read(CONFIG), &user.status()["reviewer"]["mode"]), (once, &json!("advisory")));
        user.ok(&["setup", "--remove"]);
        assert_eq!(user.read(CONFIG), text);
    }
}

#[test]
fn it_changes_nothing_where_a_second_agent_would_do_harm_and_leaves_what_others_need() {
    for (config, fix) in [
        (json!({ "agents": { "list": [{ "id": "a" }] } }), "doctor --fix"),
        (json!({ "agents": { "entries": { "a": { "default": true }, "b": {} } } }), "doctor --fix"),
        (json!({ "agents": { "entries": { "creel-reviewer": {} } } }), "may have tools"),
        (json!({ "gateway": { "http": { "endpoints": { "responses": { "enabled": true } } } } }), "--force"),
    ] {
        let user = wired(&config.to_string());
        let before = user.read(CONFIG);
        assert_has(&user.run(&SETUP).err, &[fix]);
        assert_eq!(user.read(CONFIG), before);
    }
    let user = wired("{}");
    user.ok(&SETUP);
    let mut grown = config(&user);
    grown["agents"]["entries"]["work"] = json!({});
    user.write(CONFIG, &grown.to_string());
    user.ok(&["reviewer", "setup", "--remove"]);
    grown["agents"]["entries"].as_object_mut().unwrap().remove("creel-reviewer");
    assert_eq!(config(&user)["agents"], grown["agents"]);
}

#[test]
fn only_a_running_gateway_gets_its_token_and_only_the_reviews_own_turn_goes_unheard() {
    let model = Model::new();
    let port: u16 = model.url.trim_end_matches("/v1").rsplit(':').next().unwrap().parse().unwrap();
    let user = wired(&json!({ "gateway": { "port": port, "auth": { "token": "${OWN}" } } }).to_string());
    user.write(".openclaw/.env", "OWN='stonebridge'\n");
    user.ok(&SETUP);
    assert_has(&user.run(&["reviewer", "test"]).out, &["not running"]);
    assert_eq!(model.count(), 0);

    // The daemon's own process stands for the Gateway's.
    let lock = format!(".openclaw/tmp/openclaw-{}/gateway.state.lock", rustix::process::getuid().as_raw());
    user.write(&lock, &json!({ "pid": user.status()["pid"] }).to_string());
    user.ok(&["reviewer", "test"]);
    let [first, second] = [0, 1].map(|position| model.requests().remove(position));
    assert_eq!(
        [&first.headers["authorization"], first.text("/model")],
        ["Bearer stonebridge", "openclaw/creel-reviewer"]
    );
    let session = &first.headers["x-openclaw-session-key"];
    assert_ne!(session, &second.headers["x-openclaw-session-key"]);
    let says = |agent| {
        user.connect().ask(&json!({ "prompt": { "text": "/safely", "session": session, "agent": agent } }))
    };
    let heard = || [user.lines(&["log", "--kind", "prompt"]).len(), user.lines(&["session"]).len()];
    says("creel-reviewer");
    assert_eq!(heard(), [0, 0]);
    says("main");
    assert_eq!(heard(), [1, 1]);
}
