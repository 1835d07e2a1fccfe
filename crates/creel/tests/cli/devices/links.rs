//! Each transport, and each format of a line.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::rig::PASSWORD;
use super::{Board, Broker, Garden, PLANT, STEM, assert_says};
use crate::{User, assert_has, until};

#[test]
fn tls_needs_a_trusted_certificate_and_the_right_login() {
    let broker = Broker::secure();
    let link = format!(
        "{PLANT}[[device.link]]\nmqtt = \"mqtts://localhost:{}\"\ndrives = [\"light\"]\n",
        broker.port
    );
    let garden = Garden::new(&link);
    let await_problem =
        |words: &str| until(words, || garden.device()["links"][0]["problem"].to_string().contains(words));
    let log_in = |password: &str| {
        let path = garden.user.write(
            ".creel/credentials.toml",
            &format!("[device.plant]\nusername = \"creel\"\npassword = \"{password}\"\n"),
        );
        fs::set_permissions(path, Permissions::from_mode(0o600)).unwrap();
    };
    await_problem("`ca-file`");
    log_in("a wrong one");
    garden.user.configure(&format!("{link}ca-file = {:?}\n", broker.folder.path().join("ca.pem")));
    await_problem("refuses the login");
    log_in(PASSWORD);
    let (garden, board) = (garden.connected(), broker.board(STEM, &["command"]));
    garden.feed(&board, json!({ "soil": 40 }));
    assert_eq!(
        garden.call("plant_light_treat", json!({ "band": "green", "seconds": 5 }))["acknowledged"],
        true
    );
    assert!(!garden.user.ok(&["export"]).contains(PASSWORD));
}

#[test]
fn a_sensor_may_have_its_own_topic_and_a_retained_reading_is_not_taken() {
    let broker = Broker::plain();
    broker.publish("garden/air", "35", &["-r"]);
    let garden = Garden::new(&format!(
        "{PLANT}{}",
        broker.link("topics = { soil = \"garden/soil\", humidity = \"garden/air\" }")
    ))
    .connected();
    broker.publish("garden/soil", " 41.5\n", &[]);
    garden.await_reading("soil", 41.5);
    assert_says(&garden.device()["links"][0]["dropped"], &["retained"]);
    assert!(garden.sensor("humidity")["value"].is_null());
    broker.publish("garden/air", "36", &[]);
    garden.await_reading("humidity", 36.0);
}

#[test]
fn a_broker_that_falls_silent_is_noticed_and_one_that_answers_is_kept() {
    let (silent, healthy) = (Broker::plain(), Broker::plain());
    let (pump, lamp) = (silent.board(STEM, &["heartbeat"]), healthy.board(STEM, &["command", "heartbeat"]));
    let links = silent.link("drives = [\"pump\"]") + &healthy.link("drives = [\"light\"]");
    let garden = Garden::new(&format!("{PLANT}{links}")).connected();
    silent.signal(Signal::STOP);
    until("the loss", || {
        lamp.heartbeat();
        garden.device()["links"][0]["problem"].is_string()
    });
    lamp.heartbeat();
    assert_eq!(lamp.got("stop"), [] as [Value; 0], "a lost connection would bring the will");
    assert_has(&garden.user.run(&["device", "stop"]).err, &["gets the stop when it is back"]);
    silent.signal(Signal::CONT);
    until("the stop", || pump.heartbeat()["stopped"] == true);
}

#[test]
fn a_serial_line_takes_json_and_rows_and_drops_what_is_no_reading() {
    let (garden, board) = Garden::serial("[\"motor\"]");
    board.heartbeat();
    board.send("21.5, 48, 900");
    garden.await_reading("light", 900.0);
    let long = format!("{{\"soil\": 1, \"pad\": \"{}\"}}", "x".repeat(70_000));
    let echo = r#"{"id": "1", "actuator": "motor", "x": 2, "y": 2}"#;
    for line in [
        "Booting\u{0}\u{7f}",
        "42",
        r#"{"soil": 140}"#,
        r#"{"wellbeing": 1}"#,
        r#"{"soil": "#,
        "nan,nan",
        &long,
        echo,
    ] {
        board.send(line);
    }
    garden.feed(&board, json!({ "conductivity": 500 }));
    let status = garden.call("plant_status", json!({}));
    assert_eq!(
        status["readings"],
        json!({ "temperature": 21.5, "humidity": 48, "light": 900, "conductivity": 500, "wellbeing": 100 })
    );

    garden.feed(&board, json!({ "soil": 50 }));
    let blue = || garden.call("plant_light_treat", json!({ "band": "blue", "seconds": 60 }));
    assert_says(&blue(), &["\"available\":false", "has no light"]);
    garden.pass(121);
    let status = garden.call("plant_status", json!({}));
    assert_eq!((&status["readings"], &status["stale"]["soil"]["last"]), (&json!({}), &json!(50)));
}

