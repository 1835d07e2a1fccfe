//! A server that speaks streamable HTTP.

use std::io::{BufRead, BufReader, Read};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use creel_policy::mcp::ServerSettings;
use serde_json::json;
use ureq::http::Response;
use ureq::{Agent, Body, RequestBuilder};

use super::credentials::Credentials;
use super::inbox::{Failed, Inbox, TOOLS_CHANGED};
use super::link::MAX_REQUEST_TIME;
use super::wire::{MAX_MESSAGE_BYTES, Message, Params};
use crate::credentials::{address, is_near};
use crate::http::client::doubled;

pub(super) const EXPIRED: &str = "has ended its session";
/// For connecting, and for a message that gets no answer.
const BRIEF: Duration = Duration::from_secs(10);
/// Each has a thread, also after it was cancelled, until the server closes its stream.
const MAX_OPEN_REQUESTS: usize = 128;
const MAX_RETRY: Duration = Duration::from_mins(1);
/// Of the body that comes with a 4xx status.
const MAX_REFUSAL_BYTES: u64 = 64 << 10;

pub(super) struct Remote {
    inbox: Arc<Inbox>,
    agent: Agent,
    url: String,
    headers: Vec<(String, String)>,
    session: OnceLock<String>,
    version: OnceLock<String>,
    has_left: AtomicBool,
}

/// How far a stream of events has come, for resuming it.
struct Position {
    last_id: Option<String>,
    retry: Duration,
}

impl Remote {
    pub(super) fn new(
        settings: &ServerSettings,
        credentials: &Credentials,
        inbox: Arc<Inbox>,
    ) -> Result<Arc<Self>> {
        let url = address(credentials.url.as_ref().or(settings.url.as_ref()).map_or("", String::as_str))?;
        // The credentials would follow a redirect.
        let client = creel_guard::http_client(MAX_REQUEST_TIME).max_redirects(0).http_status_as_error(false);
        let client = if is_near(&url) { client.proxy(None) } else { client };
        Ok(Arc::new(Self {
            inbox,
            agent: client.timeout_connect(Some(BRIEF)).build().new_agent(),
            url: url.into(),
            headers: credentials.headers.clone().into_iter().collect(),
            session: OnceLock::new(),
            version: OnceLock::new(),
            has_left: false.into(),
        }))
    }

    pub(super) fn agree_on(&self, version: &str) {
        self.version.get_or_init(|| version.into());
    }

    /// The answer to a request, which has an `id`, comes to the inbox.
    pub(super) fn send(self: &Arc<Self>, id: Option<u64>, message: String) -> Result<(), Failed> {
        let Some(id) = id else {
            let status = self.post(&message, BRIEF)?.status();
            return if status.is_success() { Ok(()) } else { Err(self.failure(status.as_u16())) };
        };
        if Arc::strong_count(self) > MAX_OPEN_REQUESTS {
            self.inbox.end("has left too many requests open");
            return Ok(());
        }
        let this = self.clone();
        let work = move || {
            let lost = || Failed::MayHaveRun("closed the connection without an answer".into());
            this.inbox.finish(id, Err(this.ask(id, &message).err().unwrap_or_else(lost)));
        };
        super::spawn(work).map_err(|error| Failed::NotRun(format!("cannot be asked: {error}")))
    }

    /// Follows the stream on which the server tells of changes, if it has one.
    pub(super) fn listen(self: &Arc<Self>) {
        let (this, mut position) = (self.clone(), Position::default());
        let _ = super::spawn(move || {
            let (mut failures, mut is_first) = (0, true);
            while this.inbox.ending().is_none() {
                let opened = Instant::now();
                match this.get(&position) {
                    Ok(response) if response.status().is_client_error() => return,
                    Ok(response) if response.status().is_success() => {
                        // Word of a change may have been missed meanwhile.
                        if !std::mem::take(&mut is_first) {
                            this.inbox.notify(TOOLS_CHANGED.into(), Params::new());
                        }
                        let _ = this.follow(response, &mut position, || this.inbox.ending().is_none());
                    }
                    _ => {}
                }
                // A server that ends each stream at once would otherwise be asked for its tools every second.
                failures = if opened.elapsed() > MAX_RETRY { 0 } else { failures };
                thread::sleep(position.pause_after(failures));
                failures += 1;
            }
        });
    }

