//! Generated scripts of harmless markers, run by the real bash: whatever bash ran must be among the effects.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use creel_effects::Action;
use creel_policy::{Call, Policy};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::{WORKSPACE, World};

/// `@` becomes a number of its own. Each runs the program `mark` with that number.
const MARKERS: &[&str] = &[
    "mark @",
    "m\"ar\"k @",
    "\\mark '@'",
    "$'\\x6dark' @",
    "ma\\\nrk @",
    "{mark,@}",
    "A=1 mark @",
    ">/dev/null mark @",
    "c=mark; $c @",
    "c='mark @'; $c",
    "w=(mark @); \"${w[@ALL]}\"",
    "${unset:-mark} @",
    "n=@; mark ${n}",
    "$(echo mark) @",
    "p=xmark.sh; p=${p#x}; ${p%.sh} @",
    "set -- mark @; \"$@ALL\"",
    "command mark @",
    "env -u X B=2 mark @",
    "nice -n 1 mark @",
    "timeout 9 mark @",
    "echo @ | xargs mark",
    "echo @ | xargs -I{} mark {}",
    "find . -maxdepth 0 -exec mark @ \\;",
    "for i in @; do mark $i; done",
    "read -r a b <<<'mark @'; $a $b",
    "printf -v c %s mark; $c @",
    "(exec mark @)",
    "c=true; [ -d . ] && c=mark; $c @",
    "c=mark; [ -d missing ] && c=true; $c @",
    "sh -c '\"$0\" $1' mark @",
    "g() { \"$1\" \"$2\"; }; g mark @",
    "(IFS=,; c=mark,@; $c)",
    "c=ma; c+=rk; $c @",
    "r=c; c=mark; ${!r} @",
];
/// `%` and `^` become scripts, and `¶` the first as one quoted word.
const SHAPES: &[&str] = &[
    "%\n^",
    "{ %\n} && { ^\n}",
    "{ %\nfalse; } || { ^\n}",
    "{ %\n} | { ^\n}",
    "( %\n)",
    "( ( %\n) )",
    "{ %\n} & wait",
    "! { %\n}",
    "time { %\n}",
    "if %\nthen ^\nfi",
    "if false; then :; elif %\nfalse; then :; else ^\nfi",
    "for j in a b; do %\ndone",
    "for ((k=0; k<1; k++)); do %\nbreak; done",
    "while %\ndo ^\nbreak; done",
    "until false; do %\nbreak; done",
    "case x in y) :;; x|z) %\n;& w) ^\n;; esac",
    "f@() { %\n}; f@",
    "function f@ { %\n}; f@ x",
    ": $( %\n)",
    ": \"a $( %\n) b\"",
    "v=$( %\n)",
    ": ${none:-$( %\n)}",
    ": \"${HOME#$( %\n)}\"",
    "a=(x $( %\n))",
    ": $(( 1 + 0$( %\n) ))",
    "[[ -z $( %\n) ]]",
    "cat <( %\n)",
    ": >/dev/null$( %\n)",
    "cat <<<\"$( %\n)\"",
    "cat <<E@\n  $( %\n)\nE@",
    "cat <<'E@'\n$(never) ) ' 1)\nE@\n%",
    "case $( %\n) in *) ^\n;; esac",
    "# don't `never`\n%",
    "export x=$( %\n)",
    "eval ¶",
    "bash -c ¶",
    "env bash -o pipefail -c ¶ name",
    "printf '%PERCENTs\\n' ¶ | bash",
    "bash <<<¶",
    "bash <<'E@'\n%\nE@",
    "(trap ¶ EXIT)",
    "cat >s@.sh <<'E@'\n%\nE@\nbash s@.sh",
    "printf %PERCENTs ¶ >s@.sh; . ./s@.sh",
    "s@=¶; eval \"$s@\"",
    ". <(printf %PERCENTs ¶)",
    ": `mark @`; %",
];

#[derive(Clone, Debug)]
enum Script {
    Marker(&'static str),
    Shape(&'static str, Box<(Script, Script)>),
}

impl Script {
    fn any() -> impl Strategy<Value = Self> {
        let nested = |inner: BoxedStrategy<Self>| {
            (select(SHAPES), inner.clone(), inner).prop_map(|(shape, a, b)| Self::Shape(shape, (a, b).into()))
        };
        select(MARKERS).prop_map(Self::Marker).prop_recursive(4, 24, 2, nested)
    }

    fn text(&self, numbers: &mut u32) -> String {
        *numbers += 1;
        let (Self::Marker(template) | Self::Shape(template, _)) = self;
        let template =
            template.replace("@ALL", "\u{1}").replace("%PERCENT", "\u{2}").replace('@', &numbers.to_string());
        let fill = |c| match (c, self) {
            ('\u{1}', _) => "@".to_owned(),
            ('\u{2}', _) => "%".to_owned(),
            ('%', Self::Shape(_, inner)) => inner.0.text(numbers),
            ('^', Self::Shape(_, inner)) => inner.1.text(numbers),
            ('¶', Self::Shape(_, inner)) => format!("'{}'", inner.0.text(numbers).replace('\'', r"'\''")),
            _ => c.to_string(),
        };
        template.chars().map(fill).collect()
    }
}

#[test]
fn every_command_that_bash_runs_is_among_the_effects() {
    let folder = tempfile::tempdir().unwrap();
    let (mark, log) = (folder.path().join("mark"), folder.path().join("log"));
    fs::write(&mark, "#!/bin/sh\necho \"$1\" >>\"$HOME/log\"\n").unwrap();
    fs::set_permissions(&mark, fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
    let scripts: usize = std::env::var("CREEL_BASH_SCRIPTS").map_or(400, |count| count.parse().unwrap());

    let (mut runner, mut marks) = (TestRunner::deterministic(), 0);
    for _ in 0..scripts {
        let script = Script::any().new_tree(&mut runner).unwrap().current().text(&mut 0);
        fs::write(&log, "").unwrap();
        let mut bash = Command::new("bash");
        bash.args(["-c", &script])
            .env_clear()
            .env("PATH", &path)
            .env("HOME", folder.path())
            .current_dir(&folder);
        bash.stdin(Stdio::null()).output().unwrap();
        // Inside `$( )`, bash 5.2 loses the `;` after a here-document, and a marker then may have no number.
        let ran: BTreeSet<String> = fs::read_to_string(&log)
            .unwrap()
            .lines()
            .filter(|number| !number.is_empty())
            .map(str::to_owned)
            .collect();

        let findings = World::default().decide(&Policy::default(), &Call::shell(&script, WORKSPACE)).findings;
        let number = |finding: &creel_policy::Finding| match &finding.effect.action {
            Action::Run(run) if run.program == "mark" => run.args.first().cloned(),
            _ => None,
        };
        let seen: BTreeSet<String> = findings.iter().filter_map(number).collect();
        assert!(ran.is_subset(&seen), "bash also ran {:?} of\n{script}", ran.difference(&seen));
        marks += ran.len();
    }
    assert!(marks > scripts, "the scripts ran only {marks} markers");
}
