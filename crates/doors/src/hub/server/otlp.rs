//! Entries as OpenTelemetry log records, over OTLP/HTTP with JSON.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use creel_store::team::Streamed;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::sleep;
use ureq::http::{HeaderName, HeaderValue};
use url::Url;

use super::Hub;
use crate::http::client::{JSON, Reply, Service, doubled, scattered};
use crate::words::{counted, shortened};

const LOOK: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_mins(1);
/// Whatever `Retry-After` says, since the setting may be changed meanwhile.
const LONGEST_PAUSE: Duration = Duration::from_mins(5);
/// Of bodies, and one more. Collectors take 4 MiB and up, but a proxy in front may take less.
const REQUEST_BYTES: usize = 512 << 10;
const MAX_QUOTED_CHARS: usize = 200;
const INFO: (u8, &str) = (9, "INFO");
const WARN: (u8, &str) = (13, "WARN");

/// It is stored, so fields may be added but not changed.
#[derive(Serialize, Deserialize)]
pub(in crate::hub) struct Stream {
    url: String,
    headers: Vec<(String, String)>,
}

impl Stream {
    /// A URL with no path gets the standard one.
    pub(in crate::hub) fn new(url: &str, headers: &[String]) -> Result<Self> {
        let mut url = crate::credentials::address(url.trim())?;
        if url.path() == "/" {
            url.set_path("/v1/logs");
        }
        let header = |header: &String| {
            let (name, value) = header.split_once('=').map(|(name, value)| (name.trim(), value.trim()))?;
            (HeaderName::try_from(name).is_ok() && HeaderValue::try_from(value).is_ok())
                .then(|| (name.into(), value.into()))
        };
        let headers = headers.iter().map(header).collect::<Option<_>>();
        Ok(Self {
            url: url.into(),
            headers: headers.context("a header is written NAME=VALUE, such as 'Authorization=Bearer …'")?,
        })
    }

    /// Its path may be a secret.
    pub(in crate::hub) fn shown(&self) -> String {
        Url::parse(&self.url).map(|url| url.origin().ascii_serialization()).unwrap_or_default()
    }
}

impl Hub {
    /// A failure is kept in the database, and the console shows it. `tell` takes what was lost.
    pub(super) async fn stream(self: Arc<Self>, tell: fn(&str)) {
        let (latest, mut failures) = (Arc::<Mutex<Option<Collector>>>::default(), 0);
        loop {
            let kept = latest.clone();
            let deliver = move |setting: &str, entries: &[Streamed]| {
                let mut kept = kept.lock();
                let same = kept.take().filter(|collector| collector.setting == setting);
                let collector = kept.insert(same.map_or_else(|| Collector::new(setting), Ok)?);
                collector.deliver(entries).inspect(|loss| loss.iter().for_each(|loss| tell(loss)))
            };
            let Ok(were_any) = self.team.stream(deliver).await else {
                let asked = latest.lock().as_mut().and_then(|collector| collector.retry_after.take());
                sleep(pause_after(failures, asked)).await;
                failures += 1;
                continue;
            };
            failures = 0;
            if !were_any {
                sleep(LOOK).await;
            }
        }
    }
}

fn pause_after(failures: u32, asked: Option<Duration>) -> Duration {
    scattered(doubled(FIRST_RETRY, failures, LONGEST_RETRY)).max(asked.unwrap_or_default()).min(LONGEST_PAUSE)
}

struct Collector {
    /// The text of `stream`.
    setting: String,
    stream: Stream,
    service: Service,
    retry_after: Option<Duration>,
}

/// Entries that the protocol says must not be sent again.
#[derive(Default)]
struct Loss {
    entries: u64,
    why: String,
}

impl Collector {
    fn new(setting: &str) -> Result<Self, String> {
        let read = || {
            let stream: Stream = serde_json::from_str(setting).ok()?;
            let service = Service::at(&stream.url.parse().ok()?);
            Some(Self { setting: setting.into(), stream, service, retry_after: None })
        };
        read().ok_or_else(|| "its setting is damaged; run `creel hub stream` again".into())
    }

    /// Gives a remark if some were refused for good.
    fn deliver(&mut self, mut entries: &[Streamed]) -> Result<Option<String>, String> {
        let mut loss = Loss::default();
        while !entries.is_empty() {
            let mut bytes = 0;
            let has_room = |one: &&Streamed| {
                let before = bytes;
                bytes += one.entry.body().map_or(0, str::len);
                before < REQUEST_BYTES
            };
            let some = entries.split_off(..entries.iter().take_while(has_room).count()).unwrap_or_default();
            self.send(some, &mut loss)?;
        }
        let (count, why) =
            (counted(loss.entries, "entry", "entries"), shortened(&loss.why, MAX_QUOTED_CHARS));
        let why = creel_effects::visible(&why);
        Ok((loss.entries > 0)
            .then(|| format!("{} has refused {count} for good ({why})", self.stream.shown())))
    }

