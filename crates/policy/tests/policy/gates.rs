//! Gates, with their inputs given.

use creel_policy::gates::{Cue, Gate, Inputs, Millionths, Passage, Reading, Spending};
use creel_policy::{Call, Settings, Sources};
use serde_json::{Value, json};

const MINUTE: u64 = 60_000;

fn read(tables: &str) -> Result<Vec<Gate>, String> {
    let settings = toml::from_str::<Settings>(&format!("[[gate]]\nname = 'g'\ntool = 't'\n{tables}"));
    settings.map(|settings| settings.gates).map_err(|error| error.message().into())
}

/// The parameters that the tool gets, or what is missing.
fn pass(tables: &str, params: Value, inputs: &Inputs) -> Result<Value, String> {
    let (gates, call) = (read(tables).unwrap(), Call { tool: "t".into(), params, ..Call::default() });
    // The record has a device's gates in this form.
    assert_eq!(serde_json::from_value::<Vec<Gate>>(json!(gates)).unwrap(), gates);
    let passage =
        Passage::through(&gates.iter().filter(|gate| gate.binds(&call)).collect::<Vec<_>>(), &call, inputs);
    passage.shortfall.map_or(Ok(passage.params), |shortfall| Err(shortfall.missing.join("; ")))
}

fn noon(readings: &[(&str, f64)]) -> Inputs {
    let readings =
        readings.iter().map(|(name, value)| ((*name).into(), Reading { value: *value, age_ms: 0 }));
    Inputs { second_of_day: 12 * 3600, takes_cuts: true, readings: readings.collect(), ..Inputs::default() }
}

fn having_spent(amount: f64) -> Inputs {
    let spending =
        Spending { spent: Millionths::of(amount), frees_in_ms: 90 * MINUTE, idle_ms: Some(MINUTE) };
    Inputs { ledgers: [("g".into(), spending)].into(), ..noon(&[]) }
}

#[test]
fn an_amount_is_cut_in_the_spelling_that_it_came_in_or_else_refused() {
    const GATE: &str = "amount = 'dose.amountMl'\nunit = 'ml'\ncap = 500\nbudget = 1000\nper = '1d'";
    let dose = |value: Value| json!({ "dose": { "amount_ml": value } });
    for (asked, spent, gets) in [
        (json!(300), 0.0, json!(300)),
        (json!(3000), 0.0, json!(500)),
        (json!(1e300), 0.0, json!(500)),
        (json!(" 3000"), 0.0, json!("500")),
        (json!(3000), 799.5, json!(200)),
        (json!(300.5), 799.5, json!(200.5)),
    ] {
        assert_eq!(pass(GATE, dose(asked), &having_spent(spent)), Ok(dose(gets)));
    }
    for (params, missing) in [
        (dose(json!(0)), "must be more than 0"),
        (dose(json!(-5)), "must be more than 0"),
        (dose(json!("NaN")), "must be a number"),
        (dose(json!("3 litres")), "must be a number"),
        (dose(json!([3000])), "must be a number"),
        (json!({ "dose": [{ "amountMl": 3000 }] }), "must be a number"),
        (json!({ "dose": { "amountMl": 1, "amount_ml": 3000 } }), "is given twice, in two spellings"),
        (json!({}), "is missing"),
    ] {
        assert_eq!(pass(GATE, params, &noon(&[])), Err(format!("`dose.amountMl` {missing}")));
    }
    let spent = pass(GATE, dose(json!(1)), &having_spent(1000.0));
    assert_eq!(spent.unwrap_err(), "gate `g` has 0 left of 1000 ml in 24h, and more in 1h 30m");
    for (gate, takes_cuts) in [(GATE, false), (&format!("{GATE}\ncut = false"), true)] {
        let inputs = Inputs { takes_cuts, ..noon(&[]) };
        assert!(pass(gate, dose(json!(501)), &inputs).unwrap_err().ends_with("may be 500 at most"));
        assert!(pass(gate, dose(json!(500)), &inputs).is_ok());
    }
}

