//! Faults of the machine. Each ends in recovery or a clear error, and allows nothing unrecorded.
#![cfg(target_os = "linux")]

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::{fs, thread};

use serde_json::{Value, json};

use crate::{BINARY, Daemon, User, assert_has, exec, until};

const NO_WAIT: &str = "holds.wait = '0s'\n";

impl User {
    /// Also gives what sets the daemon's clock off by a shift, such as `-30d`.
    pub(crate) fn serve_with_clock(&self) -> (Daemon, impl Fn(&str)) {
        let set_clock = |shift: &str| fs::rename(self.write("next", shift), self.home.join("clock")).unwrap();
        set_clock("+0");
        // The wrapper knows where its library is, and a shift of its own would win over the file's.
        let mut command = self.command("faketime");
        command.args(["-m", "--exclude-monotonic", "-f", "+0", "env", "-u", "FAKETIME", BINARY, "serve"]);
        command.env("FAKETIME_TIMESTAMP_FILE", self.home.join("clock")).env("FAKETIME_NO_CACHE", "1");
        (self.launch(&mut command), set_clock)
    }
}

fn hold_id(user: &User) -> String {
    user.lines(&["holds"])[0]["id"].as_str().unwrap().into()
}

/// Both of its streams.
fn said(command: &mut Command) -> (i32, String) {
    let output = command.output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn a_full_disk_refuses_calls_until_there_is_room_and_loses_none() {
    let mut user = User::new();
    user.write("settings", "listen = '127.0.0.1:0'\ncontainment.max-calls = 0");
    let script = format!(
        "mkdir ~/disk && mount -t tmpfs -o size=12m none ~/disk && mkdir ~/disk/creel && cp ~/settings ~/disk/creel/creel.toml \
         && CREEL_HOME=~/disk/creel exec {BINARY} serve"
    );
    let daemon = crate::Daemon(user.command("unshare").args(["-rm", "sh", "-c", &script]).spawn().unwrap());
    let disk = format!("/proc/{}/root{}/disk", daemon.0.id(), user.home.display());
    std::os::unix::fs::symlink(format!("{disk}/creel"), user.home.join(".creel")).unwrap();
    until("the daemon", || UnixStream::connect(user.home.join(".creel/creel.sock")).is_ok());

    let (mut socket, filler) = (user.connect(), format!("{disk}/filler"));
    fs::write(&filler, vec![1; 12 << 20]).unwrap_err();
    let mut answers = (0..10_000).map(|number| socket.decide(exec(&format!("echo {number}"))).unwrap());
    let mut permits = 0;
    let refused = answers.find(|answer| {
        permits += u64::from(answer["permit"].is_u64());
        answer["permit"].is_null()
    });
    assert_has(
        refused.unwrap()["refusal"].as_str().unwrap(),
        &["cannot write its record", "free some space"],
    );
    assert_has(&user.run(&["status"]).out, &["PROBLEM", "free some space"]);

    fs::remove_file(filler).unwrap();
    let next = socket.decide(exec("ls")).unwrap()["permit"].as_u64().unwrap();
    assert!(next > permits);
    user.ok(&["status"]);
    socket.ask(&json!("flush"));
    let copy = user.home.join("copy");
    assert!(Command::new("cp").arg("-r").arg(format!("{disk}/creel")).arg(&copy).status().unwrap().success());
    user.env.push(("CREEL_HOME", copy.to_str().unwrap().into()));
    user.ok(&["verify"]);
    assert_eq!(user.lines(&["log", "--kind", "decision"]).len() as u64, permits + 1);
}

#[test]
fn a_read_only_record_stops_the_daemon_and_can_still_be_read() {
    let user = User::with_settings("");
    user.ok(&["start"]);
    assert!(user.connect().permits("echo kept"));
    user.ok(&["stop"]);
    let frozen = |words: &str| {
        let script = format!("mount --bind -o ro ~/.creel ~/.creel && exec {BINARY} {words}");
        said(user.command("unshare").args(["-rm", "sh", "-c", &script]))
    };
    for words in ["serve", "start", "run -- touch ~/made"] {
        let (code, text) = frozen(words);
        assert_ne!(code, 0, "{words}");
        assert_has(&text, &[".creel", "Read-only file system"]);
    }
    assert!(!user.home.join("made").exists());
    assert_eq!(frozen("verify").0, 0);
    assert_has(&frozen("export").1, &["echo kept"]);
}

#[test]
fn a_damaged_record_or_a_lost_key_is_named_with_a_fix_that_works() {
    let user = User::with_settings("");
    let (state, backup) = (user.home.join(".creel"), user.home.join("backup.db"));
    user.ok(&["start"]);
    assert!(user.connect().permits("echo kept"));
    user.ok(&["backup", backup.to_str().unwrap()]);
    user.ok(&["stop"]);

    user.write(".creel/record.db", &"damage".repeat(2000));
    assert_has(&user.run(&["start"]).err, &["record.db", "creel restore"]);
    user.ok(&["restore", backup.to_str().unwrap()]);
    fs::rename(state.join("keys"), user.home.join("keys")).unwrap();
    assert_has(&user.run(&["start"]).err, &["signing key", "put the keys"]);
    user.ok(&["verify"]);

    fs::rename(user.home.join("keys"), state.join("keys")).unwrap();
    user.ok(&["start"]);
    assert!(user.connect().permits("ls"));
    assert_has(&user.ok(&["log"]), &["echo kept"]);
}

#[test]
fn a_clock_that_is_set_back_ends_approvals_and_one_set_forward_drops_no_copy() {
    let user = User::with_settings(NO_WAIT);
    let (_daemon, set_clock) = user.serve_with_clock();
    let call = |command: &str| json!({ "tool": "exec", "params": { "command": command }, "session": "one" });
    let (once, often) = (call("sudo true"), call("git push --force"));
    let approve = |call: &Value, scope: &[&str]| {
        assert!(!user.connect().allows(call));
        user.ok(&[&["approve", &hold_id(&user)], scope].concat());
    };
    approve(&often, &["--session"]);
    assert!((0..2).all(|_| user.connect().allows(&often)));
    approve(&once, &[]);
    set_clock("-30d");
    assert!(!user.connect().allows(&once) && !user.connect().allows(&often));

    set_clock("+0");
    let notes = user.write("project/notes.md", "kept");
    let permit = user.connect().decide(exec("rm notes.md")).unwrap()["permit"].take();
    fs::remove_file(&notes).unwrap();
    user.connect()
        .ask(&json!({ "outcome": { "outcome": { "decision": permit, "tool": "exec", "success": true } } }));
    set_clock("+3650d");
    // The first round of upkeep after a copy prunes, and a repaired plugin shows that one has passed.
    user.write(".openclaw/openclaw.json", "{}");
    user.write(".creel/clients.json", &json!({ "binary": BINARY }).to_string());
    let plugin = user.home.join(".openclaw/extensions/creel/openclaw.plugin.json");
    for _ in 0..2 {
        let _ = fs::remove_file(&plugin);
        until("a round of upkeep", || plugin.exists());
    }
    user.ok(&["undo", "--yes"]);
    assert_eq!(user.read("project/notes.md"), "kept");
    assert_eq!(user.lines(&["holds"]), [] as [Value; 0]);
    user.ok(&["verify"]);
    user.ok(&["stop"]);
}

#[test]
fn of_eight_daemons_that_start_at_once_one_stays() {
    let user = User::with_settings("");
    thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(|| user.ok(&["start"]))));
    let is_ours = |process: &fs::DirEntry| {
        let variables = fs::read(process.path().join("environ")).unwrap_or_default();
        String::from_utf8_lossy(&variables).contains(&format!("CREEL_HOME={}/", user.home.display()))
    };
    until("the others to end", || fs::read_dir("/proc").unwrap().flatten().filter(is_ours).count() == 1);
    assert!(user.connect().permits("ls"));
    user.ok(&["verify"]);
}

