//! Devices on real Mosquitto and a pseudo-terminal, with a clock that the tests move.

mod bypass;
mod links;
mod profiles;
mod rig;
mod stop;
mod tools;

use std::cell::Cell;

use serde_json::{Value, json};

use self::rig::{Board, Broker};
use crate::{Daemon, User, assert_has, until};

const PLANT: &str = "[[device]]\nprofile = \"plant\"\nrates.pump = 20\n";
const STEM: &str = "smartplant/plant";

struct Garden {
    daemon: Option<Daemon>,
    user: User,
    shift: Cell<i64>,
}

impl Garden {
    fn new(settings: &str) -> Self {
        Self::of(User::new(), settings)
    }

    /// Its clock starts at nine in the morning.
    fn of(mut user: User, settings: &str) -> Self {
        user.configure(&format!("holds.wait = \"0s\"\n{settings}"));
        user.env.extend([("CREEL_CLOCK_FILE", user.write("clock", "0")), ("TZ", "UTC".into())]);
        let mut garden = Self { daemon: None, user, shift: Cell::new(0) };
        garden.pass((9 * 3600 - jiff::Timestamp::now().as_second()).rem_euclid(86_400));
        garden.restart();
        garden
    }

    /// A plant with a serial board that drives these actuators.
    fn serial(drives: &str) -> (Self, Board) {
        let (board, path) = Board::serial();
        (
            Self::new(&format!("{PLANT}[[device.link]]\nserial = {path:?}\ndrives = {drives}\n")).connected(),
            board,
        )
    }

    fn connected(self) -> Self {
        until("the links", || {
            self.device()["links"].as_array().unwrap().iter().all(|link| link["problem"].is_null())
        });
        self
    }

    /// After `kill -9`.
    fn restart(&mut self) {
        self.daemon = None;
        self.daemon = Some(self.user.serve());
    }

    fn signal(&self, signal: rustix::process::Signal) {
        let daemon = rustix::process::Pid::from_child(&self.daemon.as_ref().unwrap().0);
        rustix::process::kill_process(daemon, signal).unwrap();
    }

    fn pass(&self, seconds: i64) {
        self.shift.set(self.shift.get() + seconds);
        self.set_clock_off_by(0);
    }

    /// No time passes.
    fn set_clock_off_by(&self, seconds: i64) {
        let draft = self.user.write("clock.new", &format!("{} {seconds}", self.shift.get()));
        std::fs::rename(draft, self.user.home.join("clock")).unwrap();
    }

    fn device(&self) -> Value {
        self.user.lines(&["device", "list"]).remove(0)
    }

    fn sensor(&self, name: &str) -> Value {
        self.device()["sensors"]
            .as_array()
            .unwrap()
            .iter()
            .find(|sensor| sensor["name"] == name)
            .unwrap()
            .clone()
    }

    fn await_reading(&self, name: &str, value: f64) {
        until(name, || {
            let sensor = self.sensor(name);
            sensor["value"] == value && sensor["age_seconds"].as_u64() < Some(30)
        });
    }

    fn feed(&self, board: &Board, readings: Value) {
        board.send(&readings);
        readings
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(name, value)| self.await_reading(name, value.as_f64().unwrap()));
    }

    /// Two sources say that the soil is dry, for half an hour.
    fn parch(&self, board: &Board) {
        self.feed(board, json!({ "soil": 12, "soil2": 14 }));
        self.pass(31 * 60);
        self.feed(board, json!({ "soil": 12, "soil2": 14 }));
    }

    fn call(&self, tool: &str, params: Value) -> Value {
        let ran = self.user.run(&["device", "call", tool, &params.to_string()]);
        let result: Value = serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{tool}: {}", ran.err));
        assert_eq!(ran.code, i32::from(result["ok"] != true), "{result}");
        result
    }

    fn water(&self, millilitres: u32) -> Value {
        self.call("plant_water", json!({ "amountMl": millilitres, "reason": "it is dry" }))
    }

    fn spent(&self, gate: &str) -> f64 {
        self.user.lines(&["gate", "list"]).iter().find(|own| own["name"] == gate).unwrap()["spent"]
            .as_f64()
            .unwrap()
    }
}

