//! The host and port that a client asks for.

use std::fmt;
use std::net::Ipv6Addr;

use url::Host;

/// Its host is safe to put into a header, and has one spelling: the one that is routed.
#[derive(Debug, PartialEq)]
pub(super) struct Target {
    pub(super) host: String,
    pub(super) port: u16,
}

impl Target {
    const MAX_HOST_BYTES: usize = 255;

    /// An IPv6 address may come with brackets or without.
    pub(super) fn new(host: &str, port: u16) -> Option<Self> {
        if host.len() > Self::MAX_HOST_BYTES || port == 0 {
            return None;
        }
        let is_plain = |name: &str| name.bytes().all(|c| c.is_ascii_alphanumeric() || b"-._".contains(&c));
        let host = match host.parse::<Ipv6Addr>().map(Host::Ipv6).or_else(|_| Host::parse(host)).ok()? {
            Host::Domain(name) => Some(name).filter(|name| is_plain(name))?,
            Host::Ipv4(address) => address.to_string(),
            Host::Ipv6(address) => address.to_string(),
        };
        Some(Self { host, port })
    }

    /// From `host:port`.
    pub(super) fn parse(authority: &str, default_port: Option<u16>) -> Option<Self> {
        match authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
            Some((host, _)) if host.contains(':') && !host.starts_with('[') => None,
            Some((host, "")) => Self::new(host, default_port?),
            Some((host, port)) => Self::new(host, port.parse().ok()?),
            None => Self::new(authority, default_port?),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}