#[test]
fn an_upgrade_is_noticed_and_keeps_what_is_held() {
    let user = User::with_settings(NO_WAIT);
    let installed = user.home.join("creel");
    let install = |time: &str| {
        let script = format!("cp {BINARY} ~/new && touch -d {time} ~/new && mv ~/new ~/creel");
        assert!(user.command("sh").args(["-c", &script]).status().unwrap().success());
    };
    let set_up = || said(user.command(installed.to_str().unwrap()).args(["setup", "--no-service"])).1;
    install("2020-01-01");
    set_up();
    assert!(!user.connect().allows(&exec("sudo true")));
    let (id, notes) = (hold_id(&user), || user.status()["notes"].to_string());
    assert!(!notes().contains("replaced"));

    install("2020-01-02");
    assert_has(&notes(), &["was replaced", "creel setup"]);
    assert!(user.connect().permits("ls"));
    assert_has(&set_up(), &["Started the daemon"]);
    assert!(!notes().contains("replaced") && !user.connect().allows(&exec("sudo true")));
    user.ok(&["approve", &id]);
    assert!(user.connect().allows(&exec("sudo true")));
}

#[test]
fn a_plugin_of_another_version_is_named_and_gets_no_permit_that_it_cannot_ask_for() {
    let user = User::with_settings("");
    user.write(".openclaw/openclaw.json", "{}");
    user.ok(&["setup", "--no-service"]);
    let pointer: Value = serde_json::from_str(&user.read(".openclaw/extensions/creel/creel.json")).unwrap();
    let mut socket = user.connect();
    for (version, is_named) in [(&json!(null), true), (&json!("0"), true), (&pointer["version"], false)] {
        socket.ask(&json!({ "check_in": { "pid": 1, "active": true, "version": version } }));
        assert_eq!(user.ok(&["status"]).contains("plugin of another version"), is_named, "{version}");
        assert!(socket.permits("ls"));
    }
    let answer = socket.ask(&json!({ "decide_anew": exec("ls") })).unwrap();
    assert_has(answer["error"].as_str().unwrap(), &["creel setup", "restart the Gateway"]);
}

