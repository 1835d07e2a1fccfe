//! A server that speaks streamable HTTP.

use std::io::{BufRead, BufReader, Read};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use creel_policy::mcp::ServerSettings;
use ureq::http::Response;
use ureq::{Agent, Body, RequestBuilder};

use super::credentials::Credentials;
use super::inbox::{Failed, Inbox, TOOLS_CHANGED};
use super::link::MAX_REQUEST_TIME;
use super::wire::{MAX_MESSAGE_BYTES, Params};
use crate::credentials::{address, is_near};

pub(super) const EXPIRED: &str = "has ended its session";
/// For connecting, and for a message that gets no answer.
const BRIEF: Duration = Duration::from_secs(10);
/// Each has a thread, also after it was cancelled, until the server closes its stream.
const MAX_OPEN_REQUESTS: usize = 128;
const MAX_RETRY: Duration = Duration::from_mins(1);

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
        let Some(id) = id else { return self.post(&message, BRIEF).map(drop) };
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
                thread::sleep((position.retry.max(Duration::from_secs(1)) * (1 << failures)).min(MAX_RETRY));
                failures = (failures + 1).min(6);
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
        let status = response.status().as_u16();
        match status {
            200..300 => {
                let session = response.headers().get("mcp-session-id").and_then(|id| id.to_str().ok());
                session.inspect(|id| _ = self.session.set((*id).into()));
                Ok(response)
            }
            404 if self.session.get().is_some() => Err(Failed::Expired),
            // Many servers say so of a session that they have forgotten.
            400 if self.session.get().is_some() => {
                Err(Failed::Unreachable("cannot go on with its session (HTTP 400)".into()))
            }
            401 | 403 => Err(Failed::NotRun(format!(
                "refuses Creel (HTTP {status}); check its `headers` in credentials.toml"
            ))),
            300..400 | 404 | 405 => Err(Failed::NotRun(format!("answers HTTP {status}; check its `url`"))),
            400..500 => Err(Failed::NotRun(format!("answers HTTP {status}"))),
            _ => Err(Failed::MayHaveRun(format!("has failed (HTTP {status})"))),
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
                (b"", None) => self.receive(&std::mem::take(&mut data)),
                (b"data", Some(value)) => {
                    [value, b"\n"].into_iter().for_each(|part| data.extend_from_slice(part))
                }
                (b"id", _) => position.last_id = Some(text().into()),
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
