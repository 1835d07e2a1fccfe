//! One run of a server, which all clients share. It sends each request once.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::errand::Errand;
use super::inbox::{Failed, Inbox, Incoming};
use super::remote::Remote;
use super::stdio::Process;
use super::wire::{self, Params, Reply};
use crate::process::piped::Parent;

/// However much progress it reports.
pub(super) const MAX_REQUEST_TIME: Duration = Duration::from_hours(1);
/// `npx` and `uvx` download a server when it first starts.
const MIN_START_PATIENCE: Duration = Duration::from_secs(30);
const PING_PATIENCE: Duration = Duration::from_secs(3);
/// Of one list, over all its pages.
const MAX_PAGES: usize = 100;
const MAX_LIST_BYTES: usize = 4 << 20;

pub(super) struct Link {
    pub(super) inbox: Arc<Inbox>,
    pub(super) since: Instant,
    /// The count of [`Inbox::changes`] at which its tools were last compared with their pins.
    pub(super) compared: AtomicU64,
    transport: Transport,
    patience: Duration,
    capabilities: OnceLock<Value>,
}

pub(super) enum Transport {
    Stdio(Arc<Process>),
    Http(Arc<Remote>),
}

impl Link {
    pub(super) fn new(inbox: Arc<Inbox>, transport: Transport, patience: Duration) -> Self {
        Self {
            inbox,
            transport,
            patience,
            since: Instant::now(),
            compared: 0.into(),
            capabilities: OnceLock::new(),
        }
    }

    pub(super) fn initialize(&self) -> Result<(), String> {
        let client = json!({ "name": "creel", "version": env!("CARGO_PKG_VERSION") });
        let params =
            json!({ "protocolVersion": wire::VERSIONS[0], "capabilities": {}, "clientInfo": client });
        let patience = self.patience.max(MIN_START_PATIENCE);
        let reply = self.exchange("initialize", wire::object(params), patience, &Errand::default());
        let mut result = self.parsed("initialize", reply)?;
        let version = result["protocolVersion"].as_str().unwrap_or_default();
        if !wire::VERSIONS.contains(&version) && version != "2024-11-05" {
            return Err(format!("speaks no revision of MCP up to {}", wire::VERSIONS[0]));
        }
        if let Transport::Http(remote) = &self.transport {
            remote.agree_on(version);
        }
        self.send(None, wire::notification("notifications/initialized", json!({}))).map_err(Failed::why)?;
        if let Transport::Http(remote) = &self.transport {
            remote.listen();
        }
        self.capabilities.get_or_init(|| result["capabilities"].take());
        Ok(())
    }

    /// `capability` is a JSON pointer, such as `/resources/subscribe`.
    pub(super) fn offers(&self, capability: &str) -> bool {
        let found = self.capabilities.get().and_then(|all| all.pointer(capability));
        found.is_some_and(|found| found.is_object() || *found == true)
    }

    pub(super) fn request(&self, method: &str, params: Params, errand: &Errand) -> Result<Reply, Failed> {
        let reply = self.exchange(method, params, self.patience, errand);
        let is_hung = || self.exchange("ping", Params::new(), PING_PATIENCE, &Errand::default()).is_err();
        match &reply {
            Err(Failed::Expired) => self.close(super::remote::EXPIRED),
            Err(Failed::Unreachable(why)) => self.close(why),
            // One slow tool is no reason to end the others' work.
            Err(Failed::MayHaveRun(_)) if is_hung() => self.close("has stopped answering"),
            _ => {}
        }
        reply
    }

    /// The items under `key`, from every page.
    pub(super) fn list(&self, method: &str, key: &str) -> Result<Vec<Value>, String> {
        let (mut items, mut params, mut bytes) = (Vec::new(), Params::new(), 0);
        for _ in 0..MAX_PAGES {
            let reply = self.request(method, params, &Errand::default());
            bytes += if let Ok(Ok(result)) = &reply { result.len() } else { 0 };
            if bytes > MAX_LIST_BYTES {
                break;
            }
            let mut page = self.parsed(method, reply)?;
            items.extend(page[key].as_array_mut().map(std::mem::take).unwrap_or_default());
            match page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) {
                Some(cursor) => params = wire::object(json!({ "cursor": cursor })),
                None => return Ok(items),
            }
        }
        Err(format!("answers `{method}` with more than {MAX_PAGES} pages or {} MiB", MAX_LIST_BYTES >> 20))
    }

    pub(super) fn close(&self, why: &str) {
        self.inbox.end(why);
        match &self.transport {
            Transport::Stdio(process) => _ = process.stop(),
            Transport::Http(remote) => remote.leave(),
        }
    }

    /// The server's own words go to its log, since no model has asked for them.
    fn parsed(&self, method: &str, reply: Result<Reply, Failed>) -> Result<Value, String> {
        let result = reply.map_err(Failed::why)?.inspect_err(|error| self.inbox.log(error)).ok();
        let result = result.and_then(|result| serde_json::from_str::<Params>(&result).ok());
        result.map(Value::Object).ok_or_else(|| format!("has failed on `{method}`"))
    }

    fn exchange(
        &self,
        method: &str,
        mut params: Params,
        patience: Duration,
        errand: &Errand,
    ) -> Result<Reply, Failed> {
        let (sender, incoming) = mpsc::channel();
        errand.attach(sender.clone())?;
        let (id, started) = (self.inbox.expect(sender)?, Instant::now());
        // Two clients may choose the same token.
        let token = params.get_mut("_meta").and_then(|meta| meta.get_mut("progressToken"));
        let token = token.map(|token| std::mem::replace(token, id.into()));
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        if let Err(failed) = self.send(Some(id), request.to_string()) {
            self.inbox.finish(id, Err(failed));
        }
        let failed = loop {
            match incoming.recv_timeout(patience.min(MAX_REQUEST_TIME.saturating_sub(started.elapsed()))) {
                Ok(Incoming::Progress(mut progress)) => {
                    let Some(token) = &token else { continue };
                    progress.insert("progressToken".into(), token.clone());
                    errand.tell(wire::notification("notifications/progress", progress.into()));
                }
                Ok(Incoming::Done(Err(Failed::Cancelled))) => break Failed::Cancelled,
                Ok(Incoming::Done(end)) => return end,
                Err(_) => {
                    break Failed::MayHaveRun(format!("gave no answer within its `timeout` of {patience:?}"));
                }
            }
        };
        self.inbox.finish(id, Err(Failed::Cancelled));
        if !["initialize", "ping"].contains(&method) {
            let _ =
                self.send(None, wire::notification("notifications/cancelled", json!({ "requestId": id })));
        }
        Err(failed)
    }

    fn send(&self, id: Option<u64>, message: String) -> Result<(), Failed> {
        match &self.transport {
            Transport::Stdio(process) => {
                process.send(message);
                Ok(())
            }
            Transport::Http(remote) => remote.send(id, message),
        }
    }
}

impl Failed {
    pub(super) fn why(self) -> String {
        match self {
            Self::NotRun(why) | Self::Unreachable(why) | Self::MayHaveRun(why) => why,
            Self::Expired => super::remote::EXPIRED.into(),
            Self::Cancelled => "was told to cancel the request".into(),
        }
    }
}