#[test]
fn stalled_clients_hold_up_no_other_and_too_many_are_turned_away() {
    let user = User::with_settings("");
    let _daemon =
        user.launch(user.command("sh").args(["-c", &format!("ulimit -n 200; exec {BINARY} serve")]));
    let (mut working, mut silent, mut deaf) = (user.connect(), user.connect(), user.connect());
    silent.0.get_mut().write_all(b"1 {\"decide\":").unwrap();
    deaf.0.get_ref().set_nonblocking(true).unwrap();
    while deaf.0.get_mut().write_all(b"1 \"status\"\n").is_ok() {}
    assert!(working.permits("ls"));

    let idle: Vec<_> = (0..200).map(|_| user.connect()).collect();
    assert_has(&user.run(&["holds"]).err, &["40 clients"]);
    user.write("project/wipe.sh", "rm -rf ~");
    assert!(working.permits("ls") && !working.permits("sh wipe.sh"), "it can still read a script");
    drop(idle);
    until("room", || user.run(&["holds"]).code == 0);
}

#[test]
fn a_very_long_state_path_works_and_so_does_an_unset_home() {
    let mut user = User::new();
    let state = format!("{}/{}", "a".repeat(200), "b".repeat(248 - user.home.as_os_str().len()));
    let settings = user.write(&format!("{state}/creel.toml"), "listen = '127.0.0.1:0'");
    user.env.push(("CREEL_HOME", settings.trim_end_matches("/creel.toml").into()));
    user.write("project/a", "");
    let run = |command: &mut Command| said(command.current_dir(user.home.join("project")));
    assert_eq!(run(user.command(BINARY).args(["run", "--", "echo", "far"])), (0, "far\n".into()));
    assert_has(&user.ok(&["log"]), &["echo far"]);
    let longer = format!("{}b", user.env[0].1);
    assert_has(
        &run(user.command(BINARY).env("CREEL_HOME", longer).arg("start")).1,
        &["451 bytes", "shorter"],
    );

    // The user database then says where home is. Nothing is run or written.
    let (_, verdict) = run(user.command(BINARY).env_remove("HOME").args(["check", "rm -rf ~"]));
    assert_has(&verdict, &["deny by rule `wipe-system`"]);
    assert_has(&run(user.command(BINARY).env("HOME", "relative").arg("status")).1, &["set HOME"]);
}
