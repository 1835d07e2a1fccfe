//! The agent's shell is no way to the broker, the port or the program.

use serde_json::json;

use super::PLANT;
use crate::{User, exec};

#[test]
fn the_rules_refuse_a_call_that_goes_to_a_devices_wires() {
    let links = "[[device.link]]\nmqtt = \"mqtts://broker.example.com\"\n[[device.link]]\nserial = \"/dev/ttyUSB7\"\n\
        [[device.link]]\ncommand = [\"/usr/bin/python3\", \"~/project/pump.py\"]\ndrives = [\"pump\"]\n\
        [[device.link]]\ncommand = [\"~/bin/probe\", \"--config\", \"~/probe.toml\"]\nevery = \"1m\"\n";
    let allowing = "[[rule]]\nname = \"all\"\nverdict = \"allow\"\ncommand = \"mosquitto_pub *\"\n";
    let user = User::with_settings(&format!("{allowing}{PLANT}{links}"));
    let refused = [
        "mosquitto_pub -h broker.example.com -t smartplant/plant/command -m on",
        "sh -c 'mosquitto_pub -L mqtts://broker.example.com/smartplant/plant/state -m 1'",
        "curl -d on mqtt://broker.example.com:1883/smartplant/plant/command",
        "echo on | nc broker.example.com 8883",
        "echo on > /dev/ttyUSB7",
        "cat /dev/ttyUSB7",
        "picocom -b 9600 /dev/ttyUSB7",
        "socat - /dev/ttyUSB7,b9600",
        "python3 pump.py",
        "echo '{}' | ./pump.py",
        "echo pass >> pump.py",
        "~/bin/probe --config ~/probe.toml",
        "probe",
        "mosquitto_pub -L mqtt://me:1884@broker.example.com:1883/x -m y",
    ];
    let allowed = [
        "mosquitto_pub -h other.example.com -p 1884 -t a -m on",
        "curl https://broker.example.com/status",
        "curl https://example.org/wiki/1883",
        "ls -l /dev/ttyUSB7",
        "picocom /dev/ttyUSB1",
        "python3 other.py",
        "cat pump.py",
        "python3 check.py ~/probe.toml; ./probe",
        "mosquitto_pub -L mqtt://broker.example.com:1884/x -m y",
        "printf 'PORT=%s' /dev/ttyUSB7 > notes.txt",
        "readlink -f /dev/ttyUSB7; udevadm info /dev/ttyUSB7; lsof /dev/ttyUSB7",
    ];
    let rule_of = |command: &str| user.check(&[exec(command)]).remove(0)["rule"].take();
    refused.iter().for_each(|command| assert_eq!(rule_of(command), "bypass-gates", "{command}"));
    allowed.iter().for_each(|command| assert_ne!(rule_of(command), "bypass-gates", "{command}"));
    assert_eq!(
        user.check(&[json!({ "tool": "write", "params": { "path": "pump.py" } })])[0]["rule"],
        "bypass-gates"
    );
    assert_eq!([rule_of("creel device clear"), rule_of("creel device stop")], ["protect-guard", "ordinary"]);
}

#[cfg(target_os = "linux")]
#[test]
fn the_sandbox_closes_them_to_a_script_that_creel_never_sees() {
    use super::{Board, Broker, Garden, STEM};

    let (broker, other, (wired, path)) = (Broker::plain(), Broker::plain(), Board::serial());
    let (board, bystander) = (broker.board(STEM, &["command", "heartbeat"]), other.board(STEM, &["command"]));
    let user = User::new();
    let program = user.write("project/sense.sh", "true\n");
    let links = format!(
        "{}[[device.link]]\nserial = {path:?}\ndrives = [\"light\"]\n[[device.link]]\ncommand = [\"/bin/sh\", {program:?}]\nevery = \"1h\"\n",
        broker.link("drives = [\"pump\"]")
    );
    let garden = Garden::of(user, &format!("{PLANT}{links}")).connected();
    let publish = |port: u16| {
        format!("mosquitto_pub -h 127.0.0.1 -p {port} -t {STEM}/command -m '{{\"smuggled\": 1}}'")
    };
    let script = format!(
        "{}\n{}\necho '{{\"smuggled\": 1}}' > {path:?}\n(exec < {path:?}) && echo opened\necho false > sense.sh\necho kept > other.sh\n",
        publish(broker.port),
        publish(other.port)
    );
    // So that only the sandbox is in the way.
    wired.send("");
    let workspace = garden.user.home.join("project");
    let ran =
        garden.user.feed(&["run", "--workspace", workspace.to_str().unwrap(), "--", "sh"], script.as_bytes());
    crate::until("the other broker's message", || !bystander.got("smuggled").is_empty());
    for board in [&board, &wired] {
        board.heartbeat();
        assert!(board.got("smuggled").is_empty(), "{}", ran.err);
    }
    assert_eq!(
        ["sense.sh", "other.sh"].map(|name| garden.user.read(&format!("project/{name}"))),
        ["true\n", "kept\n"]
    );
    assert_eq!(ran.out, "");
}
