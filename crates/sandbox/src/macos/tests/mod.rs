mod reader;

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use creel_policy::confine::{
    Apart, Change, Confinement, Files, Glob, Grant, Invocation, Layer, Level, Limits, Network, Paths,
};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use rustix::process::{Pid, Signal};

use self::reader::Profile;
use super::plan::Plan;
use super::profile::profile;
use super::{child, pattern};
use crate::{Ending, Environment, Error};

const READ: &str = "file-read-data";
const WRITE: &str = "file-write-data";
const UNLINK: &str = "file-write-unlink";
const REACH: &str = "network-outbound";

fn ordinary() -> Confinement {
    let tree = [
        ("/", Level::Read),
        ("/home/.ssh", Level::Hidden),
        ("/private/tmp", Level::Write),
        ("/app", Level::Write),
        ("/app/deep/secret", Level::Hidden),
    ];
    let tree = tree.map(|(path, level)| (path.to_owned(), level)).into();
    Confinement {
        files: Files { tree, repositories: vec!["/app".into()], ..Files::default() },
        ..Default::default()
    }
}

fn globs(text: &str) -> Paths {
    Paths { plain: Vec::new(), globs: vec![Glob::new(text.into(), false)] }
}

#[track_caller]
fn check(confinement: &Confinement, operation: &str, allowed: &[&str], denied: &[&str]) {
    let profile = Profile::read(&profile(confinement, &[3128], Some("/dev/ttys001")).unwrap());
    for object in allowed.iter().chain(denied) {
        assert_eq!(profile.allows(operation, object), allowed.contains(object), "{operation} {object}");
    }
}

#[test]
fn hooks_are_frozen_while_git_keeps_working() {
    let allowed =
        ["/app/.git/config", "/app/.git/hooks", "/app/a/.git/hooks/update.sample", "/app/hooks/use.js"];
    let denied = ["/app/.git/hooks/update", "/app/a/.GIT/Hooks/update", "/app/.git/modules/a/hooks/update"];
    check(&ordinary(), WRITE, &allowed, &denied);
    check(&ordinary(), READ, &denied, &[]);
}

#[test]
fn what_is_restricted_gets_no_other_name() {
    let mut confinement = ordinary();
    confinement.files.add_layer(Change::AtMost(Level::Read), globs("/app/**/.vscode/tasks.json"));
    let pinned = ["/app", "/app/deep", "/app/deep/secret", "/app/a/.vscode"];
    check(&confinement, UNLINK, &["/app/a", "/app/deep/other", "/app/a/.vscode/settings.json"], &pinned);
    check(&confinement, "file-clone", &[], &["/app/deep"]);
    check(&confinement, "file-link", &["/app/a"], &["/home/.ssh/key", "/home/notes"]);
}

#[test]
fn a_path_cannot_add_a_rule() {
    let odd = r#"/app/a\") (allow default) ;""#;
    let mut confinement = ordinary();
    confinement.files.tree.insert(odd.into(), Level::Hidden);
    check(&confinement, READ, &["/app/a"], &[odd]);
    for path in ["/app/a\n", &"/a".repeat(600)] {
        let mut confinement = ordinary();
        confinement.files.tree.insert(path.into(), Level::Hidden);
        assert!(matches!(profile(&confinement, &[], None), Err(Error::Unenforceable(_))));
    }
}

#[test]
fn globs_use_only_the_oldest_syntax() {
    assert_eq!(pattern::regex("/a.b/**/*.{pem,key}", false).unwrap(), r"/a\.b(/|/.*/)[^/]*\.(pem|key)");
    assert_eq!(pattern::regex("/é[[]x[a-c-]", true).unwrap(), r"/é\[[Xx][ABCabc-]");
    let mut confinement = ordinary();
    confinement.files.add_layer(Change::Keep, globs("/app/[!^]"));
    assert!(matches!(profile(&confinement, &[], None), Err(Error::Unenforceable(_))));
}

#[test]
fn only_its_own_terminal_is_open() {
    for operation in [READ, WRITE] {
        check(&ordinary(), operation, &["/dev/ttys001", "/dev/null", "/dev/ptmx"], &["/dev/ttys002"]);
    }
}

#[test]
fn sockets_that_lead_out_are_closed_unless_granted() {
    let (agent, tmux) = ("/private/tmp/com.apple.launchd.x/Listeners", "/private/tmp/tmux-501/default");
    let mut confinement = ordinary();
    check(&confinement, REACH, &["/private/tmp/own.sock"], &[agent, tmux, "/private/var/run/docker.sock"]);
    check(&confinement, UNLINK, &["/private/tmp/own.sock"], &["/private/tmp/tmux-501", "/private/tmp/ssh-x"]);
    confinement.sockets.plain.push(agent.into());
    check(&confinement, REACH, &[agent], &[tmux]);
}

