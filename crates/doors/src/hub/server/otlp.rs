//! Entries as OpenTelemetry log records, over OTLP/HTTP with JSON.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result};
use creel_guard::http_client;
use creel_store::team::Streamed;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use ureq::http::{HeaderName, HeaderValue, StatusCode};
use url::Url;

const PATIENCE: Duration = Duration::from_secs(10);
/// Of bodies, and one more. Collectors take 4 MiB and up.
const REQUEST_BYTES: usize = 512 << 10;
const INFO: (u8, &str) = (9, "INFO");
const WARN: (u8, &str) = (13, "WARN");

static AGENT: LazyLock<ureq::Agent> =
    LazyLock::new(|| http_client(PATIENCE).http_status_as_error(false).max_redirects(0).build().into());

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

/// Gives a remark if some were refused for good, which the protocol says must not be sent again.
pub(super) fn deliver(setting: &str, mut entries: &[Streamed]) -> Result<Option<String>, String> {
    let stream: Stream =
        serde_json::from_str(setting).map_err(|_| "its setting is damaged; run `creel hub stream` again")?;
    let mut skipped = 0;
    while !entries.is_empty() {
        let mut bytes = 0;
        let has_room = |one: &&Streamed| {
            let before = bytes;
            bytes += one.entry.body().map_or(0, str::len);
            before < REQUEST_BYTES
        };
        let some = entries.split_off(..entries.iter().take_while(has_room).count()).unwrap_or_default();
        match post(&stream, some)? {
            status if status.is_success() => {}
            StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE => skipped += some.len(),
            status => {
                return Err(format!(
                    "{} answers {status}; check the address and the headers",
                    stream.shown()
                ));
            }
        }
    }
    Ok((skipped > 0).then(|| {
        format!(
            "{} has refused {skipped} entries as malformed or too large, and they were skipped",
            stream.shown()
        )
    }))
}

fn post(stream: &Stream, entries: &[Streamed]) -> Result<StatusCode, String> {
    let of_host = |own: &[Streamed]| {
        let named = [("service.name", "creel"), ("host.name", &*own[0].host)];
        json!({
            "resource": { "attributes": attributes(&named) },
            "scopeLogs": [{ "scope": { "name": "creel" }, "logRecords": own.iter().map(record).collect::<Vec<_>>() }],
        })
    };
    let logs: Vec<Value> = entries.chunk_by(|a, b| a.host == b.host).map(of_host).collect();
    let request = stream
        .headers
        .iter()
        .fold(AGENT.post(&stream.url), |request, (name, value)| request.header(name, value));
    let sent = request.content_type("application/json").send(json!({ "resourceLogs": logs }).to_string());
    Ok(sent.map_err(|error| format!("cannot reach {}: {error}", stream.shown()))?.status())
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