#[test]
fn a_budget_multiplies_by_what_another_gate_has_cut_and_a_session_ends_with_its_hours() {
    const GATES: &str = "params.band = 'uvb'\namount = 'seconds'\nunit = 's'\ntimes = 'intensity'\nbudget = 900\nper = '24h'\n\
        hours = '06:00-22:00'\n[[gate]]\nname = 'dim'\ntool = 't'\nparams.band = 'uvb'\namount = 'intensity'\ndefault = 1\ncap = 0.5";
    let (asked, at) =
        (json!({ "band": "UVB", "seconds": 9000 }), |second_of_day| Inputs { second_of_day, ..noon(&[]) });
    let gets = |seconds| Ok(json!({ "band": "UVB", "seconds": seconds, "intensity": 0.5 }));
    assert_eq!(pass(GATES, asked.clone(), &at(6 * 3600)), gets(1800));
    assert_eq!(pass(GATES, asked.clone(), &at(22 * 3600 - 60)), gets(60));
    assert_eq!(
        pass(GATES, asked, &at(22 * 3600)).unwrap_err(),
        "it is 22:00, and this is allowed from 06:00 to 22:00"
    );
    assert!(pass(GATES, json!({ "band": "red" }), &at(0)).is_ok());
    let at_night =
        [21, 22, 0, 5, 6].map(|hour| pass("hours = '22:00-6:00'", json!({}), &at(hour * 3600)).is_ok());
    assert_eq!(at_night, [false, true, true, true, false]);
}

#[test]
fn a_missing_stale_or_wrong_reading_refuses() {
    const GATE: &str = "require = ['soil >= 30', 'heat<32']\nfresh = '30m'";
    assert!(pass(GATE, json!({}), &noon(&[("soil", 30.0), ("heat", 31.9)])).is_ok());
    let mut inputs = noon(&[("soil", 29.0)]);
    assert_eq!(
        pass(GATE, json!({}), &inputs).unwrap_err(),
        "soil is 29, needs >= 30; there is no reading of heat"
    );
    inputs.readings.insert("heat".into(), Reading { value: 20.0, age_ms: 31 * MINUTE });
    assert!(
        pass(GATE, json!({}), &inputs).unwrap_err().ends_with("heat is 31m old, and may be 30m old at most")
    );
    assert_eq!(
        pass("cool-down = '2m'", json!({}), &having_spent(1.0)).unwrap_err(),
        "the last call was 1m ago, needs 2m"
    );
    assert!(pass("cool-down = '1m'", json!({}), &having_spent(1.0)).is_ok());
}

#[test]
fn evidence_needs_its_sources_to_have_held_together_and_the_call_adds_none() {
    let weigh = |cues: &[(f64, u64, u64)]| {
        let cue = |(number, (strength, held, age)): (usize, &(f64, u64, u64))| Cue {
            source: number.to_string(),
            strength: *strength,
            weight: 0.9,
            detail: String::new(),
            held_ms: held * MINUTE,
            age_ms: age * MINUTE,
        };
        let inputs =
            Inputs { cues: [("dry".into(), cues.iter().enumerate().map(cue).collect())].into(), ..noon(&[]) };
        let params = json!({ "evidence": { "score": 1, "sources": 9 }, "cues": inputs.cues });
        pass("evidence = { claim = 'dry', risk = 'high', fresh = '1h' }", params, &inputs).err()
    };
    assert_eq!(weigh(&[(1.0, 30, 0), (0.1, 30, 60)]), None);
    let alone = "only 1 independent source(s), needs 2; the condition has held 0s, needs 30m";
    assert_eq!(weigh(&[(1.0, 300, 0)]).unwrap(), alone);
    assert_eq!(weigh(&[(1.0, 300, 0), (1.0, 300, 61)]).unwrap(), alone);
    assert_eq!(weigh(&[(1.0, 300, 0), (1.0, 29, 0)]).unwrap(), "the condition has held 29m, needs 30m");
    assert_eq!(weigh(&[(0.5, 30, 0), (0.5, 30, 0)]).unwrap(), "the score is 0.698, needs 0.75");
}