#[test]
fn a_filtered_network_leaves_the_proxy_and_the_listed_ports() {
    const NAMES: &str = "/private/var/run/mDNSResponder";
    let with = |network| Confinement { network, ..ordinary() };
    let open = Network { closed_ports: vec![9], local_ports: vec![9, 5432], ..Network::default() };
    check(&with(open.clone()), REACH, &["example.com:443", "localhost:80", NAMES], &["localhost:9"]);

    let filtered = Network { is_filtered: true, ..open };
    let closed = ["example.com:443", "example.com:3128", "localhost:9", NAMES, "localhost:80"];
    check(&with(filtered.clone()), REACH, &["localhost:3128", "localhost:5432"], &closed);
    check(&with(filtered.clone()), "network-bind", &[], &["localhost:80"]);

    let wide = with(Network { all_local_ports: true, listens: true, ..filtered });
    check(&wide, REACH, &["localhost:80"], &closed[..4]);
    check(&wide, "network-bind", &["localhost:80"], &[]);
}

#[test]
fn other_processes_and_services_are_closed_unless_named() {
    let mut confinement = ordinary();
    check(&confinement, "signal", &["same-sandbox"], &["others"]);
    confinement.signals_others = true;
    check(&confinement, "signal", &["others"], &[]);

    confinement.macos.mach_lookup = vec!["org.example.*".into(), "com.example.one".into()];
    let ways_out = ["com.apple.coreservices.launchservicesd", "com.apple.coreservices.appleevents"];
    check(&confinement, "mach-lookup", &["org.example.a", "com.example.one"], &ways_out);
    check(&confinement, "mach-register", &[], &["org.example.a"]);
    confinement.macos.mach_register = vec!["org.*.a".into()];
    assert!(matches!(profile(&confinement, &[], None), Err(Error::Unenforceable(_))));
}

fn apart(name: &str, grant: Grant) -> Vec<Apart> {
    vec![Apart { program: Invocation { name: name.into(), words: Vec::new() }, unless: Vec::new(), grant }]
}

#[test]
fn grants_go_to_the_whole_call_only_if_they_may() {
    let ssh = Grant { reads: vec!["/home/.ssh".into()], ..Grant::default() };
    for (is_unconfined, may_share_grants, level, gap) in [
        (false, false, Some(Level::Hidden), "git gets nothing extra"),
        (true, false, Some(Level::Hidden), "git gets nothing extra"),
        (false, true, Some(Level::Read), "the whole call gets what git needs"),
        (true, true, None, "the whole call runs unconfined"),
    ] {
        let git = Grant { apart: apart("ssh", Grant { is_unconfined, ..ssh.clone() }), ..Grant::default() };
        let call = Confinement { apart: apart("git", git), may_share_grants, ..ordinary() };
        let Plan { confinement, enforced } = Plan::of(&call, &[], &Environment::new()).unwrap();
        assert_eq!(confinement.map(|confinement| confinement.files.level("/home/.ssh/key")), level);
        assert_eq!(enforced.means.is_empty(), level.is_none());
        assert!(enforced.gaps[0].starts_with(gap), "{enforced:?}");
    }
}

#[test]
fn a_program_that_the_call_could_replace_or_steer_gets_no_grant() {
    let docker = apart("docker", Grant { is_unconfined: true, ..Grant::default() });
    let assigned = vec!["DOCKER_CONFIG".into()];
    let call = Confinement { apart: docker, may_share_grants: true, assigned, ..ordinary() };
    for (text, variable, is_granted) in [
        ("TZ=UTC docker ps", ("PATH", "/usr/bin"), true),
        ("docker ps", ("DOCKER_CONFIG", "/etc/docker"), true),
        ("docker ps", ("DOCKER_CONFIG", "/app"), false),
        ("docker ps", ("PATH", "/app/bin:/usr/bin"), false),
        ("true;PATH=. docker ps", ("PATH", "/usr/bin"), false),
        ("export 'DYLD_INSERT_LIBRARIES'=x; docker ps", ("PATH", "/usr/bin"), false),
    ] {
        let plan = Plan::of(&call, &[text.into()], &[(variable.0.into(), variable.1.into())].into()).unwrap();
        assert_eq!(plan.confinement.is_none(), is_granted, "{text} with {variable:?}");
    }
}

#[test]
fn only_an_installed_program_opens_its_prefix() {
    let temp = tempfile::tempdir().unwrap();
    let prefix = temp.path().canonicalize().unwrap().display().to_string();
    let bin = format!("{prefix}/bin");
    fs::create_dir(&bin).and_then(|()| fs::write(format!("{bin}/pip"), "")).unwrap();
    let pip = apart("pip", Grant { writes: vec!["{prefix}/lib".into()], ..Grant::default() });
    for (of_bin, of_lib) in [(Level::Read, Level::Write), (Level::Write, Level::Hidden)] {
        let mut call = Confinement { apart: pip.clone(), may_share_grants: true, ..Confinement::default() };
        call.files.open(&bin, of_bin);
        let plan = Plan::of(&call, &[], &[("PATH".into(), bin.clone().into())].into()).unwrap();
        assert_eq!(plan.confinement.unwrap().files.level(&format!("{prefix}/lib")), of_lib);
    }
}

