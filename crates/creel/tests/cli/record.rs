//! Reading, verifying and keeping up the record from the command line.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use crate::{BINARY, Daemon, User, assert_has, exec};

/// Three decisions, as entries 2 to 4, and a daemon that is still running.
fn recorded() -> (User, Daemon) {
    let user = User::with_settings("");
    let daemon = user.serve();
    for (session, sender, command) in
        [("one", "7", "echo Alpha"), ("two", "8", "rm -rf ~"), ("one", "8", "echo \u{1b}[2Jbeta")]
    {
        let call =
            json!({ "tool": "exec", "params": { "command": command }, "session": session, "sender": sender });
        user.connect().decide(call).unwrap();
    }
    (user, daemon)
}

#[test]
fn the_log_filters_searches_and_follows() {
    let (user, _daemon) = recorded();
    let found = |filters: &[&str]| {
        user.lines(&[&["log"], filters].concat())
            .iter()
            .map(|entry| entry["seq"].as_u64().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(found(&["--session", "one"]), [2, 4]);
    assert_eq!(found(&["--verdict", "DENY", "--tool", "exec", "--since", "1h"]), [3]);
    assert_eq!(found(&["alpha"]), [2]);
    assert_eq!(found(&["--sender", "8", "-n", "1"]), [4]);
    assert_eq!(found(&["--until", "2020-01-01"]), [0; 0]);
    assert_has(&user.ok(&["log"]), &["deny [wipe-system, refused] exec rm -rf ~", "echo \\u{1b}[2Jbeta"]);

    let mut follower =
        Daemon(user.command(BINARY).args(["log", "-f", "-n", "1"]).stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(follower.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_has(&lines.next().unwrap(), &["beta"]);
    user.connect().decide(exec("echo gamma"));
    assert_has(&lines.next().unwrap(), &["gamma"]);
}

#[test]
fn an_export_verifies_anywhere_and_its_damage_is_named() {
    let (user, _daemon) = recorded();
    let (export, stranger) = (user.ok(&["export"]), User::new());
    let key = user.ok(&["key", "show"]);
    let checkpoint = stranger.write("checkpoint", &user.ok(&["checkpoint"]).replace('\n', "\r\n"));
    let verify = |text: &str| {
        stranger.feed(&["verify", "-", "--key", &key, "--checkpoint", &checkpoint], text.as_bytes())
    };
    assert_eq!(verify(&export).code, 0);

    let lines: Vec<&str> = export.lines().collect();
    let picked =
        |order: &[usize]| order.iter().map(|index| format!("{}\n", lines[*index])).collect::<String>();
    for (damaged, words) in [
        (export.replace("rm -rf", "ls -la"), ["3", "edited"]),
        (picked(&[0, 1, 2, 3, 5, 6]), ["3", "removed"]),
        (picked(&[0, 1, 2, 3, 3, 4, 5, 6]), ["entry", "inserted"]),
        (picked(&[0, 1, 2, 4, 3, 5, 6]), ["2", "reordered"]),
        (picked(&[0, 1, 2, 3, 4]), ["4", "cut"]),
        (recorded().0.ok(&["export"]), ["key", "sign"]),
    ] {
        let ran = verify(&damaged);
        assert_eq!(ran.code, 1, "{words:?}");
        assert_has(&ran.out, &words);
    }
}

#[test]
fn erasing_rotating_and_restoring_are_entries_and_keep_it_sound() {
    let (user, daemon) = recorded();
    let backup = user.home.join("backup.db").display().to_string();
    user.ok(&["backup", &backup]);
    assert_has(&user.ok(&["erase", "--sender", "7"]), &["Erased 1 body"]);
    assert!(!user.ok(&["export"]).contains("Alpha"));
    assert_has(&user.run(&["restore", &backup]).err, &["creel stop"]);

    drop(daemon);
    assert_has(&user.ok(&["erase", "--older-than", "0s"]), &["Erased 2 bodies"]);
    let key = user.ok(&["key", "rotate"]);
    assert_has(&user.ok(&["verify"]), &["of which 3 erased", &key]);
    user.ok(&["restore", &backup]);
    assert_has(&user.ok(&["verify"]), &["of which 0 erased", "Entry 5 restores"]);
}

#[test]
fn a_restore_keeps_containments_and_budgets_and_drops_approvals() {
    let gate = "[[gate]]\nname = 'once'\ntool = 'ring'\nbudget = 1\nper = '1d'";
    let user = User::with_settings(&format!("holds.wait = '0s'\n{gate}"));
    let backup = user.home.join("backup.db").display().to_string();
    let call = |session: &str, tool: &str, command: &str| {
        user.connect().allows(&json!({ "tool": tool, "params": { "command": command }, "session": session }))
    };
    user.ok(&["start"]);
    assert!(!call("free", "exec", "sudo true"));
    user.ok(&["approve", user.lines(&["holds"])[0]["id"].as_str().unwrap()]);
    user.ok(&["session", "suspend", "before"]);
    user.ok(&["backup", &backup]);
    user.ok(&["session", "suspend", "after"]);
    assert!(call("free", "ring", "ls"));
    for words in [&["stop"][..], &["restore", &backup], &["start"]] {
        user.ok(words);
    }
    assert_eq!(["before", "after", "free"].map(|session| call(session, "exec", "ls")), [false, false, true]);
    assert!(!call("free", "ring", "ls") && !call("free", "exec", "sudo true"));
}

#[test]
fn a_mistyped_erasure_erases_nothing_and_says_so() {
    let (user, _daemon) = recorded();
    assert_has(&user.run(&["erase", "--older-than", "2999-01-01"]).err, &["nothing was erased"]);
    assert_has(&user.run(&["erase", "--sender", "77"]).err, &["no body has"]);
    assert_has(&user.ok(&["verify"]), &["of which 0 erased"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_link_to_the_records_files_leaves_the_daemon_its_locks() {
    let user = User::with_settings("");
    let _daemon = user.serve();
    user.write("project/.env.production", "API_KEY=made4this7test4only");
    let locked = [(".env", "record.db-shm"), (".env.local", "record.db")].map(|(link, name)| {
        let file = user.home.join(".creel").join(name);
        std::os::unix::fs::symlink(&file, user.home.join("project").join(link)).unwrap();
        format!(":{} ", std::os::unix::fs::MetadataExt::ino(&file.metadata().unwrap()))
    });
    let mut socket = user.connect();
    assert!(socket.permits("ls"));
    let masked =
        socket.ask(&json!({ "mask": { "tool": "exec", "call_id": "1", "result": "made4this7test4only" } }));
    assert_has(&masked.unwrap().to_string(), &["masked"]);
    assert_has(&std::fs::read_to_string("/proc/locks").unwrap(), &locked.each_ref().map(String::as_str));
}