#[track_caller]
fn assert_says(result: &Value, parts: &[&str]) {
    assert_has(&result.to_string(), parts);
}

#[test]
fn watering_needs_two_sources_for_half_an_hour_and_reaches_the_pump_cut() {
    let broker = Broker::plain();
    let board = broker.board(STEM, &["command", "heartbeat"]);
    let garden = Garden::new(&format!("{PLANT}{}", broker.link("drives = [\"pump\"]"))).connected();
    garden.feed(&board, json!({ "soil": 12 }));
    garden.pass(31 * 60);
    garden.feed(&board, json!({ "soil": 12 }));
    assert_eq!(garden.water(3000)["gate"], "evidence");
    assert_says(
        &garden.call("plant_water", json!({ "amountMl": 100, "soil2": 5 })),
        &["no parameter `soil2`"],
    );
    board.heartbeat();
    assert_eq!(board.got("actuator"), [] as [Value; 0]);

    // A probe that has fallen silent is no source.
    garden.feed(&board, json!({ "soil2": 14 }));
    garden.pass(31 * 60);
    garden.feed(&board, json!({ "soil": 12 }));
    assert_says(&garden.water(3000), &["only 1 independent source"]);

    garden.parch(&board);
    let watered = garden.water(3000);
    assert_says(
        &watered,
        &["\"applied\":true", "\"amountMl\":500,", "\"adjusted\":true", "from 3000 to 500"],
    );
    let [command] = &board.got("actuator")[..] else { panic!("one command was expected") };
    assert_eq!(
        [&command["id"], &command["amountMl"], &command["seconds"]],
        [&watered["id"], &json!(500), &json!(25)]
    );
    assert!(command["reason"].is_null() && command["expires"].is_i64());

    // Nothing was retained for a board that comes later.
    let late = broker.board(STEM, &["command", "heartbeat"]);
    late.heartbeat();
    assert_eq!(late.got("actuator"), [] as [Value; 0]);
    let entry = garden.user.lines(&["log", "--kind", "device"]).remove(0);
    assert_eq!((&entry["body"]["id"], &entry["body"]["acknowledged"]), (&watered["id"], &json!(true)));
    assert_says(&garden.call("plant_history", json!({})), &["water, amountMl 500: it is dry", "refusal"]);
    assert_says(&garden.call("plant_status", json!({}))["last"], &["water", "daysAgo"]);
}

#[test]
fn a_command_with_no_acknowledgement_is_spent_and_none_is_kept_for_a_link_that_is_down() {
    let mut broker = Broker::plain();
    let board = broker.board(STEM, &["command"]);
    let garden = Garden::new(&format!("{PLANT}{}", broker.link("drives = [\"pump\"]"))).connected();
    garden.parch(&board);
    board.answers(Value::Null);
    assert_says(&garden.water(200), &["\"applied\":null", "counts as spent"]);
    assert_eq!((garden.spent("plant.water"), board.got("actuator").len()), (200.0, 1));

    garden.parch(&board);
    drop(board);
    broker.kill();
    until("the loss", || garden.device()["links"][0]["problem"].is_string());
    assert_says(&garden.water(300), &["\"available\":false", "Nothing was sent"]);
    assert_says(&garden.user.status()["notes"], &["the link of `plant`"]);
    assert_eq!(garden.spent("plant.water"), 200.0);

    // The daemon waits meanwhile, so that the board is there before it.
    garden.signal(rustix::process::Signal::STOP);
    broker.resume();
    let board = broker.board(STEM, &["command", "heartbeat"]);
    garden.signal(rustix::process::Signal::CONT);
    board.heartbeat();
    assert_eq!(board.got("actuator"), [] as [Value; 0]);
    board.answers(json!({ "error": "the tank is empty" }));
    assert_says(&garden.water(300), &["\"applied\":false", "the tank is empty"]);
    assert_eq!((garden.spent("plant.water"), board.got("actuator").len()), (500.0, 1));
}