#[test]
fn limits_that_cannot_hold_are_refused() {
    let plan = |limits| Plan::of(&Confinement { limits, ..ordinary() }, &[], &Environment::new());
    let none = Limits::default();
    assert!(matches!(plan(Limits { memory: Some(1), ..none }), Err(Error::Unenforceable(_))));
    assert!(matches!(plan(Limits { processes: Some(1), ..none }), Err(Error::Unenforceable(_))));
    assert!(plan(Limits { time: Some(Duration::MAX), ..none }).is_ok());
}

fn shell(script: &str) -> Child {
    Command::new("sh").args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

#[test]
fn the_command_gets_signals_and_its_ending_comes_back() {
    for (script, sent, ending) in [
        ("exit 3", Signal::CHILD, Ending::Code(3)),
        ("exec sleep 60", Signal::TERM, Ending::Signal(libc::SIGTERM)),
    ] {
        let (send, signals) = mpsc::sync_channel(0);
        std::thread::spawn(move || while send.send(sent).is_ok() {});
        assert_eq!(child::wait(&mut shell(script), &signals, None).unwrap(), Some(ending));
    }
}

#[test]
fn the_time_limit_ends_the_commands_children_too() {
    // Its input is closed after the kill, which would wake a job that lived on.
    let mut child = shell("exec 3<&0; (read line <&3; echo survived) & echo $!; wait");
    let (mut output, mut text) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    output.read_line(&mut text).unwrap();
    let (_send, signals) = mpsc::channel();
    assert_eq!(child::wait(&mut child, &signals, Some(Duration::from_millis(1))).unwrap(), None);

    let (parent, job) = (Pid::from_child(&child), Pid::from_raw(text.trim().parse().unwrap()));
    let ending = child::end(&mut child, |id| job.into_iter().filter(|_| id == parent).collect());
    assert_eq!(ending.unwrap(), Ending::Signal(libc::SIGKILL));
    output.read_to_string(&mut text).unwrap();
    assert!(!text.contains("survived"));
}

fn path_of(names: &'static [&str]) -> impl Strategy<Value = String> {
    prop::collection::vec(select(names), 1..4).prop_map(|names| format!("/{}", names.join("/")))
}

fn path() -> impl Strategy<Value = String> {
    path_of(&["a", "a", "A", "a.b", "a-b", "é", "[\"+"])
}

fn paths(most: usize) -> impl Strategy<Value = Paths> {
    let names = &["a", "*", "**", "a?b", "*.b", "{a,é}", "{a,a.b}", "[!a]*", "a[.-]b", "[[]\"+", "[[a]*"];
    let glob = (path_of(names), any::<bool>(), any::<bool>()).prop_map(|(text, anywhere, any_case)| {
        Glob::new(if anywhere { format!("**{text}") } else { text }, any_case)
    });
    (prop::collection::vec(path(), 0..most), prop::collection::vec(glob, 0..most))
        .prop_map(|(plain, globs)| Paths { plain, globs })
}

fn files() -> impl Strategy<Value = Files> {
    let level = || select(&[Level::Hidden, Level::Read, Level::Write]);
    let change =
        prop_oneof![level().prop_map(Change::AtLeast), level().prop_map(Change::AtMost), Just(Change::Keep)];
    let layer =
        (change, paths(3), paths(2)).prop_map(|(change, paths, except)| Layer { change, paths, except });
    let tree = prop::collection::btree_map(prop_oneof![Just("/".to_owned()), path()], level(), 0..6);
    (tree, prop::collection::vec(layer, 0..4)).prop_map(|(tree, layers)| Files {
        tree,
        layers,
        ..Files::default()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_profile_gives_each_path_its_level(files in files(), paths in prop::collection::vec(path(), 6)) {
        let mut rules = super::sbpl::Rules(String::new());
        super::files::add_files(&mut rules, &files).unwrap();
        let profile = Profile::read(&rules.0);
        for path in &paths {
            let level = files.level(path);
            prop_assert_eq!(profile.allows(READ, path), level >= Level::Read, "{}", path);
            prop_assert_eq!(profile.allows(WRITE, path), level == Level::Write, "{}", path);
            let is_free = level == Level::Write && !files.is_kept(path);
            let may_unlink = profile.allows(UNLINK, path);
            prop_assert!(if may_unlink { is_free } else { !is_free || files.holds_restricted(path) }, "{}", path);
        }
    }
}