    fn send(&mut self, entries: &[Streamed], loss: &mut Loss) -> Result<(), String> {
        let (reply, count) = (self.post(entries)?, entries.len() as u64);
        let said = reply.json();
        let (refused, why) = match reply.status {
            _ if reply.is_success() => {
                let part = &said["partialSuccess"];
                let count = &part["rejectedLogRecords"];
                (
                    count.as_u64().or_else(|| count.as_str()?.parse().ok()).unwrap_or(0),
                    part["errorMessage"].as_str(),
                )
            }
            413 if count > 1 => {
                return entries.chunks(entries.len().div_ceil(2)).try_for_each(|half| self.send(half, loss));
            }
            413 => (count, Some("too large")),
            // A collector takes an empty request. What refuses that too is something else, and would lose every entry.
            400 if self.post(&[])?.status != 400 => (count, said["message"].as_str()),
            status => {
                self.retry_after = reply.retry_after;
                let fix = if matches!(status, 429 | 502..=504) {
                    ""
                } else {
                    "; check the address and the headers"
                };
                return Err(format!("{} answers {status}{fix}", self.stream.shown()));
            }
        };
        if refused > 0 {
            *loss =
                Loss { entries: loss.entries + refused.min(count), why: why.unwrap_or("malformed").into() };
        }
        Ok(())
    }

    fn post(&self, entries: &[Streamed]) -> Result<Reply, String> {
        let own = self.stream.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let sent = self.service.post(&own.chain([JSON]).collect::<Vec<_>>(), &request(entries).to_string());
        sent.map_err(|error| format!("cannot reach {}: {error}", self.stream.shown()))
    }
}

fn request(entries: &[Streamed]) -> Value {
    let of_host = |own: &[Streamed]| {
        let named = [("service.name", "creel"), ("host.name", &*own[0].host)];
        json!({
            "resource": { "attributes": attributes(&named) },
            "scopeLogs": [{ "scope": { "name": "creel" }, "logRecords": own.iter().map(record).collect::<Vec<_>>() }],
        })
    };
    let logs: Vec<Value> = entries.chunk_by(|a, b| a.host == b.host).map(of_host).collect();
    json!({ "resourceLogs": logs })
}

fn record(Streamed { entry, .. }: &Streamed) -> Value {
    let body: Value = entry.body().and_then(|body| serde_json::from_str(body).ok()).unwrap_or_default();
    let text = |name: &str| body[name].as_str().unwrap_or_default();
    let is_stop =
        ["ask", "deny"].contains(&text("verdict")) || entry.kind == "alarm" || text("action") == "alarm";
    let ((severity, level), leaf) = (if is_stop { WARN } else { INFO }, hex::encode(entry.leaf_hash));
    let named = [
        ("log.record.uid", &*leaf),
        ("creel.kind", &entry.kind),
        ("creel.session", &entry.session),
        ("creel.tool", text("tool")),
        ("creel.verdict", text("verdict")),
        ("creel.rule", text("rule")),
    ];
    let mut attributes = attributes(&named);
    // The encoding writes 64-bit numbers as strings.
    attributes.push(json!({ "key": "creel.seq", "value": { "intValue": entry.seq.to_string() } }));
    let nanoseconds = u64::try_from(entry.time_ms).ok().and_then(|ms| ms.checked_mul(1_000_000)).unwrap_or(0);
    json!({
        "timeUnixNano": nanoseconds.to_string(), "severityNumber": severity, "severityText": level,
        "body": { "stringValue": entry.body().unwrap_or_default() }, "attributes": attributes,
    })
}

fn attributes(named: &[(&str, &str)]) -> Vec<Value> {
    let set = named.iter().filter(|(_, value)| !value.is_empty());
    set.map(|(key, value)| json!({ "key": key, "value": { "stringValue": value } })).collect()
}

#[cfg(test)]
mod tests {
    use std::io::{self, Read, Write};
    use std::net::TcpListener;

    use super::*;

    /// After a first failure, with these headers.
    fn pause_for(status: u16, headers: &'static str) -> Duration {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let stream = Stream::new(&format!("http://{}", listener.local_addr().unwrap()), &[]).unwrap();
        std::thread::spawn(move || {
            let (mut client, _) = listener.accept()?;
            client.read_exact(&mut [0])?;
            write!(
                client,
                "HTTP/1.1 {status} No\r\n{headers}Content-Length: 0\r\nConnection: close\r\n\r\n"
            )?;
            io::copy(&mut client, &mut io::sink())
        });
        let mut collector = Collector::new(&json!(stream).to_string()).unwrap();
        let why = collector.send(&[], &mut Loss::default()).unwrap_err();
        assert!(why.ends_with(&format!("answers {status}")), "{why}");
        pause_after(0, collector.retry_after)
    }

    #[test]
    fn retry_after_lengthens_a_pause_up_to_a_limit() {
        assert_eq!(pause_for(429, "Retry-After: 120\r\n"), Duration::from_mins(2));
        assert_eq!(pause_for(503, "Retry-After: Tue, 31 Dec 2999 23:59:59 GMT\r\n"), LONGEST_PAUSE);
        for headers in ["", "Retry-After: 0\r\n"] {
            assert!((FIRST_RETRY..FIRST_RETRY * 2).contains(&pause_for(503, headers)));
        }
    }
}
