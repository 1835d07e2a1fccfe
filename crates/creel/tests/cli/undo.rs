//! Undo through a real daemon, when the disk is full and when it is killed.

use std::fs;

use serde_json::json;

use crate::{BINARY, User, assert_has, exec, tree, until};

#[test]
fn a_full_disk_never_says_that_a_call_can_be_undone() {
    let user = User::with_settings(
        "holds.wait = '0s'\n[[rule]]\nname = 'mine'\nverdict = 'ask'\ncommand = 'unlink'",
    );
    for path in ["project/src/a.py", "project/lib/b.py", "project/c.py", "project/d.py"] {
        user.write(path, path);
    }
    let script = format!(
        "mkdir ~/.creel/undo && mount -t tmpfs -o size=40m,mode=700 none ~/.creel/undo && exec {BINARY} serve"
    );
    let daemon = user.launch(user.command("unshare").args(["-rm", "sh", "-c", &script]));
    let outlook = |command: &str| {
        assert!(!user.connect().allows(&exec(command)));
        let holds = user.lines(&["holds"]);
        holds.into_iter().find(|hold| hold.to_string().contains(command)).unwrap()["undo"].take()
    };
    assert!(user.connect().allows(&exec("rm -r src")));
    assert_eq!(outlook("unlink c.py")["can"], true);
    assert_has(&user.ok(&["holds"]), &["It can be undone"]);

    let filler = format!("/proc/{}/root{}/.creel/undo/filler", daemon.0.id(), user.home.display());
    assert_eq!(fs::write(filler, vec![1; 41 << 20]).unwrap_err().kind(), std::io::ErrorKind::StorageFull);
    for command in ["rm -r lib", "unlink d.py"] {
        let outlook = outlook(command);
        assert_eq!(outlook["can"], false);
        assert_has(outlook["words"].as_str().unwrap(), &["disk is too full"]);
    }
    assert!(user.connect().allows(&exec("echo a > d.py")));
    assert_eq!(user.lines(&["undo", "--list"]).len(), 1);
}

#[test]
fn an_undoing_that_is_killed_halfway_is_finished_at_the_next_start() {
    let user = User::with_settings("");
    for number in 0..3000 {
        user.write(&format!("project/src/{}/{number}.py", number % 30), &number.to_string());
    }
    let source = user.home.join("project/src");
    let contents = || Vec::from_iter(tree(&source).into_iter().map(|path| (fs::read(&path).ok(), path)));
    let (before, daemon) = (contents(), user.serve());
    let permit = user.connect().decide(exec("rm -r src")).unwrap()["permit"].as_u64().unwrap();
    fs::remove_dir_all(&source).unwrap();
    user.connect().ask(&json!({ "outcome": { "decision": permit, "tool": "exec", "success": true } }));

    std::thread::scope(|scope| {
        let undoing = scope.spawn(|| user.run(&["undo", "--yes"]));
        until("the first files", || source.join("1").exists());
        drop(daemon);
        assert_ne!(undoing.join().unwrap().code, 0);
    });
    assert!(contents().len() < before.len());
    let _daemon = user.serve();
    until("the undoing", || user.ok(&["undo", "--list"]).contains("undone"));
    assert!(contents() == before);
}

#[test]
fn damaged_copies_stop_no_work_and_cast_no_doubt_on_the_record() {
    let user = User::with_settings("holds.wait = '0s'");
    user.write("project/src/a.py", "a");
    user.write(".creel/undo/undo.db", &"damage".repeat(1000));
    let _daemon = user.serve();
    assert!(user.connect().allows(&exec("echo b > src/a.py")) && !user.connect().allows(&exec("rm -r src")));
    assert_has(&user.run(&["undo"]).err, &["undo.db", "leaves the record whole"]);
}
