//! A helper's requests for permission, each of which is a call for the guard.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use creel_effects::Launch;
use creel_guard::{Admission, HoldProgress, Trace, Waiter};
use creel_policy::Call;
use creel_policy::helper::REQUEST;
use serde_json::{Value, json};

use super::bridge::Bridge;
use crate::fence::hook::workspace_for;
use crate::openclaw::Params;
use crate::socket::Door;

/// Of one task. Each has a thread.
const MAX_WAITING: usize = 16;
/// Between two waits, which `holds.wait` may make very short.
const PAUSE: Duration = Duration::from_millis(50);

/// Those of one task.
#[derive(Clone)]
pub(super) struct Requests(Arc<Shared>);

struct Shared {
    door: Arc<Door>,
    bridge: Arc<Bridge>,
    session: String,
    waiter: Waiter,
    is_over: AtomicBool,
}

impl Requests {
    pub(super) fn new(door: &Arc<Door>, bridge: &Arc<Bridge>, session: &str) -> Self {
        let (waiter, is_over) = Default::default();
        Self(Arc::new(Shared {
            door: door.clone(),
            bridge: bridge.clone(),
            session: session.into(),
            waiter,
            is_over,
        }))
    }

    /// The name under which rules and risks know the helper.
    pub(super) fn agent(&self) -> String {
        format!("helper:{}", self.0.bridge.launch.helper.role)
    }

    /// The helper goes on meanwhile.
    pub(super) fn answer(&self, request: Value, tool_call: Value, options: Value) {
        let (this, id) = (self.clone(), request.clone());
        let decide = move || {
            let is_permitted = this.decide(&tool_call);
            // "Always" would keep later calls from Creel.
            let wanted = if is_permitted { "allow_once" } else { "reject_once" };
            let option = options.as_array().into_iter().flatten().find(|option| option["kind"] == wanted);
            match option.filter(|_| !this.0.is_over.load(Ordering::SeqCst)) {
                Some(option) => {
                    let outcome = json!({ "outcome": "selected", "optionId": option["optionId"] });
                    this.0.bridge.respond(&id, json!({ "outcome": outcome }));
                }
                None => this.cancel(&id),
            }
        };
        if self.waiting() > MAX_WAITING || super::spawn(decide).is_err() {
            self.cancel(&request);
        }
    }

    /// Each has a thread, and that has a copy of this.
    pub(super) fn waiting(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }

    pub(super) fn cancel(&self, request: &Value) {
        self.0.bridge.respond(request, json!({ "outcome": { "outcome": "cancelled" } }));
    }

    /// Their holds are withdrawn.
    pub(super) fn call_off(&self) {
        self.0.is_over.store(true, Ordering::SeqCst);
        self.0.door.guard.release(&self.0.waiter, true);
    }

    /// It waits for as long as the hold does, since a helper cannot be told to ask again.
    fn decide(&self, tool_call: &Value) -> bool {
        let (Shared { door, waiter, is_over, .. }, mut call) = (&*self.0, self.call(tool_call));
        let trace = Trace { call_id: tool_call["toolCallId"].as_str().map(Into::into), ..Trace::default() };
        let hold = match door.guard.admit(&mut call, &trace) {
            Admission::Held(hold) => *hold,
            decided => return matches!(decided, Admission::Permit(_)),
        };
        loop {
            let is_last = !matches!(door.guard.hold_progress(&hold.id), HoldProgress::Waiting);
            let is_permitted =
                door.guard.wait(hold.clone(), &mut call, &trace, Duration::ZERO, waiter).is_ok();
            let is_ended = matches!(door.guard.hold_progress(&hold.id), HoldProgress::Over);
            if is_permitted || is_last || is_ended || is_over.load(Ordering::SeqCst) {
                return is_permitted;
            }
            thread::sleep(PAUSE);
        }
    }