#[test]
fn a_silent_serial_line_is_let_go_when_its_device_changes() {
    let (board, path) = Board::serial();
    let table = |name: &str| format!("{PLANT}name = {name:?}\n[[device.link]]\nserial = {path:?}\n");
    let garden = Garden::new(&table("fern")).connected();
    garden.user.configure(&table("ivy"));
    until("the new name", || garden.device()["name"] == "ivy");
    garden.connected().feed(&board, json!({ "soil": 40 }));
}

#[test]
fn a_plain_lamp_gets_every_channel_and_is_turned_off_by_creel() {
    let ((lamp, path), (sensors, sensors_path)) = (Board::serial(), Board::serial());
    let garden = Garden::new(&format!(
        "{PLANT}[[device.link]]\nserial = {path:?}\ndrives = [\"light\"]\nchannels = [\"blue\", \"red\"]\n\
         [[device.link]]\nserial = {sensors_path:?}\n"
    ))
    .connected();
    let treat = |band: &str| {
        garden.call("plant_light_treat", json!({ "band": band, "seconds": 600, "intensity": 0.5 }))
    };
    garden.feed(&sensors, json!({ "soil": 25, "humidity": 50, "temperature": 20 }));
    assert_says(&treat("blue"), &["\"ok\":false", "soil"]);
    assert_says(&treat("uva"), &["has no uva, only blue, red"]);
    assert_says(&treat("red"), &["\"applied\":true", "\"acknowledged\":false"]);
    assert_says(&treat("red"), &["is busy"]);
    assert_eq!(garden.spent("plant.red"), 300.0);
    garden.pass(601);
    until("the lamp to go out", || lamp.got("red").len() == 5);
    let dark = json!({ "blue": 0, "red": 0 });
    assert_eq!(
        lamp.got("red"),
        [dark.clone(), json!({ "blue": 0, "red": 0.5 }), dark.clone(), dark.clone(), dark]
    );
    assert_eq!([lamp.got("heartbeat"), sensors.got("heartbeat")].concat(), [] as [Value; 0]);
}

#[test]
fn a_plain_lamp_on_a_broker_goes_out_when_the_daemon_is_killed() {
    let broker = Broker::plain();
    let lamp = broker.board("smartplant/light", &["set"]);
    let link = broker.link("drives = [\"light\"]\nchannels = [\"green\"]");
    let mut garden = Garden::new(&format!("{PLANT}{link}")).connected();
    assert_eq!(garden.call("plant_light_treat", json!({ "band": "green", "seconds": 600 }))["ok"], true);
    until("the light", || lamp.got("green").last() == Some(&json!({ "green": 1 })));
    garden.daemon = None;
    until("the dark", || lamp.got("green").last() == Some(&json!({ "green": 0 })));
}

#[test]
fn a_program_reads_and_drives_a_heater_and_is_ended_by_the_stop() {
    const SCRIPT: &str = r#"read -r command || exec echo 15,12
        echo "$command" >> ~/commands
        case $command in *'"seconds":1800'*)
          trap 'echo ended >> ~/commands; exit' TERM
          echo "$command" | sed 's/.*"id":\("[^"]*"\).*/{"ack":\1}/'
          sleep 60 & wait;;
          *'"stop"'*) [ ! -e ~/jammed ] || { rm ~/jammed; exit 1; };;
        esac"#;
    let user = User::new();
    user.write("heater.sh", SCRIPT);
    let link =
        "[[device.link]]\ncommand = [\"/bin/sh\", \"~/heater.sh\"]\nevery = \"1s\"\ndrives = [\"element\"]\n";
    let garden = Garden::of(user, &format!("[[device]]\nname = \"study\"\nprofile = \"heater\"\n{link}"));
    let heat = |seconds: u32| garden.call("study_heat", json!({ "seconds": seconds }));
    garden.await_reading("floor", 12.0);
    assert_eq!((&heat(60)["gate"], &*garden.user.read("commands")), (&json!("evidence"), ""));
    garden.pass(6 * 60);
    garden.await_reading("floor", 12.0);
    assert_eq!(heat(60)["acknowledged"], true);
    assert_eq!(garden.call("study_off", json!({}))["seconds"], 0);
    assert_eq!(heat(9000)["seconds"], 1800);
    assert_eq!(
        garden.call("study_emergency_stop", json!({ "reason": "smoke" }))["links"][0]["acknowledged"],
        true
    );
    until("the program's end", || garden.user.read("commands").contains("ended"));
    assert!(garden.user.read("commands").contains("\"stop\":true"));

    // A stop that the program fails is given again.
    garden.user.write("jammed", "");
    garden.call("study_emergency_stop", json!({}));
    until("a third stop", || garden.user.read("commands").matches("\"stop\":true").count() == 3);
}
