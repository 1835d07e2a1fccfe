//! One request to a service, and what came of it.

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

pub(super) struct Reply {
    pub(super) status: u16,
    pub(super) body: String,
    retry_after: Option<Duration>,
}

pub(super) struct Failure {
    pub(super) problem: String,
    pub(super) next: Next,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Next {
    /// With how long the service asked to be left alone.
    Retry(Option<Duration>),
    /// This message would be refused again.
    Drop,
    /// The service wants no more messages.
    Stop,
}

/// No redirect is followed, since the credentials would go along.
pub(super) fn post(url: &Url, headers: &[(&str, &str)], body: &str) -> Result<Reply, Failure> {
    let client = creel_guard::http_client(TIMEOUT).max_redirects(0).http_status_as_error(false);
    // A proxy would see plain http, and has another idea of what is near.
    let client = if is_near(url) { client.proxy(None) } else { client };
    let request = client.build().new_agent().post(url.as_str());
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let response = request.send(body).map_err(|error| Failure {
        problem: format!("cannot reach it ({error}); check the network and its `url`"),
        next: Next::Retry(None),
    })?;
    let status = response.status().as_u16();
    let retry_after = response.headers().get("retry-after").and_then(|value| delay(value.to_str().ok()?));
    // The status has said whether the message was taken, so a reply that breaks off changes nothing.
    let mut body = Vec::new();
    let _ = response.into_body().into_reader().take(MAX_REPLY_BYTES).read_to_end(&mut body);
    Ok(Reply { status, body: String::from_utf8_lossy(&body).into(), retry_after })
}

/// `Retry-After` is seconds or a date.
fn delay(text: &str) -> Option<Duration> {
    let until =
        || Timestamp::now().duration_until(DateTimeParser::new().parse_timestamp(text).ok()?).try_into().ok();
    text.trim().parse().map(Duration::from_secs).ok().or_else(until)
}

impl Reply {
    pub(super) fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub(super) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    pub(super) fn retry(&self) -> Next {
        Next::Retry(self.retry_after)
    }

    /// What HTTP itself says of a failure: only a request that is at fault is not worth repeating.
    pub(super) fn usual_next(&self) -> Next {
        match self.status {
            408 | 429 | 300..400 | 500.. => self.retry(),
            _ => Next::Drop,
        }
    }

    /// `said` is the service's own words for the cause.
    pub(super) fn failure(&self, said: Option<&str>, next: Next) -> Failure {
        let said = said.map(|said| format!(" ({said})")).unwrap_or_default();
        let advice = match self.status {
            200..300 if said.is_empty() => ", but not as this service does; check its `url`",
            300..400 => ", a redirect, which is never followed; set `url` to the new address",
            408 | 500.. => ", a fault on its side",
            429 => ", as its limit on messages is reached",
            _ => "; check its address and credentials",
        };
        Failure { problem: format!("it answered {}{said}{advice}", self.status), next }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        assert_eq!(delay("120"), Some(Duration::from_mins(2)));
        assert!(delay("Tue, 31 Dec 2999 23:59:59 GMT") > Some(Duration::from_hours(24)));
        assert_eq!(["Fri, 31 Dec 1999 23:59:59 GMT", "-1", "soon"].map(delay), [None; 3]);
    }
}
