//! Hosts, in one spelling, and how near they are.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::hole;

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    /// Lower-case ASCII without a final dot, or an address in its usual form.
    pub name: String,
    pub scope: Scope,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Public,
    Loopback,
    Private,
    /// Link-local, where clouds hand out a machine's credentials.
    Metadata,
    Unresolved,
}

/// DNS allows 253 bytes; the rest is room for escapes and for scripts that take more bytes.
const MAX_NAME_BYTES: usize = 2048;
const METADATA_NAMES: [&str; 4] = ["metadata", "metadata.google.internal", "metadata.goog", "instance-data"];
const METADATA_ADDRESSES: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
];
const PRIVATE_ENDINGS: [&str; 6] = [".local", ".internal", ".lan", ".home.arpa", ".localdomain", ".intranet"];
/// Services whose names resolve to the address that they spell.
const SPELLING_SERVICES: [&str; 3] = [".nip.io", ".sslip.io", ".xip.io"];

impl Host {
    /// The host of a URL, of `user@host:port`, or of `user@host:path`.
    pub fn of(address: &str) -> Option<Self> {
        let address = address.trim();
        let rest = match address.split_once(':') {
            Some((scheme, rest)) if is_scheme(scheme, rest) => rest.trim_start_matches(['/', '\\']),
            _ => address,
        };
        let authority = rest.split(['/', '\\', '?', '#']).next()?;
        let host = authority.rsplit('@').next()?;
        if let Ok(bare) = host.parse::<Ipv6Addr>() {
            return Some(Self::of_address(bare.into()));
        }
        match host.strip_prefix('[') {
            Some(bracketed) => {
                let address: Ipv6Addr = bracketed.split([']', '%']).next()?.parse().ok()?;
                Some(Self::of_address(address.into()))
            }
            None => Self::of_name(host.split(':').next()?),
        }
    }

    fn of_name(name: &str) -> Option<Self> {
        if name.len() > MAX_NAME_BYTES {
            return None;
        }
        if !hole::is_known(name) {
            return Some(Self { name: name.to_ascii_lowercase(), scope: Scope::Unresolved });
        }
        // URL parsers drop these wherever they stand.
        let name = match url::Host::parse(&name.replace(['\t', '\n', '\r'], "")).ok()? {
            url::Host::Domain(name) => name.trim_end_matches('.').to_owned(),
            url::Host::Ipv4(address) => return Some(Self::of_address(address.into())),
            url::Host::Ipv6(address) => return Some(Self::of_address(address.into())),
        };
        let scope = if name == "localhost" || name.ends_with(".localhost") {
            Scope::Loopback
        } else if METADATA_NAMES.contains(&name.as_str()) {
            Scope::Metadata
        } else if let Some(address) = spelled_address(&name) {
            scope_of(address.into())
        } else if !name.contains('.') || PRIVATE_ENDINGS.iter().any(|ending| name.ends_with(ending)) {
            Scope::Private
        } else {
            Scope::Public
        };
        Some(Self { name, scope })
    }

    pub fn of_address(address: IpAddr) -> Self {
        let address = match address {
            IpAddr::V6(v6) => embedded_v4(v6).map_or(address, IpAddr::V4),
            IpAddr::V4(_) => address,
        };
        Self { name: address.to_string(), scope: scope_of(address) }
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.name.parse().ok()
    }
}

fn is_scheme(scheme: &str, rest: &str) -> bool {
    let web = ["http", "https"].iter().any(|web| scheme.eq_ignore_ascii_case(web));
    web || rest.starts_with("//") && !scheme.contains(['/', '@'])
}

/// The IPv4 address inside a mapped, compatible, NAT64 or 6to4 address.
fn embedded_v4(address: Ipv6Addr) -> Option<Ipv4Addr> {
    let join = |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low));
    match address.segments() {
        [0, 0, 0, 0, 0, 0, 0, _] => None,
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] => {
            Some(join(high, low))
        }
        [0x2002, high, low, ..] => Some(join(high, low)),
        _ => None,
    }
}

fn spelled_address(name: &str) -> Option<Ipv4Addr> {
    let front = SPELLING_SERVICES.iter().find_map(|service| name.strip_suffix(service))?;
    let labels: Vec<&str> = front.split(['.', '-']).collect();
    labels.last_chunk::<4>()?.join(".").parse().ok()
}

fn scope_of(address: IpAddr) -> Scope {
    match address {
        _ if address.is_loopback() || address.is_unspecified() => Scope::Loopback,
        _ if METADATA_ADDRESSES.contains(&address) => Scope::Metadata,
        IpAddr::V4(v4) if v4.is_link_local() => Scope::Metadata,
        IpAddr::V6(v6) if v6.is_unicast_link_local() => Scope::Metadata,
        IpAddr::V4(v4) if v4.is_private() || matches!(v4.octets(), [0, ..] | [100, 64..128, ..]) => {
            Scope::Private
        }
        IpAddr::V6(v6) if v6.is_unique_local() => Scope::Private,
        _ => Scope::Public,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_one_name() {
        for (address, name, scope) in [
            ("https://User:pw@Example.COM.:8443/a@b", "example.com", Scope::Public),
            ("git@example.org:team/repo.git", "example.org", Scope::Public),
            ("http://bücher.example/", "xn--bcher-kva.example", Scope::Public),
            ("http://2852039166/", "169.254.169.254", Scope::Metadata),
            ("HTTP:0xa9.0376.43518", "169.254.169.254", Scope::Metadata),
            ("http://[::ffff:a9fe:a9fe]/", "169.254.169.254", Scope::Metadata),
            ("http://example.com@%31%30.0.0.1/", "10.0.0.1", Scope::Private),
            ("http://10.0.0.1\\@example.com/", "10.0.0.1", Scope::Private),
            ("http://app.192-168-1-1.nip.io", "app.192-168-1-1.nip.io", Scope::Private),
            ("http://[fe80::1%25eth0]:80", "fe80::1", Scope::Metadata),
            ("localhost:3000/x?next=http://a.test", "localhost", Scope::Loopback),
            ("127.1", "127.0.0.1", Scope::Loopback),
            ("::1", "::1", Scope::Loopback),
        ] {
            assert_eq!(Host::of(address), Some(Host { name: name.into(), scope }), "{address}");
        }
    }
}
