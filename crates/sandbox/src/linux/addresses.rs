//! The address that a caller gives, and where a connection to it may lead.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};

use creel_effects::{Host, Scope};
use creel_policy::confine::Network;

#[derive(Debug, PartialEq)]
pub(super) enum Way {
    Open,
    Closed,
    Proxy,
    /// A port of this machine, under a filtered network.
    Local,
}

pub(super) fn way(network: &Network, wanted: SocketAddr, is_stream: bool) -> Way {
    let port = wanted.port();
    match Host::of_address(wanted.ip()).scope {
        // Some clouds put their name server there too, and a resolver sorts addresses by connecting UDP sockets.
        Scope::Metadata if !network.reaches_metadata && is_stream && port != 53 => Way::Closed,
        Scope::Loopback if network.closed_ports.contains(&port) => Way::Closed,
        _ if network.broker_ports.contains(&port) => Way::Closed,
        _ if !network.is_filtered => Way::Open,
        Scope::Loopback if port == super::PROXY_PORT || network.proxy_ports.contains(&port) => Way::Proxy,
        // A local name server would carry data out.
        Scope::Loopback if port == 53 => Way::Closed,
        Scope::Loopback if network.all_local_ports || network.local_ports.contains(&port) => Way::Open,
        Scope::Loopback => Way::Local,
        _ => Way::Closed,
    }
}

pub(super) fn family(address: &[u8]) -> i32 {
    u16::from_ne_bytes([address[0], address[1]]).into()
}

pub(super) fn internet_address(address: &[u8]) -> Option<SocketAddr> {
    let port = u16::from_be_bytes(*address.get(2..)?.first_chunk()?);
    match family(address) {
        libc::AF_INET => {
            Some((IpAddr::V4(Ipv4Addr::from(*address.get(4..)?.first_chunk::<4>()?)), port).into())
        }
        libc::AF_INET6 => Some(
            SocketAddrV6::new(Ipv6Addr::from(*address.get(8..)?.first_chunk::<16>()?), port, 0, 0).into(),
        ),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_has_its_way() {
        let open = Network { closed_ports: vec![2375], broker_ports: vec![1883], ..Network::default() };
        let filtered = Network { is_filtered: true, local_ports: vec![5432], ..open.clone() };
        for (address, when_open, when_filtered) in [
            ("192.0.2.1:443", Way::Open, Way::Closed),
            ("169.254.169.254:80", Way::Closed, Way::Closed),
            ("[::ffff:169.254.169.254]:80", Way::Closed, Way::Closed),
            ("169.254.169.254:443", Way::Closed, Way::Closed),
            ("169.254.169.252:988", Way::Closed, Way::Closed),
            ("169.254.169.254:53", Way::Open, Way::Closed),
            ("127.0.0.1:2375", Way::Closed, Way::Closed),
            ("192.0.2.1:1883", Way::Closed, Way::Closed),
            ("0.0.0.0:2375", Way::Closed, Way::Closed),
            ("127.0.0.53:53", Way::Open, Way::Closed),
            ("[::1]:5432", Way::Open, Way::Open),
            ("127.0.0.1:8080", Way::Open, Way::Local),
            ("127.0.0.1:39495", Way::Open, Way::Proxy),
        ] {
            let wanted = address.parse().unwrap();
            assert_eq!(
                (way(&open, wanted, true), way(&filtered, wanted, true)),
                (when_open, when_filtered),
                "{address}"
            );
        }
        let printer = "[fe80::1]:631".parse().unwrap();
        assert_eq!(way(&open, printer, false), Way::Open);
        assert_eq!(way(&Network { reaches_metadata: true, ..open }, printer, true), Way::Open);
    }
}
