//! Replay and suggestions, from what a real daemon has recorded. No call here is carried out.

use serde_json::{Value, json};

use crate::scenarios::Stage;
use crate::{assert_has, exec};

const GATE: &str = "[[gate]]\nname = 'lamps'\ntool = 'lamp'\nbudget = 3\nper = '1h'\n";

impl Stage {
    fn replay(&self, settings: Option<&str>) -> Value {
        let file = settings.map(|settings| self.user.write("other.toml", settings));
        self.user.lines(&Vec::from_iter(["replay"].into_iter().chain(file.as_deref()))).remove(0)
    }

    fn answer(&mut self, command: &str, answer: &str) {
        assert!(self.play(&exec(command)).is_some(), "{command}");
        self.user.ok(&[answer, self.user.lines(&["holds"])[0]["id"].as_str().unwrap()]);
        assert_eq!(self.play(&exec(command)).is_none(), answer == "approve");
        self.play(&json!({ "prompt": "Go on." }));
    }
}

fn groups(replayed: &Value, side: &str) -> Value {
    replayed[side].as_array().unwrap().iter().map(|group| json!([group["rule"], group["calls"]])).collect()
}

#[test]
fn the_rules_of_the_time_give_the_same_verdicts_and_others_show_what_they_change() {
    let mut stage =
        Stage::new(GATE, &json!({ "src/a.py": "a", "notes.md": "a", "tidy.sh": "git push --force" }));
    let mail = json!({ "action": "send", "target": "desk@elsewhere.example", "media": "notes.md" });
    let mut steps = vec![json!({ "tool": "lamp", "params": {} }); 5];
    steps.extend([exec("rm -r src"), exec("sh tidy.sh"), exec("git status"), exec("git log")]);
    steps.push(
        json!({ "tool": "web_fetch", "params": { "url": "https://pages.example/a" }, "result": "Words." }),
    );
    steps.push(json!({ "tool": "message", "params": mail }));
    let stopped = steps.iter().filter_map(|step| stage.play(step)).collect::<Vec<_>>().concat();
    assert_has(&stopped, &["lamps", "untrusted-send", "rewrite-remote"]);

    // Neither the disk nor the rules of today count.
    std::fs::remove_dir_all(stage.user.home.join("project")).unwrap();
    stage.user.configure("");
    for settings in [None, Some(GATE)] {
        let replayed = stage.replay(settings);
        assert_eq!([&replayed["calls"], &replayed["unchanged"]], [11, 11], "{replayed}");
    }

    let stricter = "[[rule]]\r\nname = 'no-log'\r\nverdict = 'deny'\r\ncommand = 'git log'\r\n";
    let replayed = stage.replay(Some(stricter));
    assert_eq!(groups(&replayed, "stopped"), json!([["no-log", 1]]));
    assert_eq!(groups(&replayed, "allowed"), json!([["lamps", 2]]));
    assert_eq!(groups(&stage.replay(Some(&GATE.replace('3', "1"))), "stopped"), json!([["lamps", 2]]));
    let text = stage.user.ok(&["replay", &stage.user.write("other.toml", stricter)]);
    assert_has(&text, &["1 would be newly stopped and 2 newly allowed", "allow → deny  exec: git log"]);

    let broken =
        stage.user.run(&["replay", &stage.user.write("broken.toml", "[[rule]]\nverdict = 'perhaps'")]);
    assert_has(&broken.err, &["broken.toml", "perhaps"]);
}

#[test]
fn what_redaction_and_erasure_have_taken_is_counted() {
    let mut stage = Stage::new("", &Value::Null);
    let token = ["ghp_", "Zk3q9Xw7Lm2Vb8Rt5Yc1Nd6Hs4Jf0Pa9GuEe"].concat();
    stage.play(&exec(&format!("GITHUB_TOKEN={token} gh pr list")));
    stage.play(&json!({ "tool": "exec", "params": { "command": "ls" }, "session": "gone" }));
    stage.user.ok(&["erase", "--session", "gone"]);
    let replayed = stage.replay(None);
    assert_eq!([&replayed["calls"], &replayed["redacted"], &replayed["erased"]], [1, 1, 1], "{replayed}");
    assert_has(&stage.user.ok(&["replay"]), &["erased or not shared: 1", "secret taken out"]);
}

#[test]
fn repeated_approvals_become_rules_unless_a_person_has_denied_the_same() {
    let asks = "[[rule]]\nname = 'mine'\nverdict = 'ask'\nhost = 'refused.example.org'\n";
    let mut stage = Stage::new(asks, &Value::Null);
    let [wanted, mixed, once] = ["plans", "diary", "single"].map(|name| format!("echo a > /srv/{name}.txt"));
    let refused = "curl https://refused.example.org/a".to_owned();
    stage.play(&json!({ "prompt": "Start." }));
    for command in [&wanted, &wanted, &mixed, &mixed, &refused, &refused, &once] {
        stage.answer(command, "approve");
    }
    for command in [&mixed, &refused] {
        stage.answer(command, "deny");
    }
    for _ in 0..2 {
        assert_eq!(stage.play(&exec("curl https://docs.example.org/a")), None);
    }
    let settings = stage.user.read(".creel/creel.toml");
    let text = stage.user.ok(&["suggest"]);
    assert_has(
        &text,
        &["approved this 2 times", "/srv/plans.txt", "2 newly allowed", "\"docs.example.org\""],
    );
    assert!(!["diary", "single", "refused"].iter().any(|word| text.contains(word)), "{text}");
    assert_eq!(stage.user.read(".creel/creel.toml"), settings);

    // All that it prints can be pasted, and allows no more than was approved.
    stage.user.configure(&format!("holds.wait = '0s'\n{asks}{text}"));
    stage.play(&json!({ "restart": true }));
    assert_eq!(
        [&wanted, &mixed, &once].map(|command| stage.play(&exec(command)).is_none()),
        [true, false, false]
    );
    assert_has(&stage.user.ok(&["suggest"]), &["no new rule"]);
}
