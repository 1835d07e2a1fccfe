//! One request to someone else's service.

use std::io::Read;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use serde_json::Value;
use url::Url;

use crate::credentials::is_near;

/// The least that Standard Webhooks recommends.
const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: u64 = 16 << 10;
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(24);

pub(crate) const JSON: (&str, &str) = ("content-type", "application/json");

/// It keeps its connection for as long as it lives.
pub(crate) struct Service {
    url: Url,
    agent: ureq::Agent,
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) body: String,
    pub(crate) retry_after: Option<Duration>,
}

impl Service {
    /// No redirect is followed, since the credentials would go along.
    pub(crate) fn at(url: &Url) -> Self {
        let client = creel_guard::http_client(TIMEOUT).max_redirects(0).http_status_as_error(false);
        // A proxy would see plain http, and has another idea of what is near.
        let client = if is_near(url) { client.proxy(None) } else { client };
        Self { url: url.clone(), agent: client.build().into() }
    }

    pub(crate) fn post(&self, headers: &[(&str, &str)], body: &str) -> Result<Reply, ureq::Error> {
        let request = self.agent.post(self.url.as_str());
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let response = request.send(body)?;
        let status = response.status().as_u16();
        let retry_after = response.headers().get("retry-after").and_then(|value| delay(value.to_str().ok()?));
        // The status has said whether the request was taken, so a reply that breaks off changes nothing.
        let mut body = Vec::new();
        let _ = response.into_body().into_reader().take(MAX_REPLY_BYTES).read_to_end(&mut body);
        Ok(Reply { status, body: String::from_utf8_lossy(&body).into(), retry_after })
    }
}

impl Reply {
    pub(crate) fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}

pub(crate) fn doubled(first: Duration, times: u32, longest: Duration) -> Duration {
    first.saturating_mul(2u32.saturating_pow(times)).min(longest)
}

/// Up to a quarter longer, so that machines which lost a service together do not all come back together.
pub(crate) fn scattered(pause: Duration) -> Duration {
    pause + pause / 1024 * (getrandom::u32().unwrap_or(0) % 256)
}

/// `Retry-After` is seconds or a date.
fn delay(text: &str) -> Option<Duration> {
    let until =
        || Timestamp::now().duration_until(DateTimeParser::new().parse_timestamp(text).ok()?).try_into().ok();
    text.trim()
        .parse()
        .map(Duration::from_secs)
        .ok()
        .or_else(until)
        .map(|asked| asked.min(LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        assert_eq!(delay("120"), Some(Duration::from_mins(2)));
        assert_eq!(delay("Tue, 31 Dec 2999 23:59:59 GMT"), Some(LONGEST_RETRY_AFTER));
        assert_eq!(["Fri, 31 Dec 1999 23:59:59 GMT", "-1", "soon"].map(delay), [None; 3]);
    }
}
