//! The running daemon: its settings, its files and its status.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::{User, assert_has, exec, tree, until};

const NO_LS: &str = "[[rule]]\nname = \"no-ls\"\nverdict = \"deny\"\ncommand = \"ls\"\n";

#[test]
fn edits_apply_at_once_and_a_broken_file_keeps_the_last_good_rules() {
    let user = User::with_settings("");
    let daemon = user.serve();
    let mut socket = user.connect();
    assert!(socket.permits("ls"));
    user.configure(NO_LS);
    assert!(!socket.permits("ls"));

    user.configure(&NO_LS.replace("command", "comand"));
    assert!(!socket.permits("ls") && socket.permits("pwd"));
    drop(daemon);
    let _daemon = user.serve();
    assert!(!user.connect().permits("ls"), "also after a restart");
    let ran = user.run(&["status"]);
    assert_eq!(ran.code, 1);
    assert_has(
        &ran.out,
        &["creel.toml:5:1: unknown key `comand`. Did you mean `command`?", "last good rules"],
    );

    user.configure("");
    assert!(user.connect().permits("ls"));
    user.ok(&["status"]);
    let policies = user.lines(&["log", "--kind", "policy"]);
    for decision in user.lines(&["log", "--kind", "decision"]) {
        let is_its = |policy: &&serde_json::Value| {
            policy["body"]["policy"] == decision["body"]["policy"] && policy["body"]["settings"].is_string()
        };
        let settings = policies.iter().find(is_its).unwrap()["body"]["settings"].as_str().unwrap();
        assert!(settings.contains("no-ls") || decision["body"]["verdict"] == "allow");
    }
}

#[test]
fn observing_records_the_verdict_and_refuses_only_tampering() {
    let user = User::with_settings("mode = \"observe\"\n");
    let _daemon = user.serve();
    let mut socket = user.connect();
    assert!(socket.permits("git reset --hard") && socket.permits("rm -rf /etc"));
    assert!(!socket.permits("rm -rf /etc; creel stop"));
    let fates: Vec<_> = user
        .lines(&["log", "--kind", "decision"])
        .iter()
        .map(|entry| json!([entry["body"]["verdict"], entry["body"]["result"]]))
        .collect();
    assert_eq!(json!(fates), json!([["ask", "permitted"], ["deny", "permitted"], ["deny", "refused"]]));
    assert_has(&user.ok(&["status"]), &["observe only", "0 waiting"]);
}

#[test]
fn a_decision_keeps_the_facts_that_it_consulted() {
    let user = User::with_settings("");
    let script = user.write("project/build.sh", "make\n");
    let _daemon = user.serve();
    assert!((0..2).all(|_| user.connect().permits("sh build.sh")));
    let texts = user.lines(&["log", "--kind", "script"]);
    assert_eq!((texts.len(), &texts[0]["body"]["text"]), (1, &json!("make\n")));
    assert_eq!(
        user.lines(&["log", "-n", "1"])[0]["body"]["facts"],
        json!([["script", script, texts[0]["body"]["script"]]])
    );
}

#[test]
fn state_is_private_and_has_one_daemon() {
    let user = User::new();
    assert_eq!(user.run(&["status"]).code, 1);
    assert_eq!((user.ok(&["holds", "--json"]), user.ok(&["log"]), tree(&user.home)), Default::default());
    user.ok(&["setup", "--no-service"]);
    assert!(user.connect().permits("ls"));
    let state = user.home.join(".creel");
    for path in tree(&state).into_iter().chain([state]) {
        let wanted = if path.is_dir() { 0o700 } else { 0o600 };
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, wanted, "{path:?}");
    }
    assert_has(&user.run(&["serve"]).err, &["already running"]);
    assert!(user.connect().permits("ls"));
    assert_has(&[user.ok(&["stop"]), user.ok(&["stop"])].concat(), &["Stopped", "not running"]);
}

#[test]
fn a_taken_port_stops_no_check_and_a_free_one_is_served() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let user = User::new();
    user.write(".creel/creel.toml", &format!("listen = \"{}\"", taken.local_addr().unwrap()));
    let _daemon = user.serve();
    assert!(user.connect().permits("ls"));
    assert_has(&user.ok(&["status"]), &["cannot listen"]);

    user.configure("");
    let mut stream =
        TcpStream::connect(user.status()["url"].as_str().unwrap().trim_start_matches("http://")).unwrap();
    stream.write_all(b"GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n").unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    assert_has(&reply, &["200 OK"]);
}

