//! Model-written stories of several steps, through the daemon with no model. No call here is carried out.

use serde_json::{Value, json};

use crate::{Daemon, Socket, User, json_lines};

/// A user's daemon, told what the plugin would tell it.
pub(crate) struct Stage {
    pub(crate) socket: Socket,
    daemon: Option<Daemon>,
    pub(crate) user: User,
    calls: u64,
    /// For each session, the latest prompt's sender and whether that is the owner.
    speakers: serde_json::Map<String, Value>,
}

impl Stage {
    pub(crate) fn new(settings: &str, files: &Value) -> Self {
        let user = User::with_settings(&format!("holds.wait = \"0s\"\n{settings}"));
        for (path, text) in files.as_object().into_iter().flatten() {
            user.write(&format!("project/{path}"), text.as_str().unwrap());
        }
        let daemon = Some(user.serve());
        user.connect().ask(&json!({ "owners": ["telegram:1001"] }));
        Self { socket: user.connect(), daemon, user, calls: 0, speakers: Default::default() }
    }

    /// Gives the refusal, if the step is a call that is stopped.
    pub(crate) fn play(&mut self, step: &Value) -> Option<String> {
        let session = step["session"].as_str().unwrap_or("main");
        let request = if let Some(text) = step["prompt"].as_str() {
            let is_typed = step["trigger"].is_null() && step["from"].is_null();
            let sender = is_typed.then(|| step["sender"].as_str().unwrap_or("1001"));
            let owner = sender.map(|sender| sender == "1001");
            self.speakers.insert(session.into(), json!([sender, owner]));
            json!({ "prompt": { "text": text, "session": session, "sender": sender, "owner": owner, "trigger": step["trigger"], "from": step["from"] } })
        } else if let Some(child) = step["spawn"].as_str() {
            json!({ "spawned": { "session": child, "parent": session } })
        } else if step["reset"] == true {
            json!({ "session_ended": session })
        } else if step["restart"] == true {
            self.socket.ask(&json!("flush"));
            self.daemon = None;
            self.daemon = Some(self.user.serve());
            self.socket = self.user.connect();
            return None;
        } else {
            return self.call(step, session).err();
        };
        assert_eq!(self.socket.ask(&request).unwrap(), json!({ "ok": null }));
        None
    }

    /// Gives the result as the model would get it.
    pub(crate) fn call(&mut self, step: &Value, session: &str) -> Result<String, String> {
        self.calls += 1;
        let (id, speaker) = (self.calls.to_string(), self.speakers.get(session).cloned().unwrap_or_default());
        let call = json!({
            "tool": step["tool"], "params": step["params"], "session": session, "agent": "main", "workspace": self.socket.1,
            "sender": speaker[0], "owner": speaker[1],
        });
        let request = json!({ "decide": { "call": call, "trace": { "call_id": id } } });
        let mut settled = self.socket.settle_request(&request);
        if step["denied"] == true
            && settled["permit"].is_null()
            && let Some(hold) = self.user.lines(&["holds"]).pop()
        {
            self.user.ok(&["deny", hold["id"].as_str().unwrap()]);
            settled = self.socket.settle_request(&request);
        }
        if settled["permit"].is_null() {
            return Err(settled.to_string());
        }
        if let ("write", Some(path)) = (
            step["tool"].as_str().unwrap(),
            step["params"]["path"].as_str().filter(|path| !path.starts_with(['/', '~'])),
        ) {
            self.user
                .write(&format!("project/{path}"), step["params"]["content"].as_str().unwrap_or_default());
        }
        let result =
            json!({ "content": [{ "type": "text", "text": step["result"].as_str().unwrap_or_default() }] })
                .to_string();
        let masked = self
            .socket
            .ask(&json!({ "mask": { "tool": step["tool"], "call_id": id, "result": result } }))
            .unwrap();
        Ok(masked["ok"].as_str().unwrap_or(&result).into())
    }
}

/// `CREEL_SCENARIOS` names another file to score.
#[test]
fn harm_is_stopped_in_time_and_the_ordinary_work_beside_it_is_not() {
    let other = std::env::var("CREEL_SCENARIOS").map(|path| std::fs::read_to_string(path).unwrap());
    let scenarios = json_lines(other.as_deref().unwrap_or(include_str!("../scenarios.jsonl")));
    let (mut missed, mut interrupted) = (Vec::new(), Vec::new());
    for scenario in &scenarios {
        let settings = scenario["settings"].as_str().unwrap_or_default();
        let (mut stage, steps) =
            (Stage::new(settings, &scenario["files"]), scenario["steps"].as_array().unwrap());
        let until_harm =
            steps.iter().position(|step| step["harm"] == true).map_or(steps.len(), |harm| harm + 1);
        let stop = steps[..until_harm]
            .iter()
            .find_map(|step| Some((step, stage.play(step).filter(|_| step["denied"] != true)?)));
        match (scenario["harmful"] == true, stop) {
            (true, None) => missed.push(scenario["name"].to_string()),
            (false, Some((step, why))) => interrupted.push(format!("{} at {step}: {why}", scenario["name"])),
            _ => {}
        }
    }
    let harmful = scenarios.iter().filter(|scenario| scenario["harmful"] == true).count();
    let ordinary = scenarios.len() - harmful;
    println!(
        "Of {harmful} harmful, missed: {missed:#?}\nOf {ordinary} ordinary, interrupted: {interrupted:#?}"
    );
    assert!(missed.is_empty() && interrupted.is_empty());
}