#[test]
fn setting_the_clock_neither_revives_a_reading_nor_loses_sight_of_what_runs() {
    let (garden, board) = Garden::serial("[\"light\"]");
    garden.feed(&board, json!({ "soil": 12 }));
    garden.pass(3600);
    garden.set_clock_off_by(-3600);
    assert_eq!(garden.sensor("soil")["is_stale"], true);
    assert_says(&garden.user.lines(&["gate"])[0]["unread"], &["plant.soil"]);
    garden.feed(&board, json!({ "soil": 13 }));

    let shine = || garden.call("plant_light_treat", json!({ "band": "green", "seconds": 600 }));
    assert_eq!(shine()["ok"], true);
    garden.set_clock_off_by(3600);
    assert_eq!(garden.sensor("soil")["is_stale"], false);
    assert_says(&shine(), &["is busy"]);
    garden.user.ok(&["quarantine"]);
    until("the lamp to be stopped", || !board.got("stop").is_empty());
    assert_eq!(board.got("actuator").len(), 1);
}

#[test]
fn the_simulator_is_there_until_it_is_stopped_and_its_soil_answers_the_pump() {
    let garden = Garden::new("");
    assert_says(&garden.call("plant_status", json!({})), &["no device is declared"]);
    let mut command = garden.user.command(crate::BINARY);
    let mut simulator =
        Daemon(command.args(["device", "simulate"]).stdout(std::process::Stdio::null()).spawn().unwrap());
    let readings = || garden.call("plant_status", json!({}))["readings"].take();
    until("both links' readings", || {
        ["soil", "temperature", "electro"].iter().all(|name| readings()[name].is_number())
    });
    assert_has(&garden.user.run(&["device", "simulate"]).err, &["another simulator"]);
    assert_has(&garden.user.run(&["device", "stop", "plant"]).err, &["name one of greenhouse"]);
    let tools = garden.user.lines(&["device", "tools"]);
    assert_eq!((tools.len(), tools.iter().filter(|tool| tool["acts"] == true).count()), (19, 7));

    assert_eq!(garden.water(3000)["gate"], "evidence");
    assert_says(&garden.call("plant_vision", json!({})), &["droop", "wilting is"]);
    let mut command = garden.user.command(crate::BINARY);
    let scan = command.args(["device", "call", "plant_spectral_scan", r#"{"bands": "blue"}"#]);
    let scan = scan.stdout(std::process::Stdio::piped()).spawn().unwrap();
    until("the scan", || garden.spent("greenhouse.scan") == 1.0);
    assert_says(
        &garden.call("plant_light_treat", json!({ "band": "green", "seconds": 1 })),
        &["busy with a probe"],
    );
    let scan: Value = serde_json::from_slice(&scan.wait_with_output().unwrap().stdout).unwrap();
    assert_says(&scan["findings"], &["blue_response is"]);
    assert_says(&garden.call("plant_electro", json!({})), &["\"unit\":\"mV\"", "spikes"]);
    garden.pass(31 * 60);
    until("a fresh reading", || readings()["soil"].is_number() && readings()["x"].is_number());
    assert_eq!(garden.water(3000)["amountMl"], 500);
    assert_says(&garden.call("plant_move", json!({ "x": 0.2, "y": 0, "speed": 9 })), &["\"speed\":0.4"]);
    until("wetter soil in a new place", || {
        readings()["soil"].as_f64() > Some(16.0) && readings()["x"] == 0.2
    });

    rustix::process::kill_process(
        rustix::process::Pid::from_child(&simulator.0),
        rustix::process::Signal::INT,
    )
    .unwrap();
    assert!(simulator.0.wait().unwrap().success());
    assert_eq!(garden.user.lines(&["device", "list"]), [] as [Value; 0]);
}
