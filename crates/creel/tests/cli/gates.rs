//! Gates on ordinary tools, through a real daemon. No call here is carried out.

use std::thread;

use creel_policy::gates::{Inputs, Passage};
use creel_policy::{Call, Settings};
use serde_json::{Value, json};

use crate::{Socket, User, assert_has};

const GATES: &str = r#"
holds.wait = "0s"

[[gate]]
name = "outgoing"
tool = "message"
params.action = "send"
budget = 20
per = "1h"

[[gate]]
name = "water"
tool = "garden__water"
amount = "amountMl"
unit = "ml"
cap = 500
budget = 1000
per = "24h"

[[gate]]
name = "lamp"
tool = "lamp"
person = "consent"

[[gate]]
name = "feed"
tool = "feed"
amount = "grams"
cap = 5
evidence = { claim = "hungry", risk = "low" }
person = "confirm"
"#;

fn call(tool: &str, params: Value) -> Value {
    json!({ "tool": tool, "params": params, "session": "agent:main:main" })
}

fn water(ml: u32) -> Value {
    call("garden__water", json!({ "amountMl": ml }))
}

pub(crate) fn with_clock(settings: &str) -> User {
    let mut user = User::with_settings(settings);
    // It is noon, so that no test meets midnight.
    let to_noon = 12 * 3600 - jiff::Timestamp::now().as_second() % 86_400;
    user.env = vec![("CREEL_CLOCK_FILE", user.write("clock", &to_noon.to_string())), ("TZ", "UTC".into())];
    user
}

pub(crate) fn pass_hours(user: &User, hours: i64) {
    user.write("clock", &(user.read("clock").parse::<i64>().unwrap() + hours * 3600).to_string());
}

fn refusal(socket: &mut Socket, call: &Value) -> Value {
    serde_json::from_str(socket.settle(call)["refusal"].as_str().unwrap()).unwrap()
}

#[test]
fn concurrent_messages_share_one_budget_which_outlasts_a_crash_and_no_rule_or_mode_loosens() {
    let user = with_clock(&format!(
        "mode = \"observe\"\n{GATES}[[rule]]\nname = \"all\"\nverdict = \"allow\"\ntool = \"*\""
    ));
    let (daemon, send) = (user.serve(), call("message", json!({ "action": "send", "message": "a" })));
    let sent: usize = thread::scope(|scope| {
        let senders =
            [(); 8].map(|()| scope.spawn(|| (0..6).filter(|_| user.connect().allows(&send)).count()));
        senders.into_iter().map(|sender| sender.join().unwrap()).sum()
    });
    assert_eq!(sent, 20);
    drop(daemon);
    let (_daemon, mut socket) = (user.serve(), user.connect());
    let refused = refusal(&mut socket, &send);
    assert_eq!(
        [&refused["ok"], &refused["gate"], &refused["rule"]],
        [&json!(false), &json!("subsystem"), &json!("outgoing")]
    );
    assert_has(&refused.to_string(), &["0 left of 20 calls in 1h, and more in", "Do not retry"]);
    assert!(socket.allows(&call("message", json!({ "action": "read" }))));
    assert_has(
        &user.ok(&["gate"]),
        &["outgoing, on message\n  0 left of 20 calls in 1h", "at most 500 ml at once"],
    );
    pass_hours(&user, 1);
    assert!(socket.allows(&send));
}

#[test]
fn a_mistyped_tool_reading_or_claim_is_named() {
    let gate = |name: &str, keys: &str| format!("[[gate]]\nname = '{name}'\ncool-down = '1s'\n{keys}\n");
    let sound = [
        GATES,
        "[[device]]\nprofile = 'plant'\n[[device]]\nprofile = 'heater'\n",
        &gate("a", "tool = ['plant_*', '!plant_none']\nrequire = ['heater.floor > 1']\nevidence.claim = 'plant.soil_low'"),
    ]
    .concat();
    let user = User::with_settings(&sound);
    let ran = user.run(&["gate"]);
    assert_eq!(ran.err, "");
    assert_has(&ran.out, &["has let no call through yet"]);
    let tools = "tool = ['mesage', 'plant_pour', 'creel-devices__heater_heat']";
    user.configure(
        &(sound
            + &gate(
                "b",
                &format!("{tools}\nrequire = ['plant.humidty > 1']\nevidence.claim = 'heater.cool'"),
            )),
    );
    assert_has(
        &user.run(&["gate"]).err,
        &[
            "mean `message`?",
            "`plant_pour`, which is no tool",
            "mean `heater_heat`?",
            "mean `plant.humidity`?",
            "`heater.cool`",
        ],
    );
}

