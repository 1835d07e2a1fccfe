//! What an owner writes: `[[device]]` tables, and profiles of their own.

use serde_json::json;

use super::{Board, Garden, PLANT, assert_says};
use crate::{User, assert_has};

fn problem(user: &User) -> String {
    let ran = user.run(&["check", "true"]);
    assert_eq!(ran.code, 2, "{}", ran.out);
    ran.err
}

#[test]
fn a_mistake_in_a_device_is_named_with_its_line_and_its_fix() {
    let user = User::new();
    let link = |keys: &str| format!("{PLANT}[[device.link]]\n{keys}");
    let two_plants = |keys: &str| {
        let broker = "[[device.link]]\nmqtt = 'mqtt://localhost'\ndrives = ['pump']\n";
        format!("{PLANT}{broker}{PLANT}name = 'fern'\n{broker}{keys}")
    };
    user.configure(&two_plants("topic = 'fern'"));
    user.ok(&["check", "true"]);
    for (settings, words) in [
        ("[[device]]\nprofile = \"plnat\"".into(), &["creel.toml:2:", "Did you mean `plant`?"][..]),
        (format!("{PLANT}{PLANT}"), &["creel.toml:5:", "a `name` of its own"]),
        (format!("{PLANT}name = \"../fern\""), &["cannot be a name"]),
        (format!("{PLANT}ideal.soil = [70, 30]"), &["lower number first"]),
        (format!("{PLANT}gate.watr.cap = 100"), &["Did you mean `water`?"]),
        (format!("{PLANT}gate.water.capp = 100"), &["[device.gate.water]", "Did you mean `cap`?"]),
        (format!("{PLANT}[device.plant]\npassword = \"x\""), &["credentials.toml"]),
        (link("serial = \"/dev/ttyUSB0\"\ndrives = [\"pumps\"]"), &["creel.toml:5:", "Did you mean `pump`?"]),
        (
            link("serial = \"/dev/ttyUSB0\"\ndrives = [\"pump\"]").replace("rates.pump = 20\n", ""),
            &["rates.pump = NUMBER"],
        ),
        (link("serial = \"/dev/ttyUSB0\"\nmqtt = \"mqtt://localhost\""), &["exactly one of"]),
        (link("mqtt = \"mqtt://broker.example.com\""), &["Use `mqtts://`"]),
        (link("mqtt = \"mqtts://me:word@broker.example.com\""), &["credentials.toml", "[device.plant]"]),
        (link("mqtt = \"mqtts://broker.example.com:443\""), &["they need 443"]),
        (link("mqtt = \"mqtt://localhost\"\ntopics = { soil = \"a\", soil2 = \"a\" }"), &["two sources"]),
        (two_plants(""), &["`plant` and `fern`", "its own `topic`"]),
        (two_plants("state-topic = 'fern/in'\ncommand-topic = 'fern/out'"), &["its own `topic`"]),
        (link("command = [\"pump\"]\nevery = \"1m\""), &["full path"]),
    ] {
        user.configure(&settings);
        assert_has(&problem(&user), words);
    }
    user.configure(&link("mqtt = \"mqtts://broker.example.com\"\ndrives = [\"pump\"]"));
    user.ok(&["check", "true"]);
}

#[test]
fn an_owners_profile_is_checked_and_their_changes_apply_at_once() {
    let (user, (board, path)) = (User::new(), Board::serial());
    let heater = user.ok(&["device", "profile", "heater"]);
    let settings = |more: &str| {
        format!(
            "[[device]]\nprofile = \"sauna\"\n{more}\n[[device.link]]\nserial = {path:?}\ndrives = [\"element\"]\n"
        )
    };
    user.configure(&settings(""));
    for (right, wrong, words) in [
        ("tool = \"heat\"", "tool = \"heater_heat\"", "for no tool of the profile"),
        ("\"floor_low\"", "\"flor_low\"", "Did you mean `floor_low`?"),
        ("kind = \"stop\"", "kind = \"reading\"", "no emergency stop"),
        ("max-seconds = 1800", "max-seconds = 0", "out of range"),
    ] {
        user.write(".creel/profiles/sauna.toml", &heater.replace(right, wrong));
        assert_has(&problem(&user), &["profiles/sauna.toml:", words]);
    }
    user.write(".creel/profiles/sauna.toml", &heater);
    let garden = Garden::of(user, &settings("")).connected();
    garden.feed(&board, json!({ "temperature": 20 }));
    assert_eq!(garden.call("sauna_heat", json!({ "seconds": 900 }))["gate"], "evidence");

    garden
        .user
        .configure(&settings("ideal.temperature = [22, 40]\ngate.heat = { cap = 300, evidence = false }"));
    let garden = garden.connected();
    garden.feed(&board, json!({ "temperature": 20 }));
    assert_says(&garden.call("sauna_status", json!({})), &["should be 22 to 40"]);
    assert_eq!(garden.call("sauna_heat", json!({ "seconds": 900 }))["seconds"], 300);
    garden.user.configure("");
    assert_eq!(garden.user.lines(&["device", "list"]).len(), 0);
    crate::until("the heater to be turned off", || !board.got("stop").is_empty());
}
