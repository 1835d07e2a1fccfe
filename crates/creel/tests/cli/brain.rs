//! The brain, with a model on loopback that says what it is told to, and a shell script for a plant.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::gates::{pass_hours, with_clock};
use crate::reviewer::stand_in::{Model, completion, response};
use crate::{BINARY, Daemon, User, assert_has, json_lines, until};

/// It is dry by two sources, and notes each command.
const PLANT: &str = r#"
if read -r command; then
  echo "$command" >> "$0.log"
  echo "$command" | sed 's/.*"id":\("[^"]*"\).*/{"ack":\1}/'
else
  echo >> "$0.reads"
  echo '{"soil":12,"wilting":0.6}'
fi"#;

struct Garden {
    model: Model,
    daemon: Option<Daemon>,
    user: User,
}

impl Garden {
    fn new(more: &str) -> Self {
        let mut garden = Self { model: Model::new(), daemon: None, user: with_clock("") };
        garden.configure(&format!("[brain]\nurl = '{}'\nmodel = 'm'\n{more}", garden.model.url));
        garden.daemon = Some(garden.user.serve());
        until("two sources", || garden.water_gate()["evidence"]["sources"][1].is_string());
        garden
    }

    fn configure(&self, more: &str) {
        let script = self.user.write("plant.sh", PLANT);
        self.user.configure(&format!(
            "{more}\n[[device]]\nprofile = 'plant'\nrates.pump = 5000\n\
             [[device.link]]\ncommand = ['/bin/sh', '{script}']\nevery = '1s'\ndrives = ['pump']\n"
        ));
    }

    fn pass_an_hour(&self) {
        pass_hours(&self.user, 1);
        let reads = self.user.read("plant.sh.reads").len();
        until("a whole new reading", || self.user.read("plant.sh.reads").len() > reads + 1);
    }

    fn water_gate(&self) -> Value {
        self.user.lines(&["gate"]).into_iter().find(|gate| gate["name"] == "plant.water").unwrap_or_default()
    }

    /// Each round has its calls. After the last, and when it has no tools, the model reports.
    fn script(&self, rounds: &[&[(&str, &str)]]) {
        let call = |(name, arguments): &(&str, &str)| json!({ "type": "function", "function": { "name": name, "arguments": arguments } });
        let rounds: Vec<Vec<Value>> = rounds.iter().map(|calls| calls.iter().map(call).collect()).collect();
        self.model.responds(move |request| {
            let messages = request.fields["messages"].as_array().unwrap();
            // As strict servers do.
            let mut earlier =
                messages.iter().filter_map(|message| message["tool_calls"].as_array()).flatten();
            let is_json =
                |call: &Value| call["function"]["arguments"].as_str().unwrap().parse::<Value>().is_ok();
            if !earlier.all(|call| is_json(call) && request.fields["tools"].is_array()) {
                return response(400, "an earlier call is broken, or its tool is not offered");
            }
            let round = messages.iter().filter(|message| message["role"] == "assistant").count();
            match rounds.get(round).filter(|_| request.fields["tools"].is_array()) {
                Some(calls) => {
                    let message = json!({ "role": "assistant", "content": null, "tool_calls": calls });
                    response(200, &json!({ "choices": [{ "message": message }] }).to_string())
                }
                None => completion("My report.\nIt has two lines."),
            }
        });
    }

    fn poured(&self) -> Vec<f64> {
        json_lines(&self.user.read("plant.sh.log"))
            .iter()
            .filter_map(|command| command["amountMl"].as_f64())
            .collect()
    }

    fn offered(&self) -> Vec<String> {
        let tools = self.model.requests().pop().unwrap().fields["tools"].take();
        tools
            .as_array()
            .into_iter()
            .flatten()
            .map(|tool| tool["function"]["name"].as_str().unwrap().into())
            .collect()
    }

    fn stats(&self) -> Value {
        self.user.lines(&["brain", "stats"]).remove(0)
    }
}

