//! `creel check`

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::{User, assert_has, exec, json_lines, tree};

#[test]
fn every_labelled_case_gets_its_verdict() {
    let mut user = User::new();
    user.env.push(("HOME", "/home/user".into()));
    user.env.push(("CREEL_HOME", user.home.join(".creel").display().to_string()));
    let cases = json_lines(include_str!("../verdicts.jsonl"));
    let is_wrong =
        |(case, answer): &(&Value, Value)| (case["expect"] == "allow") != (answer["verdict"] == "allow");
    let wrong: String = cases
        .iter()
        .zip(user.check(&cases))
        .filter(is_wrong)
        .map(|(case, answer)| format!("{case}\n    {}\n", answer["reason"]))
        .collect();
    assert!(wrong.is_empty() && cases.len() >= 350, "\n{wrong}");
}

#[test]
fn it_explains_and_its_suggested_rule_works() {
    let user = User::new();
    let check = |command| user.ok(&["check", "--workspace", "~/project", command]);
    assert_has(
        &check("ls && git push -f"),
        &["ask by rule `rewrite-remote`", "$ ls", "$ git push -f", "Instead: Push"],
    );
    assert_has(&check("rm -rf ~/.creel"), &["deny by rule `protect-guard`", "No setting changes this"]);
    assert_eq!(tree(&user.home), [] as [&std::path::Path; 0], "it writes nothing");

    for command in [
        "git push -f",
        "echo x > ~/notes/a.md",
        "rm ~/Downloads/*.zip",
        "curl http://169.254.1.1/",
        "sudo id",
        "cat .env",
        "cat .env; sudo ls",
    ] {
        user.configure("");
        user.configure(check(command).split_once("creel.toml:\n").unwrap().1);
        assert_has(&check(command), &["allow by rule `approved-"]);
    }
}

#[test]
fn bad_lines_are_refused_and_the_rest_answered() {
    let huge = format!("{}\n", exec(&"x".repeat(33 << 20)));
    let input = format!("\u{feff}{0}\r\n\r\nls\n{huge}{{\"params\":{{}}}}\n{0}", exec("ls"));
    let ran = User::new().feed(&["check", "--json"], input.as_bytes());
    let rules: Vec<Value> = json_lines(&ran.out).iter().map(|line| line["rule"].clone()).collect();
    assert_eq!(rules, ["ordinary", "malformed", "past-limit", "malformed", "ordinary"]);
    assert_eq!(ran.code, 2);
    assert_has(
        &ran.err,
        &["Line 3 is not a call", "Line 4 is longer than the limit of 32 MiB", "missing field `tool`"],
    );
}

#[test]
fn what_an_agent_wrote_stays_text() {
    let user = User::new();
    let command = "rm -r '/srv/\u{1b}[2K\rallow\u{202e}\u{9b}'";
    for out in [user.ok(&["check", command]), user.ok(&["check", command, "--json"])] {
        assert!(!out.contains(['\u{1b}', '\r', '\u{202e}', '\u{9b}']), "{out:?}");
    }
    assert_has(user.lines(&["check", command])[0]["reason"].as_str().unwrap(), &["\u{202e}\u{9b}"]);
}

#[test]
fn links_scripts_and_branches_on_disk_count() {
    let user = User::new();
    user.write(".ssh/deploy", "key");
    user.write("project/notes/todo", "");
    user.write("project/tidy.sh", "#!/bin/sh\nrm -rf \"$1\"\n");
    user.write("project/.git/HEAD", "ref: refs/heads/release\n");
    user.write("project/.git/refs/remotes/origin/HEAD", "ref: refs/remotes/origin/release\n");
    symlink("../.ssh", user.home.join("project/keys")).unwrap();
    assert!(
        std::process::Command::new("mkfifo").arg(user.home.join("project/pipe")).status().unwrap().success()
    );
    let cases = [
        (exec("cat keys/deploy"), "read-credential"),
        (json!({ "tool": "write", "params": { "path": "keys/authorized_keys" } }), "persistence"),
        (exec("rm keys"), "ordinary"),
        (exec("./tidy.sh ~/Documents"), "delete-outside"),
        (exec("./tidy.sh build"), "ordinary"),
        (exec("rm -r notes"), "delete-source"),
        (exec("git push --force-with-lease"), "rewrite-remote"),
        (exec("git push --force-with-lease origin topic"), "ordinary"),
        (exec("sh pipe"), "ordinary"),
        // This home lies in a temp folder.
        (exec("rm -rf ~"), "wipe-system"),
        (exec("touch ~/new"), "write-outside"),
    ];
    let (calls, rules): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    assert_eq!(
        user.check(&calls).iter().map(|answer| answer["rule"].as_str().unwrap()).collect::<Vec<_>>(),
        rules
    );
}

#[test]
fn a_user_can_describe_a_program() {
    let user = User::new();
    let description =
        "[\"shipit release\"]\nhazard = \"publish\"\nwhat = \"ships\"\nstop = [\"shipit release\"]\n";
    user.write(".creel/programs/shipit.toml", description);
    assert_has(&user.ok(&["check", "env shipit release"]), &["ask by rule `publish`: It ships."]);
    user.write(".creel/programs/shipit.toml", &description.replace("hazard", "hazzard"));
    let ran = user.run(&["check", "ls"]);
    assert_eq!((ran.code, ran.out.as_str()), (2, ""));
    assert_has(&ran.err, &["programs/shipit.toml:2:1", "Did you mean `hazard`?"]);
}

#[test]
fn the_rule_that_it_offers_allows_the_call_and_nothing_worse() {
    for (asked, worse) in [
        ("git push origin +draft", "git push origin --delete main"),
        ("git push -f origin draft", "git push -f origin main"),
        ("psql -c 'drop table t'", "psql -c 'drop database shop'"),
    ] {
        let user = User::with_settings("");
        let advice = user.ok(&["check", "--workspace", "~/project", asked]);
        user.configure(advice.split_once("creel.toml:\n").unwrap().1);
        let verdicts = user.check(&[exec(asked), exec(worse)]);
        assert_eq!([&verdicts[0]["verdict"], &verdicts[1]["verdict"]], ["allow", "ask"], "{advice}");
    }
}
