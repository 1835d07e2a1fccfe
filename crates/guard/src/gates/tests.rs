//! A real guard and record, on a machine whose clocks the test holds.

use std::sync::Arc;
use std::{fs, thread};

use creel_policy::gates::{CUE_LASTS, Risk};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use super::*;
use crate::{Admission, Home, Lease, Site, Task, TaskState, Trace};

const MINUTE: i64 = 60_000;
const DAY: i64 = 24 * 60 * MINUTE;
const SETTINGS: &str = r#"
[[gate]]
name = "water"
tool = "water"
amount = "ml"
cap = 500
budget = 1000
per = "24h"

[[gate]]
name = "doses"
tool = "water"
budget = 3
per = "1h"

[[gate]]
name = "move"
tool = "move"
cool-down = "10m"

[[gate]]
name = "lamp"
tool = "lamp"
person = "consent"

[[gate]]
name = "feed"
tool = "feed"
evidence = { claim = "fern.hungry", risk = "high" }
"#;

#[derive(Default)]
struct Times {
    real: i64,
    booted: i64,
    /// How wrong the clock is.
    error: i64,
}

struct Machine {
    guard: Option<Guard>,
    times: Arc<Mutex<Times>>,
    folder: tempfile::TempDir,
}

impl Machine {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("creel.toml"), SETTINGS).unwrap();
        let times = Times { real: 1_800_000_000_000, booted: 1_799_000_000_000, error: 0 };
        let mut machine = Self { guard: None, times: Arc::new(times.into()), folder };
        machine.restart(0, false);
        machine
    }

    fn restart(&mut self, after: i64, reboots: bool) {
        self.guard = None;
        self.pass(after);
        let mut times = self.times.lock();
        times.booted = if reboots { times.real } else { times.booted };
        let (boot, shared) = (Some(times.booted.to_string()), self.times.clone());
        drop(times);
        let read = Box::new(move || {
            let times = shared.lock();
            (times.real - times.booted, times.real + times.error)
        });
        let home = Home { folder: self.folder.path().into(), user: "/home/user".into() };
        let mut guard = Guard::open(&home, Site::new(&home, &[], &[], |_| Vec::new())).unwrap();
        guard.gates = Gates::with_clocks(&guard.recorder, Clocks { boot, read }).unwrap();
        self.guard = Some(guard);
    }

    fn guard(&self) -> &Guard {
        self.guard.as_ref().unwrap()
    }

    fn pass(&self, time: i64) {
        self.times.lock().real += time;
    }

    fn set_clock(&self, by: i64) {
        self.times.lock().error += by;
        self.guard().gates.keep_up(&self.guard().recorder).unwrap();
    }

    fn call(&self, tool: &str, params: Value) -> Option<(Permit, Value)> {
        let mut call = Call { tool: tool.into(), params, ..Call::default() };
        match self.guard().admit(&mut call, &Trace { takes_cuts: true, ..Trace::default() }) {
            Admission::Permit(permit) => Some((permit, call.params)),
            _ => None,
        }
    }

    fn allows(&self, tool: &str) -> bool {
        self.call(tool, json!({})).is_some()
    }

    fn water(&self, ml: f64) -> Option<(Permit, f64)> {
        self.call("water", json!({ "ml": ml }))
            .map(|(permit, params)| (permit, params["ml"].as_f64().unwrap()))
    }
}

#[derive(Clone, Debug)]
enum Step {
    /// At once, each with whether its command is known not to have left. Of the others no answer ever comes.
    Water(Vec<(f64, bool)>),
    /// The word that a command never left comes late.
    Refund,
    Move,
    Pass(i64),
    SetClock(i64),
    Restart(i64, bool),
}