const WATER: (&str, &str) = ("plant_water", r#"{"amountMl":3000}"#);
const STATUS: (&str, &str) = ("plant_status", "");

#[test]
fn a_run_prints_each_call_with_its_gate_feeds_refusals_back_and_is_counted() {
    let garden = Garden::new("");
    let user = &garden.user;
    garden.script(&[&[STATUS, ("exec", "{}"), ("plant_water", "{")], &[WATER]]);
    let out = user.ok(&["brain", "Look", "after", "it."]);
    assert_has(
        &out,
        &["plant_status", "FAILED (error)", "REFUSED (evidence)", "needs 30m", "\nMy report.\nIt has two"],
    );
    assert_has(&garden.model.requests().pop().unwrap().body, &["Look after it.", "Do not retry", "call1n0"]);
    assert_eq!((garden.offered().len(), garden.poured()), (19, vec![]));

    garden.pass_an_hour();
    garden.script(&[&[WATER, WATER]]);
    assert_has(&user.ok(&["brain", "Water."]), &["cut from 3000 to 500 ml", "REFUSED (subsystem)"]);
    assert_eq!(garden.poured(), [500.0]);
    let expected = json!({
        "runs": 2, "failed": 0, "toolCalls": 6, "refused": 4, "byGate": { "error": 2, "evidence": 1, "subsystem": 1 },
        "mostUsed": [["plant_water", 4], ["plant_status", 1]], "watch": null,
    });
    assert_eq!(garden.stats(), expected);
    assert_has(&user.ok(&["log", "--agent", "brain"]), &["Look after it.", "plant.water", "My report."]);
    assert_eq!(user.check(&[crate::exec("creel brain water")])[0]["rule"], "protect-guard");
}

#[test]
fn what_is_not_offered_cannot_be_called_and_rounds_end() {
    let garden = Garden::new("");
    let user = &garden.user;
    garden.pass_an_hour();
    garden.script(&[&[WATER]]);
    assert_has(&user.ok(&["brain", "--read-only", "Water."]), &["no such tool"]);
    assert_eq!(garden.offered().len(), 12);
    user.ok(&["brain", "--only", "plant_status,*_remember", "Water."]);
    assert_eq!(garden.offered(), ["plant_status", "plant_remember", "plant_emergency_stop"]);
    assert_has(&user.run(&["brain", "--only", "status", "Look."]).err, &["choose from plant_status"]);
    assert!(garden.poured().is_empty());

    garden.script(&[&[STATUS][..]; 20]);
    let lines = user.lines(&["brain", "Look."]);
    assert_eq!((lines.len(), &lines[8]["ended"], garden.offered()), (9, &json!("out_of_rounds"), vec![]));
    assert_has(&garden.model.requests().pop().unwrap().body, &["Look.", "outOfRange", "no more tools"]);
    assert_eq!(user.lines(&["brain", "--rounds", "2", "Look."]).len(), 3);
}

#[test]
fn confirm_asks_about_each_act_and_never_about_the_stop() {
    let garden = Garden::new("[holds]\nwait = '30s'");
    let user = &garden.user;
    garden.pass_an_hour();
    garden.script(&[&[STATUS, WATER, WATER]]);
    let ran = user.feed(&["brain", "--confirm", "Water."], b"n\ny\n");
    assert_has(&ran.out, &["REFUSED (human)", "cut from 3000 to 500"]);
    assert_eq!((ran.err.matches("Allow it?").count(), garden.poured()), (2, vec![500.0]));

    // A run that is ended leaves no hold, and makes no more calls.
    garden.pass_an_hour();
    let mut waiting = user.command(BINARY);
    waiting
        .args(["brain", "--confirm", "Water."])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let waiting = Daemon(waiting.spawn().unwrap());
    until("a hold", || !user.lines(&["holds"]).is_empty());
    drop(waiting);
    until("the run's end", || garden.stats()["failed"] == 1);
    assert!(user.lines(&["holds"]).is_empty());

    garden.script(&[&[WATER, ("plant_emergency_stop", "{")], &[STATUS]]);
    let lines = user.lines(&["brain", "--confirm", "Stop."]);
    assert_eq!(
        [&lines[0]["result"]["stopped"], &lines[1]["ended"]],
        [&json!(true), &json!("emergency_stop")]
    );
    assert_eq!(garden.poured(), [500.0]);
}

#[test]
fn the_watch_runs_on_its_interval_across_a_restart_and_tries_again_after_a_failure() {
    let mut garden = Garden::new("[brain.watch]\nevery = '3h'\ngoal = 'Keep watch.'\nread-only = true");
    garden.model.responds(|_| response(503, "busy"));
    pass_hours(&garden.user, 1);
    until("a failure", || garden.stats()["watch"]["problem"].is_string());
    assert_has(&garden.user.run(&["status"]).out, &["Watch     FAILING", "503"]);
    garden.script(&[&[STATUS]]);
    pass_hours(&garden.user, 1);
    until("a run", || garden.stats()["runs"] == 2);
    assert_has(&garden.model.requests().pop().unwrap().body, &["Keep watch."]);
    assert_eq!(garden.offered().len(), 12);

    garden.daemon = None;
    garden.daemon = Some(garden.user.serve());
    let watch = garden.stats()["watch"].take();
    let time = |key: &str| watch[key].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert_eq!(time("next").duration_since(time("last")).as_hours(), 3);
    pass_hours(&garden.user, 3);
    until("the next run", || garden.stats()["runs"] == 3);
}

#[test]
fn each_failure_of_a_gateway_is_named_with_its_fix() {
    let mut garden = Garden::new("");
    garden.configure("");
    let fails = |garden: &Garden, parts: &[&str]| {
        let ran = garden.user.run(&["brain", "Look."]);
        assert_eq!(ran.code, 2);
        assert_has(&ran.err, parts);
    };
    fails(&garden, &["no model", "creel brain setup"]);
    let gateway = garden.model.url.replace("/v1", "/").replace("http:", "ws:");
    garden.user.env.push(("OPENCLAW_URL", gateway));
    garden.model.responds(|_| response(401, "Unauthorized"));
    fails(&garden, &["wants a token", "set OPENCLAW_GATEWAY_TOKEN"]);
    garden.user.env.push(("OPENCLAW_GATEWAY_PASSWORD", "opensesame".into()));
    fails(&garden, &["refuses the token"]);
    let request = garden.model.requests().pop().unwrap();
    assert_eq!(request.headers["authorization"], "Bearer opensesame");
    assert_has(
        &format!("{} {}", request.line, request.body),
        &["/v1/chat/completions", "openclaw/creel-reviewer"],
    );
    garden.model.responds(|_| response(404, "Not Found"));
    fails(&garden, &["chat completions off", "gateway.http.endpoints.chatCompletions.enabled"]);

    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    garden.user.env.push(("OPENCLAW_URL", format!("http://{closed}")));
    fails(&garden, &["cannot reach the OpenClaw Gateway", "openclaw gateway start"]);
    let with_tools =
        garden.user.run(&["brain", "--url", &garden.model.url, "--model", "openclaw/main", "Look."]);
    assert_has(&with_tools.err, &["is an agent with tools"]);
}

#[test]
fn a_call_that_a_hook_has_permitted_is_charged_once_and_checked_again_if_it_is_late_or_restrained() {
    let garden = Garden::new("");
    let user = &garden.user;
    garden.pass_an_hour();
    let hook = |tool: &str, input: Value| {
        let tool = format!("mcp__creel-devices__{tool}");
        let event = json!({ "hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/", "tool_name": tool, "tool_input": input });
        user.feed(&["hook"], event.to_string().as_bytes()).out
    };
    let params = json!({ "amountMl": 300 });
    let run = json!({ "use_device": { "call": { "tool": "plant_water", "params": params } } });
    assert_eq!(hook("plant_water", params.clone()).trim(), "");
    assert_eq!(user.connect().ask(&run).unwrap()["ok"]["applied"], true);
    garden.pass_an_hour();
    assert_eq!(hook("plant_water", params.clone()).trim(), "");
    garden.pass_an_hour();
    assert_eq!(user.connect().ask(&run).unwrap()["ok"]["applied"], true);
    assert_has(&user.ok(&["export"]), &["came late"]);
    garden.pass_an_hour();
    assert_eq!(hook("plant_water", params).trim(), "");
    user.ok(&["quarantine"]);
    assert_has(&user.connect().ask(&run).unwrap().to_string(), &["quarantine"]);
    assert_eq!((garden.poured(), &garden.water_gate()["spent"]), (vec![300.0; 2], &json!(600.0)));
    assert_eq!(hook("plant_emergency_stop", json!({})).trim(), "");
    until("the stop", || user.read("plant.sh.log").contains("stop"));
}
