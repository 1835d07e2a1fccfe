//! The heads of HTTP/1 messages: reading one, and writing it out for the next hop.

use std::io::{self, BufRead, Read};

use super::wire::invalid;

pub(super) const MAX_HEAD_BYTES: usize = 64 * 1024;
const MAX_FIELDS: usize = 256;
/// `Transfer-Encoding` is not among them, as bodies keep their framing.
const FOR_ONE_HOP: [&str; 4] = ["connection", "keep-alive", "te", "upgrade"];
const FRAMING: [&str; 2] = ["content-length", "transfer-encoding"];

pub(super) struct Request {
    pub(super) method: String,
    pub(super) target: String,
    /// The digit after `HTTP/1.`.
    pub(super) version: u8,
    pub(super) fields: Fields,
}

pub(super) struct Response {
    pub(super) status: u16,
    pub(super) status_line: String,
    pub(super) fields: Fields,
}

/// They have passed the parser, so none holds a line break.
pub(super) struct Fields(Vec<(String, Vec<u8>)>);

impl Request {
    pub(super) fn read(from: &mut impl BufRead) -> io::Result<Self> {
        let head = read_head(from)?;
        let mut fields = [httparse::EMPTY_HEADER; MAX_FIELDS];
        let mut request = httparse::Request::new(&mut fields);
        let is_whole = request.parse(&head).map_err(invalid)?.is_complete();
        let (true, Some(method), Some(target), Some(version)) =
            (is_whole, request.method, request.path, request.version)
        else {
            return Err(invalid("the head is cut short"));
        };
        Ok(Self {
            method: method.into(),
            target: target.into(),
            version,
            fields: Fields::of(request.headers),
        })
    }
}

impl Response {
    /// Any number of interim answers may come first (RFC 9110, 15.2).
    pub(super) fn read_final(from: &mut impl BufRead) -> io::Result<Self> {
        loop {
            let response = Self::read(from)?;
            if response.status >= 200 {
                return Ok(response);
            }
        }
    }

    pub(super) fn read(from: &mut impl BufRead) -> io::Result<Self> {
        let head = read_head(from)?;
        let mut fields = [httparse::EMPTY_HEADER; MAX_FIELDS];
        let mut response = httparse::Response::new(&mut fields);
        let mut parser = httparse::ParserConfig::default();
        parser.allow_spaces_after_header_name_in_responses(true);
        let is_whole = parser.parse_response(&mut response, &head).map_err(invalid)?.is_complete();
        let (true, Some(version), Some(status)) = (is_whole, response.version, response.code) else {
            return Err(invalid("the head is cut short"));
        };
        let status_line = format!("HTTP/1.{version} {status:03} {}", response.reason.unwrap_or_default());
        Ok(Self { status, status_line, fields: Fields::of(response.headers) })
    }
}

impl Fields {
    fn of(parsed: &[httparse::Header]) -> Self {
        Self(parsed.iter().map(|field| (field.name.to_owned(), field.value.to_owned())).collect())
    }

    pub(super) fn values(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        self.0.iter().filter(move |(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| &value[..])
    }

    /// The members of a field that is a list.
    pub(super) fn members(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        self.values(name).flat_map(|value| value.split(|c| *c == b',')).map(<[u8]>::trim_ascii)
    }

    pub(super) fn names_upgrade(&self) -> bool {
        self.values("upgrade").next().is_some()
            && self.members("connection").any(|member| member.eq_ignore_ascii_case(b"upgrade"))
    }

    /// The head for the next hop. `start` is its first lines, `Host` included.
    pub(super) fn pass_on(&self, start: String, connection: Connection) -> Vec<u8> {
        let named: Vec<_> = self.members("connection").collect();
        let is_kept = |name: &str| match name {
            "upgrade" => connection == Connection::Upgrade,
            "host" => false,
            // Were `Connection` able to drop these, a body could pass for a second request.
            _ if FRAMING.contains(&name) => true,
            _ if FOR_ONE_HOP.contains(&name) || name.starts_with("proxy-") => false,
            _ => !named.iter().any(|member| member.eq_ignore_ascii_case(name.as_bytes())),
        };
        let mut head = start.into_bytes();
        for (name, value) in self.0.iter().filter(|(name, _)| is_kept(&name.to_ascii_lowercase())) {
            head.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
        }
        head.extend_from_slice(match connection {
            Connection::Close => b"Connection: close\r\n\r\n",
            Connection::Upgrade => b"Connection: Upgrade\r\n\r\n",
            Connection::Interim => b"\r\n",
        });
        head
    }
}

/// What a head says about its connection.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Connection {
    Close,
    Upgrade,
    /// Another head follows.
    Interim,
}

/// Reads up to the empty line, and not a byte more.
fn read_head(from: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut from = from.take(MAX_HEAD_BYTES as u64);
    let mut head = Vec::new();
    // What is not HTTP at all, such as TLS, may never send a line's end.
    if from.fill_buf()?.first().is_some_and(|c| !c.is_ascii_graphic() && !c.is_ascii_whitespace()) {
        return Err(invalid("this is not HTTP"));
    }
    while !(head.ends_with(b"\n\r\n") || head.ends_with(b"\n\n")) {
        if from.read_until(b'\n', &mut head)? == 0 {
            return Err(match from.limit() {
                0 => invalid(format!("the head is longer than {MAX_HEAD_BYTES} bytes")),
                _ => invalid("the head is cut short"),
            });
        }
    }
    Ok(head)
}