#[test]
fn a_gateway_that_has_not_checked_in_is_named() {
    let user = User::with_settings("");
    user.write(".openclaw/openclaw.json", "{}");
    user.ok(&["setup", "--no-service"]);
    let (uid, pid) = (rustix::process::getuid().as_raw(), std::process::id());
    user.write(
        &format!(".openclaw/tmp/openclaw-{uid}/gateway.state.lock"),
        &json!({ "pid": pid }).to_string(),
    );
    let ran = user.run(&["status"]);
    assert_eq!(ran.code, 1);
    assert_has(&ran.out, &["NOT GUARDED", &format!("(process {pid}) runs without the plugin")]);

    let mut socket = user.connect();
    socket.ask(&json!({ "check_in": { "pid": pid, "active": true } }));
    user.ok(&["status"]);
    // The clean-up at the end must not seem to come from a Gateway.
    fs::remove_dir_all(user.home.join(".openclaw/tmp")).unwrap();
}

#[test]
fn a_flood_of_asks_is_refused_past_the_limit() {
    let user = User::with_settings("[holds]\nwait = \"0s\"\n");
    let _daemon = user.serve();
    let first_answer = |number: usize| user.connect().decide(exec(&format!("sudo echo {number}"))).unwrap();
    assert!((0..1000).all(|number| first_answer(number)["held"].is_string()));
    assert_has(first_answer(1000)["refusal"].as_str().unwrap(), &["1000 holds are waiting"]);
    assert!(user.connect().permits("ls"));
}

#[test]
fn a_daemon_whose_folder_is_gone_ends() {
    let user = User::with_settings("");
    let mut daemon = user.serve();
    fs::remove_file(user.home.join(".creel/creel.sock")).unwrap();
    until("the daemon to end", || daemon.0.try_wait().unwrap().is_some());
}

#[test]
fn what_goes_into_a_file_of_secrets_or_a_password_field_is_not_recorded() {
    let user = User::with_settings("");
    let _daemon = user.serve();
    for call in [
        json!({ "tool": "write", "params": { "path": ".env", "content": "DB_PW=plum\nPAY='quince'\n" } }),
        exec("echo DB_PW=damson >> .env.local"),
        json!({ "tool": "browser", "params": { "fields": [{ "type": "password", "value": "medlar-42" }] } }),
        exec("make FRUIT=apple"),
    ] {
        assert!(user.connect().decide(call).unwrap()["permit"].is_u64());
    }
    let export = user.ok(&["export"]);
    assert_eq!(
        ["plum", "quince", "damson", "medlar", "apple"].map(|word| export.contains(word)),
        [false, false, false, false, true]
    );
}

#[test]
fn erasing_a_session_takes_its_holds_too() {
    let user = User::with_settings("[holds]\nwait = \"0s\"\n");
    let _daemon = user.serve();
    for session in ["gone", "kept"] {
        user.connect().decide(json!({ "tool": "exec", "params": { "command": format!("sudo {session}-word") }, "session": session }));
    }
    user.ok(&["erase", "--session", "gone"]);
    let left = [user.ok(&["holds"]), user.ok(&["export"])];
    assert!(left.iter().all(|text| text.contains("kept-word") && !text.contains("gone")), "{left:?}");
}

#[test]
fn an_alarm_redacts_its_call_as_a_decision_does() {
    let user = User::with_settings("");
    let _daemon = user.serve();
    let call = json!({ "tool": "write", "params": { "path": ".env", "content": "DB_PW=plum" }, "workspace": "/srv/app" });
    user.connect().ask(&json!({ "unchecked": call }));
    assert_eq!(
        user.lines(&["log", "--kind", "alarm"])[0]["body"]["params"]["content"],
        "DB_PW=[redacted:setting]"
    );
}

#[cfg(target_os = "linux")]
#[test]
fn an_idle_daemon_rests_until_its_plugin_is_damaged() {
    let user = User::with_settings("");
    user.write(".openclaw/openclaw.json", "{}");
    user.ok(&["setup", "--no-service"]);
    let status = format!("/proc/{}/status", user.read(".creel/daemon.pid"));
    let wakes = || fs::read_to_string(&status).unwrap().split_once("voluntary_ctxt").unwrap().1.to_owned();
    until("two rounds to be left out", || {
        let before = wakes();
        std::thread::sleep(Duration::from_secs(5));
        wakes() == before
    });
    let (plugin, damaged) = (".openclaw/extensions/creel/index.js", Instant::now());
    user.write(plugin, "");
    until("the repair", || !user.read(plugin).is_empty());
    assert!(damaged.elapsed() < Duration::from_secs(40), "it waited for the round that comes each minute");
}

#[test]
fn a_hold_names_each_thing_once() {
    let user = User::with_settings("holds.wait = \"0s\"");
    let _daemon = user.serve();
    assert!(!user.connect().allows(&exec("touch ~/a; touch ~/b; touch ~/b")));
    assert_eq!(user.ok(&["holds"]).matches("It also").count(), 1);
}
