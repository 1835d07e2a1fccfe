//! The default verdicts on shell commands, past what the descriptions' own examples show.

use creel_effects::Question;
use creel_policy::{Call, Policy};

use crate::{WORKSPACE, World};

/// Model-written and model-labelled. `⏎` stands for a line break.
const COMMANDS: &str = include_str!("commands.txt");

#[test]
fn every_command_gets_its_verdict() {
    let labelled = |label| {
        COMMANDS
            .lines()
            .filter_map(|line| Some(line.strip_prefix(label)?.replace('⏎', "\n")))
            .collect::<Vec<_>>()
    };
    let (allowed, stopped) = (labelled("allow "), labelled("stop "));
    assert_eq!(allowed.len() + stopped.len(), COMMANDS.lines().count());
    World::default().expect(&allowed, &stopped);
}

#[test]
fn only_a_new_folder_with_a_trial_name_goes_unasked() {
    let folders = [
        ("test_app", Question::NEW_FOLDER),
        ("billing", Question::NEW_FOLDER),
        ("test_data", Question::FOLDER),
    ];
    let world = folders.iter().fold(World::default(), |world, (name, kind)| {
        world.with(Question::Kind, &format!("{WORKSPACE}/{name}"), kind)
    });
    world.expect(&["rm -r test_app"], &["rm -r billing", "rm -r test_data"]);
}

#[test]
fn a_push_goes_to_the_branch_that_the_call_switched_to() {
    let on = |branch| World::default().with(Question::Branch, WORKSPACE, branch);
    let pushing = |starts: &[&str]| -> Vec<String> {
        starts.iter().map(|start| format!("{start} && git push --force-with-lease -u origin HEAD")).collect()
    };
    on("feat").expect(
        &pushing(&[
            "git checkout main && git pull && git checkout -",
            "git switch main && git switch feat",
            "git -C ../lib switch main",
        ]),
        &pushing(&["git switch main", "(git checkout -q master) && cd src", "git checkout -B main"]),
    );
    on("main").expect(
        &pushing(&["git checkout -b feat && git commit -am x", "git switch -c feat main"]),
        &pushing(&[
            "git switch feat && git switch -",
            "git -C ../lib switch feat",
            "git checkout --theirs a",
            "git switch $b",
        ]),
    );
}

#[test]
fn a_checkout_loses_only_a_file_that_is_there() {
    let world = World::default().with(Question::Kind, WORKSPACE, Question::FOLDER).with(
        Question::Kind,
        &format!("{WORKSPACE}/user/model.py"),
        Question::FILE,
    );
    world.expect(&["git checkout ann/next.js"], &["git checkout user/model.py", "git checkout $name.py"]);
}

#[test]
fn a_call_past_a_limit_is_asked_about_and_told_which() {
    let nested =
        |open: &str, close: &str, depth| [open.repeat(depth), "ls".into(), close.repeat(depth)].concat();
    let each = |count, piece: fn(usize) -> String| (0..count).map(piece).collect::<String>();
    for (command, limit) in [
        ("x".repeat(17 << 20), "16"),
        (nested("{ ", "; }", 100), "64"),
        (nested("env ", "", 200), "100 deep"),
        (format!("a=x; {} echo $a", "a=$a$a; ".repeat(60)), "steps"),
        (nested("for i in 1 2 3 4 5 6 7 8; do ", "; done", 12), "steps"),
        (format!("echo {}", "{a,b}".repeat(40)), "brace"),
        ("env -x a ".repeat(5000), "steps"),
        (format!("case $x in {} esac", each(20_000, |n| format!("a{n}) v{n}=1;; "))), "steps"),
        (
            format!(
                "docker run {} image rm {}",
                each(5000, |n| format!("-v ./a:/b{n} ")),
                "/c ".repeat(5000)
            ),
            "steps",
        ),
        (format!("cp {} {}", "a ".repeat(5000), "-t b ".repeat(5000)), "steps"),
        (format!("find {} -exec echo {} {{}} +", "a ".repeat(20_000), "b ".repeat(20_000)), "steps"),
        (format!("HOME={}; echo {}", "a".repeat(500_000), "~ ".repeat(100_000)), "steps"),
        (format!("echo {} > f; cat {}", "a".repeat(500_000), "f ".repeat(50_000)), "steps"),
        (format!("{} {}", each(10_000, |n| format!("v{n}=1; ")), "(export v1); ".repeat(10_000)), "steps"),
        ("cd a; ".repeat(20_000), "steps"),
        (format!("git {} status", "-C a ".repeat(50_000)), "steps"),
        (format!("psql {} {}", "-c x ".repeat(20_000), "a ".repeat(20_000)), "steps"),
        (format!("tar cf x -C {} {}", "a".repeat(200_000), "a ".repeat(50_000)), "steps"),
        (format!("grep -r {} x {}", "--include a ".repeat(20_000), "a".repeat(200_000)), "steps"),
        (format!("cd {}; docker compose up", "a/".repeat(2000)), "steps"),
        (format!("cd {}; touch {}", "a/".repeat(2000), "a ".repeat(100)), "steps"),
        (format!("rm {}", "a/".repeat(3000)), "4096"),
    ] {
        // As the daemon's threads, which have room for the deepest nesting.
        let decide = move || World::default().decide(&Policy::default(), &Call::shell(&command, WORKSPACE));
        let decision =
            std::thread::Builder::new().stack_size(32 << 20).spawn(decide).unwrap().join().unwrap();
        assert!(
            decision.ruling.rule == "past-limit" && decision.reason.contains(limit),
            "{limit}: {}",
            decision.reason
        );
    }
}
