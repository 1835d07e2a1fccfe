//! A helper's process, as version 1 of the Agent Client Protocol has it.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use creel_guard::Masker;
use serde_json::{Value, json};

use super::launch::Launch;
use super::line::{Ending, Incoming, Line};
use crate::process::piped::Parent;

const VERSION: u64 = 1;
/// OpenClaw's bridge can take half a minute to start on a busy machine.
const REQUEST_PATIENCE: Duration = Duration::from_mins(2);
/// For what no message tells of: a timeout, and an exit that leaves the output open.
const TICK: Duration = Duration::from_secs(1);

/// Dropping it ends the process, and all that it has started.
pub(super) struct Bridge {
    pub(super) launch: Launch,
    pub(super) pid: u32,
    pub(super) masker: Masker,
    /// The result of `initialize`.
    agent: Value,
    line: Arc<Line>,
}

impl Bridge {
    pub(super) fn start(launch: Launch) -> Result<Self> {
        let command = launch.command()?;
        let (program, written) =
            (command.get_program().to_owned(), launch.helper.command.as_deref().unwrap_or_default());
        let (pid, line) = Line::start(command)
            .map_err(|error| anyhow!("`{written}` {}", crate::process::cannot_start(&program, &error)))?;
        let mut this = Self { masker: launch.masker(), launch, pid, agent: Value::Null, line };
        let client = json!({ "name": "creel", "version": env!("CARGO_PKG_VERSION") });
        let hello = json!({ "protocolVersion": VERSION, "clientCapabilities": {}, "clientInfo": client });
        this.agent = this.request("initialize", hello)?;
        let version = &this.agent["protocolVersion"];
        ensure!(
            *version == VERSION,
            "the helper speaks ACP {version}, and Creel version 1; use a release that does"
        );
        Ok(this)
    }

    pub(super) fn is_alive(&self) -> bool {
        self.line.is_open()
    }

    /// Wherever it runs.
    pub(super) fn is_openclaw(&self) -> bool {
        self.agent["agentInfo"]["name"].as_str().is_some_and(|name| name.starts_with("openclaw"))
    }

    /// The key under which this machine's Gateway knows the task's session, if Creel names that.
    pub(super) fn session_key(&self, id: &str) -> Option<String> {
        let helper = &self.launch.helper;
        (helper.is_own_openclaw() && !helper.is_pinned()).then(|| format!("agent:{}:task-{id}", helper.agent))
    }

    pub(super) fn open_session(&self, id: &str) -> Result<String> {
        let pinned = self.launch.helper.session.clone();
        let mut params = json!({ "cwd": self.launch.folder.to_string_lossy(), "mcpServers": [] });
        if let Some(session) = pinned.as_ref().filter(|_| !self.is_openclaw()) {
            let method = match () {
                _ if self.can("resume") => "session/resume",
                _ if self.agent["agentCapabilities"]["loadSession"] == true => "session/load",
                _ => bail!("the helper cannot go back to a session; take `session` out of its table"),
            };
            params["sessionId"] = json!(session);
            return self.request(method, params).map(|_| session.clone());
        }
        if let Some(key) = pinned.or_else(|| self.session_key(id)) {
            params["_meta"] = json!({ "sessionKey": key });
        }
        let opened = self.request("session/new", params)?;
        Ok(opened["sessionId"]
            .as_str()
            .context("the helper gave its session no id; check that it speaks ACP")?
            .into())
    }

    /// All that comes of it is received in order, and the response last.
    pub(super) fn prompt(&self, session: &str, text: &str) -> Receiver<Incoming> {
        let (sender, receiver) = mpsc::channel();
        self.line.route(session, Some(sender.clone()));
        let mut params = json!({ "sessionId": session, "prompt": [{ "type": "text", "text": text }] });
        if self.is_openclaw() {
            // With a line in front, a task that starts with a slash is not an operator's command.
            params["_meta"] = json!({ "prefixCwd": true });
        }
        self.line.ask("session/prompt", params, sender);
        receiver
    }

    /// `None` after a tick of silence.
    pub(super) fn receive(&self, incoming: &Receiver<Incoming>) -> Option<Incoming> {
        incoming.recv_timeout(TICK).inspect_err(|_| self.line.notice_exit()).ok()
    }

    pub(super) fn wake(&self, session: &str) {
        self.line.wake(session);
    }

    pub(super) fn cancel(&self, session: &str) {
        self.line.send(json!({ "method": "session/cancel", "params": { "sessionId": session } }));
    }

    pub(super) fn respond(&self, id: &Value, result: Value) {
        self.line.send(json!({ "id": id, "result": result }));
    }

    /// A warm helper would otherwise keep every session.
    pub(super) fn close_session(&self, session: &str) {
        self.line.route(session, None);
        if self.can("close") && !self.launch.helper.is_pinned() {
            self.line.ask("session/close", json!({ "sessionId": session }), mpsc::channel().0);
        }
    }

    pub(super) fn stop(&self) {
        self.line.sessions().iter().for_each(|session| self.cancel(session));
        self.line.stop();
    }

    /// The cause and the fix.
    pub(super) fn explain(&self, ending: &Ending) -> String {
        let log = self.line.last_words();
        let quoted = if log.is_empty() { String::new() } else { format!(", after it wrote \"{log}\"") };
        self.masked(match ending {
            Ending::Misbehaved(how) => format!("the helper {how}"),
            Ending::Exited(status) => {
                let status = status.map(|status| format!(" ({status})")).unwrap_or_default();
                format!("the helper has ended{status}{quoted}; {}", self.launch.advice(&log))
            }
        })
    }

    /// The same for an error in a response.
    pub(super) fn explain_error(&self, said: &str) -> String {
        self.masked(format!("the helper answered with the error \"{said}\"; {}", self.launch.advice(said)))
    }

    pub(super) fn masked(&self, text: String) -> String {
        self.masker.mask(&text).unwrap_or(text)
    }

    fn can(&self, what: &str) -> bool {
        self.agent["agentCapabilities"]["sessionCapabilities"][what].is_object()
    }

    fn request(&self, method: &str, params: Value) -> Result<Value> {
        let (sender, receiver) = mpsc::channel();
        self.line.ask(method, params, sender);
        let asked = Instant::now();
        let mut ticks =
            std::iter::from_fn(|| (asked.elapsed() < REQUEST_PATIENCE).then(|| self.receive(&receiver)));
        bail!(match ticks.find_map(|received| received) {
            Some(Incoming::Response(Ok(result))) => return Ok(result),
            Some(Incoming::Response(Err(said))) => self.explain_error(&said),
            Some(Incoming::Ended(ending)) => self.explain(&ending),
            _ => format!(
                "the helper did not answer `{method}` in two minutes; check that its command speaks ACP on standard \
                 input, and give `podman exec` or `docker exec` the option `-i`"
            ),
        })
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        self.line.stop();
    }
}