fn step() -> impl Strategy<Value = Step> {
    let ml = prop_oneof![(1..3000).prop_map(f64::from), 0.001..700.0, Just(1e300), -5.0..=0.0];
    let time = || prop_oneof![1..20 * MINUTE, 1..DAY, Just(DAY - 1)];
    prop_oneof![
        5 => prop::collection::vec((ml, prop::bool::weighted(0.2)), 1..6).prop_map(Step::Water),
        1 => Just(Step::Refund),
        2 => Just(Step::Move),
        4 => time().prop_map(Step::Pass),
        1 => (-3000..3000_i64).prop_map(|minutes| Step::SetClock(minutes * MINUTE)),
        1 => (time(), any::<bool>()).prop_map(|(after, reboots)| Step::Restart(after, reboots)),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 16, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn no_calls_restarts_lost_messages_or_clock_changes_exceed_a_limit(steps in prop::collection::vec(step(), 40..80)) {
        let (mut machine, mut unsent) = (Machine::new(), Vec::new());
        let (mut poured, mut moved) = (Vec::<(i64, f64)>::new(), Vec::new());
        for step in steps {
            let now = machine.times.lock().real;
            match step {
                Step::Water(calls) => thread::scope(|scope| {
                    let machine = &machine;
                    let threads: Vec<_> = calls.iter().map(|(ml, _)| scope.spawn(|| machine.water(*ml))).collect();
                    for (thread, (asked, is_unsent)) in threads.into_iter().zip(&calls) {
                        let Some((permit, ml)) = thread.join().unwrap() else { continue };
                        assert!(ml > 0.0 && ml <= asked.min(500.0), "{ml} for {asked}");
                        if *is_unsent { unsent.push(permit) } else { poured.push((now, ml)) }
                    }
                }),
                Step::Refund => unsent.pop().into_iter().for_each(|permit| machine.guard().refund(permit, "not sent")),
                Step::Move => moved.extend(machine.allows("move").then_some(now)),
                Step::Pass(time) => machine.pass(time),
                Step::SetClock(by) => machine.set_clock(by),
                Step::Restart(after, reboots) => {
                    unsent.clear();
                    machine.restart(after, reboots);
                }
            }
            let within = |window| poured.iter().filter(move |(time, _)| now - time < window);
            prop_assert!(within(DAY).map(|(_, ml)| ml).sum::<f64>() <= 1_000.000_01, "{poured:?}");
            prop_assert!(within(60 * MINUTE).count() <= 3, "{poured:?}");
            prop_assert!(moved.windows(2).all(|pair| pair[1] - pair[0] >= 10 * MINUTE), "{moved:?}");
        }
        // Nothing stays shut for good.
        machine.pass(DAY);
        let doses = [3000.0, 300.0, 3000.0, 1.0].map(|ml| machine.water(ml).map(|(_, ml)| ml));
        prop_assert_eq!(doses, [Some(500.0), Some(300.0), Some(200.0), None]);
        prop_assert!(machine.allows("move"));
    }
}

#[test]
fn time_counts_while_the_machine_is_off_and_a_refund_gives_back_the_cool_down() {
    let mut machine = Machine::new();
    let (permit, _) = machine.call("move", json!({})).unwrap();
    assert!(!machine.allows("move"));
    machine.guard().refund(permit, "not sent");
    assert!(machine.allows("move"));
    machine.restart(9 * MINUTE, true);
    assert!(!machine.allows("move"));
    machine.restart(MINUTE, true);
    assert!(machine.allows("move"));
}

#[test]
fn consent_ends_at_midnight_whichever_way_the_clock_is_set() {
    let mut machine = Machine::new();
    let consent = |machine: &Machine| {
        let order = GateOrder::Consent { gate: "lamp".into(), is_given: true };
        machine.guard().order_gates(&order, "owner", "test").unwrap();
    };
    assert!(!machine.allows("lamp"));
    consent(&machine);
    machine.restart(1, false);
    assert!(machine.allows("lamp"));
    machine.pass(DAY);
    machine.set_clock(-DAY);
    assert!(!machine.allows("lamp"));
    consent(&machine);
    assert!(machine.allows("lamp"));
    machine.set_clock(DAY);
    assert!(!machine.allows("lamp"));
}

#[test]
fn evidence_is_held_across_a_restart_and_not_by_setting_the_clock() {
    let mut machine = Machine::new();
    let say = |machine: &Machine, source, strength| {
        machine.guard().note_cue("fern", "hungry", source, (strength, CUE_LASTS), "")
    };
    for source in ["leaves", "roots"] {
        say(&machine, source, 1.0);
    }
    machine.set_clock(60 * MINUTE);
    assert!(!machine.allows("feed"));
    machine.restart(30 * MINUTE, false);
    assert!(machine.allows("feed"));

    // A source that changes its mind starts afresh.
    say(&machine, "roots", 0.0);
    say(&machine, "roots", 1.0);
    assert!(!machine.allows("feed"));
    machine.pass(30 * MINUTE);
    assert!(machine.allows("feed"));

    let verdict = GateOrder::Verdict { claim: "fern.hungry".into(), was_right: false };
    assert_eq!(machine.guard().order_gates(&verdict, "owner", "test").unwrap()["roots"], 0.45);
    machine.restart(1, false);
    assert_eq!(
        machine.guard().evidence("fern", "hungry", Risk::High).missing,
        ["the score is 0.698, needs 0.75"]
    );
    machine.pass(7 * 60 * MINUTE);
    assert!(machine.guard().evidence("fern", "hungry", Risk::Low).sources.is_empty());
}

#[test]
fn a_lease_ends_with_the_time_that_passes_and_not_with_the_clock() {
    let machine = Machine::new();
    let (guard, text) = (machine.guard(), |text: &str| text.to_owned());
    guard
        .dispatch(Task {
            id: text("1"),
            host: text("shed"),
            role: text("aide"),
            text: text("Sweep"),
            ..Task::default()
        })
        .unwrap();
    let until = Some(crate::hold::from_now(std::time::Duration::from_hours(1)));
    guard.start_task("1", "task:1", Lease { until, ..Lease::default() }).unwrap();
    let state = || guard.end_overdue_tasks().map(|()| guard.task("1").unwrap().state).unwrap();
    machine.set_clock(DAY);
    assert_eq!(state(), TaskState::Running);
    machine.set_clock(-2 * DAY);
    machine.pass(61 * MINUTE);
    assert_eq!(state(), TaskState::Interrupted);
}
