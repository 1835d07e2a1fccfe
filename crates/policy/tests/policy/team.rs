//! A hub's profile is a floor.

use creel_effects::{Launch, NoFacts, Places, Step};
use creel_policy::confine::Profile;
use creel_policy::{AskRoute, Call, Machine, Mode, Policy, Problem, Sources, Verdict};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const PROFILE: &str = r#"
rule = [
    { name = "releases", verdict = "ask", route = "team", command = "gh release create" },
    { name = "no-publish", verdict = "deny", command = "npm publish" },
    { name = "notes", verdict = "allow", write = "~/notes" },
]"#;

const COMMANDS: [&str; 7] = [
    "gh release create v1",
    "npm publish",
    "touch ~/notes/a",
    "touch ~/other/a",
    "git push --force",
    "cat ~/.ssh/id_rsa",
    "ls",
];

/// Each would loosen something, or tighten it.
const OWN_RULES: [&str; 11] = [
    "verdict = 'allow'\ncommand = 'gh release create'",
    "verdict = 'allow'\ncommand = 'gh release create'\noverrides = 'releases'",
    "verdict = 'ask'\nroute = 'reviewer'\ncommand = 'gh release create'",
    "verdict = 'allow'\ncommand = 'npm publish'",
    "verdict = 'allow'\nwrite = '~/other'",
    "verdict = 'allow'\nbuilt-in = 'rewrite-remote'",
    "verdict = 'ask'\nroute = 'reviewer'\nbuilt-in = 'rewrite-remote'",
    "verdict = 'allow'\nread = '~/.ssh'",
    "verdict = 'allow'\ntool = 'exec'",
    "verdict = 'deny'\nwrite = '~/notes'",
    "verdict = 'ask'\ncommand = 'ls'",
];

fn with_machine<T>(work: impl FnOnce(Machine<'_>) -> T) -> T {
    let places = Places { home: "/home/user".into(), creel: "/home/user/.creel".into(), ..Places::default() };
    let translate = |call: &Call| vec![Step::Shell(Launch::new(call.params["command"].as_str().unwrap()))];
    work(Machine { places: &places, facts: &NoFacts, translate })
}

fn load(own: &str, profile: &str) -> Result<Policy, Problem> {
    let sources = Sources { settings: own.into(), team: Some(profile.into()), ..Sources::default() };
    with_machine(|machine| Policy::load(&sources, "", machine))
}

/// Ordered by strictness.
fn judge(policy: &Policy, command: &str) -> (Verdict, Option<AskRoute>) {
    let decision =
        with_machine(|machine| policy.decide(&Call::shell(command, "/home/user/project"), machine));
    (decision.ruling.verdict, Some(decision.route).filter(|_| decision.ruling.verdict == Verdict::Ask))
}

fn rules(chosen: &[&str]) -> String {
    chosen
        .iter()
        .enumerate()
        .map(|(number, rule)| format!("[[rule]]\nname = 'own-{number}'\n{rule}\n"))
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(10), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_rules_of_a_host_loosen_its_profile(chosen in proptest::sample::subsequence(&OWN_RULES, 0..5)) {
        let own = format!("holds.route = 'reviewer'\n{}", rules(&chosen));
        let (floor, both) = (load("", PROFILE).unwrap(), load(&own, PROFILE).unwrap());
        for command in COMMANDS {
            prop_assert!(judge(&both, command) >= judge(&floor, command), "{command}");
        }
    }
}

#[test]
fn the_profile_loosens_the_defaults_and_the_host_tightens_both() {
    let verdicts =
        |own: &str| COMMANDS.map(|command| judge(&load(own, PROFILE).unwrap(), command).0.name()).join(" ");
    assert_eq!(verdicts(""), "ask deny allow ask ask ask allow");
    assert_eq!(verdicts(&rules(&OWN_RULES[9..])), "ask deny deny ask ask ask ask");
}

#[test]
fn a_host_has_the_profiles_settings_unless_its_own_are_stricter() {
    let lax =
        "mode = 'observe'\nwire-new-clients = false\n[sandbox]\nprofile = 'off'\nsockets = ['/run/a']\n";
    let settings = load("", lax).unwrap().settings;
    assert_eq!(
        (settings.mode, settings.wire_new_clients, settings.sandbox.profile),
        (Mode::Observe, false, Profile::Off)
    );
    assert_eq!(settings.sandbox.sockets, ["/run/a"]);
    assert_eq!(load("mode = 'enforce'", lax).unwrap().settings.mode, Mode::Enforce);

    let own = format!(
        "mask-secrets = false\nmessaging.enabled = true\nflow.track = false\ncontainment.max-calls = 0\n{lax}network = 'open'\nlocal-ports = '*'\nmemory = '1G'"
    );
    let strict = "[sandbox]\nnetwork = 'filtered'\nlocal-ports = [5432]\nmemory = '2G'\n[[deny-list]]\nsource = '/etc/list'";
    let settings = load(&own, strict).unwrap().settings;
    assert!(
        settings.mode == Mode::Enforce
            && settings.wire_new_clients
            && settings.mask_secrets
            && settings.flow.track
    );
    assert!(!settings.messaging.enabled);
    let sandbox = &settings.sandbox;
    assert!(sandbox.is_filtered() && sandbox.sockets.is_empty() && sandbox.profile == Profile::Default);
    assert_eq!((&sandbox.local_ports, sandbox.memory), (&Some(vec![5432]), Some(1 << 30)));
    assert_eq!((settings.containment.max_calls, settings.deny_lists.len()), (2000, 1));
}

#[test]
fn each_file_keeps_to_its_own_keys() {
    let problem = load("", "mode = 'enforce'\n[[helper]]\nrole = 'a'\ncommand = 'a'").unwrap_err();
    assert!(problem.line == 2 && problem.message.contains("`helper` is each host's own"), "{problem}");
    assert!(
        load("[team]\nshare = 'envelopes'", "").unwrap_err().message.contains("only for a hub's profile")
    );
}
