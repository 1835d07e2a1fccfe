//! Settings, rule patterns, gates, deny lists, and the text of prompts and results.
//!
//! `cargo fuzz run -s none policy -- -timeout=2`

#![no_main]

use std::sync::LazyLock;

use creel_effects::{Host, Launch, NoFacts, Places, Scope, Step};
use creel_policy::gates::{Gate, Inputs, Passage, Reading};
use creel_policy::{Call, HostList, Machine, Policy, Sources, flow};
use libfuzzer_sys::fuzz_target;
use serde_json::json;

const WORKSPACE: &str = "/home/user/project";
static PLACES: LazyLock<Places> = LazyLock::new(|| Places { home: "/home/user".into(), ..Places::default() });

// The first byte says what the rest is. A `§` ends the file or the pattern, and starts the call that is judged by it.
fuzz_target!(|text: &str| {
    let Some((kind, rest)) = text.split_at_checked(1) else { return };
    let (file, call) = rest.split_once('§').unwrap_or((rest, ""));
    let named = || [("own.toml".to_owned(), file.to_owned())].into();
    match kind {
        "s" => settings(Sources { settings: file.into(), ..Sources::default() }, call),
        "t" => settings(Sources { team: Some(file.into()), ..Sources::default() }, call),
        "d" => settings(Sources { programs: named(), ..Sources::default() }, call),
        "v" => settings(
            Sources {
                settings: "device = [{ profile = 'own' }]".into(),
                profiles: named(),
                ..Sources::default()
            },
            call,
        ),
        "c" => pattern("command", file, call),
        "p" => pattern("path", file, call),
        "h" => pattern("host", file, call),
        "l" => list(rest),
        _ => prose(rest),
    }
});

fn machine() -> Machine<'static> {
    let translate =
        |call: &Call| Vec::from_iter(call.params["command"].as_str().map(Launch::new).map(Step::Shell));
    Machine { places: &PLACES, facts: &NoFacts, translate }
}

fn settings(sources: Sources, call: &str) {
    let Ok(policy) = Policy::load(&sources, "", machine()) else { return };
    assert!(Policy::restore(&sources, machine()).is_ok(), "what has loaded cannot be restored");
    policy.proposal(&Call::shell(call, WORKSPACE), machine());
    let params = serde_json::from_str(call).unwrap_or_default();
    let call = Call { params, ..Call::default() };
    policy.settings.gates.iter().for_each(|one| gate(one, &call));
}

fn gate(gate: &Gate, call: &Call) {
    let readings = gate.readings().map(|name| (name.clone(), Reading { value: 0.5, age_ms: 0 })).collect();
    let inputs = Inputs { takes_cuts: true, second_of_day: 43_200, readings, ..Inputs::default() };
    let passage = Passage::through(&[gate], call, &inputs);
    if passage.shortfall.is_none() {
        assert!(passage.cuts.iter().all(|cut| cut.to > 0.0 && cut.to < cut.from), "{:?}", passage.cuts);
        let again = Passage::through(&[gate], &Call { params: passage.params, ..Call::default() }, &inputs);
        assert_eq!((again.cuts, again.shortfall), (Vec::new(), None), "what was cut does not pass");
    }
}

fn pattern(key: &str, pattern: &str, command: &str) {
    let settings = format!("[[rule]]\nname = 'own'\nverdict = 'deny'\n{key} = {}", json!(pattern));
    let Ok(policy) = Policy::load(&Sources { settings, ..Sources::default() }, "", machine()) else { return };
    let verdict = |policy: &Policy| policy.decide(&Call::shell(command, WORKSPACE), machine()).ruling.verdict;
    assert!(verdict(&policy) >= verdict(&Policy::default()), "a rule that denies has loosened a verdict");
}

fn list(text: &str) {
    let list = HostList::parse(text).list;
    let reordered: Vec<&str> = text.trim_start_matches('\u{feff}').split('\n').rev().collect();
    assert_eq!(
        list,
        HostList::parse(&format!("\n{}", reordered.join("\r\n"))).list,
        "the order of lines counts"
    );
    let is_one_word =
        |host: &Host| host.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".:".contains(&byte));
    for host in text.lines().filter_map(Host::of).filter(is_one_word) {
        let parsed = HostList::parse(&host.name);
        let is_listed = parsed.entries > 0 && !matches!(host.scope, Scope::Loopback | Scope::Unresolved);
        assert!(!is_listed || parsed.list.holds(&host), "{} is read as another host", host.name);
    }
}

fn prose(text: &str) {
    flow::Naming::of(text);
    flow::screen(text, true);
    flow::urls_in(text).for_each(|url| _ = flow::carried(url, |_| false));
    assert_eq!(creel_effects::visible(text).lines().count(), usize::from(!text.is_empty()));
}
