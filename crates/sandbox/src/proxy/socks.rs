//! SOCKS5 (RFC 1928): `CONNECT`, with no login.

use std::io::{self, Read, Write};
use std::net::IpAddr;

use super::dial::{Failure, Hop, Router};
use super::relay;
use super::target::Target;
use super::wire::Incoming;

pub(super) const VERSION: u8 = 5;
const NO_LOGIN: u8 = 0;
const NO_METHOD_FITS: u8 = 0xff;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

pub(super) enum Reply {
    Succeeded = 0,
    Malformed = 1,
    NotAllowed = 2,
    HostUnreachable = 4,
    UnknownCommand = 7,
    UnknownAddressType = 8,
}

impl Reply {
    /// The address that the proxy dialled from is left at zero.
    fn bytes(self) -> [u8; 10] {
        [VERSION, self as u8, 0, IPV4, 0, 0, 0, 0, 0, 0]
    }
}

impl From<Failure> for Reply {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Malformed(_) => Self::Malformed,
            Failure::Refused(_) => Self::NotAllowed,
            Failure::Unreachable(_) => Self::HostUnreachable,
        }
    }
}

pub(super) fn serve(mut client: Incoming, route: &Router) -> io::Result<()> {
    let [_version] = array(&mut client)?;
    if !counted(&mut client)?.contains(&NO_LOGIN) {
        return client.close_with(&[VERSION, NO_METHOD_FITS]);
    }
    client.socket().write_all(&[VERSION, NO_LOGIN])?;
    let refusal = match read_request(&mut client)?.and_then(|target| Ok((Hop::to(&target, route)?, target))) {
        Ok((hop, target)) => match hop.open_tunnel(&target) {
            Ok(server) => {
                client.socket().write_all(&Reply::Succeeded.bytes())?;
                return relay::tunnel(client, server);
            }
            Err(failure) => failure.into(),
        },
        Err(refusal) => refusal,
    };
    client.close_with(&refusal.bytes())
}

pub(super) fn read_request(from: &mut impl Read) -> io::Result<Result<Target, Reply>> {
    let [version, command, _reserved, address_type] = array(from)?;
    let host = match address_type {
        IPV4 => IpAddr::from(array::<4>(from)?).to_string(),
        IPV6 => IpAddr::from(array::<16>(from)?).to_string(),
        NAME => String::from_utf8(counted(from)?).unwrap_or_default(),
        _ => return Ok(Err(Reply::UnknownAddressType)),
    };
    let port = u16::from_be_bytes(array(from)?);
    Ok(match (version, command) {
        (VERSION, CONNECT) => Target::new(&host, port).ok_or(Reply::Malformed),
        (VERSION, _) => Err(Reply::UnknownCommand),
        _ => Err(Reply::Malformed),
    })
}

fn array<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}

/// Bytes that follow their count.
fn counted(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let [count] = array(from)?;
    let mut bytes = vec![0; count.into()];
    from.read_exact(&mut bytes).map(|()| bytes)
}
