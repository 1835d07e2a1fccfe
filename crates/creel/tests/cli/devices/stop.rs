//! The emergency stop and the heartbeat.

use std::fs;

use serde_json::{Value, json};

use super::{Board, Broker, Garden, PLANT, STEM, assert_says};
use crate::{assert_has, until};

fn shine(garden: &Garden) -> Value {
    garden.call("plant_light_treat", json!({ "band": "green", "seconds": 60 }))
}

#[test]
fn nothing_refuses_the_stop_and_it_outlasts_the_daemon_until_it_is_cleared() {
    let (board, path) = Board::serial();
    let rule = "[[rule]]\nname = \"never\"\nverdict = \"deny\"\ntool = \"plant_emergency_stop\"\n";
    let mut garden =
        Garden::new(&format!("{rule}{PLANT}[[device.link]]\nserial = {path:?}\ndrives = [\"light\"]\n"))
            .connected();
    assert_eq!((&shine(&garden)["ok"], &board.heartbeat()["stopped"]), (&json!(true), &json!(false)));
    garden.user.ok(&["quarantine"]);
    until("the quarantine to turn the lamp off", || board.got("stop").len() == 1);
    let stopped = garden.call("plant_emergency_stop", json!({ "reason": "a leak", "odd": [] }));
    assert_eq!((&stopped["links"][0]["acknowledged"], board.got("stop").len()), (&json!(true), 2));
    garden.user.ok(&["quarantine", "--lift"]);

    garden.daemon = None;
    board.send("");
    garden.restart();
    let garden = garden.connected();
    assert_eq!(board.heartbeat()["stopped"], true);
    assert_says(&shine(&garden), &["a leak", "creel device clear"]);
    assert_says(&garden.user.status()["notes"], &["`plant` is stopped"]);
    assert_eq!((board.got("actuator").len(), garden.spent("plant.green")), (1, 60.0));
    assert_has(&garden.user.ok(&["device", "clear"]), &["Cleared: plant"]);
    assert_eq!((&shine(&garden)["ok"], board.got("actuator").len()), (&json!(true), 2));
    assert_has(&garden.user.ok(&["log", "--kind", "device"]), &["clear plant"]);
}

#[test]
fn the_stop_works_when_the_record_cannot_be_written_and_when_no_daemon_runs() {
    let (mut garden, board) = Garden::serial("[\"light\"]");
    let latch = garden.user.home.join(".creel/stopped-plant.json");
    fs::remove_file(garden.user.home.join(".creel/record.db")).unwrap();
    assert_eq!(shine(&garden)["ok"], false);
    assert_eq!(garden.call("plant_emergency_stop", json!({ "reason": "smoke" }))["stopped"], true);
    assert_eq!((board.got("stop").len(), board.got("actuator").len()), (1, 0));
    assert_has(&garden.user.run(&["device", "clear"]).err, &["the stop stays"]);

    garden.daemon = None;
    board.send("");
    fs::remove_file(&latch).unwrap();
    assert_has(&garden.user.ok(&["device", "stop"]), &["Stopped: plant"]);
    assert!(board.got("stop").len() > 1 && latch.exists());
}

#[test]
fn a_link_that_is_down_gets_the_stop_when_it_is_back_and_the_broker_tells_of_creels_death() {
    let mut broker = Broker::plain();
    let mut garden = Garden::new(&format!("{PLANT}{}", broker.link("drives = [\"pump\"]"))).connected();
    broker.kill();
    until("the loss", || garden.device()["links"][0]["problem"].is_string());
    let ran = garden.user.run(&["device", "stop", "plant"]);
    assert_eq!(ran.code, 1);
    assert_has(&ran.err, &["gets the stop when it is back"]);
    broker.resume();
    let board = broker.board(STEM, &["command", "heartbeat"]);
    until("the stop", || !board.got("stop").is_empty());
    garden.user.ok(&["device", "clear"]);
    until("a heartbeat without the stop", || board.heartbeat()["stopped"] == false);
    let before = board.got("stop").len();
    garden.daemon = None;
    until("the will", || board.got("stop").len() > before);
}

#[test]
fn a_motor_whose_board_falls_silent_sets_off_the_stop() {
    let (garden, board) = Garden::serial("[\"motor\"]");
    garden.feed(&board, json!({ "x": 0, "y": 0, "battery": 90, "charging": 0 }));
    assert_eq!(garden.call("plant_move", json!({ "x": 30, "y": 0 }))["ok"], false);
    assert_eq!(garden.call("plant_move", json!({ "x": 1, "y": 1 }))["seconds"], 120);
    assert_eq!(board.got("actuator")[0]["speed"], 0.15);
    until("the stop", || !board.got("stop").is_empty());
    assert_eq!((&garden.device()["stop"]["by"], board.got("actuator").len()), (&json!("watchdog"), 1));
}

#[test]
fn the_command_line_stops_a_device_whose_daemon_hangs() {
    let broker = Broker::plain();
    let board = broker.board(STEM, &["command"]);
    let garden = Garden::new(&format!("{PLANT}{}", broker.link("drives = [\"pump\"]"))).connected();
    garden.signal(rustix::process::Signal::STOP);
    assert_has(&garden.user.ok(&["device", "stop"]), &["Stopped: plant"]);
    assert!(!board.got("stop").is_empty() && garden.user.home.join(".creel/stopped-plant.json").exists());
    garden.signal(rustix::process::Signal::CONT);
    until("the daemon to know", || garden.device()["stop"].is_object());
}