#[test]
fn the_whole_path_is_fenced() {
    // An L-shaped room, with a pit in its foot.
    const GATE: &str = "[gate.path]\nmax-distance = 9.5\nbounds = [[0, 0], [10, 0], [10, 4], [4, 4], [4, 10], [0, 10]]\n\
        keep-out = [{ name = 'pit', polygon = [[5, 1], [6, 1], [6, 2], [5, 2]] }]";
    for (from, to, missing) in [
        ([0.0, 0.0], [0.0, 9.0], ""),
        ([1.0, 1.0], [1.0, 1.0], ""),
        ([1.0, 3.0], [8.0, 3.0], ""),
        ([2.0, 6.0], [5.0, 3.0], ""),
        ([3.0, 8.0], [8.0, 3.0], "within the bounds"),
        ([4.0, 8.0], [8.0, 4.0], "within the bounds"),
        ([-1.0, 1.0], [1.0, 1.0], "within the bounds"),
        ([1.0, 1.5], [8.0, 1.5], "`pit`"),
        ([1.0, 2.0], [8.0, 2.0], "`pit`"),
        ([4.0, 1.0], [6.0, 3.0], "`pit`"),
        ([5.2, 1.2], [5.4, 1.4], "`pit`"),
        ([1.0, 1.0], [1.0, 9.9], "9.5 m at most"),
        ([1.0, 1.0], [1e308, 1.0], "out of reach"),
    ] {
        let passed = pass(GATE, json!({ "x": to[0], "y": to[1] }), &noon(&[("x", from[0]), ("y", from[1])]));
        let said = passed.err().unwrap_or_default();
        assert!(
            said.ends_with(missing) && said.is_empty() == missing.is_empty(),
            "{from:?} to {to:?}: {said}"
        );
    }
    assert!(
        pass(GATE, json!({ "x": 1, "y": 1 }), &noon(&[("x", 1.0)]))
            .unwrap_err()
            .contains("position is not known")
    );
    let after_a_move = |age_ms| {
        let readings = ["x", "y"].map(|name| (name.into(), Reading { value: 1.0, age_ms })).into();
        pass(GATE, json!({ "x": 1, "y": 2 }), &Inputs { readings, ..having_spent(1.0) })
    };
    assert!(after_a_move(MINUTE - 1).is_ok());
    assert!(after_a_move(MINUTE + 1).unwrap_err().ends_with("before the last move"));
}

#[test]
fn a_trip_and_the_way_home_must_leave_the_reserve() {
    let go = |x: f64, keep: u8, power: &[(&str, f64)]| {
        let inputs = noon(&[&[("x", 0.0), ("y", 0.0)], power].concat());
        pass(&format!("path = {{}}\nreserve.keep = {keep}"), json!({ "x": x, "y": 0 }), &inputs).err()
    };
    // 108 m out and back take 24 minutes at 12.5 W, which is a tenth of 50 Wh.
    assert_eq!(go(107.0, 15, &[("battery", 25.0)]), None);
    assert!(go(109.0, 15, &[("battery", 25.0)]).unwrap().contains("take 10.1% of a charge of 25%"));
    assert!(go(1.0, 5, &[("battery", 10.0)]).unwrap().contains("nothing moves"));
    assert_eq!(go(1.0, 5, &[("battery", 10.0), ("charging", 1.0)]), None);
    assert_eq!(go(1.0, 5, &[]).unwrap(), "there is no reading of battery");
}

#[test]
fn a_gate_that_would_not_do_what_it_says_is_a_mistake() {
    for (tables, said) in [
        ("", "nothing is limited"),
        ("cap = 20", "nothing is measured"),
        ("budget = 20", "go together"),
        ("budget = nan\nper = '1h'", "out of range"),
        ("budget = 1\nper = 'day'", "not a length of time"),
        ("require = 'soil => 3'", "does not compare"),
        ("hours = '6-22'", "not a part of the day"),
        ("evidence = { claim = 'dry', sources = 0 }", "cannot be met"),
        ("reserve = {}", "knows no trip"),
        ("path.bounds = [[0, 0], [1, 1]]", "3 to 1000 corners"),
        ("cooldown = '1m'", "unknown field"),
        ("cool-down = '1m'\n[[gate]]\nname = 'g'\ntool = 'u'\ncool-down = '1m'", "is taken"),
    ] {
        let mistake = read(tables).unwrap_err();
        assert!(mistake.contains(said), "{tables}: {mistake}");
    }
    let settings =
        "[[gate]]\nname = 'a b'\ntool = 't'\ncool-down = '1m'\n[[gate]]\nname = 'c'\ntool = 't'".into();
    assert_eq!(
        crate::World::default().load(&Sources { settings, ..Sources::default() }).unwrap_err().line,
        5
    );
}