    fn call(&self, tool_call: &Value) -> Call {
        let Shared { door, bridge, session, .. } = &*self.0;
        let masked: Value = serde_json::from_str(&bridge.masked(tool_call.to_string())).unwrap_or_default();
        // The rules cannot judge what is masked. OpenClaw asks only where its owner has set it to ask a person.
        let known = translated(tool_call).filter(|_| masked == *tool_call && !bridge.is_openclaw());
        let tool_call = masked;
        let (tool, params) = known.unwrap_or_else(|| {
            let mut params = tool_call["rawInput"].as_object().cloned().unwrap_or_default();
            params.insert("request".into(), tool_call["title"].clone());
            (REQUEST, params.into())
        });
        let workspace = workspace_for(&door.home, &bridge.launch.folder).to_string_lossy().into_owned();
        // A relative path is the helper's, and home is no workspace.
        let params = anchored(params, tool, &bridge.launch.folder);
        let (agent, session, runs) = (Some(self.agent()), Some(session.clone()), tool == "exec");
        let call = Call { tool: tool.into(), params, agent, session, workspace, ..Call::default() };
        Call { is_unconfined: runs, ..call }
    }
}

/// As one of the tools that the rules know. The protocol fixes `kind`, `locations` and diffs, but not `rawInput`.
fn translated(tool_call: &Value) -> Option<(&'static str, Value)> {
    let (input, all) = (Params(&tool_call["rawInput"]), Params(tool_call));
    let mut paths: Vec<&str> = Vec::new();
    let placed = all.nested(&["locations", "content"]).flat_map(|place| place.texts(&["path"]));
    for path in placed.chain(input.texts(&["path", "filePath", "paths", "source", "destination"])) {
        paths.extend((!paths.contains(&path)).then_some(path));
    }
    let path = match paths[..] {
        [] => None,
        [only] => Some(json!(only)),
        _ => Some(json!(paths)),
    };
    Some(match tool_call["kind"].as_str()? {
        "execute" => {
            let args = || input.texts(&["args"]);
            let command = match input.values(&["command", "cmd"]).next()? {
                Value::String(line) if args().next().is_none() => line.clone(),
                Value::String(program) => format!("{program} {}", Launch::of_words(args()).command),
                Value::Array(words) => {
                    Launch::of_words(words.iter().filter_map(Value::as_str)).command.to_string()
                }
                _ => return None,
            };
            let mut params = json!({ "command": command });
            input.texts(&["cwd", "workdir"]).for_each(|folder| params["workdir"] = folder.into());
            input.values(&["env"]).for_each(|variables| params["env"] = variables.clone());
            ("exec", params)
        }
        "fetch" => {
            let sends = input.values(&["body", "data", "json", "headers", "urls"]).next().is_some()
                || input.texts(&["method"]).any(|method| !method.eq_ignore_ascii_case("GET"));
            let [url] = input.texts(&["url"]).collect::<Vec<_>>()[..] else { return None };
            (!sends).then(|| ("web_fetch", json!({ "url": url })))?
        }
        "read" => ("read", json!({ "path": path? })),
        "search" => ("grep", json!({ "path": path? })),
        "edit" => {
            let diffs = all.nested(&["content"]).flat_map(|diff| diff.texts(&["newText"]));
            let mut texts: Vec<&str> = diffs.chain(input.texts(&["content", "newString"])).collect();
            texts.dedup();
            ("write", json!({ "path": path?, "content": texts.join("\n") }))
        }
        "delete" => ("delete", json!({ "path": path? })),
        "move" => ("move", json!({ "path": path? })),
        _ => return None,
    })
}

fn anchored(mut params: Value, tool: &str, folder: &std::path::Path) -> Value {
    let key = if tool == "exec" { "workdir" } else { "path" };
    let anchor = |path: &mut Value| match path.as_str().unwrap_or_default() {
        "" => *path = folder.to_string_lossy().into(),
        own if !own.starts_with('~') => *path = folder.join(own).to_string_lossy().into(),
        _ => {}
    };
    match params.get_mut(key) {
        Some(Value::Array(paths)) => paths.iter_mut().for_each(anchor),
        Some(path) => anchor(path),
        None if tool == "exec" => anchor(&mut params[key]),
        None => {}
    }
    params
}