#[test]
fn a_cut_reaches_the_tool_is_said_and_can_be_replayed_from_the_record() {
    let user = with_clock(GATES);
    let (_daemon, mut socket) = (user.serve(), user.connect());
    let decide = json!({ "decide": { "call": water(3000), "trace": { "call_id": "c1" } } });
    assert_eq!(socket.settle_request(&decide)["cut"]["params"], json!({ "amountMl": 500 }));
    let mask = json!({ "mask": { "tool": "garden__water", "call_id": "c1", "result": r#"{"content":[]}"# } });
    let said = "amountMl was cut from 3000 to 500 ml: gate `water` allows at most 500 ml at once.";
    assert_has(&socket.ask(&mask).unwrap().to_string(), &[said]);
    assert_has(&user.ok(&["log"]), &[said]);
    assert!(socket.allows(&water(300)));
    assert_eq!(socket.settle(&water(3000))["cut"]["params"]["amountMl"], 200);
    assert_eq!(refusal(&mut socket, &water(1))["applied"], false);

    let settings: Settings = toml::from_str(GATES).unwrap();
    let decisions = user.lines(&["log", "--kind", "decision"]);
    assert_eq!(decisions.len(), 4);
    for entry in decisions {
        let (call, mut recorded): (Call, _) =
            (serde_json::from_value(entry["body"].clone()).unwrap(), entry["body"]["gates"].clone());
        let inputs = recorded.as_object_mut().unwrap().remove("inputs").unwrap();
        let inputs: Inputs = serde_json::from_value(inputs).unwrap();
        let gates: Vec<_> = settings.gates.iter().filter(|gate| gate.binds(&call)).collect();
        assert_eq!(json!(Passage::through(&gates, &call, &inputs)), recorded);
    }
}

#[test]
fn a_client_that_cannot_take_a_cut_is_told_the_most_that_would_pass() {
    let user = with_clock(GATES);
    let _daemon = user.serve();
    let hook = |ml: u32| {
        let event = json!({
            "hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/",
            "tool_name": "mcp__garden__water", "tool_input": { "amountMl": ml },
        });
        user.feed(&["hook"], event.to_string().as_bytes()).out
    };
    assert_has(&hook(3000), &["deny", "`amountMl` may be 500 at most"]);
    assert_eq!(hook(500).trim(), "");
    assert_eq!(user.lines(&["gate"])[1]["spent"], 500.0);
}

#[test]
fn a_person_is_asked_only_with_evidence_and_about_each_call_and_consent_ends_at_midnight() {
    let user = with_clock(&format!("holds.route = \"reviewer\"\n{GATES}"));
    let (_daemon, mut socket) = (user.serve(), user.connect());
    let (feed, lamp) = (call("feed", json!({ "grams": 50 })), call("lamp", json!({})));
    let held = |call: &Value| {
        assert_has(&user.connect().settle(call).to_string(), &["still pending"]);
        user.lines(&["holds"]).pop().unwrap()
    };
    assert_eq!(refusal(&mut socket, &feed)["gate"], "evidence");
    assert!(user.lines(&["holds"]).is_empty());
    assert_eq!(user.check(&[crate::exec("creel gate cue hungry")])[0]["rule"], "protect-guard");
    assert_has(&user.run(&["gate", "cue", "hungy"]).err, &["no gate needs evidence of `hungy`"]);
    user.ok(&["gate", "cue", "hungry"]);

    let hold = held(&feed);
    let id = hold["id"].as_str().unwrap();
    assert_has(&hold.to_string(), &["cut from 50 to 5", r#""route":"conversation""#]);
    assert_has(&user.run(&["approve", id, "--session"]).err, &["only be approved once"]);
    user.ok(&["approve", id]);
    assert_eq!(socket.settle(&feed)["cut"]["params"]["grams"], 5);
    // An approval does not outlast its evidence.
    user.ok(&["approve", held(&feed)["id"].as_str().unwrap()]);
    user.ok(&["gate", "cue", "hungry", "--strength", "0"]);
    assert_eq!(refusal(&mut socket, &feed)["gate"], "evidence");
    assert_has(&user.ok(&["gate", "verdict", "hungry", "wrong"]), &["human  0.95"]);

    user.ok(&["deny", held(&lamp)["id"].as_str().unwrap()]);
    assert!(!socket.allows(&lamp));
    let hold = held(&lamp);
    assert_has(&hold.to_string(), &["consent until midnight"]);
    user.ok(&["approve", hold["id"].as_str().unwrap()]);
    assert!(socket.allows(&lamp));
    pass_hours(&user, 11);
    assert!(socket.allows(&call("lamp", json!({ "again": true }))));
    pass_hours(&user, 1);
    assert!(!socket.allows(&lamp));
    user.ok(&["gate", "consent", "lamp"]);
    assert!(socket.allows(&lamp));
    user.ok(&["gate", "consent", "lamp", "--withdraw"]);
    assert!(!socket.allows(&lamp));
}