    pub(super) fn leave(self: &Arc<Self>) {
        if self.session.get().is_some() && !self.has_left.swap(true, Ordering::SeqCst) {
            let this = self.clone();
            let _ = super::spawn(move || _ = this.prepared(this.agent.delete(&this.url), BRIEF).call());
        }
    }

    fn ask(&self, id: u64, message: &str) -> Result<(), Failed> {
        let (mut response, mut position) = (self.post(message, MAX_REQUEST_TIME)?, Position::default());
        if !response.status().is_success() {
            return self.take_refusal(id, response);
        }
        if response.body().mime_type() != Some("text/event-stream") {
            let mut body = Vec::new();
            let _ =
                response.into_body().into_reader().take(MAX_MESSAGE_BYTES as u64 + 1).read_to_end(&mut body);
            return within_limit(body.len()).map(|()| self.receive(&body));
        }
        loop {
            self.follow(response, &mut position, || self.inbox.awaits(id))?;
            // A server may close the stream and have the rest fetched, which repeats nothing.
            if position.last_id.is_none() || !self.inbox.awaits(id) {
                return Ok(());
            }
            thread::sleep(position.retry);
            match self.get(&position) {
                Ok(resumed) if resumed.status().is_success() => response = resumed,
                _ => return Ok(()),
            }
        }
    }

    /// The server's own error is the reply, if it has given one for this request.
    fn take_refusal(&self, id: u64, response: Response<Body>) -> Result<(), Failed> {
        let (status, mut body) = (response.status(), Vec::new());
        let failed = self.failure(status.as_u16());
        if !status.is_client_error() || matches!(failed, Failed::Expired) {
            return Err(failed);
        }
        let _ = response.into_body().into_reader().take(MAX_REFUSAL_BYTES).read_to_end(&mut body);
        if status == 400 && self.has_forgotten_session(id) {
            return Err(Failed::Unreachable("cannot go on with its session (HTTP 400)".into()));
        }
        let is_reply =
            |said: Message<'_>| said.id == Some(id.into()) && said.method.is_none() && said.error.is_some();
        serde_json::from_slice(&body).is_ok_and(is_reply).then(|| self.receive(&body)).ok_or(failed)
    }

    /// Many servers say that with 400 in place of 404, but then to a ping as well.
    fn has_forgotten_session(&self, refused: u64) -> bool {
        let ping = json!({ "jsonrpc": "2.0", "id": format!("after-{refused}"), "method": "ping" });
        self.session.get().is_some()
            && self.post(&ping.to_string(), BRIEF).is_ok_and(|answer| answer.status() == 400)
    }

    fn post(&self, message: &str, patience: Duration) -> Result<Response<Body>, Failed> {
        let request = self.agent.post(&self.url).content_type("application/json");
        let request = request.header("accept", "application/json, text/event-stream");
        let response = self.prepared(request, patience).send(message).map_err(|error| {
            let why = self.inbox.masked(&error.to_string());
            match is_before_sending(&error) {
                true => {
                    Failed::Unreachable(format!("cannot be reached ({why}); check the network and its `url`"))
                }
                false => Failed::MayHaveRun(format!("broke off the connection ({why})")),
            }
        })?;
        if response.status().is_success() {
            let session = response.headers().get("mcp-session-id").and_then(|id| id.to_str().ok());
            session.inspect(|id| _ = self.session.set((*id).into()));
        }
        Ok(response)
    }

    fn failure(&self, status: u16) -> Failed {
        match status {
            404 if self.session.get().is_some() => Failed::Expired,
            401 | 403 => Failed::NotRun(format!(
                "refuses Creel (HTTP {status}); check its `headers` in credentials.toml"
            )),
            300..400 | 404 | 405 => Failed::NotRun(format!("answers HTTP {status}; check its `url`")),
            400..500 => Failed::NotRun(format!("answers HTTP {status}")),
            _ => Failed::MayHaveRun(format!("has failed (HTTP {status})")),
        }
    }

