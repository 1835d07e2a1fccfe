//! The services on loopback. Each refuses what its documentation says that it refuses.

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use sha2::Sha256;

use crate::until;

pub(super) const HOOK_PATH: &str = "quietharbour";
pub(super) const SIGNING_KEY: &[u8] = b"twenty-four bytes or more of key";
pub(super) const TOPIC: &str = "amberlantern";
pub(super) const NTFY_TOKEN: &str = "tk_stonebridgestonebridgestonebr";
pub(super) const APP_TOKEN: &str = "applicationapplicationapplicat";
pub(super) const USER_KEY: &str = "recipientrecipientrecipientrec";

#[derive(Clone)]
pub(crate) struct Request {
    pub(super) time: Instant,
    pub(crate) line: String,
    pub(crate) headers: HashMap<String, String>,
    pub(crate) body: String,
    /// The body's JSON, or its form as an object.
    pub(crate) fields: Value,
    pub(super) is_taken: bool,
}

pub(super) enum Reply {
    /// A status, header lines and a body.
    With(u16, String, String),
    /// The connection stays open, and nothing comes.
    Never,
}

pub(super) struct StandIn {
    pub(super) service: &'static str,
    pub(super) address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    requests: Vec<Request>,
    /// In place of the service's own next replies.
    replies: VecDeque<Reply>,
    stalled: Vec<TcpStream>,
}

impl StandIn {
    pub(super) fn new(service: &'static str) -> Self {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<State>>::default());
        let this = Self { service, address: listener.local_addr().unwrap(), state: state.clone() };
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some(mut request) = read(&stream) else { continue };
                let mut state = state.lock().unwrap();
                match state.replies.pop_front().unwrap_or_else(|| judge(service, &mut request)) {
                    Reply::With(status, headers, body) => {
                        let length = body.len();
                        _ = write!(
                            stream,
                            "HTTP/1.1 {status} X\r\n{headers}Content-Length: {length}\r\n\r\n{body}"
                        );
                    }
                    Reply::Never => state.stalled.push(stream),
                }
                state.requests.push(request);
            }
        });
        this
    }

    /// Its table in `credentials.toml`.
    pub(super) fn credentials(&self) -> String {
        let (service, url) = (self.service, format!("http://{}", self.address));
        let keys = match service {
            "webhook" => {
                format!("url = '{url}/{HOOK_PATH}'\nsecret = 'whsec_{}'", BASE64_STANDARD.encode(SIGNING_KEY))
            }
            "slack" => format!("url = '{url}/services/T0/B0/{HOOK_PATH}'"),
            "ntfy" => format!("url = '{url}/{TOPIC}'\ntoken = '{NTFY_TOKEN}'"),
            _ => format!("url = '{url}/1/messages.json'\ntoken = '{APP_TOKEN}'\nuser = '{USER_KEY}'"),
        };
        format!("[notify.{service}]\n{keys}\n")
    }

    pub(super) fn will(&self, reply: Reply) {
        self.state.lock().unwrap().replies.push_back(reply);
    }

    pub(super) fn will_answer(&self, status: u16, body: &str) {
        self.will(Reply::With(status, String::new(), body.into()));
    }

    pub(super) fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }

    /// Waits for the request at this position.
    pub(super) fn request(&self, position: usize) -> Request {
        until(self.service, || self.requests().len() > position);
        self.requests().remove(position)
    }

    /// The same, for one that the service must have taken.
    #[track_caller]
    pub(super) fn message(&self, position: usize) -> Request {
        let request = self.request(position);
        assert!(request.is_taken, "{} refused {}", self.service, request.body);
        request
    }
}

impl Request {
    pub(crate) fn text(&self, pointer: &str) -> &str {
        self.fields.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    /// Creel's link, wherever the service has it.
    pub(super) fn link(&self) -> String {
        let slack = self.fields["blocks"][0]["elements"].as_array().and_then(|parts| parts.last());
        let slack = slack.and_then(|part| part["elements"][0]["url"].as_str()).unwrap_or_default();
        [self.text("/data/url"), self.text("/click"), self.text("/url"), slack].concat()
    }

    pub(super) fn is_signed_with(&self, key: &[u8]) -> bool {
        let [id, time, signatures] =
            ["id", "timestamp", "signature"].map(|name| self.header(&format!("webhook-{name}")));
        let mac =
            Hmac::<Sha256>::new_from_slice(key).unwrap().chain_update(format!("{id}.{time}.{}", self.body));
        let expected = format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()));
        let is_recent =
            time.parse().is_ok_and(|time: i64| (jiff::Timestamp::now().as_second() - time).abs() < 300);
        is_recent
            && !id.is_empty()
            && !id.contains('.')
            && signatures.split(' ').any(|given| given == expected)
    }

    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

pub(crate) fn read(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let line = lines.next()?;
    let headers: HashMap<String, String> = lines
        .filter_map(|line| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into())))
        .collect();
    let mut body = String::new();
    let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
    reader.take(length).read_to_string(&mut body).ok()?;
    let form = || url::form_urlencoded::parse(body.as_bytes()).into_owned().collect();
    let fields = serde_json::from_str(&body).unwrap_or_else(|_| form());
    Some(Request { time: Instant::now(), line, headers, body, fields, is_taken: false })
}

fn judge(service: &str, request: &mut Request) -> Reply {
    let posts = |path: &str, media_type: &str| {
        request.line == format!("POST {path} HTTP/1.1") && request.header("content-type") == media_type
    };
    let fits = |field: &str, most: usize| (1..=most).contains(&request.text(field).chars().count());
    let (is_taken, taken, refused) = match service {
        "webhook" => (
            posts(&format!("/{HOOK_PATH}"), "application/json")
                && request.is_signed_with(SIGNING_KEY)
                && request.text("/timestamp").parse::<jiff::Timestamp>().is_ok()
                && fits("/type", 100)
                && request.body.len() < 20_000,
            "",
            "",
        ),
        "slack" => (
            posts(&format!("/services/T0/B0/{HOOK_PATH}"), "application/json")
                && fits("/text", 40_000)
                && !request.body.contains(r#""text":"""#),
            "ok",
            "invalid_payload",
        ),
        "ntfy" => (
            posts("/", "application/json")
                && request.text("/topic") == TOPIC
                && request.header("authorization") == format!("Bearer {NTFY_TOKEN}")
                && request.text("/message").len() <= 4096
                && request.text("/title").len() <= 1024
                && request.fields["priority"].as_u64().is_some_and(|priority| (1..=5).contains(&priority)),
            r#"{"event":"message"}"#,
            r#"{"code":40301,"http":403,"error":"forbidden"}"#,
        ),
        _ => (
            posts("/1/messages.json", "application/x-www-form-urlencoded")
                && [request.text("/token"), request.text("/user")] == [APP_TOKEN, USER_KEY]
                && fits("/message", 1024)
                && fits("/title", 250)
                && request.text("/url").len() <= 512
                && request.text("/url_title").len() <= 100,
            r#"{"status":1}"#,
            r#"{"status":0,"errors":["user identifier is invalid"]}"#,
        ),
    };
    request.is_taken = is_taken;
    let (status, body) = if is_taken { (200, taken) } else { (400, refused) };
    Reply::With(status, String::new(), body.into())
}
