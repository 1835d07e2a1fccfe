//! Why a service did not take a message, and what follows from that.

use std::time::Duration;

use url::Url;

use crate::http::client::{Reply, Service};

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

pub(super) fn post(url: &Url, headers: &[(&str, &str)], body: &str) -> Result<Reply, Failure> {
    Service::at(url).post(headers, body).map_err(|error| Failure {
        problem: format!("cannot reach it ({error}); check the network and its `url`"),
        next: Next::Retry(None),
    })
}

impl Reply {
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