    fn get(&self, position: &Position) -> Result<Response<Body>, ureq::Error> {
        let request = self.agent.get(&self.url).header("accept", "text/event-stream");
        let request =
            position.last_id.iter().fold(request, |request, id| request.header("last-event-id", id));
        self.prepared(request, MAX_REQUEST_TIME).call()
    }

    fn prepared<B>(&self, request: RequestBuilder<B>, patience: Duration) -> RequestBuilder<B> {
        let own = [("mcp-session-id", &self.session), ("mcp-protocol-version", &self.version)];
        let own = own.into_iter().filter_map(|(name, value)| Some((name, value.get()?)));
        let headers = self.headers.iter().map(|(name, value)| (name.as_str(), value)).chain(own);
        let request = headers.fold(request, |request, (name, value)| request.header(name, value));
        request.config().timeout_global(Some(patience)).build()
    }

    /// Reads server-sent events, until they end or a sign of life comes that is not wanted.
    fn follow(
        &self,
        response: Response<Body>,
        position: &mut Position,
        is_wanted: impl Fn() -> bool,
    ) -> Result<(), Failed> {
        let (mut reader, mut data) =
            (BufReader::with_capacity(32 << 10, response.into_body().into_reader()), Vec::new());
        // An event that is cut off must come again, so its id counts only at its end.
        let mut event_id = position.last_id.clone();
        loop {
            let mut line = Vec::new();
            let _ = reader.by_ref().take(MAX_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line);
            within_limit(line.len() + data.len())?;
            if !line.ends_with(b"\n") || !is_wanted() {
                return Ok(());
            }
            let mut parts = line.trim_ascii_end().splitn(2, |byte| *byte == b':');
            let (field, value) =
                (parts.next().unwrap_or_default(), parts.next().map(<[u8]>::trim_ascii_start));
            let text = || String::from_utf8_lossy(value.unwrap_or_default());
            match (field, value) {
                (b"", None) => {
                    position.last_id.clone_from(&event_id);
                    self.receive(&std::mem::take(&mut data));
                }
                (b"data", Some(value)) => {
                    [value, b"\n"].into_iter().for_each(|part| data.extend_from_slice(part))
                }
                (b"id", _) => event_id = Some(text().into_owned()).filter(|id| !id.is_empty()),
                (b"retry", _) => {
                    position.retry =
                        text().parse().map_or(position.retry, Duration::from_millis).min(MAX_RETRY);
                }
                _ => {}
            }
        }
    }

    fn receive(&self, message: &[u8]) {
        if !message.trim_ascii().is_empty()
            && let Some(response) = self.inbox.receive(&String::from_utf8_lossy(message))
        {
            let _ = self.post(&response, BRIEF);
        }
    }
}

impl Position {
    fn pause_after(&self, failures: u32) -> Duration {
        doubled(self.retry.max(Duration::from_secs(1)), failures, MAX_RETRY)
    }
}

impl Default for Position {
    fn default() -> Self {
        Self { last_id: None, retry: Duration::from_secs(1) }
    }
}

fn within_limit(bytes: usize) -> Result<(), Failed> {
    let too_large =
        || Failed::MayHaveRun(format!("sent a message of more than {} MiB", MAX_MESSAGE_BYTES >> 20));
    (bytes <= MAX_MESSAGE_BYTES).then_some(()).ok_or_else(too_large)
}

fn is_before_sending(error: &ureq::Error) -> bool {
    use ureq::{Error, Timeout};
    match error {
        Error::Io(error) => error.kind() == std::io::ErrorKind::ConnectionRefused,
        Error::Timeout(step) => matches!(step, Timeout::Resolve | Timeout::Connect),
        other => {
            matches!(other, Error::HostNotFound | Error::ConnectionFailed | Error::Http(_) | Error::BadUri(_))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_is_opened_again_after_pauses_that_double_from_its_retry_up_to_a_minute() {
        let pauses = |seconds| {
            let position = Position { last_id: None, retry: Duration::from_secs(seconds) };
            [0, 1, 2, 5, 6, u32::MAX].map(|failures| position.pause_after(failures).as_secs())
        };
        assert_eq!(pauses(0), [1, 2, 4, 32, 60, 60]);
        assert_eq!(pauses(5), [5, 10, 20, 60, 60, 60]);
    }
}
